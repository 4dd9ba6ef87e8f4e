"""Inputs just on either side of a rule: one that is removed, and one that stays. Every value here is made up."""

import gzip
import json

import pytest

from llmcassette.base.exchange import Request, Response
from llmcassette.base.streams import Stream
from llmcassette.redaction import escapes
from llmcassette.redaction.fields import login_tokens
from llmcassette.redaction.headers import echoes
from llmcassette.redaction.redactor import Redactor
from llmcassette.redaction.secrets import (
    credentials_in_headers,
    is_credential_header,
    is_token_exchange,
    looks_generated,
    looks_random,
)
from tests.redaction.test_judging import GET, RANDOM, as_response, chat

GONE = "__REDACTED_1__"


def knowing(secret):
    redactor = Redactor()
    redactor.learn([secret])
    return redactor


@pytest.mark.parametrize(("before", "after"), [("x", ""), ("", "x"), ("x", "x")])
def test_only_a_long_credential_is_found_inside_a_word(before, after):
    assert knowing(RANDOM[:16]).text(before + RANDOM[:16] + after) == before + GONE + after
    assert knowing(RANDOM[:15]).text(before + RANDOM[:15] + after) == before + RANDOM[:15] + after
    assert knowing(RANDOM[:15]).text(f"({RANDOM[:15]})") == f"({GONE})"


def test_a_credential_that_was_sent_as_latin_1_is_found_as_text():
    assert knowing(f"{RANDOM}\udce9").text(f"It is {RANDOM}é.") == f"It is {GONE}."


def test_only_a_field_called_token_is_a_login():
    assert list(login_tokens({"frames": [{"auth": {"token": RANDOM}}]})) == [RANDOM]
    assert not list(login_tokens({"frames": [{"id": RANDOM, "token": "word"}]}))


def test_json_in_a_frames_text_is_a_login_but_not_in_one_of_its_fields():
    text = json.dumps({"token": RANDOM})
    assert list(login_tokens({"frames": [f"40{text}"]})) == [RANDOM]
    assert not list(login_tokens({"frames": [{"text": text}]}))


def test_json_in_a_prompt_may_hold_an_example_password():
    example = json.dumps({"password": "hunter2"})
    assert Redactor().request(chat(prompt=example)).body["prompt"] == example
    assert as_response({"config": example}) == {"config": json.dumps({"password": GONE})}


@pytest.mark.parametrize("name", ["key", "api_key", "secret", "Authorization"])
def test_a_model_calls_key_parameter_goes_whatever_its_value(name):
    call = chat()
    call.url += f"?{name}=x&alt=sse"
    assert Redactor().request(call).url == f"{chat().url}?alt=sse"


def test_a_type_says_more_of_a_bare_key_than_its_parent():
    assert as_response({"type": "api_key", "key": "kite"})["key"] == GONE
    assert as_response({"api_key": {"key": "kite"}}) == {"api_key": {"key": "kite"}}


def test_a_name_in_base64_is_searched_like_a_value():
    name = "dGhlIGxpbmUgaXMgYXBpX2tleT1uOEtkMkxxN1p4NFZiOVJ0Nld5M0hzNVA="  # the line is api_key=...
    assert as_response({name: 1}) == {Redactor().text(name): 1} != {name: 1}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"?key={RANDOM}", f"?key={GONE}"),
        (f"sig={RANDOM}", f"sig={GONE}"),
        (f'sig="{RANDOM}"', None),
        ('host=db password="kite."', f'host=db password="{GONE}"'),
        ("host=db password=kite.", f"host=db password={GONE}."),
        ("connect(host=db port=1 password=kite)", None),
        ("connect(host=db, password=kite or None)", None),
    ],
)
def test_a_credential_in_free_text(text, expected):
    assert Redactor().text(text) == (expected or text)


def test_what_looks_random():
    assert looks_random(RANDOM)
    assert not looks_random(f"{RANDOM}.png")
    assert not looks_random(f"my_files/{RANDOM}")
    assert looks_generated("qzxw7kjhg3fdspqrt")
    assert not looks_generated("qzxw7kjhgfdspqrt3")


def test_a_header_has_to_be_about_a_login():
    assert is_credential_header("x-session-proof", RANDOM)
    assert not is_credential_header("x-session-id", RANDOM)
    assert not is_credential_header("x-trace", RANDOM)


def test_a_short_cookie_is_no_credential():
    assert list(credentials_in_headers({"cookie": f"a={RANDOM[:15]}; b={RANDOM[:16]}"})) == [RANDOM[:16]]


def test_a_token_exchange_may_have_a_query():
    assert is_token_exchange(Request("GET", "https://login.example/identity/oauth2/token?api-version=1"))
    assert not is_token_exchange(Request("GET", "https://login.example/search?q=/identity/oauth2/token"))


def test_a_short_value_under_another_name_is_no_echo():
    sent = {"x-long": "12345678", "x-short": "1234567"}
    assert echoes({"x-one": "12345678", "x-two": "1234567"}, sent) == {"x-one": "x-long"}


@pytest.mark.parametrize("rest", ['"more":', '"more": '])
def test_a_stream_that_is_cut_before_a_value_is_searched(rest):
    stream = Stream("sse", [f'data: {{"n":1,"text":"sk-{RANDOM}",{rest}'])
    assert Redactor().response(Response(200, body=stream), GET).body.events == [f'data: {{"n":1,"text":"{GONE}",{rest}']


def test_a_text_file_is_searched_despite_a_late_null_byte():
    padding = b" " * 1024
    assert Redactor().value(b"api_key=%b%b\0" % (RANDOM.encode(), padding)) == b"api_key=%b%b\0" % (
        GONE.encode(),
        padding,
    )


def test_an_archive_that_is_too_large_is_not_cut_short(monkeypatch):
    monkeypatch.setattr(escapes, "_LARGEST", 4)
    assert gzip.decompress(escapes.with_files_changed(gzip.compress(b"kite"), bytes.upper)) == b"KITE"
    assert gzip.decompress(escapes.with_files_changed(gzip.compress(b"kites"), bytes.upper)) == b"kites"
