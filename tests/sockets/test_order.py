"""Replay follows cause and effect, whatever the client's timing."""

import asyncio
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest
from websockets.asyncio.client import connect as connect_async
from websockets.exceptions import ConnectionClosedError
from websockets.sync.client import connect

from llmcassette import CassetteMiss
from tests.sockets.servers import Realtime, append, clip, say, until

SPEECH = clip(12_000, seed=1)
CREATE = json.dumps({"type": "response.create"})


def chunks(audio, chance):
    at = 0
    while at < len(audio):
        yield audio[at : (at := at + chance.randint(1, 1500))]


def interruption(frames, chance):
    """What a client sends when the user talks over the first audio, with what differs from run to run."""
    if frames[-1]["type"] != "response.output_audio.delta" or sum("audio.delta" in one["type"] for one in frames) > 1:
        return []
    cut = {"item_id": frames[-1]["item_id"], "content_index": 0, "audio_end_ms": chance.randrange(1000)}
    return [{"type": "response.cancel", "event_id": uuid4().hex}, {"type": "conversation.item.truncate", **cut}]


def is_over(frames):
    kinds = [frame["type"] for frame in frames]
    return kinds.count("response.done") == 3 and "conversation.item.truncated" in kinds


def without_echoes(frames, sent):
    by_kind = {frame["type"]: frame for frame in frames}
    assert by_kind["error"]["error"].pop("event_id") == sent[0]["event_id"]
    assert by_kind["conversation.item.truncated"].pop("audio_end_ms") == sent[1]["audio_end_ms"]
    return frames


def talk_in_threads(url, seed):
    chance, pauses, frames, sent = random.Random(seed), random.Random(-seed), [], []

    def speak():
        for chunk in chunks(SPEECH, pauses):
            time.sleep(pauses.choice([0, 0, 0.001]))
            socket.send(append(chunk))

    with connect(url) as socket, ThreadPoolExecutor() as pool:
        speaking = pool.submit(speak)
        while not is_over(frames):
            time.sleep(chance.choice([0, 0, 0, 0.001]))
            frames.append(json.loads(socket.recv(timeout=10)))
            for frame in interruption(frames, chance):
                sent.append(frame)
                socket.send(json.dumps(frame))
        speaking.result()
    return without_echoes(frames, sent)


async def talk_in_tasks(url, seed):
    chance, frames, sent = random.Random(seed), [], []

    async def speak():
        for chunk in chunks(SPEECH, chance):
            await asyncio.sleep(chance.choice([0, 0, 0.001]))
            await socket.send(append(chunk))

    async with asyncio.timeout(10), connect_async(url) as socket, asyncio.TaskGroup() as tasks:
        tasks.create_task(speak())
        while not is_over(frames):
            await asyncio.sleep(chance.choice([0, 0, 0, 0.001]))
            frames.append(json.loads(await socket.recv()))
            for frame in interruption(frames, chance):
                sent.append(frame)
                await socket.send(json.dumps(frame))
    return without_echoes(frames, sent)


@pytest.mark.parametrize(
    "talk", [talk_in_threads, lambda *args: asyncio.run(talk_in_tasks(*args))], ids=["threads", "tasks"]
)
def test_any_schedule_of_an_interrupting_client_gets_the_same_frames(serve, record, replay, talk):
    server = serve(Realtime(turn_bytes=4000, audio=clip(3000), chunk=1000))
    with record():
        live = talk(server.realtime_url, 0)
    server.stop()
    for seed in range(1, 11):
        with replay() as cassette:
            assert talk(server.realtime_url, seed) == live
        assert len(cassette.calls) == 3


def converse(url, *frames):
    with connect(url) as socket:
        for frame in frames:
            socket.send(frame if isinstance(frame, str) else json.dumps(frame))
        return until(socket)


def test_an_answer_is_held_back_until_it_is_asked_for(realtime, record, replay):
    with record():
        live = converse(realtime.realtime_url, say("Hi"), CREATE)
    with replay(), connect(realtime.realtime_url) as socket:
        assert until(socket, "session.created") == live[:1]
        with pytest.raises(TimeoutError):
            socket.recv(timeout=0.05)
        socket.send(json.dumps(say("Hi")))
        socket.send(CREATE)
        assert until(socket) == live[1:]


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize(
    ("sent", "cause"),
    [([say("Hi")], r"until the client had sent this:\n.*response.create"), ([say("Hi"), CREATE], "stopped here")],
)
def test_a_wait_in_vain_is_a_miss(realtime, record, replay, sent, cause):
    with record():
        converse(realtime.realtime_url, say("Hi"), CREATE)
    with pytest.raises(CassetteMiss, match=cause), replay(), connect(realtime.realtime_url) as socket:
        for frame in sent:
            socket.send(frame if isinstance(frame, str) else json.dumps(frame))
        until(socket, "never")


@pytest.mark.usefixtures("impatient")
def test_a_client_that_is_busy_elsewhere_is_not_waiting(realtime, record, replay):
    with record():
        converse(realtime.realtime_url, CREATE)
    with replay(), connect(realtime.realtime_url) as socket:
        until(socket, "session.created")
        time.sleep(0.3)
        socket.send(CREATE)
        assert until(socket)[-1]["response"]["status"] == "completed"


COMMIT = {"type": "input_audio_buffer.commit"}


@pytest.mark.parametrize(
    ("frames", "cause"),
    [
        ([append(SPEECH[:50] + bytes(50)), COMMIT], "another clip.*\n  audio, from byte 50 of 100"),
        ([append(SPEECH[:99]), COMMIT], r"bytes of audio before it: \[-100-\] \{\+99\+\}"),
        ([append(SPEECH[:101]), COMMIT], "more audio than was recorded"),
        ([append(SPEECH[:100]), COMMIT, CREATE, CREATE], "sent nothing more"),
    ],
)
def test_other_audio_or_one_more_frame_is_a_miss(realtime, record, replay, frames, cause):
    with record():
        converse(realtime.realtime_url, append(SPEECH[:100]), COMMIT, CREATE)
    with pytest.raises(CassetteMiss, match=cause), replay():
        converse(realtime.realtime_url, *frames)


def test_the_client_is_told_of_a_miss_and_cannot_hide_it(realtime, record, replay):
    with record():
        converse(realtime.realtime_url, say("Hi"), CREATE)
    with pytest.raises(CassetteMiss), replay():
        with pytest.raises(ConnectionClosedError, match=r"1008.*CassetteMiss"):
            converse(realtime.realtime_url, say("Bye"), CREATE)


def test_connections_to_one_url_are_told_apart_by_what_they_say(realtime, record, replay):
    def answers(*texts):
        with connect(realtime.realtime_url) as one, connect(realtime.realtime_url) as other:
            for socket, text in zip((one, other), texts, strict=True):
                socket.send(json.dumps(say(text)))
                socket.send(CREATE)
            return [until(socket)[-1]["response"]["output"][0]["content"][0]["transcript"] for socket in (one, other)]

    with record():
        answers("a", "b")
    for first, second in ("ab", "ba"):
        with replay(on_unused="fail"):
            assert answers(first, second) == [f"You said: {first}", f"You said: {second}"]
        with pytest.raises(CassetteMiss), replay():
            answers(first, first)
    with replay(repeat=True, on_unused="ignore"):
        assert answers("a", "a") == ["You said: a"] * 2


def test_ignored_audio_may_be_any_clip(realtime, record, replay):
    with record():
        live = converse(realtime.realtime_url, append(SPEECH[:100]), COMMIT, CREATE)
    with replay(ignore=["audio"]):
        assert converse(realtime.realtime_url, append(bytes(7)), COMMIT, CREATE) == live


def test_a_client_that_leaves_early_closes_cleanly(serve, record, replay):
    server = serve(Realtime(audio=clip(400_000), chunk=2000))
    with record():
        converse(server.realtime_url, CREATE)
    with replay(), connect(server.realtime_url, close_timeout=5) as socket:
        socket.send(CREATE)
        until(socket, "response.created")
    assert socket.close_code == 1000
