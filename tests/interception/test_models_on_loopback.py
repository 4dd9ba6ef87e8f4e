"""A client that is not intercepted reaches the test's own servers on loopback, but no model there."""

import asyncio
import gzip
import json
import socket
import ssl
import warnings
from contextlib import suppress

import pytest

from llmcassette import CassetteMiss, CassetteWarning
from tests.interception.libraries import CALL, CHAT, fetch
from tests.support.server import Reply

BODY = json.dumps(CALL).encode()


@pytest.fixture(autouse=True)
def _plain_answers(server):
    server.respond = lambda seen: Reply(b"live")


def post(body=BODY, path=CHAT, headers=""):
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\n{headers}Content-Length: {len(body)}\r\n\r\n".encode() + body


def chunked(body):
    head = f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n".encode()
    return [head, b"%x\r\n%b\r\n" % (len(body), body), b"0\r\n\r\n"]


def exchange(sock, pieces):
    for piece in pieces:
        sock.sendall(piece)
    answer = b""
    while not answer.endswith(b"live"):
        answer += sock.recv(1000) or pytest.fail("the server hung up")
    return answer


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port))


SPLITS = {
    "whole": lambda body: [post(body)],
    "head and body": lambda body: [post(body)[: -len(body)], body],
    "each byte": lambda body: [bytes([byte]) for byte in post(body)],
    "chunked": chunked,
    "compressed": lambda body: [bytearray(post(gzip.compress(body), headers="Content-Encoding: gzip\r\n"))],
}


@pytest.mark.parametrize("split", SPLITS.values(), ids=SPLITS)
def test_a_model_call_is_refused_on_an_old_connection_that_carries_other_requests(server, replay, split):
    with connect(server) as sock, pytest.raises(CassetteMiss, match=f"call a model at localhost:{server.port}"):
        with replay():
            exchange(sock, split(b'{"question": "Hello"}'))
            exchange(sock, [post(path="/notes")])
            with suppress(OSError):
                exchange(sock, split(BODY))
    assert [seen.path for seen in server.requests] == [CHAT, "/notes"]


def test_the_last_piece_is_refused_again(server, replay):
    with pytest.raises(CassetteMiss), replay(), connect(server) as sock:
        sock.sendall(post()[:-1])
        for _ in range(2):
            with pytest.raises(PermissionError):
                sock.sendall(post()[-1:])
    assert server.requests == []


def test_a_socket_that_takes_part_of_a_piece_is_followed(server, replay):
    body = json.dumps(CALL | {"user": "x" * 8_000_000}).encode()

    async def call():
        _, writer = await asyncio.open_connection("127.0.0.1", server.port)
        writer.write(post(body)[:-10])
        writer.write(body[-10:])
        with suppress(OSError):
            writer.close()
            await writer.wait_closed()

    with pytest.raises(CassetteMiss), replay():
        asyncio.run(call())
    assert server.requests == []


def test_an_own_server_sees_a_request_that_is_never_finished(replay):
    near, far = socket.socketpair()
    with replay(), near, far:
        near.sendall(post()[:-5])
        assert far.recv(1000) == post()[:-5]


def test_over_tls(secure, replay):
    server, roots = secure
    context = ssl.create_default_context(cafile=roots)
    with context.wrap_socket(connect(server), server_hostname="127.0.0.1") as sock:
        with pytest.raises(CassetteMiss, match="call a model"), replay(), suppress(OSError):
            exchange(sock, [post()])
    assert server.requests == []


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
@pytest.mark.parametrize("is_secure", [False, True])
def test_on_an_event_loop(server, secure, replay, loop, is_secure):
    run = pytest.importorskip(loop).run
    target, context = (secure[0], ssl.create_default_context(cafile=secure[1])) if is_secure else (server, None)
    target.respond = lambda seen: Reply(b"live")

    async def send(request):
        reader, writer = await asyncio.open_connection("127.0.0.1", target.port, ssl=context)
        try:
            writer.writelines([request[:10], request[10:]])
            await reader.readuntil(b"live")
        finally:
            writer.close()

    with pytest.raises(CassetteMiss, match="call a model"), replay():
        run(send(post(path="/notes")))
        with suppress(OSError, EOFError):
            run(send(post()))
    assert [seen.path for seen in target.requests] == ["/notes"]


def test_a_models_websocket_is_refused(server, replay):
    handshake = "GET {} HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
    with pytest.raises(CassetteMiss, match="call a model"), replay(), connect(server) as sock:
        exchange(sock, [handshake.format("/notes").encode()])
        exchange(sock, [handshake.format("/v1/realtime?model=gpt-realtime").encode()])
    assert [seen.path for seen in server.requests] == ["/notes"]


def test_passthrough_lets_it_by_and_recording_warns(server, record, replay):
    with replay(passthrough=[f"localhost:{server.port}"]), connect(server) as sock:
        exchange(sock, [post()])
    with pytest.warns(CassetteWarning, match="will not replay.*call a model"), record(), connect(server) as sock:
        exchange(sock, [post()])
    assert len(server.requests) == 2


async def test_an_intercepted_client_is_not_taken_for_such_a_one(open_, server, record):
    with warnings.catch_warnings(action="error", category=CassetteWarning), record():
        assert await fetch(open_, "POST", server.url + CHAT, BODY) == (200, b"live")
