"""Real providers speak TLS, where each library takes other paths than on plain loopback."""

import ssl

import aiohttp
import httpx
import pytest
import requests

from tests.support.server import Reply

EVENTS = [b"data: one\n\n", b"data: two\n\n"]


async def with_httpx(url, roots):
    return httpx.post(url, json={}, verify=ssl.create_default_context(cafile=roots), trust_env=False).content


async def with_requests(url, roots):
    return requests.post(url, json={}, verify=roots).content


async def with_aiohttp(url, roots):
    context = ssl.create_default_context(cafile=roots)
    async with aiohttp.ClientSession() as session, session.post(url, json={}, ssl=context) as response:
        return await response.read()


@pytest.mark.parametrize("post", [with_httpx, with_requests, with_aiohttp])
async def test_a_stream_records_over_tls_and_replays_through_every_library(post, secure, record, replay):
    server, roots = secure
    server.respond = lambda seen: Reply(iter(EVENTS), headers={"content-type": "text/event-stream"})
    with record():
        assert await post(server.url, roots) == b"".join(EVENTS)
    server.stop()
    for other in (with_httpx, with_requests, with_aiohttp):
        with replay():
            assert await other(server.url, roots) == b"".join(EVENTS)
    assert len(server.requests) == 1
