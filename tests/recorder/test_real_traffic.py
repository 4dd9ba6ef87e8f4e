"""Real provider traffic, served from loopback. It is not part of this repository, so these skip without it."""

import base64
import gzip
import json
import os
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from llmcassette import llm_cassette, load
from tests.support.server import Reply

TRAFFIC = Path(os.environ.get("LLMCASSETTE_TRAFFIC") or "none")
pytestmark = pytest.mark.skipif(not TRAFFIC.exists(), reason="set LLMCASSETTE_TRAFFIC to a file of real traffic")


def content(body):
    return body["text"].encode() if "text" in body else base64.b64decode(body["base64"])


def send(http, exchange):
    url = urlsplit(exchange["url"])
    headers = {"content-type": exchange["request_type"]} if exchange["request_type"] else {}
    return http.request(
        exchange["method"], f"{url.path}?{url.query}".rstrip("?"), content=content(exchange["request"]), headers=headers
    )


def reply(exchange):
    body = content(exchange["response"])
    chunks = iter([body[at : at + 997] for at in range(0, len(body), 997)]) if len(body) > 997 else body
    return Reply(
        chunks, exchange["status"], {"content-type": exchange["response_type"]} if exchange["response_type"] else {}
    )


def comparable(body, content_type):
    try:
        return json.dumps(json.loads(body)) if "json" in content_type and "nd" not in content_type else body
    except ValueError:
        return body


def conversations_in(path):
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


@pytest.fixture(scope="module")
def conversations():
    return conversations_in(TRAFFIC)


def test_every_conversation_records_and_replays_whole(conversations, server, http, tmp_path):
    for number, conversation in enumerate(conversations):
        path, exchanges, source = tmp_path / f"{number}.yaml", conversation["exchanges"], conversation["source"]
        server.script(*map(reply, exchanges))
        with llm_cassette(path, mode="record", allow_aliases=True) as recorded:
            assert [send(http, one).content for one in exchanges] == [content(one["response"]) for one in exchanges]
        assert b"__REDACTED_" not in path.read_bytes(), source
        sent = len(server.requests)
        with llm_cassette(path, on_unused="fail") as replayed:
            for one in exchanges:
                response, kind = send(http, one), one["response_type"]
                assert (response.status_code, response.headers.get("content-type", "")) == (one["status"], kind)
                assert comparable(response.content, kind) == comparable(content(one["response"]), kind), source
        assert len(server.requests) == sent
        assert replayed.calls == recorded.calls == load(path).calls, source


def test_the_same_answers_leave_every_file_unchanged(conversations, server, http, tmp_path):
    for number, conversation in enumerate(conversations):
        path, versions = tmp_path / f"{number}.yaml", []
        for _ in range(2):
            server.script(*map(reply, conversation["exchanges"]))
            with llm_cassette(path, mode="record", allow_aliases=True):
                for one in conversation["exchanges"]:
                    send(http, one)
            versions.append((path.stat().st_mtime_ns, path.read_bytes()))
        assert versions[0] == versions[1], conversation["source"]
