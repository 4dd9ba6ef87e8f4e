"""Decides whether a field, a URL parameter or a header holds a credential, given what stands around it."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any
from urllib.parse import unquote

from llmcassette.base.paths import leaves
from llmcassette.redaction.names import Kind, Meaning, describes, groups_credentials, is_data_by_context, meaning_of
from llmcassette.redaction.secrets import (
    has_digit,
    is_credential,
    is_credential_in_link,
    is_unmistakable,
    looks_random,
    looks_secret,
)

_TOKEN_PARAMETER = re.compile(r"[?&]token=([^&#>\s]+)", re.IGNORECASE)
_LOGIN_TOKEN = re.compile(r"[\w.~+/=:-]{20,}", re.ASCII)
_TOKEN_FIELD = re.compile(rf'"token": ?"({_LOGIN_TOKEN.pattern})"', re.ASCII)
# In `{"name": "API_KEY", "value": ...}` one of these fields names the value.
_LABELS = ("name", "Name", "key", "Key", "header", "type", "object")


class FieldContext(Enum):
    """Where a field is, which decides how much its name says."""

    MODEL_CALL = auto()
    USER_DATA = auto()
    OTHER_CALL = auto()


class FieldJudge:
    """Remembers the cursors and ids that it has seen, so that one sent back as a bare `token` is still data."""

    def __init__(self) -> None:
        self._handles: set[str] = set()

    def is_handle(self, value: str) -> bool:
        return value in self._handles

    def note_page_link(self, link: str) -> None:
        self._handles.update(map(unquote, _TOKEN_PARAMETER.findall(link)))

    def is_worth_reading(self, name: str) -> bool:
        """Whether a stream with a field of this name has to be judged field by field."""
        meaning = meaning_of(name)
        return groups_credentials(name) or (meaning is not None and meaning.kind is not Kind.SIGNATURE)

    def is_key_parameter(self, name: str) -> bool:
        """Whether this parameter of a model call is for its key, whatever the value."""
        meaning = meaning_of(name)
        return meaning is not None and (
            meaning.kind in (Kind.CERTAIN, Kind.BARE) or name.lower() in ("secret", "authorization")
        )

    def parameter(self, name: str, value: str) -> bool:
        meaning = meaning_of(name)
        if meaning is None or self._is_known_data(meaning, value):
            return False
        return is_credential_in_link(meaning, value)

    def field(self, node: Any, step: Any, parent: str, context: FieldContext) -> bool:
        """Whether the string `node[step]` is a credential. `node` is a list or dict under the name `parent`."""
        value = node[step]
        meaning = meaning_at(node, step, parent)
        if meaning is None:
            return False
        if meaning.kind is Kind.HANDLE:
            self._handles.add(value)
            if meaning.noun == "link":
                self.note_page_link(value)
            return False
        if self._is_known_data(meaning, value):
            return False
        if context is FieldContext.USER_DATA:
            return is_unmistakable(meaning, value)
        if not is_credential(meaning, value):
            return False
        if meaning.kind is Kind.BARE and is_data_by_context(meaning.noun, parent, _neighbours(node, step)):
            self._handles.add(value)
            return False
        # A plain word where a model call takes a key is a dummy for a local server.
        return (
            context is FieldContext.OTHER_CALL or meaning.noun == "password" or looks_secret(value) or has_digit(value)
        )

    def _is_known_data(self, meaning: Meaning, value: str) -> bool:
        return meaning.kind in (Kind.BARE, Kind.POSSIBLE) and value in self._handles


def login_tokens(frames: Any) -> Iterator[str]:
    """On a WebSocket a client often logs in with a bare `token`, so there a random one always counts."""
    for path, leaf in leaves(frames):
        if not isinstance(leaf, str):
            continue
        if len(path) <= 2:  # a frame that is not JSON, such as Socket.IO's `40{"token":"..."}`
            yield from filter(looks_random, _TOKEN_FIELD.findall(leaf))
        if path[-1:] == ("token",) and _LOGIN_TOKEN.fullmatch(leaf) and looks_random(leaf):
            yield leaf


def _neighbours(node: Any, step: Any) -> list[str]:
    return [name for name in node if name != step] if isinstance(node, dict) else []


def meaning_at(node: Any, step: Any, parent: str) -> Meaning | None:
    """What the names around `node[step]` say about it. `node` is a list or dict under the name `parent`."""
    return _meaning_of_item(parent) if type(node) is list else _meaning_of_field(node, step, parent)


def _meaning_of_item(list_name: str) -> Meaning | None:
    meaning = meaning_of(list_name)
    # A list under `password` is as often what is wrong with it.
    return meaning._replace(kind=Kind.LIKELY) if meaning and meaning.kind is Kind.CERTAIN else meaning


def _meaning_of_field(node: dict[str, Any], name: str, parent: str) -> Meaning | None:
    meaning = meaning_of(name)
    if meaning is None:
        return Meaning(Kind.POSSIBLE, "key") if groups_credentials(parent) and not describes(name) else None
    if meaning.kind is Kind.VALUE:
        labels = [label for field in _LABELS if type(label := node.get(field)) is str]
        meanings = [found for label in [*labels, parent] if (found := meaning_of(f"{label}_value"))]
        meanings = [found for found in meanings if found.kind is not Kind.HANDLE] or meanings
        return min(meanings, key=lambda found: found.kind.value, default=None)
    if meaning.kind is Kind.BARE:
        # `{"type": "api_key", "key": ...}` and `{"auth": {"token": ...}}` say what sort it is.
        for label in (node.get("type"), parent):
            outer = meaning_of(label) if type(label) is str else None
            if outer and outer.kind in (Kind.CERTAIN, Kind.LIKELY) and "value" not in node:
                return Meaning(outer.kind if label is not parent else Kind.LIKELY, meaning.noun)
    return meaning
