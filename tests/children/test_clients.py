"""The clients that a child may use, and the ways by which their requests reach the server."""

import socket
import socketserver
import sys
import threading
from functools import partial

import pytest

from llmcassette import CassetteError, CassetteMiss
from tests.children import programs
from tests.children.programs import CHAT, connect, curl, node, output, post, python, question, read_until
from tests.support.apps import ask
from tests.support.server import Reply

# None of these looks at the proxy variables or at SSL_CERT_FILE.
STUBBORN_PYTHON = """
import asyncio, http.client, json, ssl, sys, aiohttp, httpx, httpx2, requests, urllib3
url, body = sys.argv[1], json.loads(sys.argv[2])
roots = lambda: ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

async def with_async_clients():
    async with aiohttp.ClientSession() as session, session.post(url, json=body, ssl=roots()) as response:
        print(await response.text())
    print((await httpx2.AsyncClient(trust_env=False, verify=roots()).post(url, json=body)).text)

asyncio.run(with_async_clients())
print(httpx.post(url, json=body, trust_env=False, verify=roots()).text)
print(urllib3.PoolManager(ssl_context=roots()).request("POST", url, json=body).data)
print(requests.post(url, json=body).text)
connection = http.client.HTTPSConnection(url.split("/")[2], context=roots())
connection.request("POST", "/v1/chat/completions", sys.argv[2], {"content-type": "application/json"})
print(connection.getresponse().read())
"""
CLIENTS = {"curl": curl, "urllib": python, "fetch": node, "node:http": partial(node, script=programs.NODE_HTTP)}


@pytest.mark.parametrize("client", CLIENTS.values(), ids=CLIENTS)
def test_a_client_records_with_and_without_tls_and_replays_for_any_host(client, server, secure, record, replay, path):
    secure.say("Safely.")
    with record():
        assert "Answer 1." in output(client(server.url, "plain"))
        assert "Safely." in output(client(secure.url, "secure"))
    assert f"{secure.url}{CHAT}" in path.read_text()
    server.stop(), secure.stop()
    with replay():
        assert "Answer 1." in output(client(secure.url, "plain"))
        assert "Safely." in output(client("https://models.invalid", "secure"))


def test_python_clients_that_ignore_the_variables_are_covered(server, gpt, record, replay):
    with record():
        ask(gpt)
    server.stop()
    command = [sys.executable, "-c", STUBBORN_PYTHON, f"https://localhost:{server.port}{CHAT}", question()]
    with replay(repeat=True):
        assert output(command).count("Answer 1.") == 6


@pytest.mark.parametrize("flags", ["--noproxy '*'", ""], ids=["alone", "through the proxy"])
def test_a_base_url_variable_is_enough_and_the_users_own_applies_upstream(flags, secure, record, replay, monkeypatch):
    command = ["sh", "-c", f'curl -s {flags} --json "$0" "$OPENAI_BASE_URL/chat/completions"', question()]
    with record(), monkeypatch.context() as patch:
        patch.setenv("OPENAI_BASE_URL", f"{secure.url}/gateway/v1")
        assert "Answer 1." in output(command)
    (seen,) = secure.requests
    assert (seen.path, seen.headers["host"]) == (f"/gateway{CHAT}", f"127.0.0.1:{secure.port}")
    assert "authorization" not in seen.headers
    with replay():
        assert "Answer 1." in output(command)


def test_a_childs_own_base_url_applies_to_it_alone(server, secure, record):
    script = ["/bin/sh", "-c", 'curl -s --noproxy "*" --json "$0" "$OLLAMA_HOST/v1/chat/completions"', question()]
    with record():
        output(script, env={"OLLAMA_HOST": f"127.0.0.1:{server.port}"})
        output(script, env={"OLLAMA_HOST": secure.url})
    assert (len(server.requests), len(secure.requests)) == (1, 1)


def test_upstream_certificates_are_verified(secure, record, monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "system-roots.pem"))
    with record():
        assert output(curl(secure.url)) == ""
    assert secure.requests == []
    assert "certificate verify failed" in capsys.readouterr().err


def test_a_child_that_trusts_only_its_own_roots_fails_the_test(secure, replay, tmp_path):
    with pytest.raises(CassetteError, match="does not trust llmcassette's certificate"), replay():
        output(curl(secure.url, "Hello", "--cacert", tmp_path / "roots.pem"))
        output(["curl", "-s", secure.url])  # by the time that this is answered, the alert has been read


@pytest.fixture
def proxy(secure):
    """Tunnels to the secure server, whatever it is asked for."""

    class Tunnel(socketserver.BaseRequestHandler):
        def handle(self):
            heads.append(read_until(self.request, b"\r\n\r\n").decode())
            self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            with socket.create_connection(("127.0.0.1", secure.port)) as far:
                programs.pass_both_ways(self.request, far)

    heads = []
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as running:
        threading.Thread(target=running.serve_forever, args=(0.005,)).start()
        yield running.server_address[1], heads
        running.shutdown()


def test_the_users_proxy_applies_upstream(proxy, secure, server, record, monkeypatch):
    port, heads = proxy
    monkeypatch.setenv("HTTPS_PROXY", f"http://me:pw@127.0.0.1:{port}")
    monkeypatch.setenv("http_proxy", server.url)
    monkeypatch.setenv("NO_PROXY", "localhost")
    with record() as cassette:
        for url in (secure.url, f"https://localhost:{secure.port}", f"http://127.0.0.1:{port}"):
            assert "Answer" in output(curl(url))
    (head,) = heads
    assert head.startswith(f"CONNECT 127.0.0.1:{secure.port} ") and "Proxy-Authorization: Basic bWU6cHc=" in head
    assert [seen.path for seen in server.requests] == [f"http://127.0.0.1:{port}{CHAT}"]
    assert len(cassette.calls) == 3


def test_loopback_requests_that_are_no_model_calls_go_through(server, http, record, replay, path, tmp_path):
    server.respond = lambda seen: Reply(b"got %d" % len(seen.content))
    (upload := tmp_path / "upload").write_bytes(bytes(2_000_000))
    for block in (record, replay):
        with block():
            assert http.post("/chat", json={"text": "Hi"}).text.startswith("got")
            assert output(["curl", "-sT", upload, "-H", "transfer-encoding: chunked", server.url]) == "got 2000000"
            assert output(["curl", "-s", "--http2", server.url]) == "got 0"
    assert (len(server.requests), path.exists()) == (6, False)


def test_mute_and_passthrough_apply_to_children(server, replay):
    with replay(mute="telemetry.invalid", passthrough=f"127.0.0.1:{server.port}") as cassette:
        assert output(["curl", "-sd", "event", "https://telemetry.invalid/"]) == "{}"
        assert "Answer 1." in output(curl(server.url))
    assert cassette.calls == []


@pytest.fixture
def database():
    """Greets first, and then echoes one message."""

    class Echo(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.sendall(b"ready ")
            self.request.sendall(self.request.recv(100))

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Echo) as running:
        threading.Thread(target=running.serve_forever, args=(0.005,)).start()
        yield running.server_address[1]
        running.shutdown()


def test_a_child_reaches_its_database(database, replay):
    port = database
    in_python = f"import socket; print(socket.create_connection(('127.0.0.1', {port})).recv(5).decode())"
    in_node = f"net.connect({port}, '127.0.0.1').on('data', (data) => {{ console.log(`${{data}}`); process.exit() }})"
    with replay() as cassette, connect(cassette.env) as tunnel:
        assert output([sys.executable, "-c", in_python]) == output(["node", "-e", in_node]) == "ready"
        tunnel.sendall(b"CONNECT 127.0.0.1:%d HTTP/1.1\r\nHost: x\r\n\r\n" % port)
        read_until(tunnel, b"\r\n\r\n")
        tunnel.sendall(b"\x00query")
        assert read_until(tunnel) == b"ready \x00query"


OVER_A_UNIX_SOCKET = """
import http.client, socket
near, far = socket.socketpair()

class Connection(http.client.HTTPConnection):
    def connect(self):
        self.sock = near

Connection("localhost").request("GET", "/containers")
print(far.recv(15).decode())
"""


def test_http_over_a_unix_socket_is_left_alone(replay):
    with replay():
        assert output([sys.executable, "-c", OVER_A_UNIX_SOCKET]) == "GET /containers"


def test_a_websocket_on_loopback_is_tunnelled(replay):
    from websockets.sync.client import connect as open_websocket
    from websockets.sync.server import serve

    with serve(lambda socket: socket.send(socket.recv().upper()), "127.0.0.1", 0) as echo, replay() as cassette:
        threading.Thread(target=echo.serve_forever).start()
        url = f"ws://127.0.0.1:{echo.socket.getsockname()[1]}"
        with open_websocket(url, proxy=cassette.env["HTTPS_PROXY"]) as client:
            client.send("ping")
            assert client.recv() == "PING"


def test_what_cannot_be_recorded_is_refused_beyond_loopback(replay):
    with pytest.raises(CassetteMiss, match=r"connect to live\.invalid:443"), replay():
        output(["curl", "-s", "-H", "Connection: Upgrade", "-H", "Upgrade: spdy", "https://live.invalid"])
    with pytest.raises(CassetteMiss, match=r"connect to old\.invalid:70"), replay():
        output(["curl", "-s", "--proxytunnel", "gopher://old.invalid/1menu"])
    for function in ("create_connection", "socket().connect"):
        with pytest.raises(CassetteMiss, match=r"connect to db\.invalid:6379"), replay():
            output([sys.executable, "-c", f"import socket; socket.{function}(('db.invalid', 6379))"])
    with pytest.raises(CassetteError, match="spoke HTTP/2"), replay():
        output(["node", "-e", "http2.connect('https://models.invalid').on('error', () => {})"])


@pytest.mark.parametrize(
    "header", ["Origin: https://shop.invalid", "Origin: null", "Origin: http://[", "Sec-Fetch-Site: cross-site"]
)
def test_a_web_page_from_elsewhere_is_turned_away(header, server, record, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    with record() as cassette, connect(cassette.env) as page:
        page.sendall(post(CHAT, question(), header))
        assert page.recv(12) == b"HTTP/1.1 403"
    assert server.requests == []


def test_a_name_that_was_pointed_at_loopback_is_turned_away(replay):
    with replay() as cassette, connect(cassette.env) as page:
        page.sendall(b"GET /v1/models HTTP/1.1\r\nHost: shop.invalid\r\n\r\n")
        assert page.recv(12) == b"HTTP/1.1 403"


def test_a_web_page_on_loopback_may_read_the_answers(server, record, replay, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    origin = "Origin: http://localhost:5173"
    for block in (record, replay):
        with block() as cassette, connect(cassette.env) as page:
            asks = "Access-Control-Request-Method: POST\r\nAccess-Control-Request-Headers: authorization"
            page.sendall(f"OPTIONS {CHAT} HTTP/1.1\r\nHost: localhost\r\n{origin}\r\n{asks}\r\n\r\n".encode())
            assert b"allow-headers: authorization" in read_until(page, b"\r\n\r\n")
            page.sendall(post(CHAT, question(), origin))
            assert b"allow-origin: http://localhost:5173" in read_until(page, b"Answer 1.")
    assert len(server.requests) == 1
