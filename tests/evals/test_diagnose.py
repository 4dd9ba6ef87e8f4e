import sys

import pytest

from llmcassette import llm_cassette
from llmcassette.commands.diagnose import observe, report
from tests.support.apps import ask
from tests.support.server import Reply

TESTS = """
import uuid
import pytest
from app import ask
from llmcassette import llm_cassette

@pytest.mark.xfail(reason="flaky")
@llm_cassette(mode="record")
def test_flaky():
    assert ask(f"Ticket {uuid.uuid4()}", model="gpt-4o") == "Answer 1."

@pytest.mark.llm_eval
def test_fine():
    assert ask()

@pytest.mark.parametrize("case", [1, 2])
def test_cases(case):
    ask()

@pytest.mark.skip(reason="no key")
def test_skipped():
    ask()
"""


@pytest.fixture
def diagnose(project):
    project.makepyfile(test_it=TESTS)
    return lambda name, *flags: project.run(
        sys.executable, "-m", "llmcassette.cli", "diagnose", f"test_it.py::{name}", *flags
    )


def test_a_flaky_test_with_its_evidence_and_nothing_written(diagnose, project, server):
    before = set(project.path.rglob("*"))
    result = diagnose("test_flaky", "--runs=2", "--", "--junitxml=out.xml", "-p", "xdist.plugin", "-n", "2")
    assert result.ret == 1
    result.stdout.fnmatch_lines(
        [
            "Verdict: sometimes fails. It passed 1 of 2 *",
            "*Use a rate*",
            "  1 x assert ask(*",
            "*'Answer 2.' == 'Answer 1.'",
            "  2 calls, 30 tokens, $0.00015, served by gpt-4o",
            "  alias: the provider can point gpt-4o at another model; pin gpt-4o-2024-*",
            "  sampling: no temperature is set*",
            "  changing request: call 1 differs*",
            "    messages[[]0].content: Ticket *",
        ]
    )
    assert {path.name for path in set(project.path.rglob("*")) - before} == {"stdout", "stderr"}
    assert len(server.requests) == 2


def test_a_test_without_a_cassette_that_never_fails(diagnose):
    result = diagnose("test_fine", "--runs=2")
    assert result.ret == 0
    result.stdout.fnmatch_lines(["Verdict: never fails*", "*failure rate of up to 84%*", "  2 calls, *"])


@pytest.mark.parametrize(
    ("arguments", "message", "sent"),
    [
        (["test_cases"], "*takes one test, but this names 2*", 0),
        (["test_absent"], "*not found*", 0),
        (["test_skipped"], "*No verdict: in run 1 of 10, the test was skipped*no key*", 0),
        (["test_fine", "--budget=0.00001"], "*No verdict: the budget of $0.00001 ran out after 1 of 10 runs*", 1),
    ],
)
def test_no_verdict(diagnose, server, arguments, message, sent):
    result = diagnose(*arguments)
    assert (result.ret, len(server.requests)) == (2, sent)
    result.stderr.fnmatch_lines([message])


@pytest.fixture
def verdict_on(path):
    def run(test):
        error = None
        with llm_cassette(path, mode="live") as cassette:
            try:
                test()
            except Exception as caught:
                error = caught
        return observe(error, None, cassette._exchanges())

    return lambda test: "\n".join(report([run(test) for _ in range(3)]))


def test_always_fails_blames_the_assertion(verdict_on, gpt):
    def test():
        assert ask(gpt, temperature=0.7) == "Exactly this"

    text = verdict_on(test)
    assert "Verdict: always fails" in text
    assert "The assertion asks for" in text
    assert "temperature 0.7" in text
    assert "3 different in 3 runs" in text


def test_an_outage_is_not_blamed_on_the_assertion(verdict_on, server, gpt):
    server.respond = lambda _: Reply({"error": "no"}, status=401)
    text = verdict_on(lambda: ask(gpt))
    assert "Look at the provider" in text
    assert "3 calls ended in HTTP 401" in text


def test_a_request_that_follows_from_another_answer_is_no_changing_request(verdict_on, gpt):
    text = verdict_on(lambda: ask(gpt, ask(gpt, temperature=0), temperature=0))
    assert "changing request" not in text
    assert "sampling" not in text


def test_a_failures_message_shows_no_secret_that_a_block_knew(diagnose, project):
    project.makepyfile(
        test_it="""
        import app
        from llmcassette import llm_cassette

        @llm_cassette(redact=[r"Ann \\w+"])
        def test_leaks():
            app.client.headers["x-api-key"] = key = "made-up-" + "key-0123456789"
            raise ValueError(f"{app.ask()} for Ann Lee, with {key}")
        """
    )
    said = diagnose("test_leaks", "--runs=2").stdout.str()
    assert "always fails" in said and "Ann Lee" not in said and "key-0123456789" not in said
