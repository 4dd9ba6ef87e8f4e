"""Replacing parts of a text, and finding the way back from the result to the original."""

import re
from bisect import bisect_right
from collections.abc import Callable
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple, TypeAlias

Span: TypeAlias = tuple[int, int, str]  # start, end, replacement


def splice(text: str, spans: list[Span]) -> str:
    """`spans` are in order, and do not overlap."""
    pieces, done = [], 0
    for start, end, replacement in spans:
        pieces += [text[done:start], replacement]
        done = end
    return "".join([*pieces, text[done:]])


class _Origin(NamedTuple):
    source: "TracedText"
    pattern: re.Pattern[str]
    replacement_for: Callable[[str], str]


class TracedText:
    """A text that knows, after any number of rewritings, where each of its positions was in the original."""

    def __init__(self, text: str, origin: _Origin | None = None) -> None:
        self.text = text
        self._origin = origin

    def rewritten(self, pattern: re.Pattern[str], replacement_for: Callable[[str], str]) -> "TracedText":
        text = pattern.sub(lambda found: replacement_for(found[0]), self.text)
        return TracedText(text, _Origin(self, pattern, replacement_for))

    def in_original(self, position: int) -> int:
        if self._origin is None:
            return position
        here, there = self._ends[bisect_right(self._ends, position, key=itemgetter(0)) - 1]
        return self._origin.source.in_original(position - here + there)

    @cached_property
    def _ends(self) -> list[tuple[int, int]]:
        """Where each replacement ends, in this text and in its source. Most texts are never asked."""
        assert self._origin is not None
        source, pattern, replacement_for = self._origin
        ends = [(0, 0)]
        for found in pattern.finditer(source.text):
            here, there = ends[-1]
            ends.append((here + found.start() - there + len(replacement_for(found[0])), found.end()))
        return ends
