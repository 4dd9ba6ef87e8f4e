"""Said once: a call stores only what it adds to an earlier call of the same test."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from llmcassette.base.bodies import fingerprint
from llmcassette.providers.fields import CONTENT_FIELD

_WORTH_SHARING = 100  # bytes; anything shorter reads better spelled out
_RANGE = re.compile(r"(\d{1,9})(?:-(\d{1,9}))?")


@dataclass(slots=True)
class Same:
    """Stands for `all` of the earlier value, items `3-7` of the earlier list, or a field of the `request`."""

    which: str


@dataclass(slots=True)
class Appended:
    text: str


class History:
    """Finds the earlier request that a new one has most in common with, however conversations interleave."""

    def __init__(self) -> None:
        self._calls_with: defaultdict[int, list[int]] = defaultdict(list)
        self._parts: list[set[int]] = []

    def __len__(self) -> int:
        return len(self._parts)

    def keep_first(self, length: int) -> None:
        while len(self._parts) > length:
            for part in self._parts.pop():
                self._calls_with[part].pop()

    def add(self, body: Any) -> int | None:
        """Note the body of the next call, and return the index of the call that it should extend."""
        sizes: dict[int, int] = {}
        for value in body.values() if type(body) is dict else ():
            for item in value if type(value) is list else (value,):
                mark = _opening(item)
                sizes[hash(mark)] = len(mark)
        # The latest call with each part is a candidate; the last few of those hold the longest common history.
        known = [calls[-1] for part in sizes if (calls := self._calls_with[part])]
        shared = {
            index: sum(map(sizes.__getitem__, sizes.keys() & self._parts[index]))
            for index in list(dict.fromkeys(reversed(known)))[:8]
        }
        for part in sizes:
            self._calls_with[part].append(len(self._parts))
        self._parts.append(set(sizes))
        best = max(shared, key=lambda index: (shared[index], index), default=None)
        return best if best is not None and shared[best] >= _WORTH_SHARING else None


def _opening(item: Any) -> bytes:
    """Enough of a turn or a field to know it again, even after text was appended to it."""
    text = item.get(CONTENT_FIELD) if type(item) is dict else item
    if type(text) is str and len(text) > _WORTH_SHARING:
        return fingerprint(text[:_WORTH_SHARING]) * 4
    return fingerprint(item)[:1000]


def without_shared(value: Any, earlier: Any) -> Any:
    """`value` with `Same` and `Appended` in place of what `earlier` already says."""
    kind = type(value)
    if kind is not type(earlier):
        return value
    if kind is str:
        if len(earlier) < _WORTH_SHARING or not value.startswith(earlier):
            return value
        return Same("all") if len(value) == len(earlier) else Appended(value[len(earlier) :])
    if kind is not dict and kind is not list:
        return value
    if value == earlier and (mark := fingerprint(value)) == fingerprint(earlier):
        return Same("all") if len(mark) >= _WORTH_SHARING else value
    if kind is list:
        return _without_shared_items(value, earlier)
    return {name: without_shared(child, earlier.get(name)) for name, child in value.items()}


def _without_shared_items(items: list[Any], earlier: list[Any]) -> list[Any]:
    if not items or type(items[0]) not in (dict, str):  # a vector
        return items
    marks, earlier_marks = list(map(fingerprint, items)), list(map(fingerprint, earlier))
    places: dict[bytes, list[int]] = {}
    for place in reversed(range(len(earlier))):
        places.setdefault(earlier_marks[place], []).append(place)
    result: list[Any] = []
    at = unused_from = 0
    while at < len(items):
        candidates = places.get(marks[at], [])
        while candidates and candidates[-1] < unused_from:
            candidates.pop()
        length = 0
        start = candidates[-1] if candidates else len(earlier)
        while (
            at + length < len(items)
            and start + length < len(earlier)
            and marks[at + length] == earlier_marks[start + length]
        ):
            length += 1
        if sum(map(len, marks[at : at + length])) >= _WORTH_SHARING:
            whole = length == len(earlier)
            result.append(Same("items" if whole else f"{start + 1}-{start + length}"))
            at += length
            unused_from = start + length
        else:
            # An item that changed may still share its long text with the one that stood in its place.
            result.append(without_shared(items[at], earlier[at]) if at < len(earlier) else items[at])
            at += 1
    return result


def without_echoes(response: Any, request: Any, earlier_response: Any) -> Any:
    """A response with `Same` for the instructions and tools that it only repeats from the request."""
    if type(response) is not dict or type(request) is not dict:
        return response
    earlier = earlier_response if type(earlier_response) is dict else {}
    result = dict(response)
    for name in response.keys() & request.keys():
        mark = fingerprint(response[name])
        if len(mark) >= _WORTH_SHARING and name.isidentifier():
            if mark == fingerprint(request[name]):
                result[name] = Same(f"request.{name}")
            elif name in earlier and mark == fingerprint(earlier[name]):
                result[name] = Same("all")
    return result


def resolve_same(which: str, earlier: Any, request: Any) -> Any:
    if which == "all" and earlier is not None:
        return earlier
    field = which.removeprefix("request.")
    if field != which and isinstance(request, dict) and field in request:
        return request[field]
    raise ValueError(f"`$same: {which[:80]}` refers to nothing in the call that this one extends")


def expand_items(items: list[Any], earlier: list[Any], unpack: Callable[[Any, Any], Any]) -> list[Any]:
    result: list[Any] = []
    unused_from = 0
    for item in items:
        which = item.get("$same") if type(item) is dict and len(item) == 1 else None
        span = _RANGE.fullmatch(which) if isinstance(which, str) else None
        if span or which == "items":
            start, end = (int(span[1]) - 1, int(span[2] or span[1])) if span else (0, len(earlier))
            # Each earlier item is used at most once, so a chain of calls cannot double in size at each step.
            if not unused_from <= start < end <= len(earlier):
                raise ValueError(f"`$same: {which}` is out of order, or past the end of the earlier list")
            result += earlier[start:end]
            unused_from = end
        else:
            result.append(unpack(item, earlier[len(result)] if len(result) < len(earlier) else None))
    return result
