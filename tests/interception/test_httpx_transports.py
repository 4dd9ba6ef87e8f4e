"""An httpx client is recorded whatever its network transport. Fakes and wrappers go on running."""

import asyncio
import http.client
import socket
from contextlib import closing, suppress

import httpcore
import httpx
import httpx2
import pycurl
import pytest
from httpx_curl_cffi import AsyncCurlTransport, CurlTransport

from llmcassette import CassetteMiss, load
from tests.interception.libraries import CALL, CHAT, NO_TLS
from tests.support.server import Reply

pytestmark = pytest.mark.filterwarnings("error::llmcassette.CassetteWarning")


def as_bytes(request):
    lines = [b"%b: %b\r\n" % pair for pair in request.headers.raw]
    return b"POST %b HTTP/1.1\r\n%b\r\n%b" % (request.url.raw_path, b"".join(lines), request.read())


class OnASocket:
    """It has no base class, and keeps its connection."""

    sock = None

    def handle_request(self, request):
        self.sock = self.sock or socket.create_connection((request.url.host, request.url.port))
        self.sock.sendall(as_bytes(request))
        response = http.client.HTTPResponse(self.sock)
        response.begin()
        return httpx.Response(response.status, headers=response.getheaders(), content=response.read())

    def close(self):
        if self.sock:
            self.sock.close()


class OnPycurl(httpx.BaseTransport):
    def handle_request(self, request):
        with closing(pycurl.Curl()) as handle:
            handle.setopt(pycurl.URL, str(request.url))
            handle.setopt(pycurl.POSTFIELDS, request.read())
            return httpx.Response(200, headers={"content-type": "application/json"}, content=handle.perform_rb())


class OnHttpcore(httpx.BaseTransport):
    def __init__(self):
        self.pool = httpcore.ConnectionPool(ssl_context=NO_TLS)
        self.close = self.pool.close

    def handle_request(self, request):
        answer = self.pool.request(
            request.method, str(request.url), headers=request.headers.raw, content=request.read()
        )
        return httpx.Response(answer.status, headers=answer.headers, content=answer.content)


class OnStreams(httpx.AsyncBaseTransport):
    async def handle_async_request(self, request):
        reader, writer = await asyncio.open_connection(request.url.host, request.url.port)
        with closing(writer):
            request.headers["connection"] = "close"
            writer.write(as_bytes(request))
            body = (await reader.read()).partition(b"\r\n\r\n")[2]
        return httpx.Response(200, headers={"content-type": "application/json"}, content=body)


class Retrying(httpx.BaseTransport):
    def __init__(self, inner):
        self.inner, self.close, self.statuses = inner, inner.close, []

    def handle_request(self, request):
        while True:
            response = self.inner.handle_request(request)
            self.statuses.append(response.status_code)
            if response.status_code != 409:
                return response
            response.read()


def answer_in(response):
    return response.raise_for_status().json()["choices"][0]["message"]["content"]


def ask(transport, server, call=CALL, library=httpx):
    return answer_in(library.Client(transport=transport).post(server.url + CHAT, json=call))


NETWORK = [CurlTransport, OnASocket, OnPycurl, OnHttpcore]


@pytest.mark.parametrize("kind", NETWORK)
@pytest.mark.parametrize("is_far", [False, True])
def test_it_records_replays_and_misses(kind, is_far, server, record, replay, far_away):
    far_away(*["127.0.0.1"][:is_far])
    with closing(kind()) as transport:
        assert ask(transport, server) == "Answer 1."  # leaves a connection open
        with record():
            assert ask(transport, server) == "Answer 2."
        with replay(on_unused="fail"):
            assert ask(transport, server) == "Answer 2."
    with closing(kind()) as transport, pytest.raises(CassetteMiss, match="Goodbye"), replay():
        with suppress(httpx.HTTPError):
            ask(transport, server, CALL | {"messages": [{"role": "user", "content": "Goodbye"}]})
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("kind", "library"), [(AsyncCurlTransport, httpx), (AsyncCurlTransport, httpx2), (OnStreams, httpx)]
)
async def test_async(kind, library, server, record, replay):
    for block in (record, replay):
        with block():
            async with library.AsyncClient(transport=kind()) as client:
                assert answer_in(await client.post(server.url + CHAT, json=CALL)) == "Answer 1."
    assert len(server.requests) == 1


def test_a_stream_through_httpx2_and_a_mount(server, record, replay):
    events = [b"data: one\n\n", b"data: two\n\n"]
    server.script(Reply(iter(events), headers={"content-type": "text/event-stream"}))
    for block in (record, replay):
        with block(), httpx2.Client(verify=NO_TLS, mounts={"http://": CurlTransport()}) as client:
            with client.stream("POST", server.url + CHAT, json=CALL) as response:
                assert response.read() == b"".join(events)
    assert len(server.requests) == 1


def test_curls_time_out_replays_as_one(server, record, replay):
    server.respond = lambda seen: server.stopping.wait() and Reply()
    for block in (record, replay):
        with block(), httpx.Client(transport=CurlTransport(), timeout=0.1) as client:
            with pytest.raises(httpx.TimeoutException):
                client.get(server.url)


@pytest.mark.parametrize("inner", [lambda: httpx.HTTPTransport(verify=NO_TLS), CurlTransport, OnASocket])
def test_a_wrapper_runs_on_replay_and_each_try_is_recorded_once(inner, server, path, record, replay):
    server.script(Reply({}, status=409))
    for block in (record, replay):
        with block(keep_retries=True), closing(Retrying(inner())) as transport:
            assert ask(transport, server) == "Answer 2."
        assert transport.statuses == [409, 200]
    assert len(server.requests) == len(load(path).calls) == 2


@pytest.mark.parametrize("base", [httpx.BaseTransport, httpx.HTTPTransport, object])
def test_a_fake_runs_once_and_is_not_recorded_though_it_asks_a_database(base, server, proxy, path, record, replay):
    seen = []

    class Fake(base):
        def handle_request(self, request):
            seen.append(request)
            socket.create_connection(("127.0.0.1", proxy.port)).close()
            return httpx.Response(200, json={"choices": [{"message": {"content": f"Fake {len(seen)}"}}]})

    with record():
        assert ask(Fake(), server) == "Fake 1"
    with replay():
        assert ask(Fake(), server) == "Fake 2"
    assert not path.exists()


def test_a_fakes_error_is_its_own(server, replay):
    class Down(httpx.BaseTransport):
        def handle_request(self, request):
            raise httpx.ConnectError("down")

    with replay(), pytest.raises(httpx.ConnectError, match="down"):
        ask(Down(), server)


@pytest.mark.parametrize("kind", NETWORK)
def test_passthrough(kind, server, replay):
    with replay(passthrough=["127.0.0.1"]), closing(kind()) as transport:
        assert ask(transport, server) == "Answer 1."
