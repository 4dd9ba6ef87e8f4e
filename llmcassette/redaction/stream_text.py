"""Finding and replacing text that a stream delivers in pieces over several events."""

import json
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable
from itertools import accumulate
from operator import itemgetter
from typing import TypeAlias

from llmcassette.base.spans import Span, splice
from llmcassette.base.streams import Column, Stream, pieces_of
from llmcassette.providers.fields import INDEX_FIELDS

_Values: TypeAlias = tuple[list[int], Column]  # some events, and what one field holds in them
Fields: TypeAlias = dict[str, list[_Values]]

_STRING_FIELD = re.compile(r'"([\w-]+)": ?"([^"\\]*(?:\\.[^"\\]*)*)"')
_PLAIN_DATA = re.compile(r"^(data): ?(?![ {])([^\r\n]*)", re.MULTILINE)
_COLONS = frozenset([":", ": "])
_LATER_INDEX = re.compile(r'": ?[1-9]\d?[,}]')
_INDEX = re.compile(rf'"(?:{"|".join(INDEX_FIELDS)})": ?(\d+)')
_BASE64_STRING = re.compile(r'"[A-Za-z0-9+/_=-]{200,}"')


def rewrite_fields_named(json_text: str, rewrite: Callable[[str, str], str]) -> str:
    """`json_text` with each string field's value replaced by what `rewrite` makes of its name and value."""
    spans = []
    for field in _STRING_FIELD.finditer(json_text):
        value = _decoded(field[2])
        if (rewritten := rewrite(field[1], value)) != value:
            spans.append((*field.span(2), json.dumps(rewritten)[1:-1]))
    return splice(json_text, spans)


def rewrite_stream(stream: Stream, fields: Fields, find: Callable[[str], list[Span]]) -> Stream:
    """`stream` with what `find` finds replaced, or itself if that is nothing. `fields` come from `fields_of`."""
    # Events mostly repeat each other, so each distinct piece is searched once.
    columns = [column for _, group in stream.groups() for column in group]
    distinct = {one for one in columns if type(one) is str}.union(*[one for one in columns if type(one) is tuple])
    pieces = '"'.join(sorted(distinct))
    events = stream.events
    interleaves = _LATER_INDEX.search(pieces) and len(set(_INDEX.findall("".join(events)))) > 1
    if interleaves:
        events = _rewrite_fields(events, find, by_index=True)
    if events != stream.events or any(map(find, _run_together(stream, fields, frozenset()))):
        events = _rewrite_fields(events, find, by_index=not interleaves)
    if find(pieces):
        events = [splice(event, _outside_base64(event, find(event))) for event in events]
    return stream if events == stream.events else Stream(stream.framing, events)


def joined_fields(stream: Stream, skip: frozenset[str] = frozenset()) -> list[str]:
    """For each field name in a stream, all its string values run together."""
    return _run_together(stream, fields_of(stream)[0], skip)


def _run_together(stream: Stream, by_name: Fields, skip: frozenset[str]) -> list[str]:
    if not by_name:
        return [_decoded("".join(value for _, value in _PLAIN_DATA.findall("".join(stream.events))))]
    return [_decoded(_joined(parts)) for name, parts in by_name.items() if name not in skip]


def fields_of(stream: Stream) -> tuple[Fields, set[str]]:
    """The fields that hold a string, and the names of those that hold a list or an object."""
    by_name: Fields = defaultdict(list)
    containers: set[str] = set()
    for members, columns in stream.groups():
        for at in range(1, len(columns)):
            colons = columns[at]
            if type(colons) is str and colons[:1] != ":":
                continue
            names, is_last = columns[at - 1], at + 1 == len(columns)
            if (colons if type(colons) is str else colons[0]).startswith((":[", ": [", ":{", ": {")):
                containers.update(pieces_of(names, 1))
            if type(colons) is str and type(names) is str:
                if colons in _COLONS and not is_last:
                    by_name[names].append((members, columns[at + 1]))
            elif not is_last and not _COLONS.isdisjoint(pieces_of(colons, 1)):  # a string in only some of these events
                spread = (pieces_of(column, len(members)) for column in (names, colons, columns[at + 1]))
                for member, name, colon, value in zip(members, *spread, strict=True):
                    if colon in _COLONS:
                        by_name[name].append(([member], value))
    return by_name, containers


def _joined(parts: list[_Values]) -> str:
    first = parts[0][1]
    if len(parts) == 1 and type(first) is tuple:
        return "".join(first)
    # An id that every event repeats is searched once. Run together, its copies would look like one long key.
    if isinstance(first, str) and len(first) >= 8 and all(values == first for _, values in parts):
        return first
    placed = [pair for members, values in parts for pair in zip(members, pieces_of(values, len(members)), strict=True)]
    return "".join([value for _, value in sorted(placed, key=itemgetter(0))])


def indexes_in(event: str) -> list[str]:
    """Which of several parallel answers or tool calls the event belongs to."""
    return _INDEX.findall(event)


def _outside_base64(event: str, spans: list[Span]) -> list[Span]:
    """Drops the spans inside long base64 strings, where a key's shape can occur by chance."""
    encoded = [found.span() for found in _BASE64_STRING.finditer(event)] if spans else []
    return [span for span in spans if not any(low + 1 < span[0] < high for low, high in encoded)]


def _decoded(escaped: str) -> str:
    if "\\" not in escaped:
        return escaped
    try:
        return str(json.loads(f'"{escaped}"'))
    except ValueError:
        return escaped


def _rewrite_fields(events: list[str], find: Callable[[str], list[Span]], *, by_index: bool) -> list[str]:
    # Parallel choices and tool calls interleave, so their pieces are joined separately, by field name and index.
    lanes: dict[tuple[str, ...], list[tuple[int, re.Match[str]]]] = {}
    for number, event in enumerate(events):
        indices = indexes_in(event) if by_index else []
        for field in list(_STRING_FIELD.finditer(event)) or _PLAIN_DATA.finditer(event):
            lanes.setdefault((field[1], *indices), []).append((number, field))
    edits: dict[int, list[Span]] = {}
    for fields in lanes.values():
        pieces = [_decoded(field[2]) for _, field in fields]
        is_repeated = len(pieces[0]) >= 8 and pieces.count(pieces[0]) == len(pieces)
        if not (spans := find(pieces[0] if is_repeated else "".join(pieces))):
            continue
        rewritten = [splice(pieces[0], spans)] * len(pieces) if is_repeated else splice_pieces(pieces, spans)
        for (number, field), old, new in zip(fields, pieces, rewritten, strict=True):
            if new != old:
                escaped = json.dumps(new)[1:-1] if field.re is _STRING_FIELD else new
                edits.setdefault(number, []).append((*field.span(2), escaped))
    return [splice(event, sorted(edits[number])) if number in edits else event for number, event in enumerate(events)]


def splice_pieces(pieces: list[str], spans: list[Span]) -> list[str]:
    """The piece where a span starts gets its replacement, and the later pieces lose their part of it."""
    starts = list(accumulate(map(len, pieces), initial=0))
    cuts: dict[int, list[Span]] = {}
    for start, end, replacement in spans:
        first = at = bisect_right(starts, start) - 1
        while starts[at] < end:
            cut = (
                max(start - starts[at], 0),
                min(end, starts[at + 1]) - starts[at],
                replacement if at == first else "",
            )
            cuts.setdefault(at, []).append(cut)
            at += 1
    return [splice(piece, cuts[at]) if at in cuts else piece for at, piece in enumerate(pieces)]
