"""Keys in a WebSocket's subprotocols, where browsers put them because they can set no header."""

import re
from collections.abc import Iterator
from itertools import pairwise

from llmcassette.redaction.secrets import looks_random

_WORDS = r"(?:key|token|bearer|auth|authorization|secret|password|jwt)"
_NAMED = re.compile(rf"(?i).*?(?:{_WORDS}|openai-organization|openai-project)[.=](.+)")
_ANNOUNCES_A_KEY = re.compile(rf"(?i)[\w-]*{_WORDS}")
_STAND_IN = "<key>"


def stored_names(header: str) -> dict[str, str]:
    """Each subprotocol that the client offers, and how it is stored. Any key matches any other."""
    return {name: name.removesuffix(key) + _STAND_IN if key else name for name, key in _with_keys(header)}


def keys_in(header: str) -> list[str]:
    return [key for _, key in _with_keys(header) if key]


def _with_keys(header: str) -> Iterator[tuple[str, str]]:
    for before, name in pairwise(["", *filter(None, map(str.strip, header.split(",")))]):
        if named := _NAMED.fullmatch(name):
            yield name, named[1]
        elif _ANNOUNCES_A_KEY.fullmatch(before) or any(len(one) >= 20 and looks_random(one) for one in name.split(".")):
            yield name, name
        else:
            yield name, ""
