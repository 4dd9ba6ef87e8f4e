"""What replay gave in place of a secret is sent by no client, whether or not that client is recorded."""

import json
import socket
from contextlib import closing, suppress

import curl_cffi
import grpc
import httpx
import pycurl
import pytest
from websockets.asyncio.client import connect as connect_async
from websockets.sync.client import connect

from llmcassette import CassetteMiss, llm_cassette
from tests.interception.libraries import CALL, CHAT, NO_TLS
from tests.support.server import Reply

pytestmark = pytest.mark.filterwarnings("ignore:This recording will not replay")

BODY = json.dumps(CALL).encode()
REALTIME = "/v1/realtime?model=gpt-realtime-2025-08-28"


@pytest.fixture
def log_in(server, record):
    server.respond = lambda seen: Reply(b'{"api_key": "Pq83nVb1Lw7Zt5Ky9Gd2Jx4Fm6Ra"}')

    def key():
        return httpx.post(server.url + "/login", verify=NO_TLS).json()["api_key"]

    with record():
        key()
    return key


def in_curl_header(server, key):
    curl_cffi.post(server.url + CHAT, data=BODY, headers={"authorization": f"Bearer {key}"})


def in_curl_option(server, key):
    with closing(pycurl.Curl()) as handle:
        handle.setopt(pycurl.URL, server.url + CHAT)
        handle.setopt(pycurl.POSTFIELDS, BODY)
        handle.setopt(pycurl.USERPWD, f"me:{key}")
        handle.perform_rb()


def on_a_socket(server, key):
    head = f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nx-api-key: {key}\r\nContent-Length: {len(BODY)}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", server.port)) as sock:
        sock.sendall(head.encode() + BODY)


def in_grpc_metadata(server, key):
    with grpc.insecure_channel(f"127.0.0.1:{server.port}") as channel:
        channel.unary_unary("/xai_api.Chat/GetCompletion")(b"", metadata=[("authorization", key)], timeout=5)


def as_user_agent(server, key):
    with connect(f"ws://127.0.0.1:{server.port}{REALTIME}", user_agent_header=key):
        pass


@pytest.mark.parametrize("send", [in_curl_header, in_curl_option, on_a_socket, in_grpc_metadata, as_user_agent])
def test_a_replayed_key_is_not_sent(send, server, log_in, path):
    with pytest.raises(CassetteMiss, match="holds a placeholder"), llm_cassette(path, mode="missing"):
        key = log_in()
        with suppress(Exception):
            send(server, key)
    assert len(server.requests) == 1


@pytest.mark.parametrize("option", ["user_agent_header", "origin"])
async def test_nor_in_a_header_that_websockets_adds(option, server, log_in, path):
    with pytest.raises(CassetteMiss, match="holds a placeholder"), llm_cassette(path, mode="missing"):
        await connect_async(f"ws://127.0.0.1:{server.port}{REALTIME}", **{option: log_in()})
    assert len(server.requests) == 1
