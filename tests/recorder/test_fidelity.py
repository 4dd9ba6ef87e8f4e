"""On replay the application sees what the server gave it: cookies, echoes, line ends, and its own limit on retries."""

import json
import time

import openai
import pytest

from llmcassette import CassetteMiss, Request, Response
from llmcassette.files.storage import read_document
from tests.support.answers import chat_chunks
from tests.support.apps import GPT, ask, ask_claude, stream
from tests.support.server import Reply

SESSION = "k3J9xQ7mW2pL8vB5nR4tY6cZ"


def test_a_cookie_that_a_form_quotes_still_matches(server, http, record, replay, path):
    server.script(Reply(headers={"set-cookie": f"csrf={SESSION}; Path=/"}), Reply(b"saved"))
    for block in (record, replay):
        http.cookies.clear()
        with block():
            token = http.get("/form").cookies["csrf"]
            assert http.post("/form", data={"csrf": token}).text == "saved"
    assert SESSION not in path.read_text()


def test_a_cookie_never_expires_on_replay_but_can_be_deleted(server, http, record, replay, path):
    date = "Mon, 01 Jan 2024 00:00:00 GMT"
    server.script(
        Reply(headers={"date": date, "set-cookie": "pin=4711; Expires=Tue, 01 Jan 2999 00:00:00 GMT; Max-Age=60"}),
        Reply(headers={"set-cookie": "pin=gone; Expires=Thu, 01 Jan 1970 00:00:00 GMT"}),
    )
    with record():
        http.get("/in")
        http.get("/out")
    with replay():
        assert http.get("/in").headers["set-cookie"] == "pin=placeholder"
        assert dict(http.cookies) == {"pin": "placeholder"}
        http.get("/out")
        assert not http.cookies


def test_a_providers_cookie_does_not_change_a_recording(server, gpt, record, path):
    versions = []
    for headers in ({"set-cookie": f"__cf_bm={SESSION}"}, {}):
        server.script(Reply({"choices": [{"message": {"content": "Hi"}}]}, headers=headers))
        with record():
            ask(gpt)
        versions.append(path.read_bytes())
    assert versions[0] == versions[1]


def test_an_echoed_header_echoes_the_new_value_under_any_name(server, http, record, replay, path):
    server.respond = lambda seen: Reply(
        headers={"x-correlation-id": seen.headers["x-correlation-id"], "x-served": seen.headers["x-client-request"]}
    )
    for block, run in ((record, "first-run"), (replay, "second-run")):
        with block():
            headers = http.get("/", headers={"x-correlation-id": run[0], "x-client-request": run}).headers
        assert (headers["x-correlation-id"], headers["x-served"]) == (run[0], run)
    assert "first-run" not in path.read_text()


@pytest.mark.parametrize("line_end", [b"\r", b"\r\n", b"\n"])
def test_a_stream_reads_the_same_with_any_line_end(line_end, server, gpt, record, replay):
    events = [b"data: " + json.dumps(chunk).encode() + line_end * 2 for chunk in chat_chunks(GPT, ["One ", "two."])]
    server.script(Reply(iter(events), headers={"content-type": "text/event-stream"}))
    for block in (record, replay):
        with block() as cassette:
            assert "".join(stream(gpt)) == "One two."
        assert cassette.calls[0].text == "One two."
        assert len(cassette.calls[0].response.body.events) == len(events)


@pytest.mark.parametrize("sdk", ["gpt", "claude"])
def test_more_retries_than_were_recorded_are_a_miss_with_no_wait(sdk, request, server, record, replay, monkeypatch):
    client, call = request.getfixturevalue(sdk), ask if sdk == "gpt" else ask_claude
    server.script(Reply({"error": {"message": "Busy"}}, 503, {"retry-after": "30"}))
    with record(), pytest.raises(Exception, match="Busy"):
        call(client.with_options(max_retries=0))
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    with replay(), pytest.raises(Exception, match="Busy"):
        call(client.with_options(max_retries=0))
    with pytest.raises(CassetteMiss, match="more often"), replay():
        call(client.with_options(max_retries=1))
    assert not any(waits)


@pytest.mark.skipif(openai.__version__.startswith("1."), reason="openai 1.x retries whatever the wait")
def test_a_wait_too_long_for_the_sdk_is_not_retried_on_replay_either(server, gpt, record, replay):
    server.script(Reply({"error": {"message": "Tomorrow"}}, 429, {"retry-after": "86400"}))
    for block in (record, replay):
        with block(), pytest.raises(openai.RateLimitError):
            ask(gpt)
    assert len(server.requests) == 1


def test_a_calls_request_and_response_have_public_types(gpt, record):
    with record() as cassette:
        ask(gpt)
    assert (type(cassette.calls[0].request), type(cassette.calls[0].response)) == (Request, Response)


JSON = {"content-type": "application/json"}
SPELLINGS = {
    "spaces": b'{"city": "Paris", "rain": [1, 2]}',
    "indented": b'{\n  "city": "Paris",\n  "rain": []\n}\n',
    "a last line end": b'{"city":"Paris"}\n',
    "escapes": b'{"city":"Z\\u00fcrich","map":"\\/maps\\/1"}',
    "a number": b'{"rain":1.50}',
}


@pytest.mark.parametrize("spelled", SPELLINGS.values(), ids=SPELLINGS)
def test_a_tools_json_that_a_prompt_quotes_replays_as_it_was_spelled(spelled, server, http, gpt, record, replay, path):
    server.respond = lambda seen: seen.path == "/weather" and Reply(spelled, headers=JSON)
    versions = []
    for block in (record, replay, record):
        server.say("Wet.")
        with block():
            assert ask(gpt, f"Sum up: {http.get('/weather').text} Be brief.") == "Wet."
        versions.append(path.read_bytes())
    assert versions[0] == versions[2]


def test_json_that_nothing_quotes_stays_json(server, http, gpt, record, path):
    server.script(Reply(SPELLINGS["indented"], headers=JSON))
    with record():
        ask(gpt, f"Is it wet in {http.get('/weather').json()['city']}?")
    assert read_document(path).recordings.popitem()[1].exchanges[0].response.body == {"city": "Paris", "rain": []}


def test_a_quote_brings_no_secret_back(server, http, gpt, record, path):
    server.script(Reply(json.dumps({"user": "ann", "access_token": SESSION}).encode(), headers=JSON))
    with record():
        ask(gpt, http.get("/me").text[:20])
    assert SESSION not in path.read_text()
