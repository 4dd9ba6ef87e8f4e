"""What is particular to aiohttp."""

import asyncio
import io

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as AppServer

from llmcassette import CassetteMiss
from tests.interception.encodings import ENCODINGS, compress
from tests.interception.libraries import PATIENCE, TIMEOUTS
from tests.support.server import Reply

SSE = {"content-type": "text/event-stream"}
EVENTS = [b"data: one\n\n", b"data: two\n\n", b"data: three\n\n"]


@pytest.fixture
async def session():
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(keepalive_timeout=PATIENCE)) as opened:
        yield opened


async def by_line(response):
    lines = []
    while line := await response.content.readline():  # the attribute is fetched anew each time
        lines.append(line)
    return b"".join(lines)


async def by_chunk(response):
    return b"".join([chunk async for chunk, _ in response.content.iter_chunks()])


async def by_polling(response):
    received = b""
    while not response.content.at_eof():
        received += response.content.read_nowait()
        await asyncio.sleep(0)
    return received


async def after_the_end(response):
    await response.content.wait_eof()
    return await response.content.readexactly(sum(map(len, EVENTS)))


@pytest.mark.parametrize("read", [by_line, by_chunk, by_polling, after_the_end, aiohttp.ClientResponse.read])
async def test_every_way_to_read_a_stream(session, server, record, replay, read):
    def slowly():
        for event in EVENTS:
            server.stopping.wait(0.01)
            yield event

    server.script(Reply(slowly(), headers=SSE))
    for block in (record, replay):
        with block():
            async with session.get(server.url) as response:
                assert await read(response) == b"".join(EVENTS)


@pytest.mark.skipif(not hasattr(aiohttp.ClientRequest, "update_body"), reason="this aiohttp cannot resend an upload")
async def test_uploads_survive_being_read_and_redirected(session, server, record, replay):
    async def generated():
        yield b"ab"
        yield b"cd"

    def form():
        data = aiohttp.FormData({"purpose": "test"})
        data.add_field("file", io.BytesIO(b"\xff\xfe"), filename="a.bin")
        return data

    server.respond = lambda seen: Reply(b"", 307, {"location": "/new"}) if seen.path == "/" else Reply(b"stored")
    for block in (record, replay):
        with block():
            for data in (generated(), form()):
                assert await (await session.post(server.url, data=data)).text() == "stored"
    assert [seen.content for seen in server.requests[:2]] == [b"abcd", b"abcd"]
    for seen in server.requests[2:]:
        assert b"\xff\xfe" in seen.content
        assert seen.headers["content-type"].partition("boundary=")[2].encode() in seen.content
    assert len(server.requests) == 4


@pytest.mark.parametrize("encoding", ENCODINGS)
async def test_a_caller_that_decodes_for_itself_is_told_that_it_need_not(session, server, record, replay, encoding):
    packed = Reply(compress(encoding, b"words"), headers={"Content-Encoding": encoding})
    server.respond = lambda seen: packed if encoding in seen.headers["accept-encoding"] else Reply(b"words")
    for block in (record, replay):
        with block():
            response = await session.get(server.url, headers={"accept-encoding": encoding}, auto_decompress=False)
            assert await response.read() == b"words"
        assert "content-encoding" not in response.headers
        assert b"content-encoding" not in [name.lower() for name, _ in response.raw_headers]


async def test_an_encoding_with_no_package_fails_the_same_way_again(session, server, record, replay, monkeypatch):
    monkeypatch.setattr(aiohttp.http_parser, "HAS_BROTLI", False)
    server.respond = lambda seen: Reply(b"\x0b\x00\x80x\x03", headers={"content-encoding": "br"})
    errors = []
    for block in (record, replay):
        with block(), pytest.raises(aiohttp.ClientResponseError, match="brotli") as caught:
            await session.get(server.url)
        errors.append(str(caught.value))
    assert errors[0] == errors[1]


def stall(server, has_begun, on_request=lambda: None):
    def body():
        yield EVENTS[0]
        server.stopping.wait(PATIENCE)

    def respond(seen):
        on_request()
        return Reply(body(), headers=SSE) if has_begun else server.stopping.wait(PATIENCE)

    server.respond = respond


@pytest.mark.parametrize("has_begun", [False, True])
async def test_a_total_time_out_replays(session, server, record, replay, has_begun):
    async def received(total):
        chunks = []
        with pytest.raises(TimeoutError):
            response = await session.get(server.url, timeout=aiohttp.ClientTimeout(total=total))
            async for chunk in response.content.iter_any():
                chunks.append(chunk)
        return chunks

    stall(server, has_begun)
    for total in TIMEOUTS:
        with record():
            live = await received(total)
        if live or not has_begun:
            break
    with replay():
        assert await received(PATIENCE) == live == EVENTS[:has_begun]


@pytest.mark.parametrize("has_begun", [False, True])
async def test_a_cancelled_call_waits_to_be_cancelled_again(session, server, record, replay, has_begun):
    loop, is_waiting = asyncio.get_running_loop(), asyncio.Event()

    async def read(is_live):
        if not (has_begun or is_live):
            is_waiting.set()
        async for _ in (await session.get(server.url)).content.iter_any():
            is_waiting.set()

    stall(server, has_begun, lambda: has_begun or loop.call_soon_threadsafe(is_waiting.set))
    for block in (record, replay):
        is_waiting.clear()
        with block(on_unused="fail"):
            task = asyncio.create_task(read(block is record))
            await asyncio.wait_for(is_waiting.wait(), PATIENCE)
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task


async def test_a_session_serves_live_calls_between_replays(session, server, record, replay):
    server.script(Reply(b"recorded"), Reply(b"live"))
    with record():
        await (await session.get(server.url)).read()
    with replay():
        assert await (await session.get(server.url)).read() == b"recorded"
    assert await (await session.get(server.url)).read() == b"live"
    assert len(server._connections) == 1


async def test_a_websocket_goes_through_only_on_loopback(session, record, replay, path, far_away):
    async def greet(request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_str("hello")
        return socket

    app = web.Application()
    app.router.add_get("/", greet)
    async with AppServer(app, host="127.0.0.1") as running:
        for block in (record, replay):
            with block():
                async with session.ws_connect(running.make_url("/")) as socket:
                    assert await socket.receive_str() == "hello"
        assert not path.exists()
        far_away("127.0.0.1")
        with pytest.raises(CassetteMiss, match="no recording"), replay():
            await session.ws_connect(running.make_url("/"))
