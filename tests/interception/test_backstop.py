"""Clients that nothing intercepts. Every host here is loopback; `far_away` narrows what the backstop allows."""

import asyncio
import http.client
import socket
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from urllib.parse import urlsplit

import pytest

from llmcassette import CassetteMiss, CassetteWarning, llm_cassette
from tests.interception.libraries import fetch
from tests.support.apps import ask
from tests.support.server import Reply

HERE = "127.0.0.1"


@pytest.fixture(autouse=True)
def _plain_answers(server, proxy):
    server.respond = proxy.respond = lambda seen: None if seen.content else Reply(b"live")


class OwnConnection(http.client.HTTPConnection):
    """It connects in its own way, so no transport takes it."""

    def connect(self):
        super().connect()


def get(url, via=None):
    with closing(OwnConnection(urlsplit(via or url).netloc)) as connection:
        connection.request("GET", url if via else "/")
        return connection.getresponse().read()


def test_a_known_client_replays_and_an_unknown_one_fails(server, gpt, record, replay, far_away):
    with record():
        answer = ask(gpt)
    far_away(HERE)
    with pytest.raises(CassetteMiss, match=f"connect to 127.0.0.1:{server.port}") as caught, replay():
        assert ask(gpt) == answer
        with suppress(Exception):
            get(server.url)
    assert "passthrough=[" in str(caught.value)
    assert len(server._connections) == 1


def raw(method, kind=socket.SOCK_STREAM, *data):
    def attempt(port):
        with socket.socket(type=kind) as sock:
            getattr(sock, method)(*data, ("localhost", port))

    return attempt


async def look_up(host, port):
    await asyncio.get_running_loop().getaddrinfo(host, port)


ATTEMPTS = {
    "connect": raw("connect"),
    "connect_ex": raw("connect_ex"),
    "sendto": raw("sendto", socket.SOCK_DGRAM, b"x"),
    "getaddrinfo": lambda port: socket.getaddrinfo(b"LocalHost", port=port),
    "gethostbyname": lambda port: socket.gethostbyname("localhost"),
    "gethostbyname_ex": lambda port: socket.gethostbyname_ex("localhost"),
    "gethostbyaddr": lambda port: socket.gethostbyaddr("localhost"),
    "asyncio": lambda port: asyncio.run(asyncio.open_connection("localhost", port)),
    "uvloop": lambda port: pytest.importorskip("uvloop").run(asyncio.open_connection("localhost", port)),
    "uvloop's look-up": lambda port: pytest.importorskip("uvloop").run(look_up("localhost", port)),
    "thread": lambda port: ThreadPoolExecutor().submit(get, f"http://localhost:{port}").result(),
}


@pytest.mark.parametrize("attempt", ATTEMPTS.values(), ids=ATTEMPTS)
def test_every_way_out_is_refused(server, replay, far_away, attempt):
    far_away("localhost")
    with pytest.raises(CassetteMiss, match="localhost"), replay(), suppress(OSError):
        attempt(server.port)
    assert server._connections == []


def test_recording_warns_of_what_replay_will_refuse(server, record, replay, far_away):
    with replay():
        assert get(server.url) == b"live"
    far_away(HERE)
    with pytest.warns(CassetteWarning, match=f"will not replay.*connect to {HERE}:{server.port}"), record():
        assert get(server.url) == b"live"
    with warnings.catch_warnings(action="error", category=CassetteWarning), record(passthrough=[HERE]):
        assert get(server.url) == b"live"
    assert get(server.url) == b"live"


@pytest.mark.parametrize("glob", ["localhost", "local*", "localhost:{port}"])
def test_passthrough_covers_the_addresses_of_a_name(server, replay, far_away, glob):
    far_away("localhost", HERE, "::1")
    with replay(passthrough=[glob.format(port=server.port)]):
        assert get(f"http://localhost:{server.port}") == b"live"


def test_passthrough_covers_only_its_port(server, proxy, replay, far_away):
    far_away(HERE)
    with pytest.raises(CassetteMiss, match=str(proxy.port)), replay(passthrough=[f"{HERE}:{server.port}"]):
        assert get(server.url) == b"live"
        get(proxy.url)


def test_a_muted_host_is_refused_quietly(server, replay, far_away):
    far_away(HERE)
    with replay(mute=[HERE]), pytest.raises(OSError, match="llmcassette"):
        get(server.url)
    assert server._connections == []


def forwarded(proxy, port):
    get(f"http://localhost:{port}/", via=proxy.url)


def tunnelled(proxy, port):
    connection = OwnConnection(HERE, proxy.port)
    connection.set_tunnel("localhost", port)
    try:
        connection.connect()
    finally:
        connection.close()


def socks(proxy, port):
    with socket.create_connection((HERE, proxy.port)) as sock:
        sock.send(memoryview(b"\x05\x01\x00\x03\x09localhost" + port.to_bytes(2)))


@pytest.mark.parametrize("attempt", [forwarded, tunnelled, socks])
def test_a_proxy_on_loopback_is_no_way_around(server, proxy, replay, far_away, attempt):
    far_away("localhost")
    with pytest.raises(CassetteMiss, match=f"proxy to localhost:{server.port}"), replay():
        attempt(proxy, server.port)
    assert proxy.requests == []


async def test_passthrough_may_use_a_remote_proxy(open_, server, proxy, replay, far_away):
    far_away(HERE)
    with replay(passthrough=[f"{HERE}:{server.port}"]):
        assert await fetch(open_, "GET", server.url, proxy=proxy.url) == (200, b"live")


def test_an_event_loop_that_needs_no_look_up_is_refused(server, replay, far_away):
    far_away(HERE)
    with pytest.raises(CassetteMiss, match=f"connect to {HERE}:{server.port}"), replay(), suppress(OSError):
        asyncio.run(asyncio.open_connection(HERE, server.port))
    assert server._connections == []


def test_local_plumbing_works_with_nothing_allowed(replay, far_away):
    far_away("localhost", HERE, "::1")
    with replay(), tempfile.TemporaryDirectory() as folder:
        assert asyncio.run(asyncio.to_thread(int, "7")) == 7
        if not hasattr(socket, "AF_UNIX"):  # on Windows
            return
        with socket.socket(socket.AF_UNIX) as listener, socket.socket(socket.AF_UNIX) as client:
            listener.bind(f"{folder}/s")
            listener.listen()
            client.connect(f"{folder}/s")
            assert client.send(b"hello") == 5


async def test_a_task_that_records_is_not_stopped_by_one_that_replays(server, tmp_path, far_away):
    far_away("localhost")
    is_open, is_done = asyncio.Event(), asyncio.Event()

    async def replaying():
        with llm_cassette(tmp_path / "a.yaml"):
            is_open.set()
            await is_done.wait()

    async def recording():
        await is_open.wait()
        try:
            with llm_cassette(tmp_path / "b.yaml", mode="record"):
                return await asyncio.get_running_loop().getaddrinfo("localhost", server.port)
        finally:
            is_done.set()

    _, addresses = await asyncio.gather(replaying(), recording())
    assert HERE in [entry[4][0] for entry in addresses]


def test_the_backstop_returns_after_another_tool_restores_socket(server, replay, far_away, monkeypatch):
    with replay():
        monkeypatch.setattr(socket.socket, "connect", socket.SocketType.connect)
    far_away(HERE)
    with pytest.raises(CassetteMiss), replay():
        get(server.url)
