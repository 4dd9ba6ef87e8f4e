"""The new model reaches the server wherever an API carries it, through every client."""

import gzip
import json
import subprocess
import sys
import urllib.request

import aiohttp
import brotli
import pytest
import requests

from llmcassette import CassetteError, llm_cassette
from llmcassette.base.exchange import WireRequest
from llmcassette.commands.upgrade.recorder import Trial
from llmcassette.commands.upgrade.swapping import Swap
from llmcassette.recorder.session import current_session
from tests.support.apps import user
from tests.support.server import Reply

OLD, NEW = "old-2024-08-06", "newer-2025-04-14"
CHAT = {"model": OLD, "messages": user(f"Is {OLD} café-proof?")}
GEMINI = {"contents": [{"parts": [{"text": OLD}]}]}
AWS = "https://bedrock-runtime.us-east-1.amazonaws.com/model"
ARN = "arn%3Aaws%3Abedrock%3Aus-east-1%3A1%3Ainference-profile%2F"
VERTEX = "https://aiplatform.googleapis.com/v1/projects/p/locations/l/publishers/anthropic/models"


def wire(url, body, **headers):
    return WireRequest("POST", url, {"content-type": "application/json", **headers}, json.dumps(body).encode())


@pytest.fixture
def swapping(path, monkeypatch):
    monkeypatch.setattr(current_session(), "parts", [])
    Trial(Swap(OLD, NEW), NEW).take_part_in(current_session())
    return llm_cassette(path, mode="missing", subprocesses=True)


@pytest.mark.parametrize(
    ("names", "before", "after"),
    [
        ("a.b-v1:0=a.c-v2:0", f"{AWS}/a.b-v1%3A0/converse", f"{AWS}/a.c-v2%3A0/converse"),
        ("a.b-v1:0=a.c-v2:0", f"{AWS}/a.b-v1:0/invoke", f"{AWS}/a.c-v2:0/invoke"),
        ("a.b-v1:0=a.c-v2:0", f"{AWS}/{ARN}a.b-v1%3A0/converse", f"{AWS}/{ARN}a.c-v2%3A0/converse"),
        ("c@1=c@2", f"{VERTEX}/c@1:rawPredict", f"{VERTEX}/c@2:rawPredict"),
        (
            "a=b",
            "https://a/openai/deployments/a/chat/completions?v=a",
            "https://a/openai/deployments/b/chat/completions?v=a",
        ),
        ("a.b-v1=x", f"{AWS}/a.b-v1:0/invoke", f"{AWS}/a.b-v1:0/invoke"),
    ],
)
def test_a_model_in_the_path(names, before, after):
    sent = wire(before, {"messages": user("Hi")})
    swapped = Swap.parse(names).on_wire(sent)
    assert (swapped.url, swapped.content) == (after, sent.content)


def test_nested_models_and_prefixes_but_no_data():
    body = {"model": f"vendor/{OLD}", "models": [OLD, f"{OLD}-mini"], "metadata": {"model": OLD}, "messages": user(OLD)}
    swapped = Swap(OLD, NEW).on_wire(wire("https://openrouter.ai/api/v1/chat/completions", body))
    assert json.loads(swapped.content) == body | {"model": f"vendor/{NEW}", "models": [NEW, f"{OLD}-mini"]}


def test_a_name_that_the_server_ignores_is_not_a_use():
    sent = wire("https://x.openai.azure.com/openai/deployments/prod/chat/completions", CHAT)
    assert Swap(OLD, NEW).on_wire(sent) == sent


@pytest.mark.parametrize(("encoding", "codec"), [("gzip", gzip), ("br", brotli)])
def test_a_compressed_body_stays_compressed(encoding, codec):
    sent = wire("https://api.openai.com/v1/chat/completions", CHAT, **{"content-encoding": encoding})
    sent.content = codec.compress(sent.content)
    assert json.loads(codec.decompress(Swap(OLD, NEW).on_wire(sent).content)) == CHAT | {"model": NEW}


@pytest.mark.parametrize(
    "headers",
    [
        {"authorization": 'Signature keyId="k",signature="s"'},
        {"x-signature": "abc"},
        {"content-digest": "sha-256=:abc:"},
        {"authorization": "AWS4-HMAC-SHA256 Credential=K/20250101/r/s/aws4_request, SignedHeaders=host, Signature=1"},
    ],
)
def test_a_signature_that_cannot_be_made_again_sends_nothing(headers, swapping, http, server):
    with pytest.raises(CassetteError, match="The request is signed"), swapping:
        http.post("/v1/chat/completions", json=CHAT, headers=headers)
    assert server.requests == []


async def with_aiohttp(url, body):
    async with aiohttp.ClientSession() as session, session.post(url, json=body) as response:
        await response.read()


async def with_requests(url, body):
    requests.post(url, json=body)


async def in_chunks(url, body):
    requests.post(url, data=iter([json.dumps(body).encode()]))


async def with_urllib(url, body):
    urllib.request.urlopen(url, json.dumps(body).encode()).read()


@pytest.mark.parametrize("post", [with_aiohttp, with_requests, in_chunks, with_urllib])
async def test_each_library(post, swapping, server, path):
    with swapping:
        await post(f"{server.url}/v1/chat/completions", CHAT)
        await post(f"{server.url}/v1beta/models/{OLD}:generateContent?alt=json", GEMINI)
    assert [(seen.path, seen.json) for seen in server.requests] == [
        ("/v1/chat/completions", CHAT | {"model": NEW}),
        (f"/v1beta/models/{NEW}:generateContent?alt=json", GEMINI),
    ]
    assert not path.exists()


def test_a_child_process(swapping, server):
    program = "import sys, urllib.request as r; r.urlopen(sys.argv[1], sys.argv[2].encode()).read()"
    with swapping:
        subprocess.run(
            [sys.executable, "-c", program, f"{server.url}/v1/chat/completions", json.dumps(CHAT)], check=True
        )
    assert [seen.json for seen in server.requests] == [CHAT | {"model": NEW}]


async def test_the_sdks(swapping, gpt, async_gpt, claude, server):
    with swapping as cassette:
        list(gpt.chat.completions.create(**CHAT, stream=True))
        await async_gpt.responses.create(model=OLD, input="Hi")
        claude.messages.create(**CHAT, max_tokens=9)
        server.script(Reply({"text": "Hi"}))
        gpt.audio.transcriptions.create(model=OLD, file=("a.wav", OLD.encode()))
        assert [call.model for call in cassette.calls] == [NEW] * 4
    assert [seen.json["model"] for seen in server.requests[:3]] == [NEW] * 3
    assert [server.requests[3].content.count(name.encode()) for name in (OLD, NEW)] == [1, 1]


@pytest.mark.parametrize("text", ["a", "a=", "=b", "a=b=c", "a=a", "a=b\x1b"])
def test_a_bad_pair_of_names(text, cli):
    assert "OLD" in cli("upgrade", text, code=2)
