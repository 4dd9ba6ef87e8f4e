"""Tests that are marked `vcr`, beside llmcassette's own features and beside direct calls of vcrpy."""

from pathlib import Path

import pytest

from tests.sockets.servers import Realtime, SocketServer
from tests.support.server import Reply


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

        """
    )
    for mode in ("once", "new_episodes"):
        result = marked.run_tests(f"--record-mode={mode}")
        result.assert_outcomes(passed=3, errors=1)
        result.stdout.fnmatch_lines(["*1 step of its script unused*"])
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

        def in_request(request):
            request.body = request.body and request.body.replace(b"Ann", b"NAME")
            return request

        def in_response(response):
            response["body"]["string"] = response["body"]["string"].replace(b"Ann", b"NAME")
            return response

        @pytest.mark.vcr(
            filter_query_parameters=["visitor"],
            filter_sensitive_data={"<CITY>": "Oslo"},
            before_record_request=in_request,
            before_record_response=in_response,
        )
        def test_it():
            item = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "In Oslo, Ann"}]}
            with connect(f"{os.environ['SOCKET_URL']}&visitor={os.getpid()}") as socket:
                socket.send(json.dumps({"type": "conversation.item.create", "item": item}))
                socket.send(json.dumps({"type": "response.create"}))
                assert "In Oslo" in next(frame for frame in socket if "response.done" in frame)
        """
    )
    marked.run_tests("--record-mode=once").assert_outcomes(passed=1, warnings=0)
    marked.run_tests("--llm-offline").assert_outcomes(passed=1)
    stored = Path("cassettes/test_app/test_it.yaml").read_text()
    assert ("<CITY>" in stored, "Oslo" in stored, "visitor" in stored, realtime.connections) == (True, False, False, 1)
    assert "NAME" in stored and "Ann" not in stored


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


def stored_text():
    return "".join(path.read_text() for path in Path().rglob("*.yaml*"))


def test_llm_cassette_in_a_marked_test_hides_what_the_suite_hides(marked, server):
    marked.makepyfile(
        test_app="""
        import app, pytest, uuid
        from llmcassette import llm_cassette
        from llmcassette.script import recorded, say

        pytestmark = pytest.mark.vcr(filter_sensitive_data={"<CITY>": "Oslo"})

        @llm_cassette(mask=["uuid"])
        def test_decorator(vcr):
            app.ask(f"Oslo {uuid.uuid4()}")
            assert len(vcr) == 1

        @llm_cassette("named")
        def test_named():
            app.ask("Oslo")

        @pytest.mark.llm_cassette(script=[say("Made up."), recorded()])
        def test_marker():
            assert app.ask() == "Made up." != app.ask("Oslo")

        @llm_cassette(redact="Ann")
        class TestClass:
            def test_it(self):
                app.ask("Ann in Oslo")

        @pytest.fixture
        @llm_cassette("fixture")
        def answer():
            return app.ask("Oslo")

        def test_inner_blocks(answer):
            with llm_cassette("inner"):
                app.ask("Oslo")
        """
    )
    for flags in (["--llm-mode=record"], ["--llm-offline"]):
        marked.run_tests(*flags).assert_outcomes(passed=5)
    names = {path.stem for path in Path().rglob("*.yaml")}
    assert names == {"test_decorator", "named", "test_marker", "TestClass.test_it", "fixture", "inner"}
    assert (stored_text().count("<CITY>"), len(server.requests)) == (6, 6)
    assert "Oslo" not in stored_text() and "Ann" not in stored_text()


def test_llm_cassette_keeps_its_recording_and_works_with_vcr_turned_off(marked, server):
    marked.makepyfile(
        test_app="""
        import app, os, pytest

        pytestmark = [pytest.mark.vcr] if os.path.exists("cassettes") else []

        @pytest.fixture(params=[False, True])
        def disable_recording(request):
            return request.param

        @pytest.mark.llm_cassette
        def test_it():
            app.ask()
        """
    )
    for flags in (["--llm-mode=record"], [], ["--disable-recording"]):
        marked.run_tests(*flags).assert_outcomes(passed=2)
    assert len(server.requests) == 2


def test_hooks_and_sensitive_data_reach_the_headers_as_under_vcrpy(marked, server):
    link = '<https://example.com/tenant-4711?page=2>; rel="next"'
    server.respond = lambda seen: Reply({"owner": "tenant-4711"}, headers={"Link": link})
    marked.makepyfile(
        test_app="""
        import app, json, os, pytest, requests

        def post(client=requests):
            return client.post(os.environ["APP_URL"], json={}, headers={"X-Tenant": "tenant-4711"})

        def without(*names):
            def hook(response):
                headers = response["headers"]
                assert isinstance(headers, dict) and json.loads(json.dumps(headers)) == dict(headers)
                response["headers"] = {name: headers[name] for name in headers if name not in set(names)}
                response["body"]["string"] = "{}"
                return response

            return hook

        def to_text(request):
            request.body, request.headers = "text", dict(request.headers)
            return request

        def check(request):
            assert request.body == b"text" and request.headers["x-tenant"] and "X-Tenant" in list(request.headers)
            return request

        @pytest.mark.vcr(before_record_response=without("Link"), before_record_request=[to_text, check])
        def test_spelled_as_sent():
            post()

        @pytest.mark.vcr(before_record_response=without("link"))
        def test_httpx_has_lower_case():
            post(app.client)

        @pytest.mark.vcr(filter_sensitive_data={"<TENANT>": "tenant-4711"}, match_headers=["x-tenant"])
        def test_value():
            assert "tenant-4711" in post().headers["link"]

        @pytest.mark.vcr(filter_sensitive_data={"<TENANT>": lambda request, response: request.headers["X-Tenant"]})
        def test_value_from_the_request():
            assert post().json() == {"owner": "tenant-4711"}

        @pytest.mark.vcr(filter_sensitive_data={"<TENANT>": lambda _, response: response["headers"]["Link"][0][21:32]})
        @pytest.mark.parametrize("body", [{}, {"tenant": "tenant-4711"}])
        def test_value_from_the_response(body):
            requests.post(os.environ["APP_URL"], json=body)

        @pytest.mark.vcr(filter_post_data_parameters=["tenant"], before_record_response=without("Link"))
        def test_compressed_request():
            body = __import__("gzip").compress(b'{"tenant": "tenant-4711"}')
            headers = {"content-encoding": "gzip", "content-type": "application/json"}
            requests.post(os.environ["APP_URL"], body, headers=headers)
        """
    )
    for flags in (["--record-mode=once"], ["--llm-offline"]):
        result = marked.run_tests(*flags)
        result.assert_outcomes(passed=6, failed=1)
        assert ("holds the value of <TENANT>" in result.stdout.str()) == (flags == ["--record-mode=once"])
        assert "4711" not in stored_text()


@pytest.mark.parametrize("plugin", ["pytest-recording", "llmcassette"])
def test_block_network_works_as_under_pytest_recording(plugin, suite):
    if plugin == "llmcassette":
        Path("pyproject.toml").write_text("[tool.llmcassette]\nvcr = true\n")
    suite.makepyfile(
        test_app=r"""
        import asyncio, os, pytest, requests, socket

        PORT = int(os.environ["APP_URL"].rpartition(":")[2])

        def connect(host="127.0.0.1"):
            with socket.socket() as client:
                client.connect((host, PORT))

        def test_loopback_is_closed():
            asyncio.run(asyncio.sleep(0))
            for attempt in (connect, lambda: requests.get(os.environ["APP_URL"])):
                with pytest.raises(RuntimeError, match="Network is disabled"):
                    attempt()

        @pytest.mark.block_network(allowed_hosts=[r"127\.0\.0\.\d+"])
        def test_address():
            assert requests.get(os.environ["APP_URL"]).ok

        @pytest.mark.block_network(allowed_hosts=["(db|local)"])
        def test_name():
            connect("localhost")
            pytest.raises(RuntimeError, connect)

        @pytest.mark.block_network(allow_private_ips=True)
        def test_private():
            connect()

        @pytest.mark.vcr(record_mode="all")
        def test_recording():
            connect()
        """
    )
    suite.run_tests("--block-network").assert_outcomes(passed=5)


def test_a_new_test_under_pytest_vcr_says_that_it_does_not_record_by_itself(marked, server):
    Path("pyproject.toml").write_text("[tool.llmcassette]\nvcr = true\nvcr_plugin = 'pytest-vcr'\n")
    marked.makepyfile(test_app="import app, pytest\n@pytest.mark.vcr\ndef test_it(): app.ask()")
    marked.run_tests().stdout.fnmatch_lines(["*its default mode is `once`*--vcr-record=once*", "*1 failed*"])
    assert not server.requests
    marked.run_tests("--vcr-record=once").assert_outcomes(passed=1)
