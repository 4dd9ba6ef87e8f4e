"""`varies`: the values in an answer that differ from sample to sample by chance."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from llmcassette import providers
from llmcassette.base.exchange import Exchange
from llmcassette.base.paths import ANY, JsonPath, format_path, leaves, parse_path
from llmcassette.comparison.changes import WHOLE_ANSWER, Aspect, Change, Kind
from llmcassette.comparison.structured import parse_structured
from llmcassette.providers.output_tools import is_output_tool

Varies = Mapping[str, float | str]


def excused(change: Change, varies: Varies) -> Change:
    """`change` as wording if `varies` allows it, and otherwise as it is. Nothing excuses a refusal."""
    may_vary = change.kind is Kind.BEHAVIOUR and change.path and change.aspect is not Aspect.STATUS
    if not may_vary or not any(_allows(parse_path(name), leeway, change) for name, leeway in varies.items()):
        return change
    if change.reason:
        subject = change.subject.removesuffix(f": {change.reason}")
        change = replace(change, subject=subject, aspect=Aspect.PROSE, reason="", sentences=None)
    return replace(change, kind=Kind.WORDING)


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


def name_for(path: JsonPath) -> str:
    """The entry that covers `path` in every item of its lists."""
    return format_path(tuple(0 if isinstance(step, int) else step for step in path)).replace("[0]", "[*]")
