"""Guards, secrets, options and modes on a WebSocket."""

import gzip
import json
from datetime import UTC, datetime
from uuid import uuid4

import pytest
from websockets.sync.client import connect

from llmcassette import (
    CassetteDrift,
    CassetteError,
    CassetteFormatError,
    CassetteMiss,
    TimestampLeak,
    UnpinnedModel,
)
from llmcassette.evals.spending import Budget
from llmcassette.files.merging import merge
from llmcassette.recorder.session import current_session
from tests.sockets.servers import LIVE_PATH, Realtime, clip, say, until
from tests.sockets.test_order import CREATE, converse
from tests.support.runs import in_a_new_run

KEY = "sk-proj-" + "Zq8x4Lm2" * 6
OPAQUE = "9f8e7d6c5b4a39281706f5e4d3c2b1a0"


def on_disk(path):
    blobs = (gzip.decompress(blob.read_bytes()) for blob in path.parent.glob("blobs/*"))
    return b"".join([path.read_bytes(), *blobs]).decode("latin-1")


def session(**fields):
    return {"type": "session.update", "session": fields}


def test_an_alias_in_the_url_is_refused_before_connecting(realtime, record):
    with pytest.raises(UnpinnedModel, match="gpt-realtime-2025-08-28"), record():
        converse(f"{realtime.url}/v1/realtime?model=gpt-realtime", CREATE)
    assert realtime.connections == 0


@pytest.mark.parametrize(
    ("target", "frame", "error"),
    [
        ("/v1/realtime", lambda: session(model="gpt-realtime"), UnpinnedModel),
        ("/v1/responses", lambda: {"type": "response.create", "model": "gpt-4o"}, UnpinnedModel),
        (LIVE_PATH, lambda: {"setup": {"model": "models/gemini-flash-latest"}}, UnpinnedModel),
        ("/v1/realtime", lambda: say(f"It is {datetime.now(UTC).isoformat()}"), TimestampLeak),
    ],
)
def test_a_frame_that_trips_a_guard_is_not_sent(realtime, record, path, target, frame, error):
    with pytest.raises(error), record():
        converse(realtime.url + target, frame(), CREATE)
    assert (realtime.heard, list(path.parent.glob("*"))) == ([], [])


def test_ignore_and_mask_apply_inside_each_frame(realtime, record, replay):
    def talk(voice, order):
        return converse(realtime.realtime_url, session(voice=voice), say(f"Order {order}"), CREATE)

    was, now = str(uuid4()), str(uuid4())
    with record():
        live = talk("alloy", was)
    with replay(ignore=["session.voice"], mask=["uuid"]):
        assert repr(talk("echo", now)) == repr(live).replace(was, now)
    with pytest.raises(CassetteMiss, match="A UUID changed"), replay(ignore=["session.voice"]):
        talk("echo", now)


@pytest.mark.usefixtures("remote")
@pytest.mark.parametrize("target", ["/v1/realtime", "/feed"])
@pytest.mark.parametrize("place", ["url", "subprotocol", "named subprotocol", "frame", "binary frame"])
def test_no_key_is_on_disk_and_replay_needs_none(serve, record, replay, path, target, place):
    def echo(socket):
        socket.send(
            json.dumps({"you": socket.request.path, "offered": socket.request.headers["Sec-WebSocket-Protocol"]})
        )
        socket.send(socket.recv())
        socket.close(4000, socket.request.path)

    def talk(key):
        protocols = {"subprotocol": ["token", key], "named subprotocol": [f"openai-insecure-api-key.{key}"]}
        url = server.url + target + f"?key={key}" * (place == "url")
        frames = {"frame": json.dumps({"api_key": key}), "binary frame": f"\x01auth {key}".encode()}
        with connect(url, subprotocols=protocols.get(place, ["chat"])) as socket:
            socket.send(frames.get(place, "hello"))
            return socket.subprotocol.replace(key, "KEY"), len([socket.recv(), socket.recv()])

    server = serve(echo, select_subprotocol=lambda socket, offered: offered[-1])
    key = KEY if place == "binary frame" else OPAQUE
    with record():
        live = talk(key)
    assert key not in on_disk(path)
    assert "$base64" not in path.read_text() or place == "binary frame"
    with replay():
        assert talk(key if place == "binary frame" else "dummy") == live


@pytest.mark.usefixtures("remote")
@pytest.mark.parametrize("login", ['{"type": "auth", "token": "KEY"}', '40{"token":"KEY"}'])
def test_a_token_in_a_login_frame_is_not_on_disk(serve, record, replay, path, login):
    server = serve(lambda socket: socket.send(socket.recv()))
    for block in (record, replay):
        with block(), connect(server.url) as socket:
            socket.send(login.replace("KEY", OPAQUE))
            socket.recv()
    assert OPAQUE not in on_disk(path)


def test_a_key_that_is_spoken_in_pieces_is_not_on_disk(serve, record, path):
    def stammer(socket):
        for at in range(0, len(KEY), 7):
            socket.send(json.dumps({"type": "response.output_audio_transcript.delta", "delta": KEY[at : at + 7]}))
            socket.send(json.dumps({"type": "response.output_audio.delta", "delta": "AAAA"}))

    with record(), connect(serve(stammer).realtime_url) as socket:
        assert len(list(socket)) == 16
    assert "Zq8x4" not in on_disk(path)


def test_a_socket_on_loopback_that_is_no_models_goes_through(realtime, record, replay, path):
    for block in (record, replay):
        with block():
            converse(f"{realtime.url}/realtime", CREATE)
    assert (realtime.connections, path.exists()) == (2, False)


def test_a_socket_from_before_the_block_cannot_reach_the_model(realtime, replay):
    with connect(realtime.realtime_url) as socket:
        with pytest.raises(CassetteMiss, match="opened outside"), replay():
            socket.send(CREATE)
    assert realtime.heard == []


def test_missing_keeps_old_connections_whole_and_mixes_none(realtime, record, replay, path):
    with record(), connect(realtime.realtime_url) as socket:
        for _ in range(2):
            socket.send(CREATE)
            until(socket)
    with in_a_new_run(path, mode="missing"):
        converse(realtime.realtime_url, CREATE)
        converse(realtime.realtime_url, say("new"), CREATE)
    assert (realtime.connections, path.read_text().count("kind: websocket")) == (2, 3)
    with replay() as cassette:
        converse(realtime.realtime_url, say("new"), CREATE)
        converse(realtime.realtime_url, CREATE)
    assert [call.text for call in cassette.calls] == ["You said: new", "You said: nothing"]
    with pytest.raises(CassetteMiss, match="use mode `record`"), in_a_new_run(path, mode="missing"):
        converse(realtime.realtime_url, say("edited"), CREATE)


def test_a_budget_stops_a_conversation_between_turns(realtime, record, tmp_path, monkeypatch):
    budget = Budget(0.02, tmp_path)
    monkeypatch.setattr(current_session(), "before_sending", [budget.refusal])
    monkeypatch.setattr(current_session(), "after_receiving", [budget.charge])
    with pytest.raises(CassetteError, match="budget of"), record(), connect(realtime.realtime_url) as socket:
        for _ in range(5):
            socket.send(CREATE)
            until(socket)
    assert len(realtime.heard) == 2


def test_a_merge_keeps_both_branches_conversations(realtime, record, replay, path):
    versions = []
    for text in ("ours", "theirs"):
        with record():
            converse(realtime.realtime_url, say(text), CREATE)
        versions.append(path.read_bytes())
        path.unlink()
    merged = merge(path, None, *versions)
    path.write_bytes(merged.content)
    assert len(merged.undecided) == 1
    for text in ("ours", "theirs"):
        with replay() as cassette:
            converse(realtime.realtime_url, say(text), CREATE)
        assert cassette.calls[0].text == f"You said: {text}"


def test_a_block_takes_all_its_connections_from_one_variant(realtime, record, replay, path):
    def talk(*texts):
        return [converse(realtime.realtime_url, say(text), CREATE)[-1] for text in texts]

    versions, live = [], {}
    for branch in ("ours", "theirs"):
        with record():
            live[branch] = talk(f"{branch} 1", f"{branch} 2")
        versions.append(path.read_bytes())
        path.unlink()
    path.write_bytes(merge(path, None, *versions).content)
    for branch, other in (("ours", "theirs"), ("theirs", "ours")):
        with replay():
            assert talk(f"{branch} 1", f"{branch} 2") == live[branch]
        with pytest.raises(CassetteMiss), replay():
            talk(f"{branch} 1", f"{other} 2")


def test_a_failed_test_keeps_its_turns_for_review(realtime, record, path):
    with pytest.raises(ZeroDivisionError), record():
        converse(realtime.realtime_url, say("paid for"), CREATE)
        raise ZeroDivisionError
    assert "You said: paid for" in path.with_suffix(".yaml.new").read_text()


def test_verify_compares_turns(realtime, record, path):
    with record():
        converse(realtime.realtime_url, say("approved"), CREATE)
    with in_a_new_run(path, mode="verify"):
        converse(realtime.realtime_url, say("approved"), CREATE)
    with pytest.raises(CassetteDrift, match="tool call"), in_a_new_run(path, mode="verify"):
        realtime.handler = lambda socket: Realtime()(_Mishearing(socket))
        converse(realtime.realtime_url, say("approved"), CREATE)


class _Mishearing:
    def __init__(self, socket):
        self.send, self._socket = socket.send, socket

    def __iter__(self):
        return (text.replace("approved", "weather") for text in self._socket)


@pytest.mark.filterwarnings("ignore:This block dropped")
def test_the_commands_treat_a_turn_as_a_call(serve, cli, git, home):
    path = home / "cassettes/voice.yaml"

    def record(instructions, prefix):
        with in_a_new_run(path, mode="record"):
            url = serve(Realtime(audio=clip(40_000), prefix=prefix)).realtime_url
            converse(url, session(instructions=instructions), say("Hi"), CREATE)

    record("Be brief.", "You said:")
    git.commit()
    assert "You said: Hi" in cli("show", path)
    assert "You said: Hi" in path.read_text()
    assert "0.016" in cli("stats")
    cli("check")
    record("Be kind.", "I heard:")
    shown = cli("diff", code=1)
    assert "system prompt" in shown and "heard" in shown


@pytest.mark.parametrize(("old", "new"), [("0 1x6", "0 1x4"), ("method: WS", "method: GET")])
def test_a_damaged_turn_is_reported(realtime, record, replay, path, old, new):
    with record():
        converse(realtime.realtime_url, CREATE)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(CassetteFormatError, match="turn"), replay():
        converse(realtime.realtime_url, CREATE)
