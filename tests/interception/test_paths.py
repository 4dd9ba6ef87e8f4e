"""An entry of `passthrough` or `mute` may go on with a path, and then covers no other path of its host."""

import re
import shutil
import socket
import sys
from contextlib import closing, suppress
from http.client import HTTPConnection
from types import ModuleType

import pycurl
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from llmcassette import CassetteConfigError, CassetteMiss, llm_cassette
from llmcassette.base.urls import url_matches
from llmcassette.children.variables import NETWORK_VARIABLES
from llmcassette.interception import dispatch
from llmcassette.interception.backstop import rust_clients
from tests.children import programs
from tests.interception.libraries import CHAT, fetch
from tests.interception.test_models_on_loopback import exchange, post
from tests.interception.test_native_clients import CURL_ERRORS, OWN_BODY, each_curl, handle_for, with_curl_cffi
from tests.sockets.servers import Realtime, SocketServer, until
from tests.support.server import Reply

HERE = "127.0.0.1"
HEALTH = f"{HERE}/v1/health*"


@pytest.fixture(autouse=True)
def _plain_answers(server):
    moved = Reply(status=307, headers={"location": "/v1/orders"})
    server.respond = lambda seen: moved if seen.path.endswith("moved") else Reply(b"live")


def paths_seen_by(server):
    return [seen.path for seen in server.requests]


@pytest.mark.parametrize(
    ("entry", "url", "expected"),
    [
        ("api.test/v1/health*", "https://API.test/v1/health", True),
        ("api.test/v1/health*", "https://api.test/v1/healthz/deep?full=1", True),
        ("*.test:8443/v1/health", "wss://api.test:8443/v1/health?full=1", True),
        ("[::1]:80/health", "http://[::1]/health", True),
        ("*/models/*:count Tokens", "https://api.test/models/m%3Acount%20Tokens", True),
        ("api.test/*", "https://api.test/", True),
        ("api.test/*", "https://api.test?full=1", True),
        ("api.test/v1/health", "https://api.test/v1/health/deep", False),
        ("api.test/v1/health*", "https://api.test/v1/Health", False),
        ("api.test/v1/health*", "https://api.test/v2/v1/health", False),
        ("api.test/v1/health*", "https://api.test.other/v1/health", False),
        ("api.test:8443/v1/health*", "https://api.test/v1/health", False),
        ("api.test/*health", "https://api.test/chat?next=/health", False),
        ("api.*/health", "https://api.test/v1/health", False),
        ("api.test/v1/health*", "https://api.test", False),
        ("api.test/v1/health*", "https://api.test/v1%2Fhealth", False),
        ("api.test/v1/health*", "https://api.test/v1/health/../chat", False),
        ("api.test/v1/health*", "https://api.test/v1/health/%2e%2E/chat", False),
    ],
)
def test_what_an_entry_covers(entry, url, expected):
    assert url_matches(url, (entry,)) == expected


@pytest.mark.parametrize("option", ["passthrough", "mute"])
@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("https://api.test/health", "is a URL; leave out the scheme"),
        ("/health", "names no host; '*/health' would cover every host"),
        ("", "names no host"),
        ("api.test/", "write 'api.test' for the whole host"),
        ("api.test/health?full=1", "only the path is compared"),
        ("api.test/v1/../health", "would cover nothing"),
        ("10.0.0.0/8", "is a network"),
    ],
)
def test_a_bad_entry(option, entry, message):
    with pytest.raises(CassetteConfigError, match=f"Option '{option}'.*{re.escape(message)}.*host/v1/health"):
        llm_cassette(**{option: entry})


async def test_only_that_path_goes_live_even_by_a_redirect(open_, server, replay, far_away):
    far_away(HERE)
    with pytest.raises(CassetteMiss, match="/v1/orders"), replay(passthrough=HEALTH):
        assert await fetch(open_, "GET", f"{server.url}/v1/health?full=1") == (200, b"live")
        assert (await fetch(open_, "GET", f"{server.url}/v1/orders"))[0] == 400
        assert (await fetch(open_, "GET", f"{server.url}/v1/health/moved"))[0] == 400
    assert paths_seen_by(server) == ["/v1/health?full=1", "/v1/health/moved"]


async def test_a_muted_path_gets_nothing_and_the_rest_is_recorded(open_, server, record, replay):
    for block in (record, replay):
        with block(mute=HEALTH):
            assert await fetch(open_, "POST", f"{server.url}/v1/health", b"{}") == (200, b"{}")
            assert await fetch(open_, "GET", f"{server.url}/v1/orders") == (200, b"live")
    assert paths_seen_by(server) == ["/v1/orders"]


def test_a_connection_that_is_open_for_that_path_takes_no_other(server, replay, far_away):
    def get(path):
        connection.request("GET", path)
        with connection.getresponse() as response:
            return response.status, response.read()

    far_away(HERE)
    with (
        pytest.raises(CassetteMiss),
        replay(passthrough=HEALTH),
        closing(HTTPConnection(HERE, server.port)) as connection,
    ):
        connection.connect()
        assert get("/v1/health") == (200, b"live")
        assert get("/v1/orders")[0] == 400
    assert paths_seen_by(server) == ["/v1/health"]


def test_a_websocket(replay):
    live = SocketServer(Realtime())
    try:
        with replay(passthrough=f"{HERE}/v1/realtime"), connect(live.realtime_url) as socket:
            until(socket, "session.created")
        with pytest.raises(CassetteMiss), replay(passthrough=HEALTH):
            connect(live.realtime_url)
        with replay(mute=f"{HERE}/v1/realtime"), pytest.raises(InvalidStatus):
            connect(live.realtime_url)
    finally:
        live.stop()
    assert live.connections == 1


@pytest.mark.parametrize("option", ["passthrough", "mute"])
def test_a_plain_socket_is_not_covered(option, server, replay, far_away):
    far_away(HERE)
    with pytest.raises(CassetteMiss, match="entry with a path does not cover it"), replay(**{option: HEALTH}):
        socket.create_connection((HERE, server.port))
    assert server._connections == []


def test_a_model_on_loopback_is_reached_by_that_path_alone(server, replay):
    with pytest.raises(CassetteMiss, match="call a model"), replay(passthrough=f"localhost{CHAT}"):
        with socket.create_connection((HERE, server.port)) as sock:
            exchange(sock, [post()])
            exchange(sock, [post(path="/v1/messages")])
    assert paths_seen_by(server) == [CHAT]


@each_curl
def test_libcurl(post, server, replay, far_away):
    far_away(HERE)
    with pytest.raises(CassetteMiss, match="connect to"), replay(passthrough=HEALTH):
        assert post(f"{server.url}/v1/health", OWN_BODY) == b"live"
        post(f"{server.url}/v1/orders", OWN_BODY)
    with replay(mute=HEALTH, passthrough=HERE), pytest.raises(CURL_ERRORS, match="llmcassette"):
        post(f"{server.url}/v1/health", OWN_BODY)
    assert paths_seen_by(server) == ["/v1/health"]


def test_libcurl_follows_no_redirect_from_that_path_until_the_block_has_ended(server, replay, far_away):
    far_away(HERE)
    with closing(handle_for(url := f"{server.url}/v1/health/moved", OWN_BODY)) as handle:
        handle.setopt(pycurl.FOLLOWLOCATION, True)
        with replay(passthrough=HEALTH):
            for attempt in (handle.perform_rb, lambda: with_curl_cffi(url, OWN_BODY)):
                with pytest.raises(CURL_ERRORS, match="redirects"):
                    attempt()
        assert "/v1/orders" not in paths_seen_by(server)
        assert handle.perform_rb() == b"live"


def test_a_rust_client_can_be_muted_by_its_path_but_not_let_through(replay):
    client = ModuleType("primp")
    client.get = lambda url: pytest.fail("it was sent")
    rust_clients.patch(client)
    with replay(mute="api.invalid/health"), pytest.raises(PermissionError):
        client.get("https://api.invalid/health")
    with pytest.raises(CassetteMiss, match="entry with a path"), replay(passthrough="api.invalid/health"):
        client.get("https://api.invalid/health")


GET = {
    "python": [sys.executable, "-c", "import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read().decode())"],
    "node": ["node", "-e", "fetch(process.argv[1]).then((r) => r.text()).then(console.log).then(process.exit)"],
    "curl": ["curl", "-sS", "-m", "20"],
}


@pytest.mark.parametrize("client", GET)
def test_a_childs_tls_is_opened_for_a_muted_path_and_the_rest_goes_through(client, secure, replay, monkeypatch):
    if not shutil.which(GET[client][0]):
        pytest.skip(f"{client} is not installed")
    live, roots = secure
    live.respond = lambda seen: Reply(b"live")
    for name in NETWORK_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SSL_CERT_FILE", roots)
    with replay(mute=f"{HERE}:{live.port}/v1/health*"):
        answers = [programs.output([*GET[client], live.url + path]) for path in ("/v1/health", "/v1/orders")]
    assert (answers, paths_seen_by(live)) == (["{}", "live"], ["/v1/orders"])


def test_a_child_goes_live_for_that_path_alone(server, replay):
    with pytest.raises(CassetteMiss, match="/other"), replay(passthrough=f"{HERE}/live/*"):
        for prefix in ("/live", "/other"):
            programs.output(programs.python(server.url + prefix))
    assert paths_seen_by(server) == [f"/live{CHAT}"]


def test_a_childs_tunnel_that_cannot_be_read_stays_shut(server, replay, far_away):
    far_away(HERE)
    with (
        pytest.raises(CassetteMiss, match="entry with a path"),
        replay(passthrough=HEALTH, subprocesses=True) as cassette,
    ):
        with dispatch.FlagOn(dispatch.is_sending), programs.connect(cassette.env) as child:
            child.sendall(b"CONNECT 127.0.0.1:%d HTTP/1.1\r\nHost: x\r\n\r\n" % server.port)
            programs.read_until(child, b"\r\n\r\n")
            child.sendall(b"\x00query")
            with suppress(ConnectionResetError):
                programs.read_until(child)
    assert server._connections == []


def test_under_block_network(project, server):
    project.makepyprojecttoml(f"[tool.llmcassette]\nvcr = true\npassthrough = ['{HEALTH}']\n")
    project.makepyfile(
        """
        import os, socket, httpx2, pytest

        @pytest.mark.vcr
        def test_it():
            assert httpx2.get(os.environ["APP_URL"] + "/v1/health").text == "live"
            with pytest.raises(RuntimeError, match="Network is disabled"), socket.socket() as plain:
                plain.connect(("127.0.0.1", int(os.environ["APP_URL"].rpartition(":")[2])))
        """
    )
    project.run_tests("--block-network").assert_outcomes(passed=1)
