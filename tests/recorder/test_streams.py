"""Streams that are slow, abandoned, cut or endless."""

import asyncio
import threading
from itertools import islice

import httpx2
import pytest

from llmcassette import CassetteMiss, load
from llmcassette.files.storage import pending_path
from tests.support import answers
from tests.support.apps import GPT, ask_async, stream, user
from tests.support.server import CUT, Reply

SSE = {"content-type": answers.SSE}


def events(*texts):
    return list(answers.sse(*answers.chat_chunks(GPT, texts)))[:-1]


def stalling(server, *texts):
    yield from events(*texts)
    server.stopping.wait(20)


def test_chunks_arrive_as_they_come_and_replay_event_by_event(server, http, record, replay):
    got_first = threading.Event()

    def slowly():
        yield b"data: one\n\n"
        yield b"data: two\n\ndata: three\n\n" if got_first.wait(10) else b"the client was not streaming"

    server.script(Reply(slowly(), headers=SSE))
    with record(), http.stream("GET", "/events") as response:
        chunks = response.iter_bytes()
        assert next(chunks) == b"data: one\n\n"
        got_first.set()
        assert b"".join(chunks) == b"data: two\n\ndata: three\n\n"
    with replay(), http.stream("GET", "/events") as response:
        assert list(response.iter_bytes()) == [b"data: one\n\n", b"data: two\n\n", b"data: three\n\n"]


def test_an_endless_stream_replays_as_far_as_it_went_and_no_further(server, gpt, record, replay):
    server.script(Reply(stalling(server, "a", "b"), headers=SSE))
    for block in (record, replay):
        with block() as cassette:
            still_open = stream(gpt)
            assert list(islice(still_open, 2)) == ["a", "b"]
            assert cassette.calls[0].text == "ab"
    with pytest.raises(CassetteMiss, match="read further"), replay():
        list(stream(gpt))


def test_a_stream_that_is_never_read(server, gpt, record, replay):
    server.script(Reply(stalling(server, "a"), headers=SSE))
    for block in (record, replay):
        with block(on_unused="fail"):
            assert gpt.chat.completions.create(model=GPT, messages=user("Hi"), stream=True).response.status_code == 200


def test_a_stream_closed_at_its_last_event_is_complete(gpt, http, record, replay):
    body = {"model": GPT, "messages": user("Hi"), "stream": True}
    with record(), http.stream("POST", "/v1/chat/completions", json=body) as response:
        next(line for line in response.iter_lines() if "[DONE]" in line)
    with replay():
        assert http.post("/v1/chat/completions", json=body).text.endswith("[DONE]\n\n")


def test_a_stream_cut_inside_a_character_replays_with_its_error(server, http, record, replay):
    server.script(Reply(iter([b"data: one\n\ndata: \xf0\x9f", CUT]), headers=SSE))
    for block in (record, replay):
        received = b""
        with block(), pytest.raises(httpx2.RemoteProtocolError), http.stream("GET", "/events") as response:
            for chunk in response.iter_bytes():
                received += chunk
        assert received == b"data: one\n\ndata: \xf0\x9f"


async def read_into(received, got_some, client):
    async for chunk in await client.chat.completions.create(model=GPT, messages=user("Hi"), stream=True):
        received.append(chunk.choices[0].delta.content)
        if len(received) == 2:
            got_some.set()


async def test_a_task_cancelled_in_mid_stream_replays_the_same_way(server, async_gpt, record, replay):
    server.script(Reply(stalling(server, "a"), headers=SSE))
    for block in (record, replay):
        received, got_some = [], asyncio.Event()
        with block():
            task = asyncio.create_task(read_into(received, got_some, async_gpt))
            await got_some.wait()
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
        assert received == ["", "a"]


async def test_cancelling_the_recording_task_itself_keeps_the_old_cassette(server, async_gpt, record, path):
    async with record():
        await ask_async(async_gpt)
    server.script(Reply(stalling(server, "half"), headers=SSE))
    got_some = asyncio.Event()
    task = asyncio.create_task(record()(read_into)([], got_some, async_gpt))
    await got_some.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert [load(file).calls[0].text for file in (path, pending_path(path))] == ["Answer 1.", "half"]


async def test_the_applications_own_time_limit_fires_on_replay_too(server, async_gpt, record, replay):
    server.respond = lambda seen: server.stopping.wait(20) and None
    for block in (record, replay):
        with block(on_unused="fail"), pytest.raises(TimeoutError):
            await asyncio.wait_for(ask_async(async_gpt), 0.5)
