"""The backstop leaves the handshake of a WebSocket to the transport that records it."""

import asyncio
import warnings

import aiohttp
import httpx2
import pytest
from websockets.asyncio.client import connect as connect_async
from websockets.sync.client import connect

from llmcassette import CassetteWarning
from tests.interception.libraries import NO_TLS
from tests.sockets.servers import Realtime, SocketServer


async def with_websockets(url):
    async with connect_async(url) as socket:
        return await socket.recv()


async def with_websockets_threads(url):
    with connect(url) as socket:
        return socket.recv()


async def with_aiohttp(url):
    async with aiohttp.ClientSession() as session, session.ws_connect(url) as socket:
        return await socket.receive_str()


async def with_httpx2(url):
    async with httpx2.AsyncClient(verify=NO_TLS) as client, client.websocket(url) as socket:
        return await socket.receive_text()


@pytest.mark.parametrize("greeting", [with_websockets, with_websockets_threads, with_aiohttp, with_httpx2])
def test_recording_a_models_socket_gives_no_warning(greeting, record, replay, request):
    server = SocketServer(Realtime())
    request.addfinalizer(server.stop)
    with warnings.catch_warnings(action="error", category=CassetteWarning), record():
        live = asyncio.run(greeting(server.realtime_url))
    with replay():
        assert asyncio.run(greeting(server.realtime_url)) == live
    assert server.connections == 1
