"""Children that lose their variables, or whose client has no patch, still make no live call."""

import os
import shlex
import shutil
import subprocess
import sys

import pytest

from llmcassette import CassetteMiss
from tests.children.programs import CHAT, node, output, python, question
from tests.support.apps import ask

SUBPROCESSES = None


@pytest.fixture
def recorded(gpt, record):
    with record():
        ask(gpt)


# Like Node's fetch, this client ignores the proxy variables.
NO_PROXIES = """
import http.client, sys
connection = http.client.HTTPConnection(sys.argv[1].split("/")[2])
connection.request("POST", "/v1/chat/completions", sys.argv[2], {"content-type": "application/json"})
print(connection.getresponse().read())
"""
IN_A_WORKER = "new worker_threads.Worker(process.argv[1], { eval: true, env: {}, argv: process.argv.slice(2) })"


def test_a_child_that_loses_its_preloads_variable_is_still_covered(recorded, server, replay):
    arguments = ["-c", NO_PROXIES, server.url, question()]
    sets_options = ["sh", "-c", f"NODE_OPTIONS=--max-old-space-size=512 {shlex.join(node(server.url))}"]
    runs = "child_process.execSync(process.argv[1], { stdio: 'inherit' })"
    script = node(server.url)[2].replace("argv[2]", "argv[3]").replace("argv[1]", "argv[2]")
    commands = [
        [sys.executable, "-I", *arguments],
        ["sh", "-c", f"PYTHONPATH=src {shlex.join([sys.executable, *arguments])}"],
        sets_options,
        ["sh", "-c", shlex.join(["node", "-e", runs, sets_options[2]])],  # as npm runs a script
        [sys.executable, "-c", "import subprocess, sys; subprocess.run(sys.argv[1:])", *sets_options],
        ["node", "-e", IN_A_WORKER, script, server.url + CHAT, question()],
    ]
    with replay(repeat=True):
        assert ["Answer 1." in output(command) for command in commands] == [True] * len(commands)
    assert len(server.requests) == 1


def test_the_launcher_of_node_changes_nothing_else(replay, tmp_path):
    show = "JSON.stringify([process.env.PATH, process.env['MY-NAME'], process.env.NODE_EXTRA_CA_CERTS])"
    path = os.path.dirname(shutil.which("node"))
    with replay():
        assert output(["node", "-p", show], env={"PATH": path, "MY-NAME": "x"}) == f'["{path}","x",null]'
        assert output([sys.executable, "-c", "import os; print(os.environ['PATH'])"], env={"PATH": path}) == path
        assert output(["/bin/sh", "-c", "command -v node"], env={"PATH": str(tmp_path)}) == ""


def test_spawnve_is_covered(recorded, server, replay):
    with replay() as cassette:
        assert os.spawnve(os.P_WAIT, sys.executable, python(server.url), {}) == 0
    assert (len(cassette.calls), len(server.requests)) == (1, 1)


LIBCURL = """
import io, json, os, sys, curl_cffi, httpx, httpx_curl_cffi, pycurl
url, body = sys.argv[1], json.loads(sys.argv[2])
os.environ["NO_PROXY"] = os.environ["no_proxy"] = "127.0.0.1"
print(httpx.Client(transport=httpx_curl_cffi.CurlTransport()).post(url, json=body).text)
print(curl_cffi.post(url, json=body).text)
handle = pycurl.Curl()
handle.setopt(pycurl.URL, url), handle.setopt(pycurl.POSTFIELDS, sys.argv[2])
handle.setopt(pycurl.HTTPHEADER, ["content-type: application/json"])
print(handle.perform_rs())
"""


def test_libcurl_is_recorded_whatever_its_proxy_settings(recorded, server, replay):
    with replay(repeat=True):
        assert output([sys.executable, "-c", LIBCURL, server.url + CHAT, question()]).count("Answer 1.") == 3
    assert len(server.requests) == 1


BY_HAND = """
import socket, ssl, sys, urllib.parse
url = urllib.parse.urlsplit(sys.argv[1])
sock = socket.create_connection((url.hostname, url.port))
if url.scheme == "https":
    sock = ssl.create_default_context().wrap_socket(sock, server_hostname=url.hostname)
try:
    for piece in sys.argv[2:]:
        sock.sendall(piece.encode())
    print(sock.recv(12).decode())
except PermissionError:
    print("refused")
"""


def by_hand(server, *pieces):
    return output([sys.executable, "-c", BY_HAND, server.url, *pieces])


def head(server, *lines, start=f"POST {CHAT}"):
    host = f"Host: 127.0.0.1:{server.port}"
    return "\r\n".join([f"{start} HTTP/1.1", host, "Content-Type: application/json", *lines, "", ""])


def test_a_client_with_no_patch_is_refused_a_model_on_loopback(server, secure, replay):
    body = question()
    length = f"Content-Length: {len(body)}"
    attempts = [
        (server, head(server, length) + body),
        (secure, head(secure, length), body[:5], body[5:]),
        (server, head(server, "Upgrade: websocket", "Connection: Upgrade", start="GET /v1/realtime?model=gpt")),
        (secure, head(secure, "Transfer-Encoding: chunked") + f"{len(body):x}\r\n{body}\r\n0\r\n\r\n"),
    ]
    for running, *pieces in attempts:
        with pytest.raises(CassetteMiss, match=f"call a model at 127.0.0.1:{running.port}"), replay():
            answer = by_hand(running, *pieces)
        assert answer == "refused"
    assert body.encode() not in [seen.content for seen in server.requests + secure.requests]


def test_such_a_client_reaches_an_application_and_records_live(server, record, replay):
    for block, body in ((replay, '{"text": "Hi"}'), (record, question())):
        with block():
            assert by_hand(server, head(server, f"Content-Length: {len(body)}"), body) == "HTTP/1.1 200"


FAKE = """
import http.server, subprocess, sys
fake = http.server.HTTPServer(("127.0.0.1", 0), None)
subprocess.run(["curl", "-s", "--json", sys.argv[1], f"http://127.0.0.1:{fake.server_port}/v1/chat/completions"])
"""


def test_a_miss_at_a_childs_own_fake_names_the_option(server, replay):
    for command, is_named in (([sys.executable, "-c", FAKE, question()], True), (python(server.url), False)):
        with pytest.raises(CassetteMiss) as raised, replay():
            output(command, stderr=subprocess.DEVNULL)
        assert ("subprocesses=False" in str(getattr(raised.value, "__notes__", ""))) == is_named
