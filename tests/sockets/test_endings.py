"""Each client library sees on replay what it saw live: frames of every kind, and every way to end."""

import asyncio
import socket as sockets

import aiohttp
import pytest
from websockets.asyncio.client import connect as connect_async
from websockets.sync.client import connect

from llmcassette import CassetteMiss
from tests.sockets.servers import clip

pytestmark = pytest.mark.usefixtures("remote")
SENT = ["hello", '{"n": 1}', clip(70_000), ""]


def with_threads(url):
    seen = []
    try:
        with connect(url, subprotocols=["chat"]) as socket:
            seen.append(socket.subprotocol)
            assert socket.ping().wait(10)
            for message in SENT:
                socket.send(message)
            while True:
                seen.append(socket.recv(timeout=10))
    except Exception as error:
        return [*seen, type(error), str(error) if seen else getattr(error, "response", None) and error.response.body]


async def with_asyncio(url):
    seen = []
    try:
        async with asyncio.timeout(10), connect_async(url, subprotocols=["chat"]) as socket:
            seen.append(socket.subprotocol)
            for message in SENT:
                await socket.send([message[:2], message[2:]])
            while True:
                seen.append(await socket.recv())
    except Exception as error:
        return [*seen, type(error), str(error) if seen else getattr(error, "response", None) and error.response.body]


async def with_aiohttp(url):
    try:
        async with (
            aiohttp.ClientSession() as session,
            session.ws_connect(url, protocols=["chat"], compress=15) as socket,
        ):
            for message in SENT:
                await (socket.send_str if isinstance(message, str) else socket.send_bytes)(message)
            return [socket.protocol, *[message.data async for message in socket], socket.close_code]
    except aiohttp.ClientError as error:
        return [type(error), getattr(error, "status", None)]


CLIENTS = {
    "threads": with_threads,
    "asyncio": lambda url: asyncio.run(with_asyncio(url)),
    "aiohttp": lambda url: asyncio.run(with_aiohttp(url)),
}
ENDINGS = {
    "close": lambda socket: socket.close(),
    "code": lambda socket: socket.close(4002, "quota spent"),
    "broken": lambda socket: socket.socket.shutdown(sockets.SHUT_RDWR),
}
each_client = pytest.mark.parametrize("client", CLIENTS.values(), ids=CLIENTS)


def echo_then(end):
    def handler(socket):
        socket.send(["wel", "come ☃"])
        socket.ping()
        for message in [socket.recv() for _ in SENT]:
            socket.send(message)
        socket.send(b'{"binary": true}')
        socket.send(b"")
        end(socket)

    return handler


@each_client
@pytest.mark.parametrize("end", ENDINGS.values(), ids=ENDINGS)
def test_frames_and_the_end_replay(serve, record, replay, client, end):
    server = serve(echo_then(end), subprotocols=["chat"])
    unrecorded = client(server.url)
    assert unrecorded[:8] == ["chat", "welcome ☃", *SENT, b'{"binary": true}', b""]
    with record():
        assert client(server.url) == unrecorded
    server.stop()
    with replay(on_unused="fail"):
        assert client(server.url) == unrecorded


@each_client
@pytest.mark.parametrize("is_listening", [True, False])
def test_a_refused_handshake_or_connection_replays(serve, record, replay, client, is_listening):
    server = serve(None, process_request=lambda socket, request: socket.respond(401, "Who are you?"))
    if not is_listening:
        server.stop()
    unrecorded = client(server.url)
    with record():
        assert client(server.url) == unrecorded
    server.stop()
    with replay(on_unused="fail"):
        assert client(server.url) == unrecorded


@each_client
def test_an_unrecorded_socket_is_a_miss_unless_it_is_passed_through(serve, replay, client):
    server = serve(echo_then(ENDINGS["close"]), subprotocols=["chat"])
    with pytest.raises(CassetteMiss, match="WS ws://127"), replay():
        client(server.url)
    assert server.connections == 0
    with replay(passthrough=["127.0.0.1"]):
        assert "welcome ☃" in client(server.url)
