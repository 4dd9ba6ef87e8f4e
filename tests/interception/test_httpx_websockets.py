"""httpx2's `client.websocket()`."""

import asyncio
import json
import socket as sockets

import httpx2
import pytest
from httpx2.websockets import HTTPXWSException

from llmcassette import CassetteMiss
from tests.interception.libraries import NO_TLS, PATIENCE
from tests.sockets.servers import Realtime, SocketServer, say


@pytest.fixture
def serve(request):
    def start(handler, **options):
        request.addfinalizer((server := SocketServer(handler, **options)).stop)
        return server

    return start


def described(error):
    response = getattr(error, "response", None)
    return type(error), response.status_code if response else getattr(error, "code", None)


def with_threads(url, messages, count):
    seen = []
    try:
        with httpx2.Client(verify=NO_TLS) as client, client.websocket(url, subprotocols=["chat"]) as socket:
            seen.append(socket.subprotocol)
            for message in messages:
                socket.send_json(message)
            while len(seen) <= count:
                seen.append(socket.receive(PATIENCE).data)
    except (HTTPXWSException, httpx2.HTTPError) as error:
        seen.append(described(error))
    return seen


def with_asyncio(url, messages, count):
    seen = []

    async def converse():
        async with httpx2.AsyncClient(verify=NO_TLS) as client, client.websocket(url, subprotocols=["chat"]) as socket:
            seen.append(socket.subprotocol)
            for message in messages:
                await socket.send_json(message)
            try:
                while len(seen) <= count:
                    seen.append((await socket.receive(PATIENCE)).data)
            except HTTPXWSException as error:
                seen.append(described(error))

    try:
        asyncio.run(converse())
    except (HTTPXWSException, httpx2.HTTPError) as error:
        seen.append(described(error))
    return seen


each_client = pytest.mark.parametrize("client", [with_threads, with_asyncio])


@each_client
def test_a_models_socket_records_replays_and_misses(client, serve, record, replay):
    server = serve(Realtime())

    def converse(text):
        return client(server.realtime_url, [say(text), {"type": "response.create"}], count=5)

    with record():
        live = converse("Hello")
    assert json.loads(live[4])["delta"] == "You"
    with replay():
        assert converse("Hello") == live
    with pytest.raises(CassetteMiss, match="Goodbye"), replay():
        converse("Goodbye")
    assert server.connections == 1


ENDINGS = {
    "code": lambda socket: socket.close(4002, "quota spent"),
    "broken": lambda socket: socket.socket.shutdown(sockets.SHUT_RDWR),
}


@each_client
@pytest.mark.parametrize("end", ENDINGS.values(), ids=ENDINGS)
def test_the_servers_ending_replays(client, end, serve, record, replay, far_away):
    far_away("127.0.0.1")
    server = serve(lambda socket: (socket.send(socket.recv().encode()), end(socket)), subprotocols=["chat"])
    unrecorded = client(server.url, [7], count=2)
    assert unrecorded[:2] == ["chat", b"7"]
    for block in (record, replay):
        with block():
            assert client(server.url, [7], count=2) == unrecorded
    assert server.connections == 2


@each_client
@pytest.mark.parametrize("is_listening", [True, False])
def test_a_refused_handshake_or_connection_replays(client, is_listening, serve, record, replay):
    server = serve(None, process_request=lambda socket, request: socket.respond(401, "Who are you?"))
    if not is_listening:
        server.stop()
    unrecorded = client(server.realtime_url, [], count=1)
    for block in (record, replay):
        with block():
            assert client(server.realtime_url, [], count=1) == unrecorded
        server.stop()


@each_client
def test_an_own_socket_on_loopback_is_left_alone(client, serve, replay):
    server = serve(lambda socket: socket.send(socket.recv()))
    with replay():
        assert client(server.url, [7], count=1) == [None, "7"]


def test_a_models_socket_from_before_the_block_is_refused(serve, replay):
    server = serve(Realtime())
    with httpx2.Client(verify=NO_TLS) as client, client.websocket(server.realtime_url) as socket:
        with pytest.raises(CassetteMiss, match="outside the cassette's block"), replay():
            socket.send_json(say("Hello"))
    assert server.heard == []
