"""A kill keeps the answers that were paid for, and mode `missing` does not pay for them again."""

import os
import signal
import subprocess
import sys
import threading
import time
import uuid
from unittest import mock

import pytest

from llmcassette import load
from llmcassette.files.storage import pending_path, read_document
from llmcassette.recorder.session import current_session
from tests.support.apps import GPT, ask
from tests.support.server import Reply

SECRET = "Tq4Wm8Zk2Xv6Bn9Lc3Rd7Hs1"


def texts(path):
    return [call.text for call in load(path).calls] if path.exists() else []


def wait_until(is_so):
    deadline = time.monotonic() + 60
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def fail_after(block, work):
    with pytest.raises(ZeroDivisionError) as raised, block:
        work()
        raise ZeroDivisionError
    return raised.value


@pytest.mark.parametrize("kill", [signal.SIGTERM, getattr(signal, "SIGKILL", signal.SIGTERM)])
def test_a_killed_run_is_finished_by_missing(kill, project, server):
    project.makepyfile(
        job="""
        import sys, app, llmcassette

        with llmcassette.llm_cassette("job.yaml"):
            for line in sys.stdin:
                print(app.ask(line.strip()), flush=True)
        """
    )
    path, command = project.path / "cassettes/job.yaml", [sys.executable, "job.py"]
    recording = os.environ | {"LLMCASSETTE_MODE": "record"}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=recording, bufsize=0) as job:
        for paid, prompts in ((1, b"a\n"), (3, b"b\nc\n")):
            job.stdin.write(prompts)
            wait_until(lambda paid=paid: len(texts(pending_path(path))) == paid)
        job.send_signal(kill)
        assert job.wait() == (1 if os.name == "nt" else -kill) and not path.exists()
    subprocess.run(command, input=b"a\nb\nc\nd\n", env=os.environ | {"LLMCASSETTE_MODE": "missing"}, check=True)
    assert (texts(path), len(server.requests)) == ([f"Answer {n}." for n in range(1, 5)], 4)
    assert not pending_path(path).exists()


def test_what_was_saved_on_the_way_loses_a_secret_that_is_learned_later(server, http, record, path):
    server.script(Reply({"greeting": f"Use {SECRET}"}))
    with record():
        http.get("/welcome")
        wait_until(pending_path(path).exists)
        http.get("/me", headers={"authorization": f"Bearer {SECRET}"})
        wait_until(lambda: "/me" in pending_path(path).read_text())
        assert SECRET not in pending_path(path).read_text()
    assert os.listdir(path.parent) == [path.name]


def test_a_call_that_was_saved_on_the_way_is_still_marked_once_it_is_retried(server, http, record, path):
    server.script(Reply({}), Reply({}, status=500), Reply({}))
    with record(keep_retries=True):
        http.get("/first")
        http.get("/second", headers={"x-stainless-retry-count": "0"})
        wait_until(lambda: pending_path(path).exists() and "/second" in pending_path(path).read_text())
        http.get("/second", headers={"x-stainless-retry-count": "1"})
    [recording] = read_document(path).recordings.values()
    assert [one.retried for one in recording.exchanges] == [False, True, False]


def test_a_call_that_was_saved_on_the_way_still_takes_the_recorded_name_of_a_masked_value(gpt, record, path):
    old, new = uuid.UUID(int=1, version=4), uuid.UUID(int=2, version=4)
    with record(mask=["uuid"]):
        ask(gpt, f"Close {old}")
    with record(mode="missing", mask=["uuid"]):
        ask(gpt, f"Open {new}")
        wait_until(pending_path(path).exists)
        ask(gpt, f"Close {new}")
    assert [call.messages[-1]["content"] for call in load(path).calls] == [f"Open {old}", f"Close {old}"]


def test_a_payload_that_only_the_new_file_needed_goes_with_it(server, http, record, path):
    server.script(Reply(os.urandom(5000), headers={"content-type": "application/octet-stream"}))
    fail_after(record(), lambda: http.get("/one"))
    with record():
        http.get("/two")
    assert os.listdir(path.parent / "blobs") == []


def test_the_cassette_comes_first_then_the_new_file_then_the_provider(gpt, record, path):
    with record():
        ask(gpt, "a")
    fail_after(record(), lambda: (ask(gpt, "a"), ask(gpt, "b")))
    with record(mode="missing"):
        ask(gpt, "a"), ask(gpt, "b"), ask(gpt, "c")
    assert (texts(path), os.listdir(path.parent)) == (["Answer 1.", "Answer 3.", "Answer 4."], [path.name])


def test_a_remembered_value_is_reused_with_its_answer(gpt, record, server):
    values = iter("ab")
    with pytest.raises(ZeroDivisionError), record() as cassette:
        ask(gpt, cassette.remember("id", values.__next__))
        raise ZeroDivisionError
    with record(mode="missing") as cassette:
        assert ask(gpt, cassette.remember("id", values.__next__)) == "Answer 1."


def test_a_chain_goes_on_from_a_reused_answer(gpt, record):
    fail_after(record(), lambda: gpt.responses.create(model=GPT, input="one"))
    with record(mode="missing"):
        first = gpt.responses.create(model=GPT, input="one")
        assert gpt.responses.create(model=GPT, input="two", previous_response_id=first.id).output_text == "Answer 2."


def test_an_error_and_a_login_are_asked_again(server, http, record):
    server.script(Reply({"api_key": SECRET}), Reply({}, 503), Reply({"api_key": SECRET}), Reply({"up": True}))
    fail_after(record(), lambda: (http.post("/login"), http.get("/status")))
    with record(mode="missing"):
        assert (http.post("/login").json(), http.get("/status").json()) == ({"api_key": SECRET}, {"up": True})


def test_a_failure_on_reused_answers_says_how_to_ask_afresh(project, server):
    project.makepyfile(test_a="import app, llmcassette\n@llmcassette.llm_cassette\ndef test(): assert not app.ask()")
    assert "To ask afresh" not in project.run_tests("--llm-mode=missing").stdout.str()
    project.run_tests("--llm-mode=missing").stdout.fnmatch_lines(["To ask afresh, use mode record, *reject*"])
    assert len(server.requests) == 1 and len(list(project.path.rglob("*.new"))) == 1


@pytest.mark.parametrize(("second", "is_kept"), [("Same.", False), ("The same.", True)])
def test_verify_keeps_only_answers_that_changed(second, is_kept, server, gpt, record, path, monkeypatch):
    server.say("Same.", second)
    with record():
        ask(gpt)
    monkeypatch.setattr(current_session(), "keeps", True)
    with record(mode="verify"):
        ask(gpt)
        wait_until(pending_path(path).exists)
    assert (read_document(pending_path(path)) is not None) == is_kept


def test_missing_needs_a_key_only_for_what_it_sends(project, server):
    project.makepyfile(
        """
        import os, openai, pytest

        @pytest.mark.llm_cassette("a.yaml")
        @pytest.mark.parametrize("prompt", os.environ["PROMPTS"])
        def test(prompt):
            client = openai.OpenAI(base_url=os.environ["APP_URL"] + "/v1")
            client.responses.create(model="gpt-4o-2024-08-06", input=prompt)
        """
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PROMPTS", "a"), patch.setenv("OPENAI_API_KEY", "test")
        project.run_tests("--llm-mode=record").assert_outcomes(passed=1)
        patch.setenv("PROMPTS", "ab"), patch.delenv("OPENAI_API_KEY")
        result = project.run_tests("--llm-mode=missing")
    result.assert_outcomes(passed=1, failed=1)
    assert "OPENAI_API_KEY is not set" in result.stdout.str() and len(server.requests) == 1


def test_saving_on_the_way_does_not_show_in_a_tests_threads_or_mocks(gpt, record, path):
    ask(gpt)  # the server starts the thread of this connection
    threads = set(threading.enumerate())
    with record(), mock.patch("threading.Thread") as thread, mock.patch("os.replace") as replace:
        for paid in (1, 2):
            ask(gpt)
            wait_until(lambda paid=paid: len(texts(pending_path(path))) == paid)
        assert set(threading.enumerate()) <= threads and not (thread.called or replace.called)


def test_a_second_failure_keeps_what_the_first_paid_for(gpt, record, server):
    for prompts in ("abcd", "aX"):
        fail_after(record(mode="missing"), lambda prompts=prompts: [ask(gpt, one) for one in prompts])
    with record(mode="missing"):
        assert [ask(gpt, one)[-2] for one in "aXcd"] == [*"1534"]
