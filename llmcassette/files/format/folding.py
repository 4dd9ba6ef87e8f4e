"""Streams as templates and lists of values, so that the answer reads as text and the envelope is stored once.

This knows no provider. Events are cut at their quotes; those with the same field names share a template.
"""

import json
import re
from collections.abc import Sequence
from itertools import accumulate, chain, groupby, islice, pairwise, repeat
from json.encoder import encode_basestring
from os.path import commonprefix
from typing import Any

from llmcassette.base.bodies import compact_json
from llmcassette.base.streams import Column, Group, Stream, group_events, sse_separator
from llmcassette.files.format.directives import NoiseLine, has_surrogate
from llmcassette.files.format.limits import Budget
from llmcassette.providers.fields import CLOCK_FIELDS, ID_FIELDS, NOISE_FIELDS

_HOLE = re.compile(r"\{\{([\w.]+)\}\}")
_ID_OR_NUMBER = re.compile(r'"(\w+)": ?(?:"([\w+/=.:-]{8,})"|([1-9][0-9]{8,18})(?=[,}]))')
_UNICODE_ESCAPE = re.compile(r"(?:\\u[0-9a-f]{4})+")
_NEEDS_JSON_ESCAPE = re.compile(r'["\\\x00-\x1f]')
_SMALLEST_ECHO = 100
_EVENT_OVERHEAD = 64  # what an empty event costs in memory


def fold(stream: Stream, noise: NoiseLine, request: Any) -> dict[str, Any]:
    """The stored form of a stream. Call this before anything else adds to `noise`."""
    whole = "".join(stream.events)
    noise.reserved.update(_HOLE.findall(whole) if "{{" in whole else ())
    separator = _separator_of(stream)
    events, tail = stream.events, ""
    if not events[-1].endswith(separator):
        events, tail = events[:-1], events[-1]
    if not all(map(str.endswith, events, repeat(separator))):
        events, separator, tail = stream.events, "", ""
    head = {"framing": stream.framing, **({"separator": separator} if separator else {})}
    end = {"tail": tail} if tail else {}
    if not any(name.startswith("request.") for name in noise.reserved):
        shortened = events
        for name, text in _echoes(request, whole).items():
            shortened = [event.replace(text, f"{{{{{name}}}}}") for event in shortened]
        groups = stream.groups() if shortened is stream.events else group_events(shortened)
        folded = {**head, **_fold_groups(groups, separator, noise), **end}
        if unfold(folded, noise.values, request, Budget()).events == stream.events:
            return folded
    return {**head, "events": [event.removesuffix(separator) for event in events], "verbatim": True, **end}


def _separator_of(stream: Stream) -> str:
    if stream.framing == "sse":
        return sse_separator(stream.events[0])
    return "\n" if stream.framing == "lines" else ""


def _echoes(request: Any, whole: str) -> dict[str, str]:
    """The long fields of the request that the stream repeats, by the name of their hole."""
    fields = request.items() if type(request) is dict else ()
    texts = {
        f"request.{name}": compact_json(value)
        for name, value in fields
        if name.isidentifier() and f'"{name}":' in whole
    }
    return {name: text for name, text in texts.items() if len(text) >= _SMALLEST_ECHO and text in whole}


def _fold_groups(groups: list[Group], separator: str, noise: NoiseLine) -> dict[str, Any]:
    hole_names: set[str] = set()
    entries: list[Any] = []
    for members, (*columns, last) in groups:
        bare = (
            last.removesuffix(separator)
            if isinstance(last, str)
            else tuple(one.removesuffix(separator) for one in last)
        )
        template = _template([*columns, bare], len(members), noise.reserved, hole_names)
        entries.append(template if len(members) > 1 else template["template"])
    noise.reserved |= hole_names
    for index, entry in enumerate(entries):
        if isinstance(entry, str):
            entries[index] = _hoist(entry, noise)
        else:
            entry["template"] = _hoist(entry["template"], noise)
    if all(members[-1] - members[0] == len(members) - 1 for members, _ in groups):
        return {"events": entries}
    entry_of = {member: number for number, (members, _) in enumerate(groups, 1) for member in members}
    runs = [(number, len(list(run))) for number, run in groupby(map(entry_of.get, range(len(entry_of))))]
    return {"events": entries, "order": " ".join(f"{number}x{n}" if n > 1 else str(number) for number, n in runs)}


def _template(columns: list[Column], times: int, reserved: set[str], hole_names: set[str]) -> dict[str, Any]:
    first = [column if isinstance(column, str) else column[0] for column in columns]
    pieces = list(first)
    values: dict[str, Any] = {}
    for at, column in enumerate(columns):
        if isinstance(column, str):
            continue
        is_string = at % 2 == 1
        field = first[at - 2] if is_string and at > 1 else first[at - 1] if at else "line"
        name = stem = field if field.isidentifier() and field.isascii() and len(field) < 40 else "value"
        suffix = 1
        while name in values or name in reserved:
            suffix += 1
            name = f"{stem}_{suffix}"
        before, after, values[name] = (
            ("", "", (field in NOISE_FIELDS and _listed(column)) or _strings(column))
            if is_string
            else _between_strings(column)
        )
        pieces[at] = f"{before}{{{{{name}}}}}{after}"
    hole_names.update(values)
    return {"template": '"'.join(pieces), "times": times, **({"values": values} if values else {})}


def _between_strings(column: Sequence[str]) -> tuple[str, str, dict[str, Any]]:
    before = commonprefix(column).rstrip("0123456789{")
    after = commonprefix([piece[len(before) :][::-1] for piece in column])[::-1].lstrip("0123456789")
    middles = [piece[len(before) : len(piece) - len(after)] for piece in column]
    if middles[0].isascii() and middles[0].isdigit() and len(middles[0]) < 19:
        start = int(middles[0])
        if middles == list(map(str, range(start, start + len(middles)))):
            return before, after, {"counts_from": start}
    return before, after, (len(column[0]) < 100 and _listed(middles)) or _joined(middles) | {"verbatim": True}


def _listed(column: Sequence[str]) -> dict[str, Any] | None:
    text = "|".join(column)
    if "*" in text or text.count("|") >= len(column) or has_surrogate(text):
        return None
    if len(set(column)) * 2 < len(column):
        runs = ((value, len(list(run))) for value, run in groupby(column))
        text = "|".join(value if times == 1 else f"{value}*{times}" for value, times in runs)
    return {"each": text}


def _strings(column: Sequence[str]) -> dict[str, Any]:
    stored = _joined(column)
    if "\\" in stored["text"]:
        try:
            decoded = _joined(json.loads('["' + '","'.join(column) + '"]'))
            escaped = "".join(
                sorted(
                    {
                        char
                        for run in _UNICODE_ESCAPE.findall(stored["text"])
                        for char in json.loads(f'"{run}"')
                        if char >= " "
                    }
                )
            )
        except ValueError:
            return stored | {"verbatim": True}
        decoded |= {"escaped": escaped} if escaped else {}
        if not has_surrogate(decoded["text"] + escaped) and _unfold_values(decoded, len(column)) == list(column):
            return decoded
    return stored | {"verbatim": True} if _NEEDS_JSON_ESCAPE.search(stored["text"]) else stored


def _joined(values: Sequence[str]) -> dict[str, Any]:
    return {"text": "".join(values), "cuts": " ".join(map(str, map(len, values)))}


def _hoist(event: str, noise: NoiseLine) -> str:
    def to_hole(found: re.Match[str]) -> str:
        if found[1] not in ID_FIELDS and found[1] not in CLOCK_FIELDS:
            return found[0]
        group = 2 if found[2] else 3
        name = noise.add(found[1], found[2] or int(found[3]))
        return f"{event[found.start() : found.start(group)]}{{{{{name}}}}}{event[found.end(group) : found.end()]}"

    return _ID_OR_NUMBER.sub(to_hole, event)


def unfold(folded: dict[str, Any], noise: dict[str, Any], request: Any, budget: Budget) -> Stream:
    """The stream that `fold` stored. Raises ValueError if its parts do not fit together."""
    separator = folded.get("separator", "")

    def constant(name: str) -> str:
        field = name.removeprefix("request.")
        if name in noise:
            text = str(noise[name])
        elif field != name and isinstance(request, dict) and field in request:
            text = compact_json(request[field])
        else:
            return f"{{{{{name}}}}}"
        budget.spend(len(text))
        return text

    def fill(text: str) -> str:
        return text if folded.get("verbatim") or "{{" not in text else _HOLE.sub(lambda hole: constant(hole[1]), text)

    groups = []
    for entry in folded["events"]:
        if isinstance(entry, str):
            groups.append([fill(entry) + separator])
            continue
        times, values = entry["times"], entry.get("values", {})
        budget.spend(times * _EVENT_OVERHEAD)
        columns: list[Any] = []
        literal = ""
        for at, part in enumerate(_HOLE.split(entry["template"] + separator)):
            if at % 2 and part in values:
                budget.spend(times * (len(literal) + len(str(values[part].get("counts_from", "")))))
                column = _unfold_values(values[part], times)
                budget.spend(times + sum(map(len, column)))
                columns += [repeat(literal, times), column]
                literal = ""
            else:
                literal += constant(part) if at % 2 else part
        budget.spend(times * len(literal))
        groups.append(list(map("".join, zip(*columns, repeat(literal, times), strict=True))))
    events = _interleave(groups, folded["order"]) if folded.get("order") else list(chain.from_iterable(groups))
    return Stream(folded["framing"], [*events, folded["tail"]] if folded.get("tail") else events)


def _unfold_values(stored: dict[str, Any], times: int) -> list[str]:
    if "counts_from" in stored:
        return list(map(str, range(stored["counts_from"], stored["counts_from"] + times)))
    if "each" in stored:
        return _unlist(stored["each"], times)
    text = stored["text"]
    ends = list(accumulate(map(int, stored["cuts"].split()), initial=0))
    if len(ends) != times + 1 or ends[-1] != len(text):
        raise ValueError(
            f"a stream's cuts make {len(ends) - 1:,} pieces of {ends[-1]:,} characters in all, "
            f"but it has {times:,} events and {len(text):,} characters"
        )
    values = [text[start:end] for start, end in pairwise(ends)]
    if stored.get("verbatim"):
        return values
    if _NEEDS_JSON_ESCAPE.search(text):
        values = [encode_basestring(value)[1:-1] for value in values]
    if escaped := stored.get("escaped"):
        table = {ord(char): _unicode_escape(char) for char in escaped}
        values = [value.translate(table) for value in values]
    return values


def _unlist(each: str, times: int) -> list[str]:
    values = each.split("|")
    if "*" in each:
        runs = [(value, int(count or 1)) for value, _, count in (entry.partition("*") for entry in values)]
        values = (
            [value for value, count in runs for _ in range(count)]
            if sum(abs(count) for _, count in runs) == times
            else []
        )
    if len(values) != times:
        raise ValueError(f"a stream's list of values does not have one for each of its {times:,} events")
    return values


def _unicode_escape(char: str) -> str:
    return f"\\u{ord(char):04x}" if ord(char) <= 0xFFFF else json.dumps(char)[1:-1]


def _interleave(groups: list[list[str]], order: str) -> list[str]:
    remaining = dict(enumerate(map(iter, groups), 1))
    events: list[str] = []
    total = sum(map(len, groups))
    for run in order.split():
        number, _, times = run.partition("x")
        events += islice(remaining.get(int(number), ()), min(int(times or 1), total))
    if len(events) != total:
        raise ValueError("a stream's order leaves out some of its events")
    return events
