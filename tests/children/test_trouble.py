"""Misses, streams, and children that misbehave."""

import gzip
import socket
import subprocess
import threading
import time
from contextlib import ExitStack

import pytest

import llmcassette
from llmcassette import CassetteError, CassetteMiss, TimestampLeak, UnpinnedModel
from llmcassette.children import answering, translator
from tests.children.programs import CHAT, connect, curl, output, post, question, read_until
from tests.support.server import CUT, Reply

SSE = {"content-type": "text/event-stream"}
END = b"0\r\n\r\n"


def test_a_miss_fails_the_test_though_the_child_exits_well(server, record, replay):
    with record():
        output(curl(server.url, "One short sentence."))
    with pytest.raises(CassetteMiss, match=r"(?s)\[-short-\]\{\+full\+\}.*To record this test"), replay():
        assert "CassetteMiss" in output(curl(server.url, "One full sentence."), check=True)
    assert len(server.requests) == 1


def test_the_guards_apply_to_a_child(server, record):
    with pytest.raises(UnpinnedModel), record():
        output(curl(server.url, model="gpt-4o"))
    with pytest.raises(TimestampLeak), record():
        output(curl(server.url, time.strftime("It is %Y-%m-%dT%H:%M:%SZ.", time.gmtime())))
    assert server.requests == []


def two_events(server):
    """The second waits for the returned event, or for the server to stop."""
    go_on = threading.Event()

    def events():
        yield b"data: one\n\n"
        while not (go_on.wait(0.01) or server.stopping.is_set()):
            pass
        yield b"data: two\n\n"

    server.respond = lambda seen: Reply(events(), headers=SSE)
    return go_on


def start_stream(cassette, server, text="Hello"):
    child = connect(cassette.env)
    child.sendall(post(server.url + CHAT, question(text, stream=True)))
    return child


def test_a_stream_passes_event_by_event(server, record, replay):
    go_on = two_events(server)
    with record() as cassette, start_stream(cassette, server) as child:
        assert b"two" not in read_until(child, b"one")
        go_on.set()
        assert b"two" in read_until(child, END)
    with replay() as cassette, start_stream(cassette, server) as child:
        assert read_until(child, END).endswith(b"b\r\ndata: one\n\n\r\nb\r\ndata: two\n\n\r\n" + END)


def test_200_streams_are_open_at_once(server, record, replay):
    go_on = threading.Event()
    server.respond = lambda seen: Reply((b"data: %d\n\n" % n for n in (1, 2) if n == 1 or go_on.wait(60)), headers=SSE)
    for block in (record, replay):
        with block() as cassette, ExitStack() as stack:
            children = []
            for number in range(200):
                children.append(stack.enter_context(start_stream(cassette, server, f"Number {number}")))
                assert children[-1].recv(12) == b"HTTP/1.1 200"
            go_on.set()
            assert all(b"data: 2" in read_until(child, END) for child in children)
    assert len(server.requests) == len(cassette.calls) == 200


def test_a_child_that_is_killed_in_a_stream_keeps_what_it_got(server, record, replay, monkeypatch):
    monkeypatch.setattr(answering, "_WAS_WAITING", 60)
    two_events(server)
    with record(), subprocess.Popen(curl(server.url, stream=True), stdout=subprocess.PIPE) as child:
        assert child.stdout.readline() == b"data: one\n"
        child.kill()
    with replay() as cassette, start_stream(cassette, server) as child:
        assert b"one" in read_until(child, b"one")
    monkeypatch.setattr(answering, "_TIME_TO_HANG_UP", 0.01)
    with pytest.raises(CassetteMiss, match="read further"), replay():
        output(curl(server.url, stream=True))


def test_a_childs_own_time_out_fires_on_replay_too(server, record, replay):
    server.respond = lambda seen: server.stopping.wait() and None
    for block in (record, replay):
        with block():
            assert subprocess.run(curl(server.url, "Hello", "-m", "0.2")).returncode == 28


def test_a_broken_connection_replays(server, record, replay):
    server.script(Reply(iter([b"data: one\n\n", CUT]), headers=SSE))
    for block in (record, replay):
        with block():
            cut = subprocess.run(curl(server.url, stream=True), capture_output=True)
            server.stop()
            refused = subprocess.run(curl(server.url), capture_output=True)
        assert (cut.stdout, cut.returncode, refused.returncode) == (b"data: one\n\n", 18, 52)


def test_a_stream_goes_on_after_its_block_which_keeps_what_had_come(server, record, path):
    go_on = two_events(server)
    with ExitStack() as stack:
        with record() as cassette:
            reading = stack.enter_context(start_stream(cassette, server))
            read_until(reading, b"one")
            stack.enter_context(connect(cassette.env)).sendall(b"POST /v1/chat")
        go_on.set()
        assert b"two" in read_until(reading, END)
    assert "data: one" in path.read_text() and "data: two" not in path.read_text()


def test_a_client_that_half_closes_gets_its_answer(server, record, replay):
    for block in (record, replay):
        for target in (CHAT, "/health"):
            with block(on_unused="ignore", mode="missing" if block is record else "replay") as cassette:
                with connect(cassette.env) as child:
                    child.sendall(post(server.url + target, question()))
                    child.shutdown(1)
                    answer = read_until(child)
            assert answer.startswith(b"HTTP/1.1 200") and b"\0" not in answer


def test_a_target_that_is_not_ascii_is_sent_as_it_came(record):
    with socket.create_server(("127.0.0.1", 0)) as listener, record() as cassette, connect(cassette.env) as child:
        child.sendall(f"GET http://127.0.0.1:{listener.getsockname()[1]}/?q=café HTTP/1.0\r\n\r\n".encode())
        listener.settimeout(20)
        with listener.accept()[0] as far:
            assert read_until(far, b"\r\n").startswith("GET /?q=café HTTP/1.1".encode())


MALFORMED = [
    b"\x00\xff\r\n\r\n",
    b"GET\r\n\r\n",
    b"GET http://localhost:port/ HTTP/1.1\r\nHost: x\r\n\r\n",
    b"GET ftp://localhost/ HTTP/1.1\r\nHost: x\r\n\r\n",
    b"CONNECT [ HTTP/1.1\r\nHost: x\r\n\r\n",
    b"CONNECT \r\n\r\n",
    b"GET / HTTP/1.1\r\nHost: x\r\nProxy-Llmcassette: [1]\r\n\r\n",
    b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: -1\r\n\r\n",
    b"POST http://localhost:1/v1/messages HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n",
    b"POST http://localhost:1/v1/messages HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n{",
]


def test_malformed_http_gets_a_400_and_costs_no_recording(server, record, path):
    with record() as cassette:
        for data in [*MALFORMED, b"\x16\x03\x01 is no TLS"]:
            with connect(cassette.env) as child:
                child.sendall(data)
                child.shutdown(1)
                assert (child.recv(12) == b"HTTP/1.1 400") == (data in MALFORMED)
        output(curl(server.url))
    assert len(llmcassette.load(path).calls) == 1


def test_a_request_over_the_limit_is_refused(server, record, monkeypatch):
    monkeypatch.setattr(translator, "MAX_BODY_BYTES", 2**20)
    with pytest.raises(CassetteError, match="over the limit of 1 MiB"), record() as cassette:
        with connect(cassette.env) as child:
            child.sendall(post(server.url + CHAT, question("x" * 2**21)))
            assert child.recv(12) == b"HTTP/1.1 413"
    assert server.requests == []


def test_a_recording_is_plain_whatever_encoding_the_child_accepts(server, record, replay):
    def compress_if_asked(seen):
        is_asked = "gzip" in seen.headers["accept-encoding"]
        return Reply(gzip.compress(b"plain"), headers={"content-encoding": "gzip"}) if is_asked else Reply(b"plain")

    server.respond = compress_if_asked
    with record():
        assert output(curl(server.url, "Hello", "--compressed")) == "plain"
    with replay():
        assert output(curl(server.url)) == "plain"
