"""Lining up two sequences, in time that grows with their length and not with its square."""

import difflib
from collections.abc import Callable, Hashable, Iterator, Sequence
from collections.abc import Set as AbstractSet
from itertools import zip_longest
from typing import NamedTuple, TypeVar

_Item = TypeVar("_Item")

_MOST_COMPARED = 150**2  # pairs of items; difflib's time is quadratic
_LONG = 40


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
