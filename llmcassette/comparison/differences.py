"""Where two JSON values differ."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Any

from llmcassette.base.paths import JsonPath
from llmcassette.base.text import printable
from llmcassette.comparison.sequences import gaps
from llmcassette.comparison.words import MORE_EDITS, first_edits, marked_line, word_diff
from llmcassette.matching.canonical import Canonical, property_orders

_LONGEST_SHOWN = 160


class Absent(Enum):
    ABSENT = "absent"


ABSENT = Absent.ABSENT


@dataclass(frozen=True, slots=True)
class Difference:
    path: JsonPath
    old: Any
    new: Any
    reordered: bool = False


def _identity(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=lambda content: hash(content))


def differences(old: Any, new: Any, path: JsonPath = ()) -> Iterator[Difference]:
    """The smallest parts that differ. An item inserted into a list is one difference, not a shift of all after it."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in {**old, **new}:
            yield from differences(old.get(name, ABSENT), new.get(name, ABSENT), (*path, name))
    elif isinstance(old, list) and isinstance(new, list):
        yield from _list_differences(old, new, path)
    elif old != new or isinstance(old, bool) != isinstance(new, bool):
        yield Difference(path, old, new)


def reordered_schemas(old: Canonical, new: Canonical) -> Iterator[Difference]:
    """Each schema that has the same properties in both requests, but in another order."""
    recorded = dict(property_orders(old.body)) if old.keeps_schema_order and new.keeps_schema_order else {}
    for path, names in property_orders(new.body) if recorded else ():
        if names != recorded.get(path, names) and sorted(names) == sorted(recorded[path]):
            yield Difference(path, recorded[path], names, reordered=True)


def _list_differences(old: list[Any], new: list[Any], path: JsonPath) -> Iterator[Difference]:
    old_ids, new_ids = list(map(_identity, old)), list(map(_identity, new))
    if old_ids == new_ids:
        return
    if sorted(old_ids) == sorted(new_ids):
        yield Difference(path, old, new, reordered=True)
        return
    for old_start, old_end, new_start, new_end in gaps(old_ids, new_ids, run=1):
        for offset in range(max(old_end - old_start, new_end - new_start)):
            at_old, at_new = old_start + offset, new_start + offset
            yield from differences(
                old[at_old] if at_old < old_end else ABSENT,
                new[at_new] if at_new < new_end else ABSENT,
                (*path, at_new if at_new < new_end else at_old),
            )


def shorten(text: str, most: int = _LONGEST_SHOWN) -> str:
    return text if len(text) <= most else f"{text[: most * 2 // 3]}...{text[-most // 3 :]}"


def show(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False, default=lambda content: f"<{len(content):,} bytes>")
    return printable(shorten(text))


def describe(difference: Difference) -> str:
    old, new = difference.old, difference.new
    if difference.reordered:
        are_names = difference.path[-1:] == ("properties",)
        return "the same items in another order" + (f", [-{show(old)}-]{{+{show(new)}+}}" if are_names else "")
    if isinstance(old, str) and isinstance(new, str):
        if difference.path[-1:] == ("model",):  # a name is read whole
            return f"[-{printable(shorten(old))}-]{{+{printable(shorten(new))}+}}"
        old, new, has_more = first_edits(old, new)
        line = marked_line(word_diff(old, new))
        return line.removesuffix(MORE_EDITS) + MORE_EDITS if has_more else line
    if isinstance(old, bytes) and isinstance(new, bytes):
        return f"other bytes ({len(old):,} recorded, {len(new):,} sent)"
    return ("" if old is ABSENT else f"[-{show(old)}-]") + ("" if new is ABSENT else f"{{+{show(new)}+}}")
