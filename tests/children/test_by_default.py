"""With no option, a child's model calls are the cassette's, and the rest of its traffic is its own."""

import ast
import io
import json
import os
import re
import shlex
import socket
import socketserver
import ssl
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context

import grpc
import pytest
import trustme

from llmcassette import CassetteMiss, child_env, llm_cassette, load
from llmcassette.base.api_keys import PLACEHOLDER
from llmcassette.children.translator import host_pattern
from llmcassette.children.upstream import Passage, Upstream
from llmcassette.children.variables import PRELOAD, BaseUrls
from tests.children import programs
from tests.children.programs import CHAT, connect, curl, node, output, python, question, read_until, secure_server
from tests.support.on_windows import installed
from tests.support.server import Reply, Server

SUBPROCESSES = None


@pytest.fixture
def private(tmp_path):
    """A server on TLS whose roots are in no variable."""
    running = secure_server(roots := str(tmp_path / "private.pem"))
    running.roots = roots
    yield running
    running.stop()


@pytest.fixture
def closed_url():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unused.getsockname()[1]}"


def in_python(code, *arguments):
    return output([sys.executable, "-c", code, *arguments])


def in_node(code, *arguments):
    return output(["node", "-e", code, *arguments])


def isolated(url, text):
    return [sys.executable, "-I", *python(url, text)[1:]]


def in_a_pipeline(url, text):
    return ["sh", "-c", f"echo | {shlex.join(python(url, text))} | cat"]


CLIENTS = {
    "curl": curl,
    "urllib": python,
    "python -I": isolated,
    "pipeline": in_a_pipeline,
    "fetch": node,
    "node:http": partial(node, script=programs.NODE_HTTP),
}


@pytest.mark.parametrize("client", CLIENTS.values(), ids=CLIENTS)
def test_a_model_call_is_recorded_replayed_and_missed(client, server, record, replay):
    with record():
        output(client(server.url, "Hi"))
    server.stop()
    with replay(repeat=True):
        assert "Answer 1." in output(client(server.url, "Hi"))
    with pytest.raises(CassetteMiss, match="Bye"), replay():
        output(client(server.url, "Bye"))


def test_tls_is_opened_for_a_base_url_that_the_user_set(secure, record, replay, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{secure.url}/v1")
    for block in (record, replay):
        with block():
            assert "Answer 1." in output(curl(secure.url))
            # Some SDKs make the scheme secure, whatever the variable says.
            script = 'curl -s --json "$0" "https${OPENAI_BASE_URL#http}/chat/completions"'
            assert "Answer 2." in output(["sh", "-c", script, question("Forced")])
    assert len(secure.requests) == 2


# Each first leaves a connection in its pool, and trusts roots that only its code names.
EVERY_PYTHON_CLIENT = """
import asyncio, http.client, json, ssl, sys, aiohttp, httpx, httpx2, requests
url, roots, body, is_up = sys.argv[1], sys.argv[2], json.loads(sys.argv[3]), sys.argv[4] == "up"
chat, context = url + "/v1/chat/completions", lambda: ssl.create_default_context(cafile=roots)

async def with_async_clients():
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=context())) as session:
        is_up and await (await session.get(url)).read()
        print(await (await session.post(chat, json=body)).text())
    async with httpx2.AsyncClient(verify=context()) as client:
        is_up and await client.get(url)
        print((await client.post(chat, json=body)).text)

asyncio.run(with_async_clients())
session = requests.Session()
session.verify = roots
for client in (httpx.Client(verify=context()), session):
    is_up and client.get(url)
    print(client.post(chat, json=body).text)
    is_up and client.get(url)
connection = http.client.HTTPSConnection(url.split("/")[2], context=context())
for method, target in [("GET", "/")] * is_up + [("POST", "/v1/chat/completions")] + [("GET", "/")] * is_up:
    connection.request(method, target, sys.argv[3], {"content-type": "application/json"})
    answer = connection.getresponse().read()
    method == "POST" and print(answer)
"""


def test_python_clients_with_a_base_url_and_roots_in_code(private, record, replay):
    run = partial(in_python, EVERY_PYTHON_CLIENT, private.url, private.roots, question())
    with record() as cassette:
        live = run("up")
    private.stop()
    with replay():
        assert run("down").count("Answer") == live.count("Answer") == len(cassette.calls) == 5


NODE_PRELUDE = """
const [, url, body, roots] = process.argv, { hostname: host, port, protocol } = new URL(url);
const ca = roots && fs.readFileSync(roots), headers = { "content-type": "application/json" };
const open = (done) => (protocol === "http:" ? net : tls).connect({ host, port, ca }, done);
const send = (options) => new Promise((done) => require(protocol.slice(0, -1))
  .request(url + (options.path ?? "/v1/chat/completions"), { method: "POST", headers, ca, ...options },
    (response) => done(require("stream/consumers").text(response))).end(body));
"""
NODE_WAYS = {
    "own stack traces": "Error.prepareStackTrace = () => ''; send({}).then(console.log)",
    "async createConnection": """send({ createConnection: (_, done) =>
        void setTimeout(() => { const socket = open(() => done(null, socket)) }) }).then(console.log)""",
    "a connection in the pool": "send({ path: '/' }).then(() => send({})).then(console.log)",
    "by hand": """const socket = open(() => socket.write(`POST /v1/chat/completions HTTP/1.1\\r\\nHost: ${host}\\r\\n` +
        `Content-Type: application/json\\r\\nConnection: close\\r\\n` +
        `Content-Length: ${body.length}\\r\\n\\r\\n${body}`));
        socket.pipe(process.stdout)""",
}


@pytest.mark.parametrize("way", NODE_WAYS.values(), ids=NODE_WAYS)
def test_a_node_connection_is_judged_by_its_bytes(way, server, private, record, replay):
    for block in (record, replay):
        with block() as cassette:
            assert "Answer" in in_node(NODE_PRELUDE + way, server.url, question("plain"))
            assert "Answer" in in_node(NODE_PRELUDE + way, private.url, question("secure"), private.roots)
        assert len(cassette.calls) == 2
    assert [seen.path for seen in server.requests + private.requests].count(CHAT) == 2


def test_other_requests_go_through_with_the_servers_own_certificate(private, replay, path):
    private.respond = lambda seen: Reply(b"live")
    get = "import sys, ssl, urllib.request as u; c = ssl.create_default_context(cafile=sys.argv[2])\n"
    with replay() as cassette:
        assert output(["curl", "-s", "--cacert", private.roots, private.url]) == "live"
        assert (
            in_python(get + "print(u.urlopen(sys.argv[1], context=c).read())", private.url, private.roots) == "b'live'"
        )
        assert in_node(NODE_PRELUDE + "send({ path: '/' }).then(console.log)", private.url, "", private.roots) == "live"
    assert (len(private.requests), cassette.calls, path.exists()) == (3, [], False)


def test_beyond_loopback_only_model_calls_are_recorded(server, record, replay, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url)  # it answers for any host
    for block in (record, replay):
        with block() as cassette:
            output(["curl", "-s", "http://other.invalid/data"])
            output(["curl", "-s", "--json", '{"text": "Hi"}', "http://other.invalid/messages"])
            output(curl("http://other.invalid"))
    assert ([seen.path.rpartition("/")[2] for seen in server.requests], len(cassette.calls)) == (
        ["data", "messages", "completions", "data", "messages"],
        1,
    )


def test_a_client_certificate_in_code_is_used_while_recording(record, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    authority.issue_cert("me.invalid").private_key_and_cert_chain_pem.write_to_path(identity := tmp_path / "me.pem")
    post = "requests.post(sys.argv[1], json=json.loads(sys.argv[2]), cert=sys.argv[3], verify=False)"
    script = f"import json, sys, requests; print({post}.text)"
    running = Server(context)
    with record() as cassette:
        assert "Answer 1." in in_python(script, running.url + CHAT, question(), identity)
    running.stop()
    assert len(cassette.calls) == 1


def test_a_closed_port_refuses_python_and_node(closed_url, replay):
    script = "import sys, urllib.request as u\ntry: u.urlopen(sys.argv[1])\nexcept OSError as e: print(repr(e.reason))"
    with replay():
        assert "ConnectionRefusedError" in in_python(script, closed_url)
        assert in_node("fetch(process.argv[1]).catch((e) => console.log(e.cause.code))", closed_url) == "ECONNREFUSED"


def test_python_and_node_see_the_variables_that_the_user_set(replay, monkeypatch):
    theirs = {
        "AZURE_OPENAI_ENDPOINT": "https://a.invalid",
        "NO_PROXY": "b",
        "HTTPS_PROXY": None,
        "CURL_CA_BUNDLE": None,
    }
    for name in ("AZURE_OPENAI_ENDPOINT", "NO_PROXY"):
        monkeypatch.setenv(name, theirs[name])
    show = [sys.executable, "-c", "import json, os; print(json.dumps(dict(os.environ)))"]
    with replay():
        seen = [output(show), in_node("console.log(JSON.stringify(process.env))")]
        seen.append(in_python("import subprocess, sys; subprocess.run(sys.argv[1:])", *show))
    assert [{name: json.loads(env).get(name) for name in theirs} for env in seen] == [theirs] * 3


def test_the_machines_aws_credentials_are_hidden_only_for_a_cassette_with_bedrock(server, record, replay):
    show = ["sh", "-c", "echo $AWS_ACCESS_KEY_ID"]
    with replay():
        assert output(show) == ""
    with record(allow_aliases=True):
        output(["curl", "-s", "--json", '{"messages": []}', f"{server.url}/model/a.b-v1:0/converse"])
    with replay(on_unused="ignore"):
        assert output(show) == PLACEHOLDER


def test_the_port_counts_and_not_the_host_header(server, proxy, record):
    headers = json.dumps({"content-type": "application/json", "host": f"localhost:{proxy.port}"})
    post = "import sys, json, urllib.request as u; u.urlopen(u.Request(sys.argv[1], sys.argv[2].encode(), %s))"
    with record() as cassette:
        in_python(post % headers, server.url + CHAT, question())
        in_node(NODE_PRELUDE + f"send({{ headers: {headers} }})", server.url, question())
    assert (len(cassette.calls), proxy.requests) == (2, [])
    assert [seen.headers["host"] for seen in server.requests] == [f"localhost:{proxy.port}"] * 2


WITH_A_PROXY = """
import asyncio, json, sys, aiohttp, httpx, requests
url, body, proxy = sys.argv[1], json.loads(sys.argv[2]), sys.argv[3]
httpx.post(url, json=body, proxy=proxy)
requests.post(url, json=body, proxies={"all": proxy})

async def post():
    async with aiohttp.request("POST", url, json=body, proxy=proxy) as response:
        await response.read()

asyncio.run(post())
"""


def test_a_proxy_in_code_is_used_with_its_login(proxy, closed_url, record):
    with record() as cassette:
        in_python(WITH_A_PROXY, closed_url + CHAT, question(), proxy.url.replace("//", "//me:pw@"))
        login = "headers: { ...headers, 'proxy-authorization': 'Basic bWU6cHc=' }"
        script = (
            f"http.request(url, {{ method: 'POST', path: '{closed_url}{CHAT}', {login} }}, (r) => r.resume()).end(body)"
        )
        in_node(NODE_PRELUDE + script, proxy.url, question())
    seen = [(one.path, one.headers["proxy-authorization"]) for one in proxy.requests]
    assert (seen, len(cassette.calls)) == ([(closed_url + CHAT, "Basic bWU6cHc=")] * 4, 4)


IN_A_TUNNEL = """
const target = { method: "CONNECT", path: `${host}:${port}`, headers: { "proxy-authorization": "Basic bWU6cHc=" } };
http.request(process.argv[4], target).end().on("connect", (_, socket) => send({
  createConnection: () => protocol === "http:" ? socket : tls.connect({ socket, host, ca }),
}).then(console.log).then(() => socket.destroy()));
"""


def test_a_childs_own_tunnel_is_looked_into(serve, server, secure, record):
    def tunnel(sock):
        heads.append(head := read_until(sock, b"\r\n\r\n"))
        with socket.create_connection(("127.0.0.1", int(head.split()[1].partition(b":")[2]))) as far:
            sock.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            programs.pass_both_ways(sock, far)

    heads, proxy, roots = [], f"http://127.0.0.1:{serve(tunnel)}", os.environ["SSL_CERT_FILE"]
    with record() as cassette:
        for url in (server.url, secure.url):
            assert "Answer 1." in in_node(NODE_PRELUDE + IN_A_TUNNEL, url, question(), roots, proxy)
        in_python(WITH_A_PROXY, secure.url + CHAT, question(), proxy.replace("//", "//me:pw@"))
    assert len(cassette.calls) == 5 <= len(heads) and all(b"bWU6cHc=" in head for head in heads)


def test_a_python_childs_libcurl_is_recorded(secure, record, replay):
    script = "import sys, json, curl_cffi; print(curl_cffi.post(sys.argv[1], json=json.loads(sys.argv[2])).text)"
    for block in (record, replay):
        with block():
            assert "Answer 1." in in_python(script, secure.url + CHAT, question())
    assert len(secure.requests) == 1


def test_a_python_childs_grpc_goes_through_unless_it_asks_a_model(replay):
    class Echo(grpc.GenericRpcHandler):
        def service(self, details):
            asked.append(details.method)
            return grpc.unary_unary_rpc_method_handler(lambda message, _: message)

    script = "import sys, grpc; print(grpc.insecure_channel(sys.argv[1]).unary_unary(sys.argv[2])(b'up', timeout=50))"
    asked, running = [], grpc.server(ThreadPoolExecutor(1), [Echo()])
    target = f"127.0.0.1:{running.add_insecure_port('127.0.0.1:0')}"
    running.start()
    with pytest.raises(CassetteMiss, match=f"call a model at {target}"), replay():
        answers = [in_python(script, target, method) for method in ("/db.Rows/Get", "/xai_api.Chat/GetCompletion")]
    running.stop(0).wait()
    assert (answers, asked) == (["b'up'", ""], ["/db.Rows/Get"])


def test_python_and_node_read_the_pattern_of_hosts_alike():
    base_urls = BaseUrls({"OPENAI_BASE_URL": "https://gateway.invalid/v1", "OLLAMA_HOST": "localhost"})
    pattern = host_pattern(base_urls, ["*.telemetry.invalid"])
    taken = ["api.openai.com:443", "gateway.invalid:443", "eu.telemetry.invalid:80"]
    addresses = [*taken, "gateway.invalid:5432", "localhost:11434", "api.openai.com.invalid:443"]
    script = "const [, pattern, ...all] = process.argv; console.log(...all.filter((one) => one.match(pattern)))"
    assert (
        in_node(script, pattern, *addresses).split() == [one for one in addresses if re.search(pattern, one)] == taken
    )


def test_no_proxy_may_name_a_network():
    upstream = Upstream({"http_proxy": "http://proxy.invalid", "NO_PROXY": "name, 127.0.0.0/8"})
    urls = ("http://127.0.0.9:1/", "http://localhost:1/")
    assert [upstream.with_proxy(Passage(), url, is_recorded=True).proxy for url in urls] == ["", "http://proxy.invalid"]


@pytest.fixture
def serve():
    """Starts a TCP server that hands each connection to a function, and gives its port."""
    servers = []

    def start(handle):
        servers.append(socketserver.ThreadingTCPServer(("127.0.0.1", 0), lambda sock, *_: handle(sock)))
        threading.Thread(target=servers[-1].serve_forever, args=(0.005,)).start()
        return servers[-1].server_address[1]

    yield start
    for running in servers:
        running.shutdown(), running.server_close()


def test_a_tunnel_lets_the_server_speak_first_and_the_client_half_close(serve, replay):
    port = serve(lambda sock: (sock.sendall(b"ready "), sock.sendall(read_until(sock).upper())))
    with replay() as cassette, connect(cassette.env) as tunnel:
        tunnel.sendall(b"CONNECT 127.0.0.1:%d HTTP/1.1\r\nHost: x\r\n\r\n" % port)
        read_until(tunnel, b"ready ")
        tunnel.sendall(b"GET key")
        tunnel.shutdown(socket.SHUT_WR)
        assert read_until(tunnel) == b"GET KEY"


def test_the_users_socks_proxy_applies_upstream(serve, replay, monkeypatch):
    def socks(sock):
        sock.recv(100), sock.sendall(b"\x05\x00")
        asked = sock.recv(100)
        sock.sendall(b"\x05\x00\x00\x01" + bytes(6))
        read_until(sock, b"\r\n\r\n")
        sock.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + asked[5:-2])

    monkeypatch.setenv("ALL_PROXY", f"socks5h://127.0.0.1:{serve(socks)}")
    with replay():
        assert output(["curl", "-s", "http://other.invalid/"]) == "other.invalid"


def test_git_and_make_work_with_roots_in_gits_own_settings(private, server, record, tmp_path):
    private.respond = lambda seen: Reply(b"1" * 40 + b"\trefs/heads/main\n" if "refs" in seen.path else b"", 200)
    git = f"git -c http.sslCAInfo={private.roots} ls-remote {private.url}/repo"
    (tmp_path / "Makefile").write_text(f"all:\n\t@{git}\n\t@{shlex.join(curl(server.url))}\n")
    with record() as cassette:
        assert "refs/heads/main" in output(["make", "-C", tmp_path])
    assert len(cassette.calls) == 1


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_an_installer_reaches_its_index(installer, secure, replay, tmp_path, monkeypatch):
    pytest.importorskip(installer)
    with zipfile.ZipFile(content := io.BytesIO(), "w") as wheel:
        wheel.writestr("tiny.py", "")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    secure.respond = lambda seen: Reply(content.getvalue(), headers={"content-type": "application/zip"})
    monkeypatch.setattr("tests.support.server._Handler.do_HEAD", lambda handler: handler.send_error(405), raising=False)
    command = ["pip", "--isolated", "--disable-pip-version-check", "--cert", os.environ["SSL_CERT_FILE"]]
    command = command if installer == "pip" else ["uv", "--no-config", "pip"]
    flags = ["--no-index", "--no-cache-dir", "--target", tmp_path / "target", f"{secure.url}/tiny-1-py3-none-any.whl"]
    with replay():
        subprocess.run([sys.executable, "-m", *command, "install", *flags], check=True, timeout=120)
    assert (tmp_path / "target/tiny.py").exists()


def test_tunnelled_hosts_are_trusted_where_the_system_has_no_file_of_roots(replay, monkeypatch, tmp_path):
    trustme.CA().cert_pem.write_to_path(roots := tmp_path / "certifi.pem")
    monkeypatch.delenv("SSL_CERT_FILE")
    paths = ssl.get_default_verify_paths()._replace(openssl_cafile=str(tmp_path / "none"))
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: paths)
    monkeypatch.setattr("certifi.where", lambda: str(roots))
    with replay():
        assert roots.read_text().strip() in output(["sh", "-c", 'cat "$CURL_CA_BUNDLE"'])


def test_a_folder_of_roots_still_counts(private, replay, monkeypatch, tmp_path):
    (folder := tmp_path / "roots").mkdir()
    os.rename(private.roots, folder / "private.pem")
    monkeypatch.setenv("SSL_CERT_DIR", str(folder))
    with replay():
        assert "Answer 1." in output(["curl", "-s", "--json", question(), private.url])


def test_the_preload_has_no_syntax_that_an_old_python_lacks():
    ast.parse((PRELOAD / "llmcassette_preload.py").read_text(), feature_version=(3, 7))
    ast.parse((PRELOAD / "sitecustomize.py").read_text(), feature_version=(3, 4))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_an_executor_that_outlives_its_block_follows_the_open_one(method, server, record, tmp_path, capfd):
    with ProcessPoolExecutor(1, get_context(method)) as pool:

        def run(command):
            return pool.submit(subprocess.check_output, command, text=True).result()

        with record():
            assert "Answer 1." in run(curl(server.url))
        assert "no cassette was open" in run(curl(server.url))
        assert "Answer 2." in run([installed("curl"), "-s", "--json", question(), f"{server.url}/health"])
        with llm_cassette(tmp_path / "later.yaml", mode="record"):
            assert "Answer 3." in run(curl(server.url))
    assert [call.text for call in load(tmp_path / "later.yaml").calls] == ["Answer 3."]


def test_a_lasting_child_gives_all_its_traffic_only_to_a_block_that_takes_it(server, record, path, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url)
    script = (
        "import sys, urllib.request as u\nfor _ in sys.stdin: print(u.urlopen('http://a.invalid').status, flush=True)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], env=os.environ | child_env(), **pipes) as child:
        for option, is_recorded in (({}, False), ({"subprocesses": True}, True)):
            with record(**option):
                print(file=child.stdin, flush=True)
                child.stdout.readline()
            assert path.exists() == is_recorded


FORKS = """
import multiprocessing, os, warnings, httpx2, app
from llmcassette import llm_cassette, load

def with_own_cassette(_):
    with llm_cassette("own"):
        return app.ask("Mine")

def with_a_key(text):
    app.client.headers["authorization"] = "Bearer " + os.environ["OPENAI_API_KEY"]
    return app.ask(text)

with warnings.catch_warnings(record=True, action="always") as caught, llm_cassette("outer") as cassette:
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(*pool.map(with_own_cassette, [0]), *pool.map(with_a_key, ["Theirs"]), len(cassette.calls), caught)
"""


def test_a_fork_uses_its_own_cassette_and_replays_with_no_key(project, server):
    project.makepyfile(main=FORKS)
    live = output([sys.executable, "main.py"], env=os.environ | {"LLMCASSETTE_MODE": "record", "OPENAI_API_KEY": "k"})
    assert live == output([sys.executable, "main.py"]) == "Answer 1. Answer 2. 1 []"
    assert len(server.requests) == 2


WEB_APP = """
import http.server, json, sys, urllib.request as u

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        request = u.Request(sys.argv[1], sys.argv[2].encode(), {"content-type": "application/json"})
        answer = json.load(u.urlopen(request))["choices"][0]["message"]["content"]
        self.send_response(200), self.end_headers(), self.wfile.write(f"{sys.argv[3]}: {answer}".encode())

server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
"""


def test_the_tests_own_server_really_runs_when_it_is_a_child(server, http, record, replay):
    for version, block in (("old", record), ("new", replay)):
        command = [sys.executable, "-c", WEB_APP, server.url + CHAT, question(), version]
        with block(), subprocess.Popen(command, stdout=subprocess.PIPE) as app:
            try:
                assert http.get(f"http://127.0.0.1:{int(app.stdout.readline())}/").text == f"{version}: Answer 1."
            finally:
                app.kill()
    assert len(server.requests) == 1
