"""`pytest --llm-offline`, in a project where the backstop takes the name `localhost` for a remote host."""

import pytest

from tests.support.server import Reply

NARROW = """
from llmcassette.base import urls
urls.is_loopback = lambda host: host in ("127.0.0.1", "::1")
"""
HEADER = """
import os, contextlib, socket, urllib.request, pytest, app
NEAR = os.environ["APP_URL"]
FAR = NEAR.replace("127.0.0.1", "localhost")
"""


@pytest.fixture
def run(project, server):
    server.respond = lambda seen: None if "completions" in seen.path else Reply(b"live")
    project.makeconftest(NARROW)

    def run_tests(source, *flags):
        project.makepyfile(test_it=HEADER + source)
        return project.run_tests(*flags)

    return run_tests


TESTS = """
def test_model_on_loopback():
    with contextlib.suppress(Exception):
        app.ask()

def test_known_client():
    app.client.get(FAR)

def test_unknown_client():
    with contextlib.suppress(Exception):
        socket.create_connection(("localhost", 9))

def test_own_server():
    assert app.client.get("/health").text == "live"
    assert app.client.post("/api/chat", json={"text": "not a model call"}).text == "live"
    assert urllib.request.urlopen(NEAR).read() == b"live"

@pytest.fixture(scope="module")
def warm():
    with contextlib.suppress(Exception):
        app.ask()

def test_fixture(warm):
    pass
"""


@pytest.mark.parametrize("flags", [(), ("-p", "xdist.plugin", "-n", "1")], ids=["plain", "xdist"])
def test_tests_with_no_cassette_stay_offline(run, server, flags):
    result = run(TESTS, "--llm-offline", *flags)
    result.assert_outcomes(passed=1, failed=3, errors=1)
    result.stdout.fnmatch_lines_random(
        [
            "CassetteMiss: * call gpt-4o-2024-08-06 at 127.0.0.1:*, which --llm-offline forbids*",
            "CassetteMiss: * send a request to localhost:*",
            "CassetteMiss: * look up localhost*",
        ]
    )
    assert [seen.path for seen in server.requests] == ["/health", "/api/chat", "/"]


def test_without_the_flag_nothing_changes(run):
    run(TESTS).assert_outcomes(passed=5)


def test_the_projects_options_apply(run, project, server):
    project.makepyprojecttoml(
        f"[tool.pytest.ini_options]\npythonpath = ['.']\n"
        f"[tool.llmcassette]\npassthrough = ['localhost']\nmute = ['127.0.0.1:{server.port}']"
    )
    source = "def test_it():\n    assert (app.client.get(FAR).text, app.client.get(NEAR).text) == ('live', '{}')"
    run(source, "--llm-offline").assert_outcomes(passed=1)


def test_a_call_at_import_is_refused(run, project, server):
    swallowed = "with contextlib.suppress(Exception):\n    app.ask()\n"
    result = run(swallowed, "--llm-offline")
    result.assert_outcomes(errors=1)
    project.makeconftest(HEADER + swallowed)
    result = run("", "--llm-offline")
    result.stderr.fnmatch_lines(["ERROR: While conftest files and plugins were loading: *gpt-4o*"])
    assert server.requests == []


def test_cassettes_replay_and_sending_modes_are_vetoed(run, server):
    source = "@pytest.mark.llm_cassette\ndef test_it():\n    assert app.ask() == 'Answer 1.'"
    run(source, "--llm-mode=record").assert_outcomes(passed=1)
    run(source, "--llm-offline").assert_outcomes(passed=1)
    assert run(source, "--llm-offline", "--llm-mode=record").ret != 0
    assert len(server.requests) == 1


BESIDE_OTHERS = """
import asyncio, aiohttp, httpx, requests, respx

async def with_aiohttp():
    async with aiohttp.ClientSession() as session:
        return await (await session.get(FAR)).text()

def use_every_library():
    assert requests.get(FAR).text == app.client.get(FAR).text == asyncio.run(with_aiohttp()) == "live"

@pytest.mark.vcr
def test_vcrpy():
    use_every_library()

@pytest.mark.llm_cassette
def test_ours():
    use_every_library()

@pytest.mark.vcr
@pytest.mark.block_network(allowed_hosts=[".*"])
def test_vcrpy_again():
    use_every_library()

@respx.mock
def test_respx():
    respx.get(FAR).respond(text="mocked")
    assert httpx.get(FAR).text == "mocked"
"""


def test_vcrpy_and_respx_work_in_the_same_process(run, server):
    plugin = ("-p", "pytest_recording.plugin")
    run(BESIDE_OTHERS, *plugin, "--record-mode=once", "--llm-mode=record").assert_outcomes(passed=4)
    server.stop()
    source = BESIDE_OTHERS + "\ndef test_live():\n    urllib.request.urlopen(FAR)"
    result = run(source, *plugin, "--llm-offline")
    result.assert_outcomes(passed=4, failed=1)
    result.stdout.fnmatch_lines(["FAILED test_it.py::test_live - CassetteMiss*"])


def test_a_client_that_is_not_intercepted_cannot_call_a_model_on_loopback(project, server):
    server.respond = lambda seen: Reply(b"live")
    project.makepyfile(
        test_raw=f"""
        import contextlib, http.client, json, socket
        from llmcassette import llm_cassette

        CALL = json.dumps({{"model": "llama3", "messages": [{{"role": "user", "content": "Hi"}}]}}).encode()

        class Own(http.client.HTTPConnection):
            def connect(self): super().connect()

        def post(path, body):
            with contextlib.suppress(OSError):
                (connection := Own("127.0.0.1", {server.port})).request("POST", path, body)
                return connection.getresponse().read()

        def test_no_cassette(): post("/api/chat", CALL)

        @llm_cassette
        def test_replay(): post("/v1/chat/completions", CALL)

        def test_in_one_piece():
            with socket.create_connection(("127.0.0.1", {server.port})) as sock:
                head = b"POST /api/chat HTTP/1.1\\r\\nHost: 127.0.0.1:{server.port}\\r\\nContent-Length: %d"
                sock.sendall(head % len(CALL) + b"\\r\\n\\r\\n" + CALL)

        def test_an_application(): assert post("/api/chat", b'{{"question": "Hi"}}') == b"live"

        @llm_cassette(passthrough=["127.0.0.1"])
        def test_passthrough(): assert post("/api/chat", CALL) == b"live"
        """
    )
    result = project.run_tests("--llm-offline")
    result.assert_outcomes(failed=3, passed=2)
    result.stdout.fnmatch_lines([f"CassetteMiss: *tried to call a model at 127.0.0.1:{server.port}*"] * 3)
    assert sum(b"llama3" in seen.content for seen in server.requests) == 1
