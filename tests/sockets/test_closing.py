"""What a client sees around the close, and of a handshake that is never answered, is what it saw live."""

import asyncio
import socket as sockets
import threading

import aiohttp
import pytest
from websockets.asyncio.client import connect as connect_async
from websockets.exceptions import ConnectionClosed
from websockets.frames import Close, Frame, Opcode
from websockets.server import ServerProtocol
from websockets.sync.client import connect

pytestmark = pytest.mark.usefixtures("remote")


def answering_the_close(farewell):
    """A server that sends one more message after the client's close, as if the two had crossed."""

    async def attend(reader, writer):
        protocol = ServerProtocol()
        protocol.receive_data(await reader.readuntil(b"\r\n\r\n"))
        protocol.send_response(protocol.accept(protocol.events_received()[0]))
        writer.writelines(protocol.data_to_send())
        while protocol.close_rcvd is None:
            protocol.receive_data(await reader.read(1000))
        writer.write(Frame(Opcode.TEXT, b"last words").serialize(mask=False))
        if farewell is not None:
            writer.write(Frame(Opcode.CLOSE, farewell).serialize(mask=False))
        writer.close()

    return attend


async def close_then_drain(url):
    async with connect_async(url) as socket:
        await socket.send("bye")
        await socket.close(1001, "leaving")
        seen = []
        with pytest.raises(ConnectionClosed):
            while True:
                seen.append(await socket.recv())
        return seen, socket.close_code, socket.close_reason


@pytest.mark.parametrize(
    ("farewell", "code"),
    [(Close(1001, "leaving").serialize(), 1001), (Close(4000, "so long").serialize(), 4000), (b"", 1005), (None, 1006)],
    ids=["echo", "own code", "no code", "no close"],
)
async def test_a_client_that_closes_and_then_drains(record, replay, farewell, code):
    async with await asyncio.start_server(answering_the_close(farewell), "127.0.0.1") as server:
        url = f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        unrecorded = await close_then_drain(url)
        assert unrecorded[:2] == (["last words"], code)
        with record():
            assert await close_then_drain(url) == unrecorded
    with replay(on_unused="fail"):
        assert await close_then_drain(url) == unrecorded


def closing_when_told(end):
    def handler(socket):
        socket.send(socket.recv())
        told.wait(10)
        end(socket)

    told = threading.Event()
    return handler, told


@pytest.mark.parametrize(
    ("end", "code"),
    [(lambda socket: socket.close(4000), 4000), (lambda socket: socket.socket.shutdown(sockets.SHUT_RDWR), 1006)],
)
def test_pings_before_a_late_close_are_answered(serve, record, replay, end, code):
    handler, told = closing_when_told(end)
    server = serve(handler)
    for block in (record, replay):
        with block(), connect(server.url) as socket:
            socket.send("hello")
            assert socket.recv(timeout=10) == "hello"
            assert socket.ping().wait(10) and socket.ping().wait(10)
            told.set()
            with pytest.raises(ConnectionClosed):
                socket.recv(timeout=10)
        assert socket.close_code == code


@pytest.mark.usefixtures("impatient")
def test_the_close_still_comes_if_the_recorded_pings_do_not(serve, record, replay):
    handler, told = closing_when_told(lambda socket: socket.close(4000))
    server = serve(handler)
    for block in (record, replay):
        with block(), connect(server.url) as socket:
            socket.send("hello")
            assert block is replay or socket.ping().wait(10)
            told.set()
            with pytest.raises(ConnectionClosed, match="4000"):
                list(socket)


async def open_with_asyncio(url):
    await connect_async(url, open_timeout=0.5)


async def open_with_aiohttp(url):
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=0.5)) as session:
        await session.ws_connect(url)


@pytest.mark.parametrize(
    "client",
    [
        lambda url: connect(url, open_timeout=0.5).__enter__(),
        lambda url: asyncio.run(open_with_asyncio(url)),
        lambda url: asyncio.run(open_with_aiohttp(url)),
    ],
    ids=["threads", "asyncio", "aiohttp"],
)
def test_a_handshake_that_timed_out_does_so_again(record, replay, client):
    with sockets.create_server(("127.0.0.1", 0)) as silent:
        for block in (record, replay):
            with block(), pytest.raises(TimeoutError):
                client(f"ws://127.0.0.1:{silent.getsockname()[1]}")
