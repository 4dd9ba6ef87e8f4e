"""Mode `missing` after an edit to a conversation."""

import json

import pytest
from websockets.sync.client import connect

from tests.sockets.servers import say, until
from tests.sockets.test_order import CREATE
from tests.support.runs import in_a_new_run

TEST = """
import json, os
from app import ask
from llmcassette import llm_cassette
from websockets.sync.client import connect

@llm_cassette
def test_talk():
    ask("Unchanged")
    ask(os.environ["QUESTION"])
    with connect(os.environ["SOCKET_URL"]) as socket:
        socket.send(json.dumps({"type": "session.update", "session": {"instructions": os.environ["INSTRUCTIONS"]}}))
        socket.send('{"type": "response.create"}')
        next(frame for frame in socket if "response.done" in frame)
    assert os.environ["QUESTION"] != "Fail"
"""


def test_pytest_records_an_edited_connection_anew(project, realtime, monkeypatch):
    def run(mode, question, instructions):
        monkeypatch.setenv("QUESTION", question)
        monkeypatch.setenv("INSTRUCTIONS", instructions)
        result = project.run_tests(f"--llm-mode={mode}")
        result.assert_outcomes(passed=1)
        return result.stdout.str()

    project.makepyfile(test_talk=TEST)
    monkeypatch.setenv("SOCKET_URL", realtime.realtime_url)
    run("record", "Hi", "Be brief.")
    assert "2 replayed, 1 recorded" in run("missing", "Hi", "Be kind.")
    run("missing", "Hello", "Be quick.")
    assert "3 replayed" in run("missing", "Hello", "Be quick.")
    assert (realtime.connections, list(project.path.rglob("*.new"))) == (3, [])


@pytest.mark.parametrize(("instructions", "connections"), [("Be brief.", 1), ("Be kind.", 2)])
def test_a_failed_runs_connection_is_paid_for_once(project, realtime, monkeypatch, instructions, connections):
    project.makepyfile(test_talk=TEST)
    monkeypatch.setenv("SOCKET_URL", realtime.realtime_url)
    monkeypatch.setenv("QUESTION", "Fail")
    monkeypatch.setenv("INSTRUCTIONS", "Be brief.")
    project.run_tests("--llm-mode=record").assert_outcomes(failed=1)
    monkeypatch.setenv("QUESTION", "Hi")
    monkeypatch.setenv("INSTRUCTIONS", instructions)
    for mode in ("missing", "replay"):
        project.run_tests(f"--llm-mode={mode}").assert_outcomes(passed=1)
    assert (realtime.connections, list(project.path.rglob("*.new"))) == (connections, [])


@pytest.mark.filterwarnings("ignore:This block dropped")
def test_a_stale_turn_takes_its_whole_connection_with_it(realtime, record, path):
    def talk(*texts):
        with connect(realtime.realtime_url) as socket:
            for text in texts:
                socket.send(json.dumps(say(text)))
                socket.send(CREATE)
                until(socket)

    with record():
        talk("one", "second")
        talk("third", "four")
    path.write_text(path.read_text().replace('"second"', '"edited"').replace('"third"', '"edited"'))
    with in_a_new_run(path, mode="missing"):
        talk("one", "four")
    assert realtime.connections == 3


def test_missing_keeps_a_connection_that_the_client_left_early(realtime, record, path, monkeypatch):
    monkeypatch.setattr("llmcassette.recorder.ending.may_need_another_run", lambda recorder: False)
    with record(), connect(realtime.realtime_url) as socket:
        socket.send(json.dumps({"type": "response.create"})), until(socket)
    before = path.read_bytes()
    with record(mode="missing") as cassette:
        connect(realtime.realtime_url).close()
    assert (path.read_bytes(), len(cassette.calls)) == (before, 1)
    with record(mode="replay", on_unused="ignore") as cassette:
        connect(realtime.realtime_url).close()
    assert cassette.calls == []
