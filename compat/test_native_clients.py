"""Clients that are written in Rust, and the httpx transports of other packages."""

import asyncio
import json
from contextlib import suppress

import httpx
import impit
import litellm
import primp
import pytest
import rnet
from httpx_aiohttp import AiohttpTransport
from httpx_retries import Retry, RetryTransport
from pyreqwest.client import SyncClientBuilder
from pyreqwest.compatibility.httpx import HttpxTransport

from llmcassette import CassetteMiss, CassetteWarning, llm_cassette
from tests.interception.libraries import CALL, CHAT
from tests.support.server import Reply

pytestmark = pytest.mark.filterwarnings("error::llmcassette.CassetteWarning")


def to_claude(server, text, **options):
    return {
        "model": "anthropic/claude-haiku-4-5-20251001",
        "messages": [{"role": "user", "content": text}],
        "max_tokens": 9,
        "api_base": server.url,
        "api_key": "test",
    } | options


def messages_async(server, text):
    return asyncio.run(litellm.anthropic.messages.acreate(**to_claude(server, text)))["content"][0]["text"]


def messages_streamed_async(server, text):
    async def read():
        stream = await litellm.anthropic.messages.acreate(**to_claude(server, text, stream=True))
        return b"".join([chunk async for chunk in stream]).decode()

    return asyncio.run(read())


@pytest.mark.parametrize("ask", [messages_async, messages_streamed_async])
def test_litellms_messages_calls_are_recorded(ask, server, path):
    server.say("Sleet")
    for mode in ("record", "replay"):
        with llm_cassette(path, mode=mode, on_unused="fail"):
            assert "Sleet" in ask(server, "Oslo?")
    with pytest.raises(CassetteMiss, match="Bergen"), llm_cassette(path), suppress(Exception):
        ask(server, "Bergen?")
    assert len(server.requests) == 1


OCR = {
    "model": "mistral/mistral-ocr-2505",
    "document": {"type": "image_url", "image_url": "data:image/png;base64,AAAA"},
    "api_key": "test",
}
TRANSCRIPTION = {
    "model": "bedrock/mistral.voxtral-mini-3b-2507",
    "file": ("clip.wav", b"RIFF", "audio/wav"),
    "aws_access_key_id": "test",
    "aws_secret_access_key": "test",
    "aws_region_name": "us-east-1",
}
RUST_ONLY = {
    "ocr": lambda url: litellm.ocr(**OCR, api_base=url),
    "aocr": lambda url: asyncio.run(litellm.aocr(**OCR, api_base=url)),
    "transcription": lambda url: litellm.transcription(**TRANSCRIPTION, api_base=url),
    "atranscription": lambda url: asyncio.run(litellm.atranscription(**TRANSCRIPTION, api_base=url)),
}


@pytest.mark.parametrize("call", RUST_ONLY.values(), ids=RUST_ONLY)
def test_litellms_other_rust_calls_are_refused(call, server, path):
    server.respond = lambda seen: Reply({}, status=400)
    with pytest.raises(CassetteMiss, match="litellm's Rust client"), llm_cassette(path), suppress(Exception):
        call(server.url)
    assert server.requests == []
    with llm_cassette(path, passthrough=["127.0.0.1"]), suppress(Exception):
        call(server.url)
    with pytest.warns(CassetteWarning, match="will not replay"), llm_cassette(path, mode="record"), suppress(Exception):
        call(server.url)
    assert len(server.requests) == 2


@pytest.mark.parametrize("kind", [AiohttpTransport, HttpxTransport])
async def test_a_packages_transport_is_recorded_once_beneath_a_retrying_one(kind, server, path):
    server.script(Reply({}, status=409))
    for mode in ("record", "replay"):
        transport = RetryTransport(kind(), Retry(allowed_methods=["POST"], status_forcelist=[409]))
        with llm_cassette(path, mode=mode, keep_retries=True, on_unused="fail"):
            async with httpx.AsyncClient(transport=transport) as client:
                assert "Answer 2." in (await client.post(server.url + CHAT, json=CALL)).text
    assert len(server.requests) == 2


RUST_CLIENTS = {
    "primp": lambda url, path: primp.post(url + path, json=CALL),
    "primp with a base URL": lambda url, path: primp.Client(base_url=url).request("POST", path, json=CALL),
    "impit": lambda url, path: impit.Client().post(url=url + path, content=json.dumps(CALL).encode()),
    "rnet": lambda url, path: rnet.BlockingClient().request(rnet.Method.POST, url + path, json=CALL),
    "pyreqwest": lambda url, path: SyncClientBuilder().build().post(url + path).body_json(CALL).build().send(),
}


@pytest.mark.parametrize("name", RUST_CLIENTS)
def test_a_rust_client_reaches_an_own_server_but_no_model(name, server, path):
    server.respond = lambda seen: Reply(b"live")
    with pytest.raises(CassetteMiss, match=rf"{name.split()[0]}\) tried to call a model"), llm_cassette(path):
        RUST_CLIENTS[name](server.url, "/notes")
        with suppress(OSError):
            RUST_CLIENTS[name](server.url, CHAT)
    assert [seen.path for seen in server.requests] == ["/notes"]
