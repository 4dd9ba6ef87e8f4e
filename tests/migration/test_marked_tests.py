"""Tests that are marked `vcr`, beside llmcassette's own features and beside direct calls of vcrpy."""

from pathlib import Path

import pytest

from tests.sockets.servers import Realtime, SocketServer


@pytest.fixture
def marked(suite):
    suite.use_plugins()
    Path("pyproject.toml").write_text("[tool.llmcassette]\nvcr = true\n")
    return suite


@pytest.fixture
def realtime(monkeypatch):
    running = SocketServer(Realtime())
    monkeypatch.setenv("SOCKET_URL", running.realtime_url)
    yield running
    running.stop()


def test_a_mark_takes_a_script_and_our_other_options(marked, server):
    marked.makepyfile(
        test_app="""
        import app, httpx2, pytest, uuid
        from llmcassette.script import fail, recorded, say

        @pytest.mark.vcr(script=[fail("overloaded"), recorded(), say("Made up.", when="Ann")], mask=["uuid"])
        def test_it(vcr):
            with pytest.raises(httpx2.HTTPStatusError):
                app.ask()
            assert [app.ask(str(uuid.uuid4())), app.ask("Ann")] == ["Answer 1.", "Made up."]
            assert [call.scripted for call in vcr.llmcassette.calls] == [True, False, True]
            assert len(vcr) == 1

        @pytest.mark.vcr(script=[say("Made up.", when="Ann")], filter_post_data_parameters=["messages"])
        def test_a_step_sees_what_a_filter_hides():
            assert app.ask("Ann") == "Made up."

        @pytest.mark.vcr(script=[say("Unused.")])
        def test_unused():
            pass

        @pytest.mark.vcr
        @pytest.mark.llm_cassette(redact="Ann")
        def test_options_that_would_not_apply():
            app.ask("Ann")

        @pytest.mark.vcr
        def test_advice_names_the_mark():
            app.ask(model="gpt-4o")
        """
    )
    for mode in ("once", "new_episodes"):
        result = marked.run_tests(f"--record-mode={mode}")
        result.assert_outcomes(passed=3, failed=1, errors=2)
        result.stdout.fnmatch_lines(
            ["*1 step of its script unused*", "*Give redact to the vcr mark*", "This test is marked vcr, so*"]
        )
        result.stdout.no_fnmatch_line("*not honoured*")
    assert len(server.requests) == 1
    assert "Made up" not in Path("cassettes/test_app/test_it.yaml").read_text()


def test_a_setting_that_is_not_honoured_is_named_only_when_it_may_matter(marked):
    marked.makepyfile(
        test_app="import app, pytest\n@pytest.mark.vcr(drop_unused_requests=True)\ndef test_it(): app.ask()"
    )
    runs = [marked.run_tests(*flags) for flags in (["--record-mode=once"], [], ["-v"])]
    assert ["drop_unused_requests:" in run.stdout.str() for run in runs] == [True, False, True]


def test_a_websocket_is_recorded_through_the_filters(marked, realtime):
    marked.makepyfile(
        test_app="""
        import json, os, pytest
        from websockets.sync.client import connect

        @pytest.mark.vcr(
            filter_query_parameters=["visitor"],
            filter_sensitive_data={"<CITY>": "Oslo"},
            before_record_response=lambda response: response,
        )
        def test_it():
            item = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "In Oslo"}]}
            with connect(f"{os.environ['SOCKET_URL']}&visitor={os.getpid()}") as socket:
                socket.send(json.dumps({"type": "conversation.item.create", "item": item}))
                socket.send(json.dumps({"type": "response.create"}))
                assert "In Oslo" in next(frame for frame in socket if "response.done" in frame)
        """
    )
    recorded = marked.run_tests("--record-mode=once")
    recorded.assert_outcomes(passed=1)
    recorded.stdout.fnmatch_lines(["*before_record_response cannot apply to the frames*"])
    marked.run_tests("--llm-offline").assert_outcomes(passed=1)
    stored = Path("cassettes/test_app/test_it.yaml").read_text()
    assert ("<CITY>" in stored, "Oslo" in stored, "visitor" in stored, realtime.connections) == (True, False, False, 1)


def test_a_direct_cassette_around_a_marked_test_does_not_take_its_calls(marked):
    marked.makepyfile(
        test_app="""
        import os, app, pytest, requests, vcr

        @pytest.fixture(scope="module")
        def around():
            with vcr.use_cassette("around.yaml", record_mode="none"):
                yield

        @pytest.mark.vcr
        def test_it():
            assert app.ask() == "Answer 1." and requests.get(os.environ["APP_URL"] + "/zipped").text == "plain text"

        if os.path.exists("cassettes"):
            pytestmark = pytest.mark.usefixtures("around")
        """
    )
    for flags in (["--record-mode=once"], ["--llm-offline"]):
        marked.run_tests(*flags).assert_outcomes(passed=1)


def test_inside_a_direct_call_only_what_vcrpy_takes_is_left_to_it(marked, server, realtime):
    marked.makepyfile(
        test_app="""
        import app, os, pytest, requests, vcr
        from websockets.sync.client import connect

        def ask_with_requests():
            body = {"model": "gpt-4o-2024-08-06", "messages": []}
            key = {"authorization": "Bearer " + os.environ.get("OPENAI_API_KEY", "")} if os.path.exists("own") else {}
            return requests.post(os.environ["APP_URL"] + "/v1/chat/completions", json=body, headers=key).json()

        pytestmark = pytest.mark.vcr

        def test_taken():
            with vcr.use_cassette("own"):
                assert ask_with_requests()["choices"][0]["message"]["content"] == "Answer 1."

        def test_client_that_vcrpy_leaves_alone():
            with vcr.use_cassette("none", record_mode="none", skip_patchers=["httpx2"]):
                app.ask()

        def test_socket():
            with vcr.use_cassette("none", record_mode="none"), connect(os.environ["SOCKET_URL"]):
                pass

        @pytest.mark.parametrize("ask", [app.ask, ask_with_requests])
        @pytest.mark.parametrize("config", [{"record_mode": "all"}, {"record_mode": "none", "ignore_localhost": True}])
        def test_sent_by_vcrpy(ask, config):
            with vcr.use_cassette("new", **config):
                ask()
        """
    )
    marked.run_tests("-k", "not sent_by").assert_outcomes(passed=1, failed=2)
    marked.run_tests("--llm-offline").assert_outcomes(passed=1, failed=6)
    assert (len(server.requests), realtime.connections) == (1, 0)
