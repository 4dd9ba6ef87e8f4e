"""Secrets in a body that the HTTP library leaves compressed, and those that only a `passthrough` host is sent."""

import gzip
import json
import urllib.request

import brotli
import httpx2
import pytest

from llmcassette import CassetteError
from llmcassette.base import compression
from tests.support.apps import ask
from tests.support.server import Reply, Server

SECRET = "n8Kd2Lq7Zx4Vb9Rt6Wy3Hs5P"
BODY = json.dumps({"access_token": SECRET, "name": "kite"}).encode()


def test_a_body_that_the_caller_unpacks_itself_is_redacted_and_replays_compressed(server, record, replay, path):
    server.script(Reply(gzip.compress(BODY), headers={"content-encoding": "gzip", "content-type": "application/json"}))
    request = urllib.request.Request(f"{server.url}/v1/embeddings", b'{"model": "m-1", "input": "a"}')
    for block in (record, replay):
        with block(), urllib.request.urlopen(request) as response:
            assert response.headers["content-encoding"] == "gzip"
            assert json.loads(gzip.decompress(response.read()))["name"] == "kite"
    assert SECRET not in path.read_text()
    assert "kite" in path.read_text()


def test_an_encoding_that_only_llmcassette_can_read(server, http, record, path, monkeypatch):
    monkeypatch.delitem(httpx2._decoders.SUPPORTED_DECODERS, "br")
    server.script(Reply(brotli.compress(BODY), headers={"content-encoding": "br", "content-type": "application/json"}))
    with record():
        assert brotli.decompress(http.get("/me").content) == BODY
    assert SECRET not in path.read_text()
    assert "kite" in path.read_text()


@pytest.mark.parametrize(("encoding", "cause"), [("br", 'pip install "brotli'), ("lz4", "'lz4'")])
def test_an_encoding_that_nothing_can_read_is_not_recorded(encoding, cause, server, http, record, path, monkeypatch):
    monkeypatch.delitem(httpx2._decoders.SUPPORTED_DECODERS, "br")
    monkeypatch.setattr(compression, "import_module", lambda name: __import__("not_installed"))
    server.script(Reply(brotli.compress(BODY), headers={"content-encoding": encoding}))
    with pytest.raises(CassetteError, match=f"cannot be searched for secrets.*{cause}"), record():
        http.get("/me")
    assert not path.parent.exists()


def test_a_label_that_is_no_compression_is_harmless(server, http, record, replay):
    server.script(Reply(b"\x00\x01\xff", headers={"content-encoding": "UTF-8"}))
    for block in (record, replay):
        with block():
            assert http.get("/file").content == b"\x00\x01\xff"


def test_a_credential_sent_only_to_a_passthrough_host_is_learned(http, gpt, record, replay, path):
    database = Server()
    database.respond = lambda seen: Reply()
    for block in (record, replay):
        with block(passthrough=[f"127.0.0.1:{database.port}"]):
            http.get(database.url, headers={"authorization": f"Bearer {SECRET}"})
            assert ask(gpt, f"The database turned down {SECRET}. Why?") == "Answer 1."
    database.stop()
    assert SECRET not in path.read_text()
