"""The quick check that spares most text the full search must never spare one that holds a secret."""

import base64
import json
import random
from unittest.mock import patch

import pytest

from llmcassette.base.exchange import Request, Response
from llmcassette.base.streams import Stream
from llmcassette.redaction import text as text_search
from llmcassette.redaction.redactor import Redactor

SECRET = "n8Kd2Lq7Zx4Vb9Rt6Wy3Hs5P"
PIECES = [
    *"api_key API-KEY Token password PWD sig X-Amz-Signature credentials auth cookie jwt host server".split(),
    *"""= : => := > %3D \\u003d " ' \\" ] ? & ; , @ / :// :\\/\\/ postgres user jdbc:oracle:thin:me/""".split(),
    *"sk- ghp_ AKIAQ7ZX4VB9RT6WY3HS hf_ xoxb- app.azurewebsites.net/run?code= __REDACTED_7__ é İ".split(),
    *[" ", "  ", "\n", "\t", "\ud800", "Bearer ", "://me:", "api_key=", SECRET, SECRET, SECRET * 2],
]


def full_search(value):
    with patch.multiple(text_search, _has_clue=bool, _short_text_has_clue=bool):
        return Redactor().value(value)


def test_the_result_is_that_of_the_full_search():
    chance, changed = random.Random(0), 0
    for _ in range(10_000):
        text = "".join(chance.choices(PIECES, k=chance.randint(2, 9)))
        value = {text: [text]} if chance.random() < 0.2 else text
        expected = full_search(value)
        assert Redactor().value(value) == expected
        changed += expected != value
    assert changed > 300


@pytest.mark.parametrize("opening", ["", "é" * 20, "x" + "日本語" * 10, "\ufffd" * 12])
@pytest.mark.parametrize("prefix", ["", "data:text/plain;base64,"])
def test_a_text_file_in_base64_is_searched_however_it_begins(prefix, opening):
    encoded = prefix + base64.b64encode(f"{opening} the line is api_key={SECRET}".encode()).decode()
    decoded = base64.b64decode(Redactor().text(encoded).removeprefix(prefix)).decode()
    assert decoded == f"{opening} the line is api_key=__REDACTED_1__"


def redacted_lanes(*pieces):
    events = [f"data: {json.dumps({'index': index, 'text': text})}\n\n" for index, text in pieces]
    response = Redactor().response(Response(200, body=Stream("sse", events)), Request("GET", "http://127.0.0.1/"))
    return [payload["text"] for payload in response.body.payloads()]


def test_interleaved_answers_are_searched_apart_before_they_are_run_together():
    pieces = (0, f"api_key={SECRET[:12]}"), (1, "Hello"), (0, SECRET[12:]), (1, " there")
    assert redacted_lanes(*pieces) == ["api_key=__REDACTED_1__", "Hello", "", " there"]


def test_a_short_link_loses_its_password():
    assert Redactor().text("db://a:Z9@h") == "db://a:__REDACTED_1__@h"
