"""Values in an answer that differ by chance: the option `varies`, and telling chance from change by further runs."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from llmcassette import providers
from llmcassette.base.exchange import Exchange
from llmcassette.base.paths import ANY, JsonPath, format_path, leaves, parse_path
from llmcassette.comparison.changes import WHOLE_ANSWER, Aspect, Change, Kind, Pair
from llmcassette.comparison.structured import parse_structured
from llmcassette.providers.fields import is_output_tool

Varies = Mapping[str, float | str]


def excused(change: Change, varies: Varies) -> Change:
    """`change` as wording if `varies` allows it, and otherwise as it is. Nothing excuses a refusal."""
    may_vary = change.kind is Kind.BEHAVIOUR and change.path and change.aspect is not Aspect.STATUS
    if not may_vary or not any(_allows(parse_path(name), leeway, change) for name, leeway in varies.items()):
        return change
    if change.reason:
        change = replace(change, subject=change.part, aspect=Aspect.PROSE, reason="", sentences=None)
    return replace(change, kind=Kind.WORDING)


def is_named(path: JsonPath, varies: Varies, *, is_output: bool, is_argument: bool) -> bool:
    """Whether an entry covers the value at `path`. That of an argument starts with its tool's name."""
    names = _names(path, is_output=is_output, is_argument=is_argument)
    return any(_covers(parse_path(entry), name) for entry in varies for name in names)


def _allows(pattern: JsonPath, leeway: float | str, change: Change) -> bool:
    return any(
        _covers(pattern, path) and _is_within(change, leeway, is_inside=len(path) > len(pattern))
        for path in _names(change.path, is_output=change.is_output, is_argument=change.is_argument)
    )


def _names(path: JsonPath, *, is_output: bool, is_argument: bool) -> list[JsonPath]:
    """Output lies inside `$`. What comes through an output tool may be named with the tool or without it."""
    if not is_output or path == WHOLE_ANSWER:
        return [path]
    inside = path[1:] if is_argument else path
    return [path, inside, (*WHOLE_ANSWER, *inside)]


def _covers(pattern: JsonPath, path: JsonPath) -> bool:
    return len(pattern) <= len(path) and all(step in (ANY, own) for step, own in zip(pattern, path, strict=False))


def _is_within(change: Change, leeway: float | str, *, is_inside: bool) -> bool:
    if isinstance(leeway, str):  # a change inside the value leaves the type of the whole as it was
        return is_inside or change.aspect is Aspect.NUMBER or type(change.old) is type(change.new)
    # In binary, 0.8 - 0.7 is a little more than 0.1.
    return change.aspect is Aspect.NUMBER and distance(change) <= leeway * (1 + 1e-9)


def distance(change: Change) -> float:
    try:
        return float(abs(change.new - change.old))
    except OverflowError:  # JSON's integers have no limit
        return math.inf


def that_apply(varies: Varies, exchanges: list[Exchange]) -> dict[str, float | str]:
    """The entries that name something in these answers."""
    paths = {path for exchange in exchanges for path in _paths_in(exchange)} if varies else set()
    patterns = {name: parse_path(name) for name in sorted(varies)}
    return {name: varies[name] for name, pattern in patterns.items() if any(_covers(pattern, path) for path in paths)}


def _paths_in(exchange: Exchange) -> Iterator[JsonPath]:
    if call := providers.read_call(exchange):
        for tool in call.tool_calls:
            for path, _ in leaves({tool.name: tool.arguments}, with_empty=True):
                yield from _names(path, is_output=is_output_tool(tool.name, call), is_argument=True)
        if call.text:
            yield WHOLE_ANSWER
        if structured := parse_structured(call.text):
            yield from (path for path, _ in leaves(structured.value, with_empty=True))


def varies_for(changes: list[Change]) -> Iterator[tuple[str, float | str]]:
    """The `varies` entries that would excuse these changes. None can excuse another tool, status or type."""
    for change in changes:
        if change.path and change.aspect is Aspect.NUMBER and 0 < distance(change) < 1e300:
            yield _name_for(change.path), _rounded_up(distance(change) * 1.25)
        elif change.path and change.aspect in (Aspect.LABEL, Aspect.PROSE):
            yield _name_for(change.path), "any"
        elif change.aspect is Aspect.SHAPE and change.path[1:] and isinstance(change.path[-1], int):
            yield _name_for(change.path[:-1]), "any"  # a list with an item more or less


def _rounded_up(number: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = math.floor(math.log10(number))
    return next(rounded for digit in (1, 2, 5, 10) if (rounded := float(f"{digit}e{power}")) >= number)


def _name_for(path: JsonPath) -> str:
    """The entry that covers `path` in every item of its lists."""
    return format_path(tuple(0 if isinstance(step, int) else step for step in path)).replace("[0]", "[*]")


class DifferenceKey(NamedTuple):
    """Where in a recording a difference is. It is the same in every sample that differs there."""

    call: int
    subject: str
    reason: str
    recorded: str


@dataclass(slots=True)
class Sample:
    """How one live run of a test differed in behaviour from one recording."""

    differences: dict[DifferenceKey, Change]
    reached: set[int]  # the recorded calls that it made again

    @classmethod
    def of(cls, pairs: list[Pair]) -> "Sample":
        differences = {}
        for pair in pairs:
            call = (pair.old or pair.latest).number
            for change in pair.changes:
                if change.kind is Kind.BEHAVIOUR:
                    key = DifferenceKey(call, change.part or change.subject, change.reason, repr(change.old))
                    differences[key] = change
        return cls(differences, {pair.old.number for pair in pairs if pair.old and pair.new})

    def gave_recorded(self, key: DifferenceKey, change: Change) -> bool:
        """No difference at a place says nothing if the whole call, or a part around the place, was another."""
        hides_it = (
            other for at, other in self.differences.items() if at.call == key.call and _is_around(other, change)
        )
        return key.call in self.reached and key not in self.differences and not any(hides_it)


def _is_around(outer: Change, inner: Change) -> bool:
    if outer.path:
        # The same path counts too: prose that changed for another reason is not the recorded prose either.
        return inner.path[: len(outer.path)] == outer.path
    if outer.aspect is Aspect.TOOL:
        return inner.is_argument and outer.old_tool == inner.path[0]
    if outer.voids_answer:
        return True
    return outer.is_output and bool(inner.path) and not inner.is_argument


def is_confirmed(key: DifferenceKey, first: Sample, further: list[Sample]) -> bool:
    change = first.differences[key]
    if change.aspect not in (Aspect.NUMBER, Aspect.PROSE):
        return not any(sample.gave_recorded(key, change) for sample in further)
    # One sample alone has no spread, and cannot disagree with itself.
    again = [sample.differences.get(key) for sample in (further if further[1:] else [first, *further])]
    values = [one.new for one in again if one and one.aspect is change.aspect]
    if len(values) < len(again):
        return False
    if change.aspect is Aspect.PROSE:
        return len(set(values)) == 1
    least = min(values) - change.old if min(values) > change.old else change.old - max(values)
    return bool(least * 10 > abs(change.old) and least > max(values) - min(values))
