"""Conversations with real models: files of `{"url": ..., "frames": [{"from": "client", "text": ...}]}`."""

import json
from urllib.parse import urlsplit

import pytest
from websockets.sync.client import connect

from llmcassette.providers.prices import price_of
from tests.recorder.test_real_traffic import TRAFFIC

FOLDER = TRAFFIC.parent / "websocket"
pytestmark = pytest.mark.skipif(not FOLDER.exists(), reason="set LLMCASSETTE_TRAFFIC to a file of real traffic")


def play(socket, frames, side):
    for frame in frames:
        if frame["from"] == side:
            socket.send(frame["text"])
        else:
            assert socket.recv(timeout=10) == frame["text"]


@pytest.mark.parametrize("file", sorted(FOLDER.glob("*.json")), ids=lambda file: file.stem)
def test_a_real_conversation_replays_whole(serve, record, replay, path, cli, file):
    conversation = json.loads(file.read_text())
    frames = conversation["frames"]
    server = serve(lambda socket: (play(socket, frames, "server"), socket.recv()))
    url = urlsplit(conversation["url"])._replace(scheme="ws", netloc=server.address).geturl()
    contents = set()
    for _ in range(2):
        with record(allow_aliases=True), connect(url) as socket:
            play(socket, frames, "client")
        contents.add(path.read_bytes())
    server.stop()
    with replay(on_unused="fail") as cassette, connect(url) as socket:
        play(socket, frames, "client")
    assert len(contents) == 1
    assert all(call.text or call.tool_calls for call in cassette.calls)
    assert cassette.calls[-1].usage.input_tokens and price_of(cassette.calls[-1]).dollars
    cli("check", path)
