"""What covering child processes costs: `python -m benchmarks.children`. All traffic stays on loopback."""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from benchmarks.__main__ import ROUNDS, row, table, verdict
from llmcassette import llm_cassette
from tests.children.programs import CHAT, curl, output, question
from tests.support.server import Reply, Server

CALLS = 500
STREAMS = 200
GAP = 0.2  # seconds between the events of a stream

ONE_CONNECTION = """
import http.client, statistics, sys, time
url, path, body, calls = sys.argv[1:]
scheme, host = url.split("://")
connection = (http.client.HTTPSConnection if scheme == "https" else http.client.HTTPConnection)(host)
times = []
for _ in range(int(calls)):
    started = time.perf_counter()
    connection.request("POST", path, body, {"content-type": "application/json"})
    assert b"Answer" in connection.getresponse().read()
    times.append(time.perf_counter() - started)
print(statistics.median(times) * 1000)
"""
BLOCKS = """
import sys, time
from llmcassette import llm_cassette

def block(has_child=False, **options):
    started = time.perf_counter()
    with llm_cassette(sys.argv[1], **options) as cassette:
        has_child and cassette.env
    return (time.perf_counter() - started) * 1000

block()
print(*(sorted(block(**options) for _ in range(501))[250] for options in ({"subprocesses": False}, {})))
print(block(True), sorted(block(True) for _ in range(21))[10])
"""
MANY_STREAMS = """
const [, url, body, count] = process.argv;
const options = { method: "POST", body, headers: { "content-type": "application/json" } };
const isWhole = async () => (await (await fetch(url, options)).text()).includes("two");
Promise.all(Array.from({ length: count }, isWhole)).then((all) => console.log(all.filter(Boolean).length));
"""


def median_of(command):
    samples = [map(float, output(command, check=True).split()) for _ in range(ROUNDS)]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def replayed_calls(scratch):
    server = Server()
    with llm_cassette(scratch / "call.yaml", mode="record"):
        output(curl(server.url))
    server.stop()
    for scheme in ("http", "https"):
        url = server.url.replace("http", scheme)
        with llm_cassette(scratch / "call.yaml", repeat=True):
            (took,) = median_of([sys.executable, "-c", ONE_CONNECTION, url, CHAT, question(), str(CALLS)])
        row(f"A replayed call from a child, whole round trip, {scheme}, ms", verdict(took, 2))


def blocks(scratch):
    plain, idle, first, later = median_of([sys.executable, "-c", BLOCKS, scratch / "none.yaml"])
    row("The first block of a process that starts a child, ms", verdict(first, 150))
    row("Each later one, ms", f"{later:.2f}")
    row("A block that starts no child, ms", f"{idle:.3f}")
    row("The same with subprocesses=False, ms", f"{plain:.3f}")


def start_up(scratch):
    """In processor time, that of this process included. Each child has a block of its own."""

    def used():
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    def took(command, **options):
        started = used()
        with llm_cassette(scratch / "none.yaml", **options):
            subprocess.run(command, env={"PATH": os.environ["PATH"]}, check=True)
        return (used() - started) * 1000

    commands = {"Python": [sys.executable, "-c", ""], "Node": ["node", "-e", ""], "shell": ["sh", "-c", ""]}
    commands["Node in a shell"] = ["sh", "-c", "node -e ''"]
    for name, command in commands.items():
        pairs = [(took(command, subprocesses=False), took(command)) for _ in range(4 * ROUNDS)]
        without, covered = map(statistics.median, zip(*pairs, strict=True))
        row(f"Added to the start of a child, {name}, ms", verdict(covered - without, 30))


def streaming_server(between_events, at_start=bool):
    def events():
        at_start()
        yield b"data: one\n\n"
        between_events()
        yield b"data: two\n\n"

    server = Server()
    server.respond = lambda seen: Reply(events(), headers={"content-type": "text/event-stream"})
    return server


def first_event(scratch):
    sent = []
    server = streaming_server(lambda: time.sleep(GAP), at_start=lambda: sent.append(time.perf_counter()))
    delays = []
    with llm_cassette(scratch / "stream.yaml", mode="record"):
        for _ in range(ROUNDS):
            with subprocess.Popen(curl(server.url, stream=True), stdout=subprocess.PIPE) as child:
                child.stdout.readline()
                delays.append((time.perf_counter() - sent[-1]) * 1000)
                child.stdout.read()
    server.stop()
    row("From a live stream's first event to the child's output, slowest, ms", verdict(max(delays), GAP * 1000))


def many_streams(scratch):
    all_open = threading.Barrier(STREAMS, timeout=30)  # no stream ends until all have begun
    server = streaming_server(all_open.wait)
    for mode in ("record", "replay"):
        started = time.perf_counter()
        with llm_cassette(scratch / "many.yaml", mode=mode):
            whole = output(["node", "-e", MANY_STREAMS, server.url + CHAT, question(stream=True), str(STREAMS)])
        row(f"{STREAMS} streams at once, {mode}", f"{whole} whole, in {time.perf_counter() - started:.2f} s")
        server.stop()


if __name__ == "__main__":
    table("child processes", "measured")
    with tempfile.TemporaryDirectory() as folder:
        for measure in (replayed_calls, blocks, start_up, first_event, many_streams):
            measure(Path(folder))
