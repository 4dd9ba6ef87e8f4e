"""What the server for children sends on and gives back, byte for byte."""

import socket
import threading
from contextlib import contextmanager

import pytest

from llmcassette import load
from llmcassette.children import answering
from llmcassette.recorder.plans import Playback
from tests.children.programs import CHAT, connect, post, question, read_until
from tests.support.server import Reply

END_OF_HEAD = b"\r\n\r\n"


@contextmanager
def answering_with(answer):
    """Gives the address of a server for one request, and a list that gets the request's head."""

    def serve():
        with listener.accept()[0] as far:
            heard.append(read_until(far, END_OF_HEAD).lower())
            far.sendall(answer)

    heard = []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}", heard


def exchange(cassette, request):
    with connect(cassette.env) as child:
        child.sendall(request)
        return read_until(child)


def test_what_is_meant_for_the_proxy_stays_there_and_the_rest_goes_on(replay):
    answer = (
        b"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 Fine\r\nKeep-Alive: timeout=5\r\nContent-Length: 2\r\n\r\nok"
    )
    with answering_with(answer) as (address, heard), replay() as cassette:
        lines = "Proxy-Authorization: Basic eA==\r\nUpgrade: h2c\r\nAccept-Encoding: br"
        got = exchange(cassette, f"GET http://{address}/?a=1 HTTP/1.0\r\n{lines}\r\n\r\n".encode())
    assert heard[0].splitlines()[:-1] == [b"get /?a=1 http/1.1", b"host: " + address.encode(), b"accept-encoding: br"]
    assert got == b"HTTP/1.1 200 Fine\r\nContent-Length: 2\r\nConnection: close\r\n\r\nok"


def test_trailers_are_kept_from_a_client_that_cannot_take_them(replay):
    answer = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\nSum: 1\r\n\r\n"
    with answering_with(answer) as (address, _), replay() as cassette:
        assert exchange(cassette, f"GET http://{address}/ HTTP/1.0\r\n\r\n".encode()).endswith(b"\r\n\r\nok")


@pytest.mark.parametrize(
    ("answer", "ending"), [(b"no HTTP\r\n\r\n", "protocol_error"), (None, "connect_error")], ids=["garbled", "closed"]
)
def test_a_failure_is_stored_as_what_it_was(answer, ending, server, record, path, capsys):
    server.stop()
    with answering_with(answer or b"") as (address, _), record() as cassette:
        url = f"http://me:secret@{address}" if answer else server.url
        assert exchange(cassette, post(url + CHAT, question())) == b""
    assert [call.response.ending for call in load(path).calls] == [ending]
    printed = capsys.readouterr().err
    assert "a child's request to 127.0.0.1:" in printed and "secret" not in printed


@pytest.mark.parametrize(
    ("has_event", "patience", "ending"), [(0, 60, "cancelled"), (1, 0, "cancelled"), (1, 60, "abandoned")]
)
def test_a_child_that_leaves_was_waiting_or_had_seen_enough(
    has_event, patience, ending, server, record, path, monkeypatch
):
    def events():
        yield b"data: one\n\n"
        server.stopping.wait()

    def respond(seen):
        is_asked.set()
        return Reply(events(), headers={"content-type": "text/event-stream"}) if has_event else server.stopping.wait()

    monkeypatch.setattr(answering, "_WAS_WAITING", patience)
    is_asked, has_ended, server.respond = threading.Event(), threading.Event(), respond
    pass_on = answering.pass_on

    async def noting_the_end(*arguments):
        await pass_on(*arguments)
        has_ended.set()

    monkeypatch.setattr("llmcassette.children.translator.pass_on", noting_the_end)
    with record() as cassette:
        with connect(cassette.env) as child:
            child.sendall(post(server.url + CHAT, question(stream=True)))
            assert read_until(child, b"one") if has_event else is_asked.wait(30)
        assert has_ended.wait(30)
    assert [call.response.ending for call in load(path).calls] == [ending]


def test_a_head_request_gets_no_body_and_keeps_its_connection(replay):
    with replay(mute="telemetry.invalid") as cassette:
        request = b"%s http://telemetry.invalid/ HTTP/1.1\r\nHost: telemetry.invalid\r\n%s\r\n"
        answers = exchange(cassette, request % (b"HEAD", b"") + request % (b"GET", b"Connection: close\r\n"))
    assert (answers.count(b"HTTP/1.1 200"), answers.count(b"{}")) == (2, 1)


def test_a_child_is_kept_waiting_before_each_event(server, record, replay, monkeypatch):
    def waits(playback):
        while True:
            waited.append(None)
            yield 0.001

    server.script(Reply(iter([b"data: one\n\n", b"data: two\n\n"]), headers={"content-type": "text/event-stream"}))
    request, waited = post(server.url + CHAT, question(stream=True), "Connection: close"), []
    monkeypatch.setattr(Playback, "waits", waits)
    for block in (record, replay):
        with block() as cassette:
            assert b"two" in exchange(cassette, request)
    assert len(waited) == 3  # the status, and two events


def test_a_replayed_cookie_is_not_sent_on(server, record):
    with record(mode="missing") as cassette:
        cookies = "Cookie: theme=dark; session=placeholder"
        exchange(cassette, post(server.url + CHAT, question(), cookies, "Connection: close"))
    assert server.requests[0].headers["cookie"] == "theme=dark"


def test_the_users_proxy_is_not_asked_for_the_tests_own_server(server, replay, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url)
    with answering_with(b"HTTP/1.0 200 OK\r\n\r\nown") as (address, _), replay() as cassette:
        assert exchange(cassette, f"GET http://{address}/ HTTP/1.0\r\n\r\n".encode()).endswith(b"own")


def test_passthrough_opens_a_tunnel_beyond_loopback(replay, monkeypatch):
    with answering_with(b"HTTP/1.1 200 OK\r\n\r\nready") as (proxy, heard):
        monkeypatch.setenv("https_proxy", proxy)
        with replay(passthrough="db.invalid") as cassette, connect(cassette.env) as child:
            child.sendall(b"CONNECT db.invalid:5432 HTTP/1.1\r\nHost: x\r\n\r\n")
            read_until(child, END_OF_HEAD)
            child.sendall(b"\x00query")
            assert read_until(child, b"ready") == b"ready"
    assert heard[0].startswith(b"connect db.invalid:5432 ")
