"""`pace`, `delay` and `cut_after` in each HTTP library. The waits are noted and not slept."""

import asyncio
import json
import re
import threading
import time
import urllib.request
from contextlib import asynccontextmanager

import anyio
import pytest

from llmcassette import CassetteConfigError, load
from llmcassette.script import fail, recorded, say
from tests.interception import libraries
from tests.support.apps import GPT, ask, user
from tests.support.server import Reply

EVENTS = [b'data: {"n": %d}\n\n' % number for number in range(3)]


@asynccontextmanager
async def with_urllib(method, url, body, timeout=libraries.PATIENCE):
    with urllib.request.urlopen(url, body, timeout) as response:
        yield response.status, response.headers, libraries._each(iter(response.read1, b""))


@asynccontextmanager
async def with_async_httpx(method, url, body, timeout=libraries.PATIENCE):
    async with libraries.httpx.AsyncClient(verify=libraries.NO_TLS, timeout=timeout) as client:
        async with client.stream(method, url, content=body) as response:
            yield response.status_code, response.headers, response.aiter_bytes()


LIBRARIES = libraries.LIBRARIES | {"urllib": with_urllib, "async httpx": with_async_httpx}


@pytest.fixture
def log(monkeypatch):
    """The waits in this thread, among which `read` puts the chunks."""
    entries, here, sleep, sleep_async = [], threading.current_thread(), time.sleep, asyncio.sleep

    async def note(seconds):
        entries.extend([round(seconds, 6)] if seconds else [])
        await sleep_async(0)

    def note_here(seconds):
        entries.append(round(seconds, 6)) if threading.current_thread() is here else sleep(seconds)

    monkeypatch.setattr(time, "sleep", note_here)
    monkeypatch.setattr(asyncio, "sleep", note)
    monkeypatch.setattr(anyio, "sleep", note)
    return entries


@pytest.fixture(params=LIBRARIES)
def read(request, server, log):
    """Makes a streamed call. Returns its waits and chunks, and at the end a word for the exception if one came."""
    server.respond = lambda seen: Reply(iter(EVENTS), headers={"content-type": "text/event-stream"})
    body = json.dumps({"model": GPT, "messages": user("Hi"), "stream": True}).encode()

    async def read(**options):
        log.clear()
        try:
            async with LIBRARIES[request.param]("POST", f"{server.url}/v1/chat/completions", body, **options) as opened:
                async for chunk in opened[2]:
                    log.append(chunk)
        except Exception as error:
            log.append("timeout" if re.search("Timeout", repr(error)) else "broken")
        return list(log)

    return read


def took(seconds, path):
    path.write_text(re.sub(r'(elapsed"?[:=] ?)[\d.]+', rf"\g<1>{seconds}", path.read_text()))


async def test_pace_spreads_the_recorded_time_over_the_events(read, record, replay, path):
    with record():
        await read()
    took(8, path)
    first, second, third = EVENTS
    with replay():
        assert await read() == EVENTS
    with replay(pace=1.0):
        assert await read() == [2, 2, first, 2, second, 2, third]
    with replay(pace=0.1):
        assert await read(timeout=1) == [0.2, 0.2, first, 0.2, second, 0.2, third]
    with replay(pace=1):
        assert await read(timeout=1.5) == [1.5, "timeout"]


async def test_a_step_waits_for_its_delay_or_the_clients_timeout(read, replay):
    with replay(script=[say("Hi", delay=30, times=2), fail("timeout"), fail("timeout", after=1)]) as cassette:
        assert [entry for entry in await read() if not isinstance(entry, bytes)] == [30]
        assert await read(timeout=5) == [5, "timeout"]
        assert await read() == ["timeout"]
        assert (await read())[1:] == ["timeout"]
    assert [(call.text, call.elapsed) for call in cassette.calls[:2]] == [("Hi", 30), ("", 5)]


async def test_a_recorded_stream_is_delayed_and_cut_but_stored_whole(read, record, replay, path):
    for block in (record, replay):
        with block(script=[recorded(delay=3, cut_after=2)]):
            assert await read() == [3, *EVENTS[:2], "broken"]
        (call,) = load(path).calls
        assert (call.response.body.chunks(), call.response.ending) == (EVENTS, None)


def test_only_a_recorded_stream_can_be_cut(gpt, record):
    with pytest.raises(CassetteConfigError, match="is not a stream"), record(script=[recorded(cut_after=1)]):
        ask(gpt)


def test_a_plain_answer_comes_after_all_of_its_time(gpt, record, replay, path, log):
    with record():
        ask(gpt)
    took(8, path)
    with replay(pace=0.5):
        assert (ask(gpt), log) == ("Answer 1.", [4])


async def test_the_applications_own_deadline_ends_a_delay(replay, server):
    async with libraries.httpx.AsyncClient(verify=libraries.NO_TLS, timeout=None) as client:
        with replay(script=[say("Too late.", delay=600)]), pytest.raises(TimeoutError):
            async with asyncio.timeout(0.01):  # nothing yields to the loop before the delay, so this cannot come early
                await client.post(f"{server.url}/v1/responses", json={"model": GPT, "input": "Hi"})
