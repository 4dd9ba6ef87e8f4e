"""What covering child processes costs: `python -m benchmarks.children`. All traffic stays on loopback."""

import os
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

def block(has_option, has_child=False):
    started = time.perf_counter()
    with llm_cassette(sys.argv[1], subprocesses=has_option) as cassette:
        has_child and cassette.env
    return (time.perf_counter() - started) * 1000

block(False)
print(*(sorted(block(has_option) for _ in range(501))[250] for has_option in (False, True)))
print(block(True, True), sorted(block(True, True) for _ in range(21))[10])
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
    with llm_cassette(scratch / "call.yaml", mode="record", subprocesses=True):
        output(curl(server.url))
    server.stop()
    for scheme in ("http", "https"):
        url = server.url.replace("http", scheme)
        with llm_cassette(scratch / "call.yaml", subprocesses=True, repeat=True):
            (took,) = median_of([sys.executable, "-c", ONE_CONNECTION, url, CHAT, question(), str(CALLS)])
        row(f"A replayed call from a child, whole round trip, {scheme}, ms", verdict(took, 2))


def blocks(scratch):
    plain, idle, first, later = median_of([sys.executable, "-c", BLOCKS, scratch / "none.yaml"])
    row("The first block that needs the server, ms", verdict(first, 150))
    row("Each later one, ms", f"{later:.2f}")
    row("A block with the option that starts no child, ms", f"{idle:.3f}")
    row("A block without the option, ms", f"{plain:.3f}")


def start_up(scratch):
    def took(command, env):
        started = time.perf_counter()
        subprocess.run(command, env=env, check=True)
        return (time.perf_counter() - started) * 1000

    plain = {"PATH": os.environ["PATH"]}
    for name, command in (("Python", [sys.executable, "-c", ""]), ("Node", ["node", "-e", ""])):
        with llm_cassette(scratch / "none.yaml") as cassette:
            pairs = [(took(command, plain), took(command, plain | cassette.env)) for _ in range(4 * ROUNDS)]
        without, covered = map(min, zip(*pairs, strict=True))
        row(f"Added to the start of a {name} child, ms", f"{covered - without:.0f}")


def streaming_server(between_events):
    def events():
        yield b"data: one\n\n"
        between_events()
        yield b"data: two\n\n"

    server = Server()
    server.respond = lambda seen: Reply(events(), headers={"content-type": "text/event-stream"})
    return server


def first_event(scratch):
    sent = []
    server = streaming_server(lambda: (sent.append(time.perf_counter()), time.sleep(GAP)))
    delays = []
    with llm_cassette(scratch / "stream.yaml", mode="record", subprocesses=True):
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
        with llm_cassette(scratch / "many.yaml", mode=mode, subprocesses=True):
            whole = output(["node", "-e", MANY_STREAMS, server.url + CHAT, question(stream=True), str(STREAMS)])
        row(f"{STREAMS} streams at once, {mode}", f"{whole} whole, in {time.perf_counter() - started:.2f} s")
        server.stop()


if __name__ == "__main__":
    table("child processes", "measured")
    with tempfile.TemporaryDirectory() as folder:
        for measure in (replayed_calls, blocks, start_up, first_event, many_streams):
            measure(Path(folder))
