"""JSON paths as users write and read them: `messages[0].content`, `messages[*].name`, `tools[0]["a.b"]`."""

import json
import re
from collections.abc import Callable, Iterator
from functools import reduce
from operator import getitem
from typing import Any, TypeAlias

JsonPath: TypeAlias = tuple[str | int, ...]

ANY = "*"
_STEP = re.compile(r'\[(\d+)\]|\[(\*)\]|\[("(?:[^"\\]|\\.)*")\]|(?:^|\.)([^.\[\]\s]+)')
_BARE_KEY = re.compile(r"[^.\[\]\s]+")


def parse_path(text: str) -> JsonPath:
    rest = text.removeprefix("$.")
    steps: list[str | int] = []
    at = 0
    while found := _STEP.match(rest, at):
        index, star, quoted, key = found.groups()
        steps.append(int(index) if index else json.loads(quoted) if quoted else star or key)
        at = found.end()
    if not steps or at < len(rest):
        raise ValueError(f'{text!r} is not a JSON path such as "messages[*].name"')
    return tuple(steps)


def format_path(path: JsonPath) -> str:
    return "".join(
        f".{step}"
        if isinstance(step, str) and step.isprintable() and _BARE_KEY.fullmatch(step)
        else f"[{json.dumps(step)}]"
        for step in path
    ).removeprefix(".")


def value_at_path(value: Any, path: JsonPath) -> Any:
    """Raises LookupError if there is none."""
    try:
        return reduce(getitem, path, value)
    except TypeError:
        raise LookupError(path) from None


def changed_at(node: Any, path: JsonPath, change: Callable[[Any], Any]) -> Any:
    """A copy with the value at `path` changed, if there is one."""
    if not path:
        return change(node)
    step = path[0]
    if isinstance(node, dict) and step in node:
        return {**node, step: changed_at(node[step], path[1:], change)}
    if isinstance(node, list) and isinstance(step, int) and step < len(node):
        return [*node[:step], changed_at(node[step], path[1:], change), *node[step + 1 :]]
    return node


def leaves(value: Any, path: JsonPath = (), *, with_empty: bool = False) -> Iterator[tuple[JsonPath, Any]]:
    """Every value in a JSON tree that is not a dict or a list, with its path; `with_empty` adds empty ones."""
    if isinstance(value, (dict, list)) and (value or not with_empty):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(child, (*path, step), with_empty=with_empty)
    else:
        yield path, value
