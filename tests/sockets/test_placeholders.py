"""What replay gives in place of a secret, or of an id that a server keeps, does not go to a live socket."""

import asyncio
import base64
import json

import aiohttp
import pytest
from websockets.sync.client import connect

from llmcassette import CassetteError, CassetteMiss
from llmcassette.base.api_keys import PLACEHOLDER
from tests.sockets.servers import clip, responses, say, until
from tests.sockets.test_order import converse
from tests.sockets.test_overlaps import MODEL
from tests.sockets.test_promises import KEY, OPAQUE, on_disk
from tests.support.runs import in_a_new_run

pytestmark = pytest.mark.usefixtures("remote")


@pytest.fixture
def log_in(serve, record):
    """Gives a secret, and has been recorded once."""
    server = serve(lambda socket: socket.send(json.dumps({"access_token": OPAQUE})))

    def log_in():
        with connect(server.url) as socket:
            return json.loads(socket.recv(timeout=10))["access_token"]

    with record():
        assert log_in() == OPAQUE
    return log_in


HANDSHAKES = {
    "header": lambda url, key: connect(url, additional_headers={"Authorization": f"Bearer {key}"}),
    "url": lambda url, key: connect(f"{url}&key={key}"),
    "subprotocol": lambda url, key: connect(url, subprotocols=[f"openai-insecure-api-key.{key}"]),
}
FRAMES = {
    "json": lambda key: json.dumps({"type": "auth", "key": key}),
    "prompt": lambda key: json.dumps(say(f"My key is {key}")),
    "binary": lambda key: b"\x00\xff" + key.encode(),
    "audio": lambda key: json.dumps({"type": "input_audio_buffer.append", "audio": key}),
}


@pytest.mark.parametrize("opening", HANDSHAKES.values(), ids=HANDSHAKES)
def test_a_handshake_with_a_placeholder_is_not_sent(realtime, log_in, path, opening):
    with pytest.raises(CassetteMiss, match="placeholder"), in_a_new_run(path, mode="missing"):
        with opening(realtime.realtime_url, log_in()):
            pass
    assert realtime.connections == 0


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
@pytest.mark.parametrize("is_api_key", [False, True])
def test_a_frame_with_a_placeholder_is_not_sent(realtime, log_in, path, frame, is_api_key):
    with pytest.raises(CassetteError, match="placeholder"), in_a_new_run(path, mode="missing"):
        with connect(realtime.realtime_url) as socket:
            socket.send(frame(PLACEHOLDER if is_api_key else log_in()))
            list(socket)
    assert realtime.heard == []


def send_with_threads(url, text):
    with connect(url) as socket:
        socket.send(text)


async def send_with_aiohttp(url, text):
    async with aiohttp.ClientSession() as session, session.ws_connect(url) as socket:
        await socket.send_str(text)


@pytest.mark.parametrize("send", [send_with_threads, lambda *args: asyncio.run(send_with_aiohttp(*args))])
def test_nor_is_it_sent_to_a_host_that_is_passed_through(realtime, replay, send):
    with pytest.raises(CassetteMiss, match="placeholder"), replay(passthrough=["127.0.0.1"]):
        send(realtime.url, FRAMES["json"]("__REDACTED_1__"))
    assert realtime.heard == []


def test_a_replayed_cookie_is_left_out_of_a_live_handshake(serve, path):
    server = serve(lambda socket: socket.send(socket.request.headers["Cookie"]))
    with in_a_new_run(path, mode="missing"):
        with connect(server.url, additional_headers={"Cookie": "session=__REDACTED_1__; theme=dark"}) as socket:
            assert socket.recv(timeout=10) == "theme=dark"


def test_a_live_socket_cannot_build_on_a_replayed_reply(serve, record, path):
    def ask(**fields):
        with connect(f"{server.url}/v1/responses") as socket:
            socket.send(json.dumps({"type": "response.create", "model": MODEL, "input": "Hi", **fields}))
            return until(socket, "response.completed")[-1]["response"]["id"]

    server = serve(responses)
    with record():
        ask()
    with pytest.raises(CassetteMiss, match="builds on resp_"), in_a_new_run(path, mode="missing"):
        ask(previous_response_id=ask())
    assert len(server.heard) == 1


def echo(socket):
    for message in socket:
        socket.send(message)


@pytest.mark.parametrize(
    ("key", "frame"),
    [
        (OPAQUE, {"token": OPAQUE}),
        (OPAQUE, {"type": "session.update", "session": {"token": OPAQUE}}),
        (KEY, {"type": "input_audio_buffer.append", "audio": KEY}),
        ("AIza" + "Sy8x" * 8 + "abc", {"type": "input_audio_buffer.append", "audio": "AIza" + "Sy8x" * 8 + "abc"}),
    ],
    ids=["token", "nested token", "audio", "audio of Google's shape"],
)
def test_a_key_in_an_odd_field_of_a_models_frame_is_not_on_disk(serve, record, replay, path, key, frame):
    server = serve(echo)
    for block in (record, replay):
        with block(), connect(server.realtime_url) as socket:
            socket.send(json.dumps(frame))
            socket.recv(timeout=10)
    stored, decoded = on_disk(path), base64.urlsafe_b64decode(key + "==")
    assert not any(one in stored for one in (key, decoded.decode("latin-1"), base64.b64encode(decoded).decode()))


def test_a_key_from_the_handshake_is_not_taken_for_audio(serve, record, path):
    url = serve(echo).realtime_url
    with record(), connect(url, additional_headers={"api-key": OPAQUE}) as socket:
        socket.send(FRAMES["audio"](OPAQUE))
        socket.recv(timeout=10)
    assert OPAQUE not in on_disk(path) and "$base64" not in path.read_text()


def test_a_json_web_token_in_a_frame_replays_well_formed_and_stays_here(serve, realtime, record, path):
    def claims(token):
        return json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))

    def log_in():
        with connect(server.url) as socket:
            return json.loads(socket.recv(timeout=10))["access_token"]

    parts = (b'{"alg":"HS256","typ":"JWT"}', b'{"sub":"ada","role":"admin"}', clip(32))
    token = ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)
    server = serve(lambda socket: socket.send(json.dumps({"access_token": token})))
    with record():
        log_in()
    with pytest.raises(CassetteMiss, match="placeholder"), in_a_new_run(path, mode="missing"):
        dead = log_in()
        assert claims(dead) == claims(token) and dead != token
        converse(realtime.realtime_url, FRAMES["json"](dead))
    assert (realtime.heard, "eyJ" in on_disk(path)) == ([], False)
