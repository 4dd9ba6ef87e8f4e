"""A turn that was damaged by hand is reported, and never crashes a replay."""

import copy
import json
from contextlib import suppress

import pytest
import yaml
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from llmcassette import CassetteError, CassetteFormatError, load
from llmcassette.base.paths import leaves
from tests.sockets.servers import Realtime, append, clip, say
from tests.sockets.test_order import CREATE, converse

FRAMES = (append(clip(30)), say("Hi"), CREATE)


@pytest.fixture
def damage(serve, record, path):
    server = serve(Realtime(audio=clip(30)))
    with record():
        converse(server.realtime_url, *FRAMES)
    whole = yaml.safe_load(path.read_text())

    def damage(place, value):
        document = copy.deepcopy(whole)
        node = next(iter(document["tests"].values()))["calls"][0]
        for step in place[:-1]:
            node = node[step]
        node[place[-1]] = value
        path.write_text(yaml.safe_dump(document, sort_keys=False))

    damage.url, damage.call = server.realtime_url, next(iter(whole["tests"].values()))["calls"][0]
    return damage


@pytest.mark.parametrize(
    ("place", "value"),
    [
        *(("request.json.client_frames", value) for value in (0, None, "text", {"type": "x"}, [7], [None])),
        ("request.json.earlier_frames", 0),
        ("request.json", []),
        ("request.json", {"clientframes": []}),
        ("response.stream.framing", "sse"),
        ("response.turn.after", "0 -1x7"),
        ("response.turn.after", "0x4 3x-4"),
        ("response.turn.binary", "2x8"),
        ("response.turn.cuts", ""),
        ("response.turn.overtaken", "1"),
        ("response.turn.listing", {"after": "0"}),
        ("response.turn.closed.after", [-1]),
    ],
)
def test_a_damaged_turn_is_a_format_error(damage, replay, place, value):
    damage(place.split("."), value)
    with pytest.raises(CassetteFormatError, match="turn"), replay():
        converse(damage.url, *FRAMES)


@pytest.mark.usefixtures("impatient")
@pytest.mark.filterwarnings("ignore::llmcassette.CassetteWarning")
def test_no_wrong_value_crashes_the_reader_or_the_replay(damage, replay, path):
    places = {place[:depth] for place, _ in leaves(damage.call) for depth in range(2, min(len(place), 4) + 1)}
    for place in sorted(places, key=str):
        for value in (0, "x", [], {}, None, [[]], {"$base64": "AA=="}):
            damage(place, value)
            with suppress(CassetteError), replay(on_unused="ignore"), suppress(WebSocketException):
                with connect(damage.url) as socket:
                    for frame in FRAMES:
                        socket.send(frame if isinstance(frame, str) else json.dumps(frame))
            with suppress(CassetteFormatError):
                assert all(call.messages is not None for call in load(path).calls)
