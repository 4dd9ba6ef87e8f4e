"""A child process's WebSocket, and one that comes to the server by a base URL."""

import shutil
import sys

import pytest

from llmcassette import CassetteMiss
from llmcassette.children.variables import NETWORK_VARIABLES
from tests.children.programs import output
from tests.sockets.servers import REALTIME

CHILD = """
import json, sys
from websockets.sync.client import connect

url, text = sys.argv[1:]
with connect(url.replace("http", "ws", 1), proxy=True if "base_url" in url else None) as socket:
    item = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}
    socket.send(json.dumps({"type": "conversation.item.create", "item": item}))
    socket.send('{"type": "response.create"}')
    print(next(frame for frame in socket if "response.done" in frame))
"""
NODE_CHILD = """
const socket = new WebSocket(process.argv[1]);
socket.onopen = () => socket.send('{"type": "response.create"}');
socket.onmessage = ({ data }) => data.includes("response.done") && (console.log(data), socket.close());
"""


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_nodes_own_client_replays(realtime, record, replay, monkeypatch):
    for name in NETWORK_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    command = ["node", "--experimental-websocket", "-e", NODE_CHILD, realtime.realtime_url]
    with record():
        live = output(command)
    realtime.stop()
    with replay():
        assert output(command) == live
    assert "You said" in live


@pytest.mark.parametrize("by_base_url", [False, True])
def test_a_childs_conversation_replays(realtime, record, replay, monkeypatch, by_base_url):
    for name in NETWORK_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://{realtime.address}/v1")

    def run(cassette, text):
        url = f"{cassette.env['OPENAI_BASE_URL']}/realtime?model={REALTIME}" if by_base_url else realtime.realtime_url
        return output([sys.executable, "-c", CHILD, url, text])

    with record() as cassette:
        live = run(cassette, "Hi")
    realtime.stop()
    with replay() as cassette:
        assert run(cassette, "Hi") == live
    assert [call.text for call in cassette.calls] == ["You said: Hi"]
    with pytest.raises(CassetteMiss, match="Bye"), replay() as cassette:
        run(cassette, "Bye")
