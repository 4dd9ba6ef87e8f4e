"""Whether a difference from a recording is a change or chance, judged from further samples of the same test."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from llmcassette.comparison.changes import Aspect, Change, Kind, Pair
from llmcassette.comparison.varies import distance, name_for


class Place(NamedTuple):
    """Where in a recording a difference is. It is the same in every sample that differs there."""

    call: int
    subject: str
    recorded: str


@dataclass(slots=True)
class Sample:
    """How one live run of a test differed in behaviour from one recording."""

    differences: dict[Place, Change]
    reached: set[int]  # the recorded calls that it made again

    @classmethod
    def of(cls, pairs: list[Pair]) -> "Sample":
        differences = {
            # A rate's subject ends in its p-value, which is another in each sample.
            Place((pair.old or pair.latest).number, change.subject.partition(" (p = ")[0], repr(change.old)): change
            for pair in pairs
            for change in pair.changes
            if change.kind is Kind.BEHAVIOUR
        }
        return cls(differences, {pair.old.number for pair in pairs if pair.old and pair.new})

    def gave_recorded(self, place: Place, change: Change) -> bool:
        """No difference at a place says nothing if the whole call, or a part around the place, was another."""
        hides_it = (
            other for at, other in self.differences.items() if at.call == place.call and _is_around(other, change)
        )
        return place.call in self.reached and place not in self.differences and not any(hides_it)


def _is_around(outer: Change, inner: Change) -> bool:
    if outer.path:
        # The same path counts too: prose that changed for another reason is not the recorded prose either.
        return inner.path[: len(outer.path)] == outer.path
    if outer.aspect is Aspect.TOOL:
        return inner.is_argument and str(outer.old).startswith(f"{inner.path[0]}(")
    if outer.subject in ("status", "error in the response", "refusal"):
        return True
    return outer.is_output and bool(inner.path) and not inner.is_argument


def is_confirmed(place: Place, first: Sample, further: list[Sample]) -> bool:
    change = first.differences[place]
    if change.aspect not in (Aspect.NUMBER, Aspect.PROSE):
        return not any(sample.gave_recorded(place, change) for sample in further)
    # One sample alone has no spread, and cannot disagree with itself.
    again = [sample.differences.get(place) for sample in (further if further[1:] else [first, *further])]
    values = [one.new for one in again if one and one.aspect is change.aspect]
    if len(values) < len(again):
        return False
    if change.aspect is Aspect.PROSE:
        return len(set(values)) == 1
    least = min(values) - change.old if min(values) > change.old else change.old - max(values)
    return bool(least * 10 > abs(change.old) and least > max(values) - min(values))


def varies_for(changes: list[Change]) -> Iterator[tuple[str, float | str]]:
    """The `varies` entries that would excuse these changes. None can excuse another tool, status or type."""
    for change in changes:
        if change.path and change.aspect is Aspect.NUMBER and 0 < distance(change) < 1e300:
            yield name_for(change.path), _rounded_up(distance(change) * 1.25)
        elif change.path and change.aspect in (Aspect.LABEL, Aspect.PROSE):
            yield name_for(change.path), "any"
        elif change.aspect is Aspect.SHAPE and change.path[1:] and isinstance(change.path[-1], int):
            yield name_for(change.path[:-1]), "any"  # a list with an item more or less


def _rounded_up(number: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = math.floor(math.log10(number))
    return next(rounded for digit in (1, 2, 5, 10) if (rounded := float(f"{digit}e{power}")) >= number)
