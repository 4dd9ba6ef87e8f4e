"""A stream's events cut at their quotes and set in columns, so that what they repeat is looked at once."""

import re
from itertools import repeat
from operator import itemgetter
from os.path import commonprefix
from typing import Any, NamedTuple, TypeAlias

# One piece of each event of a group; a single text where they all have the same.
Column: TypeAlias = str | tuple[str, ...]

_BEFORE_A_FIELD = re.compile(r'(?:[^"\\]*+"[^"\\]*+")+[^"\\]*, ?(?=")')
_NO_DIGITS = str.maketrans("", "", "0123456789")


class Group(NamedTuple):
    """Events with the same opening, field names and event type."""

    members: list[int]  # their places in the stream
    columns: list[Column]  # even ones are punctuation and numbers; odd ones the insides of strings, still escaped


def group_events(events: list[str]) -> list[Group]:
    """In the order of their first events."""
    envelope = _envelope(events)
    rests = map(str.removeprefix, events, repeat(envelope))
    rows = [_cut_at_quotes(rest) if "\\" in rest else rest.split('"') for rest in rests]
    groups = [Group(members, _columns([rows[member] for member in members])) for members in sorted(_alike(rows))]
    for _, columns in groups if envelope else ():
        if len(columns) > 1:
            columns[:1] = envelope.split('"')
    return groups


def _envelope(events: list[str]) -> str:
    """The fields that open every event with any fields, often most of its text. They need cutting only once."""
    common = commonprefix([event for event in events if '"' in event])
    found = _BEFORE_A_FIELD.match(common)
    return found[0] if found else ""


def pieces_of(column: Column, times: int) -> tuple[str, ...]:
    return (column,) * times if isinstance(column, str) else column


def _columns(rows: list[list[str]]) -> list[Column]:
    if len(rows) == 1:
        return list(rows[0])
    return [column[0] if column.count(column[0]) == len(rows) else column for column in zip(*rows, strict=True)]


def _cut_at_quotes(event: str) -> list[str]:
    pieces: list[str] = []
    is_escaped = False
    for piece in event.split('"'):
        if is_escaped:
            pieces[-1] += '"' + piece
        else:
            pieces.append(piece)
        is_escaped = piece[-1:] == "\\" and (len(piece) - len(piece.rstrip("\\"))) % 2 == 1
    return pieces


def _alike(rows: list[list[str]]) -> list[list[int]]:
    by_outline: dict[tuple[int, str, str], list[int]] = {}
    for index, row in enumerate(rows):
        by_outline.setdefault((len(row), row[0], row[3] if len(row) > 3 and row[1] == "type" else ""), []).append(index)
    merged: dict[tuple[int, str, str], list[int]] = {}
    for (length, opening, kind), members in by_outline.items():  # an SSE `id:` line counts up
        merged.setdefault((length, opening.translate(_NO_DIGITS) if length > 1 else opening, kind), []).extend(members)
    groups: list[list[int]] = []
    for members in merged.values():
        first = rows[members[0]]
        names = [at for at in range(1, len(first) - 1, 2) if first[at + 1][:1] == ":" or first[at - 2] == "type"]
        by_names: dict[Any, list[int]] = {}
        pick = itemgetter(*names) if names else len
        for member in sorted(members):
            by_names.setdefault(pick(rows[member]), []).append(member)
        groups += by_names.values()
    return groups
