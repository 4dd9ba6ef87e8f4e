"""The pin table, against the model names in the SDKs' own source."""

import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest

from llmcassette.base.exchange import Request
from llmcassette.providers import judge

SDKS = ["openai", "anthropic", "google.genai", "mistralai.client", "cohere", "groq"]
NAME = re.compile(r'"(o\d|(?:gpt|chatgpt|o\d|claude|gemini|sora|codex|computer-use|\w+-moderation|\w+stral)-[\w.-]+)"')
DATE = re.compile(r"-(20\d\d-?\d\d-?\d\d|\d{4}|00\d)$")


@cache
def names_in(sdk):
    files = Path(find_spec(sdk).origin).parent.rglob("*.py")
    return {name for file in files for name in NAME.findall(file.read_text(encoding="utf-8"))}


def verdict(name):
    return judge(Request("POST", "http://127.0.0.1:9"), name)


@pytest.fixture(scope="module")
def names():
    found = set().union(*map(names_in, SDKS))
    assert len(found) > 150
    return found


def test_a_dated_name_is_pinned(names):
    stable = {name for name in names if DATE.search(name) and not re.match(r"gemini.*-(exp|preview)", name)}
    assert {name for name in stable if verdict(name).kind != "pinned"} == set()


def test_a_name_with_a_dated_sibling_is_an_alias_for_one_of_them(names):
    undated = {DATE.sub("", name) for name in names if DATE.search(name)} & names
    assert {name for name in undated if DATE.sub("", verdict(name).snapshot or "") != name} == set()
    assert {name for name in undated if verdict(name).snapshot not in names} == set()


def test_a_name_that_says_latest_is_an_alias(names):
    assert {verdict(name).kind for name in names if name.endswith("-latest")} == {"alias"}


def test_every_model_that_anthropic_lists_has_a_verdict():
    from anthropic.types import Model

    listed = Model.__args__[0].__args__
    assert len(listed) > 10 and [name for name in listed if verdict(name).kind == "unknowable"] == []
