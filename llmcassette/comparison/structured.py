"""Structured output: its shape, numbers, booleans and labels are behaviour, and its free text is wording."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from llmcassette.base.bodies import too_deep
from llmcassette.base.paths import JsonPath, format_path, leaves
from llmcassette.comparison.changes import WHOLE_ANSWER, Aspect, Change, Kind
from llmcassette.comparison.choices import are_labels
from llmcassette.comparison.differences import ABSENT, Difference, differences

_FENCED = re.compile(r"```\w*\s(.*)```", re.DOTALL)
_START_OF_JSON = re.compile(r"(?:^|\n|</?\w+>)[ \t]*(?=[{\[])|: (?=\{)")
_MORE_JSON = tuple(",{}[]")
_MOST_STARTS = 20  # each costs a parse


@dataclass(frozen=True, slots=True)
class Structured:
    value: Any
    is_fenced: bool
    prose: str = ""  # what stands around it

    @property
    def format(self) -> str:
        return "JSON in a code fence" if self.is_fenced else "bare JSON"


def parse_structured(text: str) -> Structured | None:
    fenced = _FENCED.fullmatch(text.strip())
    value = _parsed(fenced[1] if fenced else text)
    return _embedded(text) if value is ABSENT else Structured(value, bool(fenced))


def _parsed(text: str) -> Any:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return ABSENT
    return ABSENT if isinstance(value, str) or (isinstance(value, dict | list) and too_deep(value)) else value


def _embedded(text: str) -> Structured | None:
    """JSON as applications pick it out of an answer: from code fences, line by line, or from between prose."""
    parts = text.split("```")
    blocks = {at: _parsed(re.sub("^[A-Za-z]+", "", parts[at])) for at in range(1, len(parts) - 1, 2)}
    if found := {at: value for at, value in blocks.items() if isinstance(value, dict | list)}:
        values = list(found.values())
        prose = "".join(part for at, part in enumerate(parts) if at not in found)
        return Structured(values if values[1:] else values[0], True, prose.strip())
    lines = [line for line in text.split("\n") if line.strip()]
    if lines and all(isinstance(_parsed(line), dict) for line in lines):
        return Structured(list(map(_parsed, lines)), False)
    for start in islice(_START_OF_JSON.finditer(text), _MOST_STARTS):
        try:
            value, end = json.JSONDecoder().raw_decode(text, start.end())
        except (ValueError, RecursionError):
            continue
        before, after = text[: start.end()].strip(), text[end:].strip()
        # Not a citation such as `[1]`, nor a part of larger JSON that is broken.
        stands_alone = not after or (_holds_objects(value) and not after.startswith(_MORE_JSON))
        if stands_alone and not too_deep(value):
            return Structured(value, False, f"{before} {after}".strip())
    return None


def _holds_objects(value: Any) -> bool:
    return bool(value) and (isinstance(value, dict) or isinstance(value[0], dict))


def structured_changes(name: str, old: Any, new: Any, schemas: list[Any]) -> Iterator[Change]:
    labels = labels_in(schemas)
    for one in _by_position(old, new, ()):
        aspect = aspect_of(one, labels)
        kind = Kind.WORDING if aspect is Aspect.PROSE else Kind.BEHAVIOUR
        subject = f"{name} {format_path(one.path)}".strip()
        yield Change(kind, subject, one.old, one.new, aspect, one.path or WHOLE_ANSWER)


def labels_in(schemas: list[Any]) -> set[Any]:
    return {leaf for path, leaf in leaves(schemas) if "enum" in path[-2:] or "const" in path[-1:]}


def _by_position(old: Any, new: Any, path: JsonPath) -> Iterator[Difference]:
    """Lists of one length have one shape, even if an item that was kept has moved."""
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, (was, now) in enumerate(zip(old, new, strict=True)):
            yield from _by_position(was, now, (*path, index))
    elif isinstance(old, dict) and isinstance(new, dict):
        for name in {**old, **new}:
            yield from _by_position(old.get(name, ABSENT), new.get(name, ABSENT), (*path, name))
    else:
        yield from differences(old, new, path)


def aspect_of(difference: Difference, labels: set[Any]) -> Aspect:
    values = (difference.old, difference.new)
    kinds = set(map(type, values))
    if kinds <= {int, float}:
        return Aspect.NUMBER
    if kinds == {str}:
        is_prose = all(text.strip() and text not in labels for text in values) and not are_labels(*values)
        return Aspect.PROSE if is_prose else Aspect.LABEL
    return Aspect.LABEL if kinds == {bool} else Aspect.SHAPE
