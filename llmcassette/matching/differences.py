"""Where two JSON values differ, and a word-level view of a change in text."""

import difflib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from os.path import commonprefix
from typing import Any

from llmcassette.base.paths import JsonPath
from llmcassette.base.text import printable

_WORD = re.compile(r"\s+|\w{1,60}|[^\w\s]")
_CONTEXT_WORDS = 16  # a space counts as one
_MOST_ALIGNED = 2000  # aligning is quadratic, so a longer change is shown as one replacement
_LONGEST_SHOWN = 160
_MOST_CHANGES = 6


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


def _list_differences(old: list[Any], new: list[Any], path: JsonPath) -> Iterator[Difference]:
    old_ids, new_ids = list(map(_identity, old)), list(map(_identity, new))
    if old_ids == new_ids:
        return
    if sorted(old_ids) == sorted(new_ids):
        yield Difference(path, old, new, reordered=True)
        return
    for kind, old_start, old_end, new_start, new_end in _align(old_ids, new_ids):
        for offset in range(max(old_end - old_start, new_end - new_start) if kind != "equal" else 0):
            at_old, at_new = old_start + offset, new_start + offset
            yield from differences(
                old[at_old] if at_old < old_end else ABSENT,
                new[at_new] if at_new < new_end else ABSENT,
                (*path, at_new if at_new < new_end else at_old),
            )


def _align(old: list[str], new: list[str]) -> list[tuple[str, int, int, int, int]]:
    start = len(commonprefix([old, new]))
    end = len(commonprefix([old[start:][::-1], new[start:][::-1]]))
    old_end, new_end = len(old) - end, len(new) - end
    middle: list[tuple[str, int, int, int, int]] = [("replace", start, old_end, start, new_end)]
    if max(old_end, new_end) - start <= _MOST_ALIGNED:
        matcher = difflib.SequenceMatcher(str.isspace, old[start:old_end], new[start:new_end], autojunk=False)
        middle = [(kind, a + start, b + start, c + start, d + start) for kind, a, b, c, d in matcher.get_opcodes()]
    return [("equal", 0, start, 0, start), *middle, ("equal", old_end, len(old), new_end, len(new))]


def word_diff(old: str, new: str) -> str:
    """One line around what changed, as `... be [-brief-]{+thorough+} and ...`."""
    old_words, new_words = _WORD.findall(old), _WORD.findall(new)
    steps: list[tuple[str, int, int, int, int]] = []
    for step in _align(old_words, new_words):
        # Changes with only a space or a sign between them read better as one.
        if (
            step[0] != "equal"
            and len(steps) > 2
            and steps[-1][2] - steps[-1][1] == 1
            and len(old_words[steps[-1][1]]) == 1
        ):
            steps[-2:] = [("replace", steps[-2][1], step[2], steps[-2][3], step[4])]
        else:
            steps.append(step)
    pieces = []
    for number, (kind, old_start, old_end, new_start, new_end) in enumerate(steps[: 2 * _MOST_CHANGES + 1]):
        words = old_words[old_start:old_end]
        if kind != "equal":
            removed, added = shorten("".join(words)), shorten("".join(new_words[new_start:new_end]))
            pieces.append((f"[-{removed}-]" if removed else "") + (f"{{+{added}+}}" if added else ""))
            continue
        after_change = words[:_CONTEXT_WORDS] if number else []
        before_change = words[-_CONTEXT_WORDS:] if number < len(steps) - 1 else []
        is_long = len(words) > len(after_change) + len(before_change)
        pieces.append("".join([*after_change, "...", *before_change] if is_long else words))
    return printable("".join(pieces)) + (" (and more changes)" if len(steps) > 2 * _MOST_CHANGES + 1 else "")


def shorten(text: str, most: int = _LONGEST_SHOWN) -> str:
    return text if len(text) <= most else f"{text[: most * 2 // 3]}...{text[-most // 3 :]}"


def show(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False, default=lambda content: f"<{len(content):,} bytes>")
    return printable(shorten(text))


def describe(difference: Difference) -> str:
    old, new = difference.old, difference.new
    if difference.reordered:
        return "the same items in another order"
    if isinstance(old, str) and isinstance(new, str):
        return word_diff(old, new)
    if isinstance(old, bytes) and isinstance(new, bytes):
        return f"other bytes ({len(old):,} recorded, {len(new):,} sent)"
    return ("" if old is ABSENT else f"[-{show(old)}-]") + ("" if new is ABSENT else f"{{+{show(new)}+}}")
