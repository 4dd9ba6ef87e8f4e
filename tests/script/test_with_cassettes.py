"""A script beside a cassette: in every mode, and never part of what is stored."""

import time
from contextlib import suppress
from datetime import datetime

import pytest

from llmcassette import CassetteError, TimestampLeak, llm_cassette, load
from llmcassette.base.exchange import Exchange, Request, Response
from llmcassette.evals import assert_latency, pass_rate
from llmcassette.evals.spending import spending_of
from llmcassette.files.storage import read_document
from llmcassette.recorder.session import current_session
from llmcassette.script import call_tool, fail, recorded, say
from llmcassette.script.lost_faults import lines_for
from tests.support.apps import GPT, ask, stream, user
from tests.support.server import CUT, Reply

openai = pytest.importorskip("openai")

TOOLS = [{"type": "function", "function": {"name": "refund", "parameters": {"type": "object"}}}]


@pytest.mark.parametrize("mode", ["replay", "record", "missing", "verify", "live"])
def test_a_scripted_call_is_never_sent_stored_priced_or_guarded(mode, gpt, server, path):
    with llm_cassette(path, mode=mode, script=[say("Hi")]) as cassette:
        assert ask(gpt, f"It is {datetime.now()}.", model="gpt-4o") == "Hi"
    assert server.requests == [] and not path.parent.exists()
    assert cassette.calls[0].scripted and spending_of(cassette.calls)["dollars"] == 0
    assert_latency(cassette.calls[0], 1)


@pytest.mark.parametrize("mode", ["replay", "record", "verify"])
def test_a_scripted_test_leaves_a_shared_file_alone(mode, gpt, record, path):
    with record():
        ask(gpt)
    path.write_text(path.read_text().replace("test_a_scripted_test_leaves", "another"))
    before = path.read_bytes()
    with llm_cassette(path, mode=mode, script=[say("Hi")], on_unused="fail"):
        assert ask(gpt) == "Hi"
    assert path.read_bytes() == before


def test_hosts_that_are_muted_or_let_through_come_before_the_script(gpt, http, server, replay):
    body = {"model": GPT, "messages": user("Hi")}
    with replay(script=[say("Scripted.")], passthrough=[f"*:{server.port}"], mute=["*:8"]):
        assert ask(gpt) == "Answer 1."
        assert http.post("http://127.0.0.1:8/v1/chat/completions", json=body).json() == {}
        assert "Scripted." in http.post("http://127.0.0.1:9/v1/chat/completions", json=body).text


def test_a_fault_on_the_third_call_holds_in_each_mode(gpt, server, path):
    server.say(*["One.", "Two.", "Three."] * 2)
    for mode in ("record", "replay", "missing", "verify"):
        with llm_cassette(path, mode=mode, script=[recorded(times=2), fail("overloaded")]) as cassette:
            assert [ask(gpt, text) for text in "abc"] == ["One.", "Two.", "Three."]
        assert [call.response.status if call.scripted else None for call in cassette.calls] == [None, None, 503, None]
        assert [(call.text, call.scripted) for call in load(path).calls] == [
            (text, False) for text in ("One.", "Two.", "Three.")
        ]
    assert len(server.requests) == 6


def refund(gpt):
    message = gpt.chat.completions.create(model=GPT, messages=user("Hi"), tools=TOOLS).choices[0].message
    results = [{"role": "tool", "tool_call_id": call.id, "content": "done"} for call in message.tool_calls]
    assert len({call.id for call in message.tool_calls}) == 2
    reply = gpt.chat.completions.create(model=GPT, messages=[*user("Hi"), message, *results], tools=TOOLS)
    return message.tool_calls[0].id, reply.choices[0].message.content


def test_a_recorded_call_that_follows_a_step_replays(gpt, record, replay):
    step = call_tool("refund", {"order": 7}) + call_tool("refund", {"order": 7})
    with record(script=[step]):
        live = refund(gpt)
    with replay(script=[fail("rate_limit"), step]):
        # The id is spelled out because users' cassettes hold it.
        assert refund(gpt) == live == ("call_b79d1f0a82c80e95f4a4ef12", "Answer 1.")


def test_a_step_that_is_used_again_has_new_ids(gpt, replay):
    with replay(script=[call_tool("refund", times=2)]) as cassette:
        ask(gpt, tools=TOOLS), ask(gpt, tools=TOOLS)
    assert len({call.tool_calls[0].id for call in cassette.calls}) == 2


def test_the_time_in_a_scripted_answer_does_not_excuse_a_recorded_request(gpt, record):
    with pytest.raises(TimestampLeak), record(script=[say(f"It is {datetime.now()}.")]):
        ask(gpt, ask(gpt))


def test_a_scripted_request_is_redacted_like_any_other(gpt, replay):
    with replay(script=[say("Hi", when="hunter2")], redact=["hunter2"]) as cassette:
        ask(gpt, "It is hunter2")
    assert "hunter2" not in cassette.calls[0].messages[0]["content"]


def test_an_unused_step_keeps_what_was_paid_for_out_of_the_cassette(gpt, record, path):
    with pytest.raises(CassetteError, match="unused"), record(script=[recorded(), fail("auth")]):
        ask(gpt)
    assert not path.exists() and load(f"{path}.new").calls[0].text == "Answer 1."


def test_a_stored_rate_counts_only_stored_calls(gpt, record, path):
    with record(script=[say("Hi")]):
        ask(gpt)
        pass_rate(lambda: bool(ask(gpt)), n=2)
    (recording,) = read_document(path).recordings.values()
    assert [(rate["first"], rate["last"]) for rate in recording.rates.values()] == [(1, 2)]


@pytest.mark.parametrize("kind", ["rate_limit", "overloaded", "timeout", "disconnect"])
def test_the_sdk_retries_without_backing_off(kind, gpt, replay, monkeypatch):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    with replay(script=[fail(kind, times=3), say("Hi")]):
        assert ask(gpt.with_options(max_retries=3)) == "Hi"
    assert len(waits) == 3 and sum(waits) <= 0.003


def test_a_client_that_is_not_patched_is_told_not_to_wait(http, replay):
    with replay(script=[fail("rate_limit")]):
        headers = http.post("/v1/responses", json={"model": GPT, "input": "Hi"}).headers
    assert (headers["retry-after"], headers["retry-after-ms"]) == ("0", "1")


def try_each(gpt, function):
    for text in "ab":
        with suppress(Exception):  # a miss would still fail the block
            list(function(gpt.with_options(max_retries=0), text))


EVENT = b'data: {"choices": []}\n\n'
SSE = {"content-type": "text/event-stream"}


@pytest.mark.filterwarnings("ignore:This block dropped")
@pytest.mark.parametrize(
    ("reply", "function", "step"),
    [
        (Reply({}, 429), ask, 'fail("rate_limit")'),
        (Reply({}, 502), ask, 'fail("server_error")'),
        (Reply({"error": {"code": "context_length_exceeded"}}, 400), ask, 'fail("context_length")'),
        (Reply(iter([EVENT, CUT]), headers=SSE), stream, 'fail("disconnect", after=1)'),
        (Reply(EVENT + b'data: {"error": "Overloaded"}\n\n', headers=SSE), stream, 'fail("overloaded", after=1)'),
        (Reply(iter([CUT])), ask, 'fail("disconnect")'),
        (Reply({"error": "No such model"}, 404), ask, None),
    ],
)
def test_a_failure_that_recording_again_wipes_out_is_named(reply, function, step, gpt, server, record, monkeypatch):
    reports = []
    monkeypatch.setattr(current_session(), "on_report", [reports.append])
    server.respond = lambda seen: reply if len(server.requests) == 2 else None
    with record():
        try_each(gpt, function)
    with record(mode="missing"):
        try_each(gpt, function)
    with record():
        try_each(gpt, function)
    assert lines_for(reports[1]) == []
    lines = [line.partition(": ")[2] for line in lines_for(reports[-1])]
    assert lines == ([f"script=[recorded(), {step}]"] if step else [])


@pytest.mark.parametrize(
    ("ending", "step"), [("read_timeout", 'fail("timeout")'), ("cancelled", 'fail("timeout", delay=4)')]
)
def test_a_lost_timeout_is_named(ending, step, record, monkeypatch):
    reports = []
    monkeypatch.setattr(current_session(), "on_report", [reports.append])
    with record():
        pass
    request = Request("POST", "http://127.0.0.1/v1/responses", body={"model": GPT, "input": "Hi"})
    reports[0].previous = [Exchange(request, Response(None, ending=ending), elapsed=2.5)]
    assert lines_for(reports[0])[0].endswith(f"script=[{step}]")


def test_the_summary_names_a_lost_failure_unless_it_is_scripted_now(project, server):
    test = """
        import contextlib, httpx2, pytest, app
        from llmcassette.script import fail

        def retry():
            for _ in range(3):
                with contextlib.suppress(httpx2.HTTPError):
                    return app.ask()

        @pytest.mark.llm_cassette
        def test_lost():
            assert retry()

        @pytest.mark.llm_cassette(script=[])
        def test_scripted():
            assert retry()
    """
    project.makepyfile(test)
    server.respond = lambda seen: Reply({}, 429) if len(server.requests) in (1, 2, 4) else None
    project.run_tests("--llm-mode=record").assert_outcomes(passed=2)
    project.makepyfile(test.replace("script=[]", "script=[fail('rate_limit')]"))
    result = project.run_tests("--llm-mode=record")
    result.assert_outcomes(passed=2)
    assert 'test_lost: script=[fail("rate_limit", times=2)]' in result.stdout.str()
    assert "test_scripted:" not in result.stdout.str()


def test_each_test_in_a_modules_block_has_the_whole_script(project):
    project.makepyfile(
        """
        import pytest, app
        from llmcassette import llm_cassette
        from llmcassette.script import say

        @pytest.fixture(scope="module", autouse=True)
        def scripted():
            with llm_cassette("shared.yaml", script=[say("Hi")]):
                yield

        @pytest.mark.parametrize("number", [1, 2])
        def test_it(number):
            assert app.ask() == "Hi"
        """
    )
    result = project.run_tests()
    result.assert_outcomes(passed=2)
    assert "llmcassette: 2 scripted" in result.stdout.str()
