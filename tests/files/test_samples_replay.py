"""The small frozen samples of formats 2 and 3 replay as they were recorded. The server that answered them is gone."""

import base64
import json
import shutil
from pathlib import Path

import httpx2
import pytest
from websockets.exceptions import ConnectionClosedError
from websockets.sync.client import connect

from llmcassette import CassetteMiss, llm_cassette
from tests.sockets.servers import REALTIME, say, until

SAMPLES = Path(__file__).parents[1] / "formats/2"
SAMPLES_3 = SAMPLES.with_name("3")
MODEL = "gpt-4o-2024-08-06"
FAILURES = {
    "connect_error": httpx2.ConnectError,
    "connect_timeout": httpx2.ConnectTimeout,
    "read_timeout": httpx2.ReadTimeout,
    "write_error": httpx2.WriteError,
    "write_timeout": httpx2.WriteTimeout,
    "pool_timeout": httpx2.PoolTimeout,
    "protocol_error": httpx2.RemoteProtocolError,
    "proxy_error": httpx2.ProxyError,
    "decoding_error": httpx2.DecodingError,
}
IMAGES = {
    name: magic + bytes(range(256)) * 9
    for name, magic in {"jpg": b"\xff\xd8\xff", "gif": b"GIF89a", "webp": b"RIFF\0\0\0\0WEBP"}.items()
}
STREAMS = {
    "holes": b'data: {"says":"{{request.model}}"}\n\ndata: {"says":"{{id}}"}\n\n',
    "runs": b"".join(b'data: {"n":%d}\n\n' % n + b": ping\n\n" * (n % 3 == 2) for n in range(9)),
    "bytes": b"data: \xff\n\nevent: end\ndata: done\n\n",
}


def sample(name, **options):
    return llm_cassette(SAMPLES / name, on_unused="fail", **options)


def ask(http, text, **fields):
    body = {"model": MODEL, "messages": [{"role": "user", "content": text}], **fields}
    return http.post("/v1/chat/completions", json=body).raise_for_status().json()["choices"][0]["message"]["content"]


def test_each_ending(http):
    with sample("endings.yaml"):
        for ending, error in FAILURES.items():
            with pytest.raises(error, match=f"a {ending}"):
                http.get(f"/{ending}")
        with http.stream("GET", "/abandoned") as response:
            assert next(response.iter_bytes()) == b"data: 1\n\n"
        with pytest.raises(httpx2.ReadTimeout):  # since this caller has no time limit of its own
            http.get("/cancelled")


def test_each_body(http):
    with sample("bodies.yaml"):
        headers = {"content-type": "text/csv", "accept-language": "nb"}
        assert http.put("/text", content="a,b\n1,2\n", headers=headers).content == b"\xff\x00"
        assert http.put("/binary", content=b"\x00\xff").text == "stored"
        assert http.post("/escapes", json={"$same": "all"}).json() == {"$blob": "$name"}
        assert http.post("/secret", json={"api_key": "any other key"}).json() == {"api_key": "__REDACTED_1__"}
        assert {name: http.get(f"/image/{name}").content for name in IMAGES} == IMAGES
        assert {name: http.get(f"/stream/{name}").content for name in STREAMS} == STREAMS


def test_a_retry(gpt):
    with sample("retried.yaml") as cassette:
        gpt.chat.completions.create(model=MODEL, messages=[{"role": "user", "content": "Hello"}])
    assert [(call.response.status, call.text) for call in cassette.calls] == [(429, ""), (200, "At last.")]


def test_a_socket_that_the_client_closed_and_one_that_broke(server):
    def talk(socket, text):
        socket.send(json.dumps(say(text)))
        socket.send('{"type": "response.create"}')
        until(socket)

    url = f"ws://127.0.0.1:{server.port}/v1/realtime?model={REALTIME}"
    with sample("closings.yaml") as cassette:
        with connect(url) as socket:
            talk(socket, "Goodbye")
        with connect(url) as socket:
            talk(socket, "Hold on")
            with pytest.raises(ConnectionClosedError):
                socket.recv(timeout=10)
    assert socket.close_code == 1006
    assert [call.text for call in cassette.calls] == ["You said: Goodbye", "You said: Hold on"]


def test_what_convert_wrote(http):
    with sample("converted.yaml"):
        assert ask(http, "Hello") == "From vcrpy."


def test_the_masks_that_migrate_stored(http):
    text = "Order 0b0c5b6e-7d7e-4c59-9f59-0d6c1a0a7f11 came at 2024-01-02T03:04:05, see /tmp/tmpab12cd34/a.txt, run 7."
    with sample("migrated.yaml"):
        assert ask(http, text, seed=1) == "Noted."
    with pytest.raises(CassetteMiss), sample("migrated.yaml"):
        ask(http, text.replace("a.txt", "b.txt"), seed=1)


def test_a_new_file_is_accepted(http, home, cli):
    shutil.copy(SAMPLES / "stopped_early.yaml", home / "a.yaml.new")
    cli("accept")
    with llm_cassette(home / "a.yaml"):
        assert ask(http, "Hello") == "Paid for."


@pytest.mark.parametrize(("line", "text"), [(0, ""), (2, 'Déjà vu: "no" 🚲\nand <more>')], ids=["first", "second"])
def test_each_variant_of_a_merge(line, text, http):
    wire = json.loads((SAMPLES / "wire.jsonl").read_text().splitlines()[line])
    with sample("merged.yaml") as cassette:
        http.post(wire["path"], json=json.loads(base64.b64decode(wire["request"]))).raise_for_status()
    assert [call.text for call in cassette.calls] == [text]


def test_replies_that_overlap_and_a_ping_before_the_close(server):
    url = f"ws://127.0.0.1:{server.port}/v1/responses"
    with llm_cassette(SAMPLES_3 / "overlaps.yaml", on_unused="fail") as cassette, connect(url) as socket:
        for text in ("slow", "quick"):
            socket.send(json.dumps({"type": "response.create", "model": MODEL, "input": text, "stream_id": text}))
        lanes = [json.loads(socket.recv(timeout=10))["stream_id"] for _ in range(8)]
        assert socket.ping().wait(10)
        with pytest.raises(ConnectionClosedError, match="4000"):
            socket.recv(timeout=10)
    assert lanes == ["slow", *["quick"] * 4, *["slow"] * 3]
    assert [call.text for call in cassette.calls] == ["About slow", "About quick"]
