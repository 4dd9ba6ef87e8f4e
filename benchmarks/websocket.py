"""A long spoken conversation, and many short ones: `python -m benchmarks.websocket`. All traffic stays on loopback."""

import asyncio
import gc
import json
import statistics
import tempfile
import time
from pathlib import Path

from websockets.asyncio.client import connect

from benchmarks.__main__ import row, table, verdict
from llmcassette import llm_cassette
from tests.sockets.servers import Realtime, SocketServer, append, clip, say

SECOND = 48_000  # bytes of 16-bit audio at 24 kHz
CHUNK = SECOND // 50
TURN = 10 * SECOND


async def talk(url, minutes):
    """Each side speaks for `minutes`, in turns of ten seconds and in frames of 20 ms."""
    turns = minutes * 60 * SECOND // TURN

    async def speak():
        for turn in range(turns):
            speech = clip(TURN, turn)
            for at in range(0, TURN, CHUNK):
                await socket.send(append(speech[at : at + CHUNK]))
                await asyncio.sleep(0)

    async with connect(url, compression=None) as socket, asyncio.TaskGroup() as tasks:
        tasks.create_task(speak())
        for _ in range(turns):
            while not (await socket.recv()).startswith('{"type":"response.done"'):
                pass


async def ask_each(url, numbers):
    for number in numbers:
        async with connect(url, compression=None) as socket:
            await socket.send(json.dumps(say(f"Question {number}")))
            await socket.send('{"type": "response.create"}')
            while not (await socket.recv()).startswith('{"type":"response.done"'):
                pass


def seconds(path, mode, conversation):
    gc.collect()  # or a collection that earlier work has made due falls on this
    started = time.process_time()
    with llm_cassette(path, mode=mode):
        asyncio.run(conversation)
    return time.process_time() - started


def long_conversation():
    table("minutes each way", "frames", "record, s", "replay, s", "YAML, KB", "blobs, MB")
    replays = []
    for minutes in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "voice.yaml")
            server = SocketServer(Realtime(turn_bytes=TURN, audio=clip(TURN), chunk=CHUNK))
            recording = seconds(path, "record", talk(server.realtime_url, minutes))
            server.stop()
            replays.append(min(seconds(path, "replay", talk(server.realtime_url, minutes)) for _ in range(3)))
            blobs = sum(blob.stat().st_size for blob in path.parent.glob("blobs/*"))
            frames = 2 * minutes * 60 * SECOND // CHUNK
            size = verdict(path.stat().st_size / 1000, 200)
            row(str(minutes), f"{frames:,}", f"{recording:.1f}", f"{replays[-1]:.1f}", size, f"{blobs / 1e6:.0f}")
    print(f"\nTen times the frames take this many times as long: {verdict(replays[1] / replays[0], 11)}")


def many_connections():
    table("connections to one URL", "record, s", "replay, s", "replay in reverse, s")
    samples = {100: [], 1000: []}
    for count in [*samples] * 3:
        with tempfile.TemporaryDirectory() as folder:
            path, server, numbers = Path(folder, "many.yaml"), SocketServer(Realtime()), range(count)
            runs = [("record", numbers), ("replay", numbers), ("replay", reversed(numbers))]
            samples[count].append([seconds(path, mode, ask_each(server.realtime_url, order)) for mode, order in runs])
            server.stop()
    times = [list(map(statistics.median, zip(*rounds, strict=True))) for rounds in samples.values()]
    for count, medians in zip(samples, times, strict=True):
        row(f"{count:,}", *(f"{one:.2f}" for one in medians))
    worst = max(many / few for few, many in zip(*times, strict=True))
    print(f"\nTen times the connections take at most this many times as long: {verdict(worst, 11)}")


if __name__ == "__main__":
    long_conversation()
    many_connections()
