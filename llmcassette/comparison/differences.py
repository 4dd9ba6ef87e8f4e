"""Where two sequences, two texts or two JSON values differ.

Each builds on the one before. The time grows with their length, and not with its square. A change in text comes word by
word, in pieces that each output format marks up in its own way.
"""

import difflib
import json
import re
from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterator, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import dataclass
from enum import Enum
from itertools import zip_longest
from typing import Any, Literal, NamedTuple, TypeVar

from llmcassette.base.paths import JsonPath
from llmcassette.base.text import printable
from llmcassette.matching.canonical import Canonical, property_orders

_Item = TypeVar("_Item")

_MOST_COMPARED = 150**2  # pairs of items; difflib's time is quadratic
_LONG = 40

MORE_EDITS = " ... and more edits"

_TOKEN = re.compile(r"\s+|[^\W\u3040-\u30ff\u3400-\u9fff]{1,60}|.", re.DOTALL)
_BACK_IN_STEP = 10  # tokens, where a space is one
_CONTEXT = 50  # characters on each side of an edit
_LONGEST_EDIT = 400
_MOST_EDITS = 12
_REWRITTEN = 0.7  # the share of tokens that changed
_LONGEST_COMPARED = 100_000  # characters, where someone waits for a message
_LONGEST_STRETCH = 20_000
_MARGIN = 200
_MARKS = {"same": "{}", "removed": "[-{}-]", "added": "{{+{}+}}", "omitted": "{}"}

_LONGEST_SHOWN = 160


class Gap(NamedTuple):
    """`old[old_start:old_end]` became `new[new_start:new_end]`."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


def gaps(old: Sequence[Hashable], new: Sequence[Hashable], *, run: int) -> Iterator[Gap]:
    """Where the two differ. After a difference, they are back in step at the nearest `run` equal items."""
    old_end, new_end = len(old), len(new)
    while old_end and new_end and old[old_end - 1] == new[new_end - 1]:
        old_end, new_end = old_end - 1, new_end - 1
    old, new = tuple(old[:old_end]), tuple(new[:new_end])
    at_old = at_new = 0
    while at_old < old_end or at_new < new_end:
        if at_old < old_end and at_new < new_end and old[at_old] == new[at_new]:
            at_old, at_new = at_old + 1, at_new + 1
            continue
        next_old, next_new = _back_in_step(old, new, at_old, at_new, run)
        yield from _refined(old, new, Gap(at_old, next_old, at_new, next_new))
        at_old, at_new = next_old, next_new


def _back_in_step(
    old: tuple[Hashable, ...], new: tuple[Hashable, ...], at_old: int, at_new: int, run: int
) -> tuple[int, int]:
    seen_in_old: dict[Hashable, int] = {}
    seen_in_new: dict[Hashable, int] = {}
    for ahead in range(max(len(old) - at_old, len(new) - at_new) - run + 1):
        in_old, in_new = old[at_old + ahead : at_old + ahead + run], new[at_new + ahead : at_new + ahead + run]
        seen_in_old.setdefault(in_old, at_old + ahead)
        seen_in_new.setdefault(in_new, at_new + ahead)
        for common in (in_old, in_new):
            if len(common) == run and common in seen_in_old and common in seen_in_new:
                return seen_in_old[common], seen_in_new[common]
    return len(old), len(new)


def _refined(old: Sequence[Hashable], new: Sequence[Hashable], gap: Gap) -> Iterator[Gap]:
    was, now = old[gap.old_start : gap.old_end], new[gap.new_start : gap.new_end]
    if not 1 < len(was) * len(now) <= _MOST_COMPARED or _have_little_in_common(was, now):
        yield gap
        return
    for kind, a, b, c, d in difflib.SequenceMatcher(lambda item: item == " ", was, now, autojunk=False).get_opcodes():
        if kind != "equal":
            yield Gap(gap.old_start + a, gap.old_start + b, gap.new_start + c, gap.new_start + d)


def _have_little_in_common(old: Sequence[Hashable], new: Sequence[Hashable]) -> bool:
    """A quick look, which spares comparing two long passages that would only match by chance."""
    was, now = (set(zip(side, side[1:], side[2:], strict=False)) for side in (old, new))
    fewest = min(len(was), len(now))
    return fewest > _LONG and len(was & now) < fewest / 3


def likeness(one: AbstractSet[str], other: AbstractSet[str]) -> float:
    """From 0 with nothing in common to 1 for the same items."""
    return 2 * len(one & other) / (len(one) + len(other)) if one or other else 0


def align(
    old: Sequence[_Item], new: Sequence[_Item], *traits: Callable[[_Item], Hashable]
) -> Iterator[tuple[_Item | None, _Item | None]]:
    """Items side by side: those alike in the first trait, and between them those alike in the next."""
    if not traits or not old or not new:
        yield from zip_longest(old, ())
        yield from zip_longest((), new)
        return
    at_old = at_new = 0
    for gap in gaps(list(map(traits[0], old)), list(map(traits[0], new)), run=1):
        yield from zip(old[at_old : gap.old_start], new[at_new : gap.new_start], strict=True)
        yield from align(old[gap.old_start : gap.old_end], new[gap.new_start : gap.new_end], *traits[1:])
        at_old, at_new = gap.old_end, gap.new_end
    yield from zip(old[at_old:], new[at_new:], strict=True)


class Piece(NamedTuple):
    op: Literal["same", "removed", "added", "omitted"]
    text: str

    def marked(self) -> str:
        """On one line, in the notation of `git diff --word-diff`."""
        return _MARKS[self.op].format(printable(self.text))


def word_diff(old: str, new: str) -> list[Piece]:
    """All of both texts: without the added pieces it is `old`, and without the removed ones `new`."""
    if old == new:
        return [Piece("same", old)]
    was, now = _TOKEN.findall(old), _TOKEN.findall(new)
    pieces, at = [], 0
    for gap in _joined(gaps(was, now, run=_BACK_IN_STEP), was):
        pieces += [
            Piece("same", "".join(was[at : gap.old_start])),
            Piece("removed", "".join(was[gap.old_start : gap.old_end])),
            Piece("added", "".join(now[gap.new_start : gap.new_end])),
        ]
        at = gap.old_end
    return [piece for piece in [*pieces, Piece("same", "".join(was[at:]))] if piece.text]


def first_edits(old: str, new: str) -> tuple[str, str, bool]:
    """Of two very long texts, the stretches that hold their first edits, and whether more edits follow."""
    if max(len(old), len(new)) <= _LONGEST_COMPARED:
        return old, new, False
    start = max(0, _equal_length(old, new) - _MARGIN)
    old, new = old[start:], new[start:]
    end = max(0, _equal_length(old[::-1], new[::-1]) - _MARGIN)
    old, new = old[: len(old) - end], new[: len(new) - end]
    if max(len(old), len(new)) <= _LONGEST_COMPARED:
        return old, new, False
    pieces = word_diff(old[:_LONGEST_STRETCH], new[:_LONGEST_STRETCH])
    while pieces[3:] and (pieces[-1].op != "same" or len(pieces[-1].text) < _CONTEXT):  # the cut made these
        pieces.pop()
    was, now = ("".join(piece.text for piece in pieces if piece.op != other) for other in ("added", "removed"))
    return was, now, True


def _equal_length(one: str, other: str) -> int:
    return bisect_left(range(min(len(one), len(other))), True, key=lambda at: not other.startswith(one[: at + 1]))


def _joined(found: Iterator[Gap], tokens: list[str]) -> list[Gap]:
    """Edits with only a space or a little word between them read better as one."""
    joined: list[Gap] = []
    for gap in found:
        between = tokens[joined[-1].old_end : gap.old_start] if joined else None
        if between is not None and len(between) <= 3 and len("".join(between).strip()) <= 2:
            joined[-1] = joined[-1]._replace(old_end=gap.old_end, new_end=gap.new_end)
        else:
            joined.append(gap)
    if len(joined) > 2:
        whole = joined[0]._replace(old_end=joined[-1].old_end, new_end=joined[-1].new_end)
        # In a passage that was written anew, the words in common are chance and would only chop it up.
        if sum(map(_size, joined)) > _REWRITTEN * _size(whole):
            return [whole]
    return joined


def _size(gap: Gap) -> int:
    return gap.old_end - gap.old_start + gap.new_end - gap.new_start


def centred(pieces: list[Piece], longest: int = _LONGEST_EDIT) -> list[Piece]:
    """The edits with a little of the text around each."""
    result: list[Piece] = []
    edits = 0
    for index, piece in enumerate(pieces):
        if piece.op != "same":
            edits += 1
            result.append(piece._replace(text=_cut_between_words(piece.text, longest)))
        elif edits >= 2 * _MOST_EDITS and index < len(pieces) - 1:
            return [*result, Piece("omitted", MORE_EDITS)]
        else:
            result += _trimmed(piece.text, keeps_start=index > 0, keeps_end=index < len(pieces) - 1)
    return result


def _cut_between_words(text: str, longest: int) -> str:
    if len(text) <= longest * 5 // 4:
        return text
    return f"{text[: longest * 2 // 3].rsplit(' ', 1)[0]} ... {text[-longest // 3 :].split(' ', 1)[-1]}"


def _trimmed(text: str, *, keeps_start: bool, keeps_end: bool) -> list[Piece]:
    if len(text) <= _CONTEXT * (keeps_start + keeps_end) + 20:
        return [Piece("same", text)]
    start = text[:_CONTEXT].rsplit(" ", 1)[0] if keeps_start else ""
    end = text[-_CONTEXT:].split(" ", 1)[-1] if keeps_end else ""
    dots = f"{' ' if keeps_start else ''}...{' ' if keeps_end else ''}"
    return [piece for piece in (Piece("same", start), Piece("omitted", dots), Piece("same", end)) if piece.text]


def marked_line(pieces: list[Piece]) -> str:
    """The edits and a little text around each, as `... be [-brief-]{+thorough+} and ...`."""
    return "".join(piece.marked() for piece in centred(pieces))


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


def differences(old: Any, new: Any, path: JsonPath = (), *, by_position: bool = False) -> Iterator[Difference]:
    """The smallest parts that differ. An item inserted into a list is one difference, not a shift of all after it.

    With `by_position`, lists of one length have one shape, even if an item that was kept has moved.
    """
    if isinstance(old, dict) and isinstance(new, dict):
        for name in {**old, **new}:
            yield from differences(old.get(name, ABSENT), new.get(name, ABSENT), (*path, name), by_position=by_position)
    elif isinstance(old, list) and isinstance(new, list) and by_position and len(old) == len(new):
        for index, (was, now) in enumerate(zip(old, new, strict=True)):
            yield from differences(was, now, (*path, index), by_position=True)
    elif isinstance(old, list) and isinstance(new, list):
        yield from _list_differences(old, new, path)
    elif old != new or isinstance(old, bool) != isinstance(new, bool):
        yield Difference(path, old, new)


def fields_of(form: Canonical) -> dict[str, Any]:
    """A request's body and address as one object. Parentheses keep the address apart from fields of the same name."""
    body = form.body if isinstance(form.body, dict) else {} if form.body is None else {"body": form.body}
    fields = {name if name == "model" else f"({name})": value for name, value in form.target.items()}
    if "query" in form.target:
        query: dict[str, list[Any]] = {}
        for name, value in form.target["query"]:
            query.setdefault(name, []).append(value)
        fields["(query)"] = {name: values if len(values) > 1 else values[0] for name, values in query.items()}
    # On Azure, the model that counts is the address's, whichever the body names.
    return fields | {name: value for name, value in body.items() if name not in fields}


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
