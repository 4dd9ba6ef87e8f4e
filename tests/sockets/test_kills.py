"""A process that is killed in mid-conversation leaves its finished turns in the `.new` file, and they replay."""

import json
import subprocess
import sys
import time

from websockets.sync.client import connect

from llmcassette import llm_cassette
from tests.sockets.servers import Realtime, append, clip, say, until
from tests.sockets.test_order import CREATE

SCRIPT = """
import sys
from llmcassette import llm_cassette
from tests.sockets.test_kills import connect, talk

with llm_cassette(sys.argv[1], mode="record"), connect(sys.argv[2]) as socket:
    talk(socket)
    input()
"""


def talk(socket):
    """The audio is sent during each answer, so it belongs to a turn that has not ended."""
    for text in ("one", "two"):
        socket.send(json.dumps(say(text)))
        socket.send(CREATE)
        until(socket, "response.created")
        socket.send(append(clip(30)))
        until(socket)


def waiting_for_audio(socket):
    send = socket.send

    def send_after_audio(text):
        if "response.done" in text:
            socket.recv()
        send(text)

    socket.send = send_after_audio
    Realtime()(socket)


def test_the_turns_of_an_open_connection_outlive_a_kill(serve, path, pytestconfig):
    realtime = serve(waiting_for_audio)
    pending = path.with_suffix(".yaml.new")
    command = [sys.executable, "-c", SCRIPT, path, realtime.realtime_url]
    with subprocess.Popen(command, cwd=pytestconfig.rootpath, stdin=subprocess.PIPE) as process:
        deadline = time.monotonic() + 120
        while not (pending.exists() and "You said: two" in pending.read_text()):
            if process.poll() is not None or time.monotonic() > deadline:
                break
            time.sleep(0.05)
        process.kill()
    pending.replace(path)
    with llm_cassette(path) as cassette, connect(realtime.realtime_url) as socket:
        talk(socket)
    assert [call.text for call in cassette.calls] == ["You said: one", "You said: two"]
    assert realtime.connections == 1
