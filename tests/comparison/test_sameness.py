"""Recording again keeps the old calls if only noise changed, and replaces them for anything else."""

import gzip
import json
from urllib.request import urlopen

import httpx2
import pytest

from llmcassette import load
from llmcassette.files.storage import read_document
from tests.support import answers
from tests.support.apps import CLAUDE, GPT, ask, user
from tests.support.server import CUT, Reply

pytestmark = pytest.mark.filterwarnings("ignore:This block dropped")

KEYS = ["zq81" + "Vt5m" * 6, "hw27" + "Lp9c" * 6]


@pytest.fixture
def outcome(server, record, path):
    """Records `app` twice, against two replies or lists of replies, and says what became of the first recording."""

    def outcome(app, *runs, **options):
        versions = []
        for replies in runs:
            server.script(*(replies if isinstance(replies, list) else [replies]))
            with record(**options):
                app()
            versions.append(path.read_bytes())
        return "kept" if versions[0] == versions[1] else "replaced"

    return outcome


@pytest.fixture
def chat(http):
    return lambda: http.post("/v1/chat/completions", json={"model": GPT, "messages": user("Hi")})


def completion(headers=(), **fields):
    return Reply(answers.chat({"model": GPT}, "Same.")[0] | fields, headers=dict(headers))


def events(*payloads):
    return Reply(answers.sse(*payloads), headers={"content-type": answers.SSE})


@pytest.mark.parametrize(("before", "after"), [(2, 1), (1, 2)])
def test_another_number_of_the_same_calls_is_written(before, after, server, gpt, record, path):
    for times in (before, after):
        server.say(*["Same."] * times)
        with record():
            for _ in range(times):
                ask(gpt)
    assert len(load(path).calls) == after


PAGES = {
    "nothing": ({}, {}, "kept"),
    "status": ({"status": 200}, {"status": 404}, "replaced"),
    "header": ({"headers": {"link": "</2>"}}, {"headers": {"link": "</3>"}}, "replaced"),
    "new header": ({}, {"headers": {"link": "</2>"}}, "replaced"),
    "request id": ({"headers": {"x-request-id": "a"}}, {"headers": {"x-request-id": "b"}}, "kept"),
    "new cookie": ({}, {"headers": {"set-cookie": "theme=dark"}}, "replaced"),
    "true for 1": ({"body": {"open": 1}}, {"body": {"open": True}}, "replaced"),
}


@pytest.mark.parametrize(("old", "new", "expected"), PAGES.values(), ids=PAGES)
def test_a_plain_response_that_differs_in(old, new, expected, outcome, http):
    assert outcome(lambda: http.get("/page"), *(Reply(**{"body": b"same"} | one) for one in (old, new))) == expected


def test_a_whole_response_replaces_one_that_broke_off(server, http, record, replay):
    server.script(Reply(iter([b"same", CUT])), Reply(iter([b"same"])))
    with record(), pytest.raises(httpx2.RemoteProtocolError):
        http.get("/page")
    for block in (record, replay):
        with block():
            assert http.get("/page").content == b"same"


def test_a_body_that_the_caller_must_now_unpack_is_written(server, record, replay):
    body = json.dumps({"model": GPT, "messages": user("Hi")}).encode()
    server.script(Reply(b"same"), Reply(gzip.compress(b"same"), headers={"content-encoding": "gzip"}))
    for block in (record, record, replay):
        with block(), urlopen(f"{server.url}/v1/chat/completions", body) as response:
            content = response.read()
    assert gzip.decompress(content) == b"same"


def test_a_stream_replaces_a_whole_body_with_the_same_values(outcome, chat):
    whole = Reply(json.dumps({"note": "same"}).encode(), headers={"content-type": answers.SSE})
    assert outcome(chat, whole, events({"note": "same"})) == "replaced"


def test_an_error_that_the_application_retried_replaces_one_that_the_sdk_did(server, http, record, path):
    versions = []
    for retry_count in "10":
        server.script(Reply(status=503), completion())
        with record(keep_retries=True):
            for count in ("0", retry_count):
                body = {"model": GPT, "messages": user("Hi")}
                http.post("/v1/chat/completions", json=body, headers={"x-stainless-retry-count": count})
        (recording,) = read_document(path).recordings.values()
        versions.append(recording.exchanges[0].retried)
    assert versions == [True, False]


def test_a_providers_cookies_and_echoes_come_and_go(outcome, http):
    def app():
        http.post("/v1/chat/completions", json={"model": GPT, "messages": user("Hi")}, headers={"x-trace": "t"})

    assert outcome(app, completion(), completion({"set-cookie": "balancer=a", "x-trace": "t"})) == "kept"


def test_a_header_of_a_provider_counts(outcome, chat):
    assert outcome(chat, completion(), completion({"x-model-deprecation-timestamp": "soon"})) == "replaced"


def test_the_value_of_an_echo_is_noise(outcome, http):
    traces = iter("ab")
    replies = [Reply(b"same", headers={"x-trace": trace}) for trace in "ab"]
    assert outcome(lambda: http.get("/", headers={"x-trace": next(traces)}), *replies, keep_headers="x-trace") == "kept"


def test_a_server_that_begins_to_echo_a_header_does_so_on_replay(server, http, record, replay):
    server.script(Reply(b"same"), Reply(b"same", headers={"x-trace": "b"}))
    for block, trace in ((record, "a"), (record, "b"), (replay, "c")):
        with block():
            response = http.get("/page", headers={"x-trace": trace})
    assert response.headers["x-trace"] == "c"


def test_whatever_a_token_exchange_answers_is_noise(outcome, http):
    replies = [Reply({"access_token": key, "expires_in": 60 + number}) for number, key in enumerate(KEYS)]
    assert outcome(lambda: http.post("/token", data={"grant_type": "client_credentials"}), *replies) == "kept"


@pytest.mark.parametrize(("text", "expected"), [("for you", "kept"), ("for them", "replaced")])
def test_the_number_of_a_redaction_is_noise_but_the_text_around_it_is_not(text, expected, outcome, http):
    old = Reply({"keys": "ACME-1 ACME-1 for you"})
    new = Reply({"keys": f"ACME-2 ACME-3 {text}"})
    assert outcome(lambda: http.get("/keys"), old, new, redact=[r"ACME-\d"]) == expected


@pytest.mark.parametrize("spelling", ["file-{}a1", "file.{}"])
def test_a_new_id_that_later_requests_quote_is_noise(spelling, outcome, http):
    def app():
        id = http.post("/v1/files", json={"purpose": "batch"}).json()["id"]
        http.post("/notes", json={"about": [id], "text": "long " * 500})

    runs = [[Reply({"id": spelling.format(n)}), Reply({"noted": spelling.format(n)})] for n in (1, 2)]
    assert outcome(app, *runs) == "kept"


def test_a_new_id_in_a_url_is_noise(outcome, http):
    def app():
        http.get(f"/v1/files/{http.post('/v1/files', json={}).json()['id']}/content")

    assert outcome(app, *([Reply({"id": id}), Reply(b"same")] for id in ("file-a1", "file-b2"))) == "kept"


def test_a_new_id_that_the_response_repeats_is_noise(outcome, chat):
    assert outcome(chat, *(completion(id=id, link=f"/logs/{id}") for id in ("chat-a1", "chat-b2"))) == "kept"


def test_ids_that_only_one_response_has_are_noise(outcome, chat):
    assert outcome(chat, completion(), completion(request_id="req-1")) == "kept"


FIELDS = {
    "item": (["a"], ["b"]),
    "order": ([{"index": 0, "n": 1}, {"index": 1, "n": 2}], [{"index": 1, "n": 2}, {"index": 0, "n": 1}]),
    "split": (["ab", "c"], ["a", "bc"]),
    "repeat": ([1], [1, 1]),
    "repeat with an index": ([{"index": 0}], [{"index": 0}] * 2),
    "flag": (True, False),
    "true for 1": (1, True),
    "empty": ([], None),
    "ping outside a stream": ({"type": "ping", "n": 1}, {"type": "ping", "n": 2}),
    "the user's id": ({"metadata": {"rows": [{"id": "a"}]}}, {"metadata": {"rows": [{"id": "b"}]}}),
    "a tool's id": ({"name": "f", "input": {"id": "a"}}, {"name": "f", "input": {"id": "b"}}),
}


@pytest.mark.parametrize(("old", "new"), FIELDS.values(), ids=FIELDS)
def test_a_change_outside_the_answer_is_written(old, new, outcome, chat):
    assert outcome(chat, completion(extra=old), completion(extra=new)) == "replaced"


def choices(*texts_by_index):
    return {"choices": [{"index": index, "delta": {"content": text}} for index, text in texts_by_index]}


def thought(text, index=0):
    return {"type": "content_block_delta", "index": index, "delta": {"type": "thinking_delta", "thinking": text}}


STREAMS = {
    "pings": ([thought("a")], [{"type": "ping"}, thought("a")], "kept"),
    "empty pieces": ([thought("a")], [thought("a") | {"note": "", "more": None}], "kept"),
    "interleaving": ([thought("a"), thought("b", 1)], [thought("b", 1), thought("a")], "kept"),
    "kinds interleaving": (
        [{"type": "a", "n": 1}, {"type": "b", "n": 2}],
        [{"type": "b", "n": 2}, {"type": "a", "n": 1}],
        "kept",
    ),
    "choices per event": ([choices((0, "a"), (1, "b"))], [choices((0, "a")), choices((1, "b"))], "kept"),
    "running totals": ([{"usage": {"n": 1}}, {"usage": {"n": 3}}], [{"usage": {"n": 3}}], "kept"),
    "a value": ([{"note": "a"}], [{"note": "b"}], "replaced"),
    "a repeated piece": ([{"token": "ha"}], [{"token": "ha"}] * 2, "replaced"),
    "the place of a value": ([{"a": {"n": 1}}], [{"b": {"n": 1}}], "replaced"),
    "the user's ping": ([{"args": {"type": "ping", "n": 1}}], [{"args": {"type": "ping", "n": 2}}], "replaced"),
}


@pytest.mark.parametrize(("old", "new", "expected"), STREAMS.values(), ids=STREAMS)
def test_a_stream_that_differs_in(old, new, expected, outcome, http):
    def app():
        http.post("/v1/messages", json={"model": CLAUDE, "messages": user("Hi"), "stream": True})

    assert outcome(app, events(*old), events(*new)) == expected
