"""What is particular to urllib3 and requests."""

import time

import pytest
import requests
import urllib3

from tests.support.server import Reply


def test_recording_keeps_the_connection_and_the_cookies(server, record):
    server.script(Reply(b"a", headers={"set-cookie": "lang=en"}), Reply(iter([b"b"])), Reply(b""), Reply(b"d"))
    with record(), requests.Session() as session:
        assert [session.get(f"{server.url}/{number}").text for number in range(4)] == ["a", "b", "", "d"]
    assert server.requests[1].headers["cookie"] == "lang=en"
    assert len(server._connections) == 1


def test_a_blocking_pool_gets_its_connection_back(server, record, replay):
    server.respond = lambda seen: Reply(iter([b"one", b"two"]))
    with urllib3.HTTPConnectionPool("127.0.0.1", server.port, maxsize=1, block=True) as pool:
        for block in (record, replay):
            with block():
                for preload in (True, False, False, True):
                    assert pool.urlopen("GET", "/", preload_content=preload, pool_timeout=1).data == b"onetwo"


def test_multipart_and_generated_uploads(server, record, replay):
    server.respond = lambda seen: Reply(b"%d" % len(seen.content))
    for block in (record, replay):
        with block():
            assert int(requests.post(server.url, files={"file": ("a.bin", b"\xff\xfe")}).text) > 2
            assert requests.post(server.url, data=iter([b"ab", b"cd"])).text == "4"
            assert requests.post(server.url, data="abc").text == "3"
    assert len(server.requests) == 3


def test_text_is_sent_as_it_would_be_with_no_cassette(server, record):
    server.respond = lambda seen: Reply(seen.content)
    usual = requests.post(server.url, data="café crème").content
    with record():
        assert requests.post(server.url, data="café crème").content == usual


def test_retry_waits_for_a_server_but_not_for_a_recording(server, record, replay, monkeypatch):
    slept = []
    monkeypatch.setattr(time, "sleep", slept.append)
    server.script(Reply(b"", 503, {"retry-after": "30"}), Reply(b"", 500), Reply(b"at last"))
    pools = urllib3.PoolManager(retries=urllib3.Retry(3, status_forcelist=[500, 503], backoff_factor=10))
    for block, waits in ((record, [30, 20]), (replay, [])):
        slept.clear()
        with block():
            assert pools.request("GET", server.url).data == b"at last"
        assert list(filter(None, slept)) == waits


def test_a_refused_connection_is_stored_without_a_memory_address(server, record, path):
    server.stop()
    with record(), pytest.raises(requests.ConnectionError):
        requests.get(server.url)
    assert "refused" in path.read_text() and " at 0x" not in path.read_text()
