"""The frozen sample of a conversation in format 2. Never edit it."""

import base64
import json
from pathlib import Path

import jsonschema
import pytest
import yaml
from websockets.exceptions import ConnectionClosedError
from websockets.sync.client import connect

from llmcassette import llm_cassette
from tests.sockets.servers import append, say, until

SAMPLE = Path(__file__).parents[1] / "formats/2/websocket.yaml"


def talk(url):
    with connect(url) as socket:
        frames = [socket.recv()]
        socket.send(json.dumps({"type": "session.update", "session": {"instructions": "Count the turns."}}))
        for question in (append(bytes(range(30))), json.dumps(say("Again"))):
            socket.send(question)
            socket.send('{"type": "response.create"}')
            frames += until(socket)
        with pytest.raises(ConnectionClosedError):
            socket.recv(timeout=10)
    return frames, socket.close_code, socket.close_reason


def test_the_frozen_sample_replays(realtime):
    with llm_cassette(SAMPLE) as cassette:
        (greeting, *frames), code, reason = talk(realtime.realtime_url)
    audio = b"".join(base64.b64decode(one["delta"]) for one in frames if one["type"] == "response.output_audio.delta")
    assert (type(greeting), len(frames), code, reason) == (bytes, 14, 4001, "session expired")
    assert audio == bytes(range(256)) * 162
    assert [call.text for call in cassette.calls] == ["Turn number 1", "Turn number 2"]
    jsonschema.validate(
        yaml.safe_load(SAMPLE.read_text()), json.loads((SAMPLE.parents[3] / "docs/cassette.schema.json").read_text())
    )
