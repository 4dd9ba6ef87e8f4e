"""`urllib.request` and `http.client`."""

import http.client
import io
import json
import urllib.error
import urllib.request

import pytest
import vcr

from llmcassette import CassetteMiss, load
from tests.support.apps import GPT, ask, user
from tests.support.server import CUT, Reply

CHAT = "/v1/chat/completions"
BODY = json.dumps({"model": GPT, "messages": user("Hello")}).encode()


def text_of(response):
    return json.load(response)["choices"][0]["message"]["content"]


def in_pieces(connection):
    connection.putrequest("POST", CHAT)
    connection.putheader("Content-Length", len(BODY))
    connection.endheaders()
    connection.send(BODY[:9])
    connection.send(BODY[9:])


WAYS = {
    "bytes": lambda connection: connection.request("POST", CHAT, BODY),
    "text": lambda connection: connection.request("POST", CHAT, BODY.decode()),
    "chunked file": lambda connection: connection.request("POST", CHAT, io.BytesIO(BODY)),
    "in pieces": in_pieces,
}


@pytest.mark.parametrize("send", WAYS.values(), ids=WAYS)
def test_one_connection_records_and_replays_several_calls(send, server, record, replay):
    for block in (record, replay):
        connection = http.client.HTTPConnection("127.0.0.1", server.port)
        with block():
            for number in (1, 2):
                send(connection)
                assert text_of(connection.getresponse()) == f"Answer {number}."
        connection.close()
        server.stop()
    assert [seen.content for seen in server.requests] == [BODY, BODY]


def test_what_an_sdk_recorded_replays_and_an_edit_misses(server, gpt, record, replay):
    with record():
        ask(gpt)
    with replay(), urllib.request.urlopen(server.url + CHAT, BODY) as response:
        assert text_of(response) == "Answer 1."
    with pytest.raises(CassetteMiss, match="Howdy"), replay():
        urllib.request.urlopen(server.url + CHAT, BODY.replace(b"Hello", b"Howdy"))
    assert len(server.requests) == 1


def test_other_loopback_requests_go_through_unrecorded(server, gpt, record, replay, path):
    server.respond = lambda seen: None if seen.content == BODY or b"Hello" in seen.content else Reply(b"live")
    for block in (record, replay):
        with block():
            ask(gpt)
            assert urllib.request.urlopen(server.url + "/health").read() == b"live"
            assert urllib.request.urlopen(server.url + "/api/chat", b'{"text": "hi"}').read() == b"live"
    assert ("/health" in path.read_text(), len(server.requests)) == (False, 5)


def test_unless_an_imported_recording_holds_them(server, replay, path):
    server.script(Reply(b"recorded"), Reply(b"live"))
    with vcr.use_cassette(str(path)):
        urllib.request.urlopen(server.url + "/held").read()
    with replay():
        assert urllib.request.urlopen(server.url + "/held").read() == b"recorded"
        assert urllib.request.urlopen(server.url + "/other").read() == b"live"


@pytest.mark.filterwarnings("error::llmcassette.CassetteWarning")
def test_a_remote_host_with_a_redirect_an_error_and_an_early_connect(server, far_away, record, replay):
    far_away("127.0.0.1")
    server.script(Reply(status=302, headers={"location": "/b"}), Reply(b"moved"), Reply(b"gone", 410), Reply(b"c"))
    for block in (record, replay):
        with block():
            assert urllib.request.urlopen(server.url + "/a").read() == b"moved"
            with pytest.raises(urllib.error.HTTPError, match="410") as error:
                urllib.request.urlopen(server.url + "/old")
            assert error.value.read() == b"gone"
            connection = http.client.HTTPConnection("127.0.0.1", server.port)
            connection.connect()
            connection.request("GET", "/c")
            assert connection.getresponse().read() == b"c"
            connection.close()
        server.stop()


def test_failures_replay_as_the_same_exceptions(server, record, replay, path):
    server.script(Reply(iter([b"data: 1\n\n", CUT]), headers={"content-type": "text/event-stream"}))
    for block in (record, replay):
        with block():
            with urllib.request.urlopen(server.url + CHAT, BODY) as response:
                assert response.read1() == b"data: 1\n\n"
                with pytest.raises(http.client.IncompleteRead):
                    response.read()
            server.stop()
            with pytest.raises(urllib.error.URLError) as error:
                urllib.request.urlopen(server.url + CHAT, BODY)
            assert isinstance(error.value.reason, ConnectionRefusedError)
    assert [call.response.ending for call in load(path).calls] == ["protocol_error", "connect_error"]


def test_a_request_through_a_proxy_is_keyed_by_its_own_url(proxy, record, replay, path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({"http": proxy.url}))
    proxy.script(Reply(b"page"))
    for block in (record, replay):
        with block():
            assert opener.open("http://shop.invalid/page").read() == b"page"
        proxy.stop()
    assert '"http://shop.invalid/page"' in path.read_text()
