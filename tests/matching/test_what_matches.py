"""Which requests a recording answers: URLs, tool-call ids, `ignore` and `mask`, and calls of key version 1."""

import time
from dataclasses import replace

import pytest

from llmcassette import CassetteMiss
from llmcassette.base.exchange import Request
from llmcassette.files.storage import read_document, update
from llmcassette.matching.canonical import is_edited, request_key, with_key
from tests.support.apps import GPT, ask, user
from tests.support.building import call
from tests.support.server import Reply

UUID = "123e4567-e89b-42d3-a456-426614174000"
OTHER_UUID = "00000000-0000-4000-8000-000000000000"


def get(url="/page", **headers):
    return {"method": "GET", "url": url, "headers": {name.replace("_", "-"): one for name, one in headers.items()}}


def post(url="/page", **body):
    return {"method": "POST", "url": url, "json": body}


def chat(url="/v1/chat/completions", headers=None, **fields):
    return post(url, **{"model": GPT, "messages": user("Hi")} | fields) | {"headers": headers}


def fields(*names):
    return [{"type": "function", "function": {"parameters": {"properties": {name: {} for name in names}}}}]


@pytest.fixture
def matches(server, http, record, replay, path):
    """Whether a recording of `old` answers `new`. `stored` sets fields of the recorded call."""

    def matches(old, new, stored=None, **options):
        server.script(Reply(b"recorded"))
        with record(allow_aliases=True, allow_timestamps=True):
            http.request(**old)
        if stored:
            edit_calls(path, lambda one: replace(one, **stored))
        try:
            with replay(**options):
                return http.request(**new).text == "recorded"
        except CassetteMiss:
            return False

    return matches


def edit_calls(path, edit, **fields):
    ((test, old),) = read_document(path).recordings.items()
    update(path, lambda _: {test: replace(old, exchanges=list(map(edit, old.exchanges)), **fields)})


def anthropic_turn(id, kind="tool_use"):
    blocks = [{"type": kind, "id": id, "name": "f", "input": {}}, {"type": "tool_result", "tool_use_id": id}]
    return chat("/v1/messages", messages=user(blocks))


def responses_turn(id, kind="function_call"):
    return post("/v1/responses", model=GPT, input=[{"type": kind, "call_id": id}])


def ollama(url, **body):
    return post(url, model="m:1b", **body)


SAME = {
    "Anthropic's tool-call id": (anthropic_turn("a"), anthropic_turn("b")),
    "a Responses tool-call id": (responses_turn("a"), responses_turn("b")),
    "a cache point": (chat(messages=user([{"text": "Hi"}, {"cachePoint": {}}])), chat(messages=user([{"text": "Hi"}]))),
    "the spelling of a language list": (get(accept_language="de, EN"), get(accept_language="de,en")),
    "keep_alive with a prompt": (
        ollama("/api/generate", prompt="a", keep_alive=0),
        ollama("/api/generate", prompt="a"),
    ),
    "keep_alive with an input": (ollama("/api/embed", input="a", keep_alive=0), ollama("/api/embed", input="a")),
}
DIFFERENT = {
    "the order of a repeated parameter": (get("/page?a=1&a=2"), get("/page?a=2&a=1")),
    "a blank parameter": (get("/page?a="), get()),
    "a byte in the query": (get("/page?a=%FE"), get("/page?a=%FF")),
    "a byte in the path": (get("/%FE"), get("/%FF")),
    "an escaped slash": (get("/a%2Fb"), get("/a/b")),
    "a form for JSON": (post(a="1"), {"method": "POST", "url": "/page", "data": {"a": "1"}}),
    "the model in the path": (chat("/models/a/v1/chat/completions"), chat("/models/b/v1/chat/completions")),
    "the id of what is no tool call": (anthropic_turn("a", "file"), anthropic_turn("b", "file")),
    "the id of a call that the server keeps": tuple(responses_turn(id, "function_call_output") for id in "ab"),
    "keep_alive with no prompt": (
        ollama("/api/generate", prompt="", keep_alive=0),
        ollama("/api/generate", prompt="", keep_alive=9),
    ),
    "a prompt beside a schema": (chat(tools=fields("a", "b")), chat(tools=fields("a", "b"), messages=user("Bye"))),
    "the end of a long prompt": tuple(chat(messages=user("word " * 60_000 + end)) for end in "ab"),
}


@pytest.mark.parametrize(("old", "new"), SAME.values(), ids=SAME)
def test_a_request_still_matches_if_it_differs_in(old, new, matches):
    assert matches(old, new)


@pytest.mark.parametrize(("old", "new"), DIFFERENT.values(), ids=DIFFERENT)
def test_a_request_misses_if_it_differs_in(old, new, matches):
    assert not matches(old, new)


IGNORED = {
    "a parameter": ("at", get("/page?q=a&at=1"), get("/page?q=a&at=2"), True),
    "the only parameter": ("at", get("/page?at=1"), get(), True),
    "not another parameter": ("at", get("/page?q=a&at=1"), get("/page?q=b&at=1"), False),
    "not the parameter that starts a path": ("at.hour", get("/page?at=1"), get("/page?at=2"), False),
    "not another header": ("range", get(range="1", accept="a"), get(range="1", accept="b"), False),
    "the model": ("model", chat(), chat(model="gpt-4o-2024-11-20"), True),
    "a model that plain HTTP names": ("model", post(model="a"), post(model="b"), True),
    "not the model in a path": (
        "seed",
        *(post(f"/v1beta/models/{m}:generateContent", contents=[]) for m in "ab"),
        False,
    ),
    "not another field": ("at", post(at=1, q="a"), post(at=1, q="b"), False),
    "not a neighbour": ("row.at", post(row={"at": 1, "q": "a"}), post(row={"at": 1, "q": "b"}), False),
    "an item": ("rows[0]", post(rows=["a", "b"]), post(rows=["c", "b"]), True),
    "not another item": ("rows[0]", post(rows=["a", "b"]), post(rows=["a", "c"]), False),
}


@pytest.mark.parametrize(("ignore", "old", "new", "expected"), IGNORED.values(), ids=IGNORED)
def test_ignore_leaves_out(ignore, old, new, expected, matches):
    assert matches(old, new, ignore=[ignore]) == expected


RECENT = int(time.time()) - 1000
MASKED = {
    "a path": ("uuid", get(f"/runs/{UUID}"), get(f"/runs/{OTHER_UUID}"), True),
    "not the rest of a path": ("uuid", get(f"/runs/{UUID}"), get(f"/jobs/{UUID}"), False),
    "a parameter": ("uuid", get(f"/page?run={UUID}"), get(f"/page?run={OTHER_UUID}"), True),
    "not the method": ("uuid", get(), get() | {"method": "DELETE"}, False),
    "a header": ("uuid", get(if_match=UUID), get(if_match=OTHER_UUID), True),
    "not the rest of a header": ("uuid", get(if_match=f"a {UUID}"), get(if_match=f"b {UUID}"), False),
    "not an API's version": ("timestamp", *(chat(headers={"anthropic-beta": f"2024-0{n}-01"}) for n in "12"), False),
    "not a model's date": ("timestamp", post(model="m-2024-01-01"), post(model="m-2024-02-01"), False),
    "a number that is a time": ("timestamp", post(at=1_600_000_000), post(at=RECENT), True),
    "next month": ("timestamp", post(at=RECENT), post(at=RECENT + 30 * 86400), True),
    "not another number": ("timestamp", post(count=1), post(count=2), False),
    "not a time under another mask": ("uuid", post(at=1_600_000_000), post(at=RECENT), False),
    "not the order of a schema": ("uuid", chat(tools=fields("a", "b")), chat(tools=fields("b", "a")), False),
}


@pytest.mark.parametrize(("mask", "old", "new", "expected"), MASKED.values(), ids=MASKED)
def test_a_mask_covers(mask, old, new, expected, matches):
    assert matches(old, new, mask=[mask]) == expected


BETA, ROUTE = {"anthropic-beta": "a"}, {"x-portkey-provider": "a"}
OLDER = {
    "a gateway's header": (chat(tools=fields("b", "a")), chat(headers=ROUTE, tools=fields("b", "a")), True),
    "an HTTP header": (post(b=1, a=1), post(b=1, a=1) | {"headers": {"accept": "text/csv"}}, True),
    "an API's header outside a model call": (get(), get(anthropic_beta="a"), True),
    "a gateway's header beside an API's": (chat(headers=BETA), chat(headers=BETA | ROUTE), True),
    "not an API's header": (chat(headers=BETA), chat(headers={"anthropic-beta": "b"}), False),
}


@pytest.mark.parametrize(("old", "new", "expected"), OLDER.values(), ids=OLDER)
def test_a_call_of_key_version_1_is_not_held_to(old, new, expected, matches):
    assert matches(old, new, {"key_version": 1}) == expected


READ, DELETE = get(x_amz_target="GetItem"), get(x_amz_target="DeleteItem")
SECOND_VERSION = {
    "one that it did not keep": (get(), READ, True),
    "not one that `match_headers` kept": (READ, DELETE, False),
    "not another header": (get(), get(x_amz_target="GetItem", accept="text/csv"), False),
}


@pytest.mark.parametrize(("old", "new", "expected"), SECOND_VERSION.values(), ids=SECOND_VERSION)
def test_a_call_of_key_version_2_is_not_held_to_an_operations_header(old, new, expected, matches):
    assert matches(old, new, {"key_version": 2}) == expected


def test_a_newer_call_beside_an_older_one_is_held_to_its_headers(gpt, record, replay, path):
    with record():
        ask(gpt, "older"), ask(gpt, "newer")
    edit_calls(path, lambda one: replace(one, key_version=1 if "older" in repr(one.request) else 2))
    with pytest.raises(CassetteMiss), replay():
        ask(gpt, "newer", extra_headers=ROUTE)


def test_an_older_call_matches_once_a_value_in_it_counts_as_a_secret(matches):
    old, new = chat(messages=user("ACME-1")), chat(messages=user("ACME-2"), headers=ROUTE)
    assert matches(old, new, {"key_version": 1}, redact=[r"ACME-\d"])


@pytest.mark.parametrize(("key_version", "expected"), [(1, True), (2, False)])
def test_an_ordinary_word_stands_for_a_redaction_only_in_an_older_call(key_version, expected, server, matches):
    stored = {"key_version": key_version, "request": Request("GET", f"{server.url}/reports/__REDACTED_1__")}
    assert matches(get(), get("/reports/2024-summary-report"), stored) == expected


def test_an_import_matches_without_the_headers_that_its_recorder_filtered_out(gpt, record, replay, path):
    with record():
        ask(gpt)
    edit_calls(path, lambda one: replace(one, key_version=1), imported_from="vcrpy")
    with replay():
        assert ask(gpt, extra_headers=BETA) == "Answer 1."


def test_one_token_exchange_serves_any_number(http, record, replay):
    for block, times in ((record, 1), (replay, 2)):
        with block():
            bodies = [http.post("/token", data={"grant_type": "client_credentials"}).json() for _ in range(times)]
    assert bodies == [{"answer": "Answer 1."}] * 2


def test_repeat_goes_round_each_requests_own_answers(gpt, record, replay):
    with record():
        ask(gpt, "a"), ask(gpt, "b")
    with replay(repeat=True):
        assert [ask(gpt, prompt) for prompt in "abab"] == ["Answer 1.", "Answer 2."] * 2


@pytest.mark.parametrize("key_version", [1, 2])
def test_the_stored_key_shows_whether_a_request_was_edited(key_version):
    stored = with_key(replace(call("Hi", prompt_cache_options={"prewarm": True}), key_version=key_version))
    assert stored.key == request_key(stored.request, key_version) != request_key(stored.request, 3 - key_version)
    assert not is_edited(stored)
    assert is_edited(replace(stored, request=call("Bye").request))
    assert not is_edited(replace(stored, key=""))


def test_a_version_1_key_is_good_under_version_2_but_not_the_reverse():
    one = call(prompt_cache_options={"prewarm": True})
    assert not is_edited(replace(one, key=request_key(one.request, 1), key_version=2))
    assert is_edited(replace(one, key=request_key(one.request, 2), key_version=1))


def test_a_version_1_key_counts_only_the_api_headers_of_a_model_call():
    def key(request, headers):
        return request_key(replace(request, headers=headers), 1)

    model_call, page = call().request, Request("GET", "http://127.0.0.1/page")
    assert key(model_call, ROUTE) == key(model_call, {}) != key(model_call, BETA)
    assert key(page, BETA) == key(page, {})
