"""What every HTTP library must do alike."""

import asyncio
import io
import json
import threading
from contextlib import suppress

import pytest

from llmcassette import CassetteError, CassetteMiss, UnpinnedModel, load
from tests.interception.encodings import ENCODINGS, compress
from tests.interception.libraries import LIBRARIES, PATIENCE, TIMEOUTS, fetch
from tests.support.apps import GPT, user
from tests.support.server import CUT, Reply

SSE = {"content-type": "text/event-stream"}
EVENTS = [b"data: one\n\n", b"data: two\n\n", b"data: three\n\n"]
BINARY = bytes(range(256)) * 1200


def chat(text="Hello", model=GPT, **extra):
    return json.dumps({"model": model, "messages": user(text), **extra}).encode()


def held(server, *chunks):
    yield from chunks
    server.stopping.wait(PATIENCE)


async def outcome(open_, url, on_chunk=lambda: None, **options):
    """What came, and the class of the error that ended it."""
    received = b""
    try:
        async with open_("POST", url, b"x", **options) as (_, _, chunks):
            async for chunk in chunks:
                received += chunk
                on_chunk()
    except Exception as error:
        return received, type(error)
    return received, None


async def test_a_recording_replays_through_every_library(open_, server, record, replay):
    url = f"{server.url}/v1/chat/completions"

    async def run(library):
        whole = await fetch(library, "POST", url, chat())
        stream = await fetch(library, "POST", url, chat(stream=True))
        return json.loads(whole[1]), stream, json.loads((await fetch(library, "GET", f"{server.url}/a%20b?q=1+2"))[1])

    server.respond = lambda seen: Reply({"found": 1}) if seen.method == "GET" else None
    with record():
        live = await run(open_)
    server.stop()
    for library in LIBRARIES.values():
        with replay() as cassette:
            assert await run(library) == live
        assert [call.text for call in cassette.calls] == ["Answer 1.", "Answer 2."]


async def test_a_miss_is_loud_and_sends_nothing(open_, server, replay):
    with pytest.raises(CassetteMiss), replay():
        status, body = await fetch(open_, "POST", f"{server.url}/v1/chat/completions", chat())
    assert (status, server.requests) == (400, [])
    assert b"CassetteMiss" in body


async def test_a_guard_fires_before_sending(open_, server, record):
    with pytest.raises(UnpinnedModel), record():
        await fetch(open_, "POST", f"{server.url}/v1/chat/completions", chat(model="gpt-4o"))
    assert server.requests == []


async def test_a_credential_is_sent_but_not_stored(open_, server, record, path):
    secret = "correct-horse-4-battery"
    server.script(Reply({"echo": secret}, headers={"Set-Cookie": "session=0123456789abcdef01"}))
    with record():
        _, body = await fetch(open_, "GET", server.url, headers={"Authorization": f"Bearer {secret}"})
    assert secret.encode() in body
    assert server.requests[0].headers["authorization"] == f"Bearer {secret}"
    assert secret not in path.read_text() and "0123456789abcdef01" not in path.read_text()


async def test_a_header_that_is_not_ascii_replays_as_it_came(open_, server, record, replay):
    server.script(Reply(b"x", headers={"content-disposition": "inline; filename=é".encode().decode("latin-1")}))
    seen = []
    for block in (record, replay):
        with block():
            async with open_("GET", server.url) as (_, headers, _):
                seen.append(headers["content-disposition"])
    assert seen[0] == seen[1]


async def test_events_come_one_by_one_live_and_replayed(open_, server, record, replay):
    was_read = threading.Semaphore(0)

    def in_step():
        for event in EVENTS:
            yield event
            assert was_read.acquire(timeout=PATIENCE)

    server.script(Reply(in_step(), headers=SSE))
    for block in (record, replay):
        received = []
        with block():
            async with open_("GET", server.url) as (_, _, chunks):
                async for chunk in chunks:
                    received.append(chunk)
                    was_read.release()
        assert received == EVENTS


async def test_an_abandoned_stream_replays_as_far_as_it_went(open_, server, record, replay):
    server.script(Reply(held(server, EVENTS[0]), headers=SSE))
    for block in (record, replay):
        with block():
            async with open_("GET", server.url) as (_, _, chunks):
                assert await anext(chunks) == EVENTS[0]
    with pytest.raises(CassetteError), replay():
        await fetch(open_, "GET", server.url)


async def test_a_stream_that_is_never_read_hangs_nothing(open_, server, record, replay):
    server.script(Reply(held(server), headers=SSE))
    for block in (record, replay):
        with block():
            async with open_("GET", server.url) as (status, _, _):
                assert status == 200


@pytest.mark.parametrize("fault", ["cut", "stalled", "silent", "hung up", "refused"])
async def test_a_failure_replays_as_the_same_error(open_, server, record, replay, fault):
    was_read = threading.Event()

    def cut():
        yield EVENTS[0]
        was_read.wait(PATIENCE)  # or aiohttp would hide the event behind the error
        yield CUT

    def respond(seen):
        if fault == "hung up":
            raise ConnectionError
        if fault == "silent":
            server.stopping.wait(PATIENCE)
        return Reply(cut() if fault == "cut" else held(server, EVENTS[0]), headers=SSE)

    server.respond = respond
    if fault == "refused":
        server.stop()
    expected = EVENTS[0] if fault in ("cut", "stalled") else b""
    for timeout in TIMEOUTS if fault in ("stalled", "silent") else [PATIENCE]:
        with record():
            live = await outcome(open_, server.url, was_read.set, timeout=timeout)
        if live[0] == expected:
            break
    server.stop()
    assert live[0] == expected and live[1] is not None
    with replay():
        assert await outcome(open_, server.url) == live
    for library in LIBRARIES.values():
        with replay():
            received, error = await outcome(library, server.url)
        assert received == expected and error is not None


async def test_a_refused_get_is_tried_no_more_often_than_it_was_live(open_, server, record, replay):
    server.stop()
    errors = []
    for block in (record, replay):
        with block(), pytest.raises(Exception, match=r"refused|Connect call failed") as caught:
            await fetch(open_, "GET", server.url)
        errors.append(caught.type)
    assert errors[0] is errors[1]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("is_chunked", [False, True])
async def test_compression_is_undone_where_the_library_can(open_, server, record, replay, encoding, is_chunked):
    text = b"plain words " * 30000
    packed = compress(encoding, text)

    def respond(seen):
        if encoding not in seen.headers["accept-encoding"] and encoding in ("br", "zstd"):
            return Reply(text)
        return Reply(iter([packed[:20], packed[20:]]) if is_chunked else packed, headers={"content-encoding": encoding})

    server.respond = respond
    with record():
        assert await fetch(open_, "GET", server.url) == (200, text)
    for library in LIBRARIES.values():
        with replay():
            assert await fetch(library, "GET", server.url) == (200, text)
    assert len(server.requests) == 1


@pytest.mark.parametrize(("status", "body"), [(200, BINARY), (200, b""), (204, b""), (404, b"no")], ids=range(4))
async def test_a_body_replays_byte_for_byte(open_, server, record, replay, status, body):
    server.script(Reply(body, status))
    for block in (record, replay):
        with block():
            assert await fetch(open_, "GET", server.url) == (status, body)


async def test_a_head_request_replays_the_length(open_, server, record, replay, monkeypatch):
    def do_head(handler):
        handler.send_response(200)
        handler.send_header("content-length", "1234")
        handler.end_headers()

    async def size(library):
        async with library("HEAD", server.url) as (_, headers, chunks):
            assert not b"".join([chunk async for chunk in chunks])
            return headers["content-length"]

    monkeypatch.setattr(server._httpd.RequestHandlerClass, "do_HEAD", do_head, raising=False)
    with record():
        assert await size(open_) == "1234"
    for library in LIBRARIES.values():
        with replay():
            assert await size(library) == "1234"


@pytest.mark.parametrize(("status", "then"), [(302, "GET"), (307, "POST")])
async def test_redirects_are_followed_hop_by_hop(open_, server, record, replay, status, then):
    first = "GET" if status == 302 else "POST"
    body = b"payload" if first == "POST" else None
    server.script(Reply(b"", status, {"location": "/moved"}), Reply(b"here"))
    with record():
        assert await fetch(open_, first, f"{server.url}/start", body) == (200, b"here")
    assert [(seen.method, seen.path) for seen in server.requests] == [(first, "/start"), (then, "/moved")]
    server.stop()
    for library in LIBRARIES.values():
        with replay():
            assert await fetch(library, first, f"{server.url}/start", body) == (200, b"here")


async def test_a_file_is_uploaded_whole_and_keyed_by_its_bytes(open_, server, record, replay):
    server.script(Reply(b"stored"))
    for block in (record, replay):
        with block():
            assert await fetch(open_, "PUT", server.url, io.BytesIO(BINARY)) == (200, b"stored")
    assert [seen.content for seen in server.requests] == [BINARY]
    with pytest.raises(CassetteMiss), replay():
        await fetch(open_, "PUT", server.url, io.BytesIO(BINARY[:-1] + b"\0"))


async def test_passthrough_and_outside_a_block_are_live(open_, server, replay, path):
    server.respond = lambda seen: Reply(b"live")
    with replay(passthrough=[f"127.0.0.1:{server.port}"]):
        assert await fetch(open_, "GET", server.url) == (200, b"live")
    assert await fetch(open_, "GET", server.url) == (200, b"live")
    assert not path.exists()


async def test_a_muted_host_gets_nothing(open_, server, record):
    with record(mute=["127.0.0.1"]):
        assert await fetch(open_, "POST", server.url, b"span") == (200, b"{}")
    assert server.requests == []


async def test_a_proxy_is_not_part_of_the_recording(open_, server, proxy, record, replay):
    proxy.script(Reply(b"forwarded"))
    with record():
        await fetch(open_, "GET", f"{server.url}/page", proxy=proxy.url)
    with replay():
        assert await fetch(open_, "GET", f"{server.url}/page") == (200, b"forwarded")
    assert [seen.path for seen in proxy.requests] == [f"{server.url}/page"]


async def test_a_tunnel_is_opened_only_to_send(open_, server, proxy, record, replay):
    url = f"https://127.0.0.1:{server.port}/"
    with pytest.raises(CassetteMiss), replay():
        await fetch(open_, "GET", url, proxy=proxy.url)
    assert proxy._connections == []
    with record(), suppress(Exception):
        await fetch(open_, "GET", url, proxy=proxy.url)
    assert proxy._connections and not server._connections


async def test_concurrent_calls_get_their_own_answers(open_, server, record, replay, path):
    url = f"{server.url}/v1/chat/completions"

    async def ask(number):
        _, body = await asyncio.to_thread(asyncio.run, fetch(open_, "POST", url, chat(f"Question {number}")))
        return json.loads(body)["choices"][0]["message"]["content"]

    with record():
        live = await asyncio.gather(*map(ask, range(8)))
    with replay():
        assert await asyncio.gather(*map(ask, reversed(range(8)))) == live[::-1]
    assert len(set(live)) == len(load(path).calls) == len(server.requests) == 8
