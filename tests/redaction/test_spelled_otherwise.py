"""Secrets that a body spells in tokens, among binary data, or with HTML's escapes."""

import json

import pytest

from tests.support.apps import GPT, user
from tests.support.server import Reply

ADDRESS = r"[\w.]+@example\.com"
PIECES = ["To ", "zo", ".quintana", "@example", ".com!", " Bye"]
REDACTED = ["To ", "__REDACTED_1__", "", "", "!", " Bye"]


def entry(text, alternatives=True):
    more = {"top_logprobs": [entry(text, False), entry(text.upper(), False)]} if alternatives else {}
    return {"token": text, "logprob": -1.5, "bytes": list(text.encode()), **more}


def gemini(texts):
    chosen = [{"token": text, "tokenId": 7 * ("quintana" in text), "logProbability": -1} for text in texts]
    return {"logprobsResult": {"chosenCandidates": chosen, "topCandidates": [{"candidates": [one]} for one in chosen]}}


SHAPES = {
    "chat": lambda texts: {"logprobs": {"content": list(map(entry, texts)), "refusal": None}},
    "responses": lambda texts: {"logprobs": list(map(entry, texts))},
    "completions": lambda texts: {"logprobs": {"tokens": texts, "top_logprobs": [{text: -1} for text in texts]}},
    "gemini": gemini,
    "cohere": lambda texts: {"logprobs": [{"text": text, "token_ids": [7 * ("quintana" in text)]} for text in texts]},
}


@pytest.fixture
def replayed(server, http, record, replay):
    def replayed(content, content_type, **request):
        server.script(Reply(content, headers={"content-type": content_type}))
        for block in (record, replay):
            with block(redact=[ADDRESS]):
                response = http.post("/v1/chat/completions", json={"model": GPT, "messages": user("Hi")}, **request)
        return response

    return replayed


def lowered(value):
    return json.loads(json.dumps(value).replace("TO ", "To ").replace("BYE", "Bye"), object_hook=without_bytes)


def without_bytes(node):
    if "bytes" in node:
        assert bytes(node.pop("bytes")).decode().lower() == node["token"].lower()
    return node


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_logprobs_do_not_spell_a_secret(shape, replayed):
    response = replayed(json.dumps(shape(PIECES)).encode(), "application/json")
    assert lowered(response.json()) == lowered(shape(REDACTED))


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_nor_do_those_of_two_answers_in_a_stream(shape, replayed):
    def events(texts):
        return [{"index": index, **shape([text if index else "so "])} for text in texts for index in (0, 1)]

    content = "".join(f"data: {json.dumps(event)}\n\n" for event in events(PIECES))
    lines = replayed(content.encode(), "text/event-stream").text.split("data: ")[1:]
    assert lowered(list(map(json.loads, lines[1::2]))) == lowered(events(REDACTED)[1::2])
    assert list(map(json.loads, lines[::2])) == events(PIECES)[::2]


def test_a_token_may_end_inside_a_character(replayed):
    tokens = [{"token": "?", "bytes": list(part)} for part in (b" ", b"\xc3", b"\xa9va@example.com", b" ")]
    response = replayed(json.dumps({"logprobs": tokens}).encode(), "application/json")
    assert [bytes(token["bytes"]) for token in response.json()["logprobs"]] == [b" ", b"", b"__REDACTED_1__", b" "]


def test_a_binary_message_loses_a_match_and_keeps_its_length(replayed):
    message = b"\x08\x00\x12\x15%b\xff"
    response = replayed(message % "quintaña@example.com".encode(), "application/x-protobuf")
    assert response.content == message % b"__REDACTED_1__       "


def test_a_picture_is_left_whole(replayed):
    picture = b"\x89PNG\r\n\x1a\n\0 quintana@example.com"
    assert replayed(picture, "image/png").content == picture


@pytest.mark.parametrize("slash", ["&#x2F;", "&#47;", "&sol;", "&amp;#47;"])
def test_a_credential_is_found_behind_html_escapes(slash, replayed):
    key = "Xk29fLq7Zp0v/Hs6Yc1Mg"
    page = f"<p>&lt;{key.replace('/', slash)}&gt;</p>"
    response = replayed(page.encode(), "text/html", headers={"authorization": f"Bearer {key}"})
    assert response.text == "<p>&lt;__REDACTED_1__&gt;</p>"
