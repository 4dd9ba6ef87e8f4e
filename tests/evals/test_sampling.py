import asyncio
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from datetime import datetime
from itertools import count

import numpy as np
import openai
import pytest

from llmcassette import (
    CassetteConfigError,
    CassetteError,
    CassetteMiss,
    CassetteWarning,
    TimestampLeak,
    UnpinnedModel,
    current_cassette,
    llm_cassette,
)
from llmcassette.evals import (
    Rate,
    assert_absent,
    assert_grounded,
    assert_tool_called,
    async_pass_rate,
    async_sample_scores,
    pass_rate,
    sample_scores,
)
from llmcassette.evals.spending import describe, spending_of
from tests.support import answers
from tests.support.apps import ask, ask_async
from tests.support.server import Reply


@pytest.mark.parametrize("concurrency", [1, 4])
def test_a_rate_costs_money_once(server, gpt, record, replay, concurrency):
    server.say(*["yes"] * 17, "no", "never", "a@example.org")

    def trial():
        answer = ask(gpt)
        assert_absent(current_cassette().calls[-1], "email")
        assert answer == "yes"

    for opened in (record, replay):
        with opened() as cassette:
            rate = pass_rate(trial, concurrency=concurrency)
        assert rate == Rate(17, 20)
        assert list(rate.failures.items()) == [('assert answer == "yes"', 2), ("The answer holds an email address.", 1)]
        assert len(server.requests) == len(cassette.calls) == 20
    with pytest.raises(AssertionError, match=r"2 x assert answer(.|\n)*a@example.org"):
        rate.assert_at_least(0.9)


async def test_the_async_twins(server, async_gpt, record, replay):
    server.say("yes", "no", "yes", "yes", "1", "2", "6")

    async def says_yes():
        return await ask_async(async_gpt) == "yes"

    async def score():
        return int(await ask_async(async_gpt, "Score"))

    for opened in (record, replay):
        with opened():
            rate, scores = await async_pass_rate(says_yes, 4, 2), await async_sample_scores(score, 3)
        assert (rate, rate.failures) == (Rate(3, 4), {"returned False": 1})
        assert (scores.values, scores.mean, scores.minimum) == ((1, 2, 6), 3, 1)


def test_what_counts_as_a_failure():
    results = iter([True, None, {"value": 1}, False, np.False_, ""])
    assert pass_rate(lambda: next(results), 6) == Rate(3, 6)
    assert pass_rate(lambda: pytest.fail("off topic"), 2).failures == {"off topic": 2}


def test_a_check_that_found_nothing_has_passed(answered):
    call = answered("Hello", tools=[{"type": "function", "function": {"name": "refund"}}])
    assert pass_rate(lambda: assert_tool_called(call, "refund", times=0), 2) == Rate(2, 2)
    assert pass_rate(lambda: assert_grounded(call, r"AB-\d+"), 2) == Rate(2, 2)
    assert pass_rate(lambda: re.findall("refund", call.text), 2) == Rate(0, 2)


def test_a_secret_stays_out_of_the_failure_modes():
    rate = pass_rate(lambda: pytest.fail("said sk-" + "Ab1" * 12), 1)
    assert "Ab1" not in f"{rate.failures}{rate.examples}"


def test_concurrent_trials_have_the_callers_context_and_their_own_calls(gpt, record, replay):
    variable, numbers, together = ContextVar("variable"), count(), threading.Barrier(3)
    variable.set("the caller's")

    def trial():
        answer = ask(gpt, f"Question {next(numbers) % 6}")
        together.wait(120)
        assert [call.text for call in current_cassette().calls] == [answer]
        return variable.get() == "the caller's"

    for opened in (record, replay):
        with opened():
            assert pass_rate(trial, 6, concurrency=3) == Rate(6, 6)


def test_rates_side_by_side_keep_to_their_own_cassettes(gpt, tmp_path):
    together = threading.Barrier(2)

    def measure(name):
        with llm_cassette(tmp_path / name, mode="live") as cassette:
            together.wait(120)
            pass_rate(lambda: ask(gpt, name), 4, concurrency=2)
            together.wait(120)
        return [call.messages[0]["content"] for call in cassette.calls]

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(measure, "ab")) == [["a"] * 4, ["b"] * 4]


async def test_async_concurrency_is_bounded():
    running, most = 0, 0

    async def trial():
        nonlocal running, most
        running += 1
        most = max(most, running)
        await asyncio.sleep(0)
        running -= 1

    assert await async_pass_rate(trial, 10, 3) == Rate(10, 10)
    assert most == 3


def as_it_comes(send):
    return send()


def as_false(send):
    with suppress(openai.APIError):
        return send()
    return False


def as_an_assertion(send):
    assert as_false(send)


@pytest.mark.parametrize("concurrency", [1, 3])
@pytest.mark.parametrize("handle", [as_it_comes, as_false, as_an_assertion])
def test_a_miss_is_never_a_failed_sample(gpt, record, replay, handle, concurrency):
    with record():
        pass_rate(lambda: ask(gpt), 2)
    rates = []
    with pytest.raises(CassetteMiss), replay():
        rates.append(pass_rate(lambda: handle(lambda: ask(gpt)), 3, concurrency))
    assert rates == []


async def test_nor_in_the_async_twin(async_gpt, replay):
    async def trial():
        with suppress(openai.APIError):
            return await ask_async(async_gpt)
        return False

    rates = []
    with pytest.raises(CassetteMiss), replay():
        rates.append(await async_pass_rate(trial, 5, 2))
    assert rates == []


def test_nor_a_miss_in_the_trials_own_cassette(gpt, replay):
    def trial():
        try:
            with replay():
                ask(gpt)
        except Exception as error:
            raise AssertionError("no answer") from error

    with pytest.raises(CassetteMiss):
        pass_rate(trial)


@pytest.mark.parametrize("concurrency", [1, 2])
def test_nor_one_there_that_the_trial_swallowed(gpt, replay, concurrency):
    def trial():
        with suppress(Exception), replay():
            return bool(ask(gpt))
        return False

    with pytest.raises(CassetteError, match=r"is no sample: .*test.yaml refused a request"):
        pass_rate(trial, concurrency=concurrency)


def test_nor_a_call_that_llm_offline_refused(project):
    project.makepyfile("""
        import contextlib, app
        from llmcassette.evals import pass_rate

        def trial():
            with contextlib.suppress(Exception):
                return bool(app.ask())
            return False

        def test_rate():
            pass_rate(trial, 3)
    """)
    result = project.run_tests("--llm-offline")
    result.assert_outcomes(failed=1)
    assert "--llm-offline forbids" in result.stdout.str() and "0 of 3" not in result.stdout.str()


@pytest.mark.parametrize(
    ("error", "text", "model", "sent"),
    [(TimestampLeak, "{}", "new-2025-01-01", 0), (UnpinnedModel, "Hi", "gpt-4o", 0), (UnpinnedModel, "Hi", "new", 1)],
)
def test_a_guard_stops_the_sampling(server, gpt, record, error, text, model, sent):
    server.respond = lambda _: Reply(answers.chat({"model": "new-2025-01-01"}, "Hi")[0])
    rates = []
    with pytest.raises(error), record():
        rates.append(pass_rate(lambda: as_false(lambda: ask(gpt, text.format(datetime.now()), model=model))))
    assert (rates, len(server.requests)) == ([], sent)


def test_an_outage_is_raised_and_nothing_is_retried(server, gpt, path):
    server.script(Reply({"error": "no"}, status=401))
    with pytest.raises(openai.AuthenticationError, match="Trial 1 of 20"), llm_cassette(path, mode="live"):
        pass_rate(lambda: ask(gpt))
    assert len(server.requests) == 1


def test_a_skip_is_not_a_sample():
    with pytest.raises(pytest.skip.Exception):
        pass_rate(lambda: pytest.skip("no data"), 4, concurrency=2)


def test_repeated_samples_are_called_out(gpt, record, replay):
    with record():
        ask(gpt)
    with replay(repeat=True), pytest.warns(CassetteWarning, match="20 trials from 1 recorded"):
        pass_rate(lambda: ask(gpt))


async def later():
    return False


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: pass_rate(bool, 0), "n must be"),
        (lambda: pass_rate(bool, concurrency=0), "concurrency must be"),
        (lambda: pass_rate(True), "A trial is a function"),
        (lambda: pass_rate(later), "await async_pass_rate"),
        (lambda: pass_rate(later()), "without calling it"),
        (lambda: pass_rate(lambda: re.search("a", "a")), r"bool\(...\)"),
        (lambda: pass_rate(lambda: (yield)), "generator"),
        (lambda: sample_scores(lambda: float("nan")), "finite"),
        (lambda: sample_scores(lambda: "4"), "finite"),
        (lambda: sample_scores(lambda: None), "finite"),
    ],
)
def test_misuse(misuse, message):
    with pytest.raises(CassetteConfigError, match=message):
        misuse()


def test_calls_that_report_no_usage_are_not_said_to_have_used_none(server, gpt, record):
    server.script(Reply({"choices": [{"message": {"role": "assistant", "content": "Hi"}}]}))
    with record() as cassette:
        ask(gpt)
    assert describe([spending_of(cassette.calls)]).startswith("1 call, tokens not reported, cost unknown")
