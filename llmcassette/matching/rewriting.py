"""Replacing parts of the texts in a body, each text as the application will read it.

Redaction searches a stream in every way in which a secret could lie in it, and may take too much. Here a text is
searched once, and whole: the deltas that an application joins are joined, and nothing else is.
"""

import json
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

from llmcassette.base.paths import JsonPath
from llmcassette.base.spans import Span, splice
from llmcassette.base.streams import Stream
from llmcassette.providers.events import Event
from llmcassette.providers.fields import (
    MAYBE_USER_DATA,
    PIECE_FIELDS,
    SEALED_FIELDS,
    has_own_index,
    holds_user_data,
    part_of,
)
from llmcassette.providers.json_lookup import parse_json
from llmcassette.redaction.secrets import is_base64
from llmcassette.redaction.stream_text import splice_pieces

Find: TypeAlias = Callable[[str], list[Span]]


def rewritten(body: Any, find: Find, *, is_users: bool) -> Any:
    """A copy of `body` with what `find` finds replaced. With `is_users`, no field's name has a meaning."""
    rewriter = _Rewriter(find)
    return rewriter.stream(body) if isinstance(body, Stream) else rewriter.value(body, None, is_users)


class _Rewriter:
    def __init__(self, find: Find) -> None:
        # The events of a stream mostly repeat each other.
        self._find = cache(lambda text: [] if is_base64(text) else find(text))
        # By the text that they add up to, where the deltas lie: each in an object or a list, under a key.
        self._deltas: dict[JsonPath, list[tuple[Any, str | int]]] = defaultdict(list)

    def stream(self, stream: Stream) -> Stream:
        events = list(map(Event, stream.events))
        for event in events:
            if event.values and isinstance(event.values[0], str):
                self._deltas[()].append((event.values, 0))
            else:
                event.values = [self.value(one, (), is_users=False) for one in event.values]
        for places in self._deltas.values():
            pieces = [holder[key] for holder, key in places]
            if spans := self._find("".join(pieces)):
                for (holder, key), piece in zip(places, splice_pieces(pieces, spans), strict=True):
                    holder[key] = piece
        # An event with no object, such as a frame of plain text, is a text of its own.
        return Stream(stream.framing, [str(one) if one.values else self._text(str(one)) for one in events])

    def value(self, node: Any, path: JsonPath | None, is_users: bool, name: str = "") -> Any:
        """`path` is None where there are no deltas. `name` is that of the user's field that holds `node`."""
        if isinstance(node, dict):
            return self._object(node, path, is_users)
        if isinstance(node, list):
            return [
                self.value(item, path if path is None or has_own_index(item) else (*path, at), is_users)
                for at, item in enumerate(node)
            ]
        if type(node) is str:
            return self._text(node, name)
        if type(node) in (int, float) and is_users:  # a tool may take an id or a time as a number
            number = parse_json(self._text(json.dumps(node), name))
            return number if type(number) in (int, float) else node
        return node

    def _object(self, node: dict[str, Any], path: JsonPath | None, is_users: bool) -> Any:
        copy = type(node)()
        if is_users:
            copy.update((self._text(name), self.value(child, None, is_users, name)) for name, child in node.items())
            return copy
        path = path if path is None else path + part_of(node)
        for name, child in node.items():
            below = path if path is None else (*path, name)
            if name in SEALED_FIELDS:
                copy[name] = child
            elif below and type(child) is str and name in PIECE_FIELDS:
                copy[name] = child
                self._deltas[below].append((copy, name))
            else:
                copy[name] = self.value(child, below, name in MAYBE_USER_DATA and holds_user_data(node, name))
        return copy

    def _text(self, text: str, name: str = "") -> str:
        """A field's name is searched with its value, since it says what a short one is."""
        lead = f"{name}: " if name and not is_base64(text) else ""
        spans = [span for span in self._find(lead + text) if span[0] >= len(lead)]
        return splice(lead + text, spans)[len(lead) :] if spans else text
