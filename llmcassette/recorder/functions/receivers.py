"""Which object a call was made on. `self` is not in the key, so this only chooses among recordings that all match.

Two shelves answer `count("A1")` differently, and tasks ask them in any order. So an object gets a number at its first
call. Once two get the same call, the attributes that tell them apart are stored too, each as a digest of two bytes.
A closure is such an object, and its variables are its attributes.
"""

import hashlib
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from enum import Enum
from itertools import islice
from pathlib import PurePath
from types import FunctionType
from typing import Any
from uuid import UUID

from llmcassette.base.exchange import Exchange
from llmcassette.providers.json_lookup import number_at, object_at
from llmcassette.redaction.names import Kind, meaning_of

_NUMBER, _TRAITS = "object", "objects"  # fields of a response's body
_PLAIN = (str, bytes, int, float, date, Enum, PurePath, UUID)
_DEEPEST, _MOST_VALUES = 3, 100  # an attribute may hold a whole application


@dataclass(eq=False)
class Receiver:
    number: int
    traits: dict[str, str]  # as they were before its first call, since replay will not change them as the calls do
    alive: Callable[[], Any]

    def traits_unlike(self, other: "Receiver") -> dict[str, str]:
        own, theirs = _attributes(self.alive()), _attributes(other.alive())
        shared = {name for name in own.keys() & theirs.keys() if own[name] is theirs[name]}
        return {name: one for name, one in self.traits.items() if one != other.traits.get(name) and name not in shared}


class Rivals:
    """The recordings of one request, which several objects may have made."""

    def __init__(self, recordings: list[Exchange]) -> None:
        self._numbers = {one: number_at(one.response.body, _NUMBER) or 1 for one in recordings}
        self.are_of_one_object = len(set(self._numbers.values())) < 2
        stored: dict[str, dict[str, Any]] = defaultdict(dict)
        for one in recordings:
            for number, traits in object_at(one.response.body, _TRAITS).items():
                stored[number].update(object_at(traits))
        first = stored[str(self._numbers[recordings[0]])]  # each other is like it, but for what is stored
        self._traits = {one: (first | stored[str(number)]).items() for one, number in self._numbers.items()}
        self._used: set[Exchange] = set()

    def take(self, receiver: Receiver, *, repeat: bool) -> Exchange | None:
        """None if all that is left was recorded for objects that are less like this one."""
        likeness = {one: sum(map(traits.__contains__, receiver.traits.items())) for one, traits in self._traits.items()}
        best = max(likeness.values())
        fitting = [one for one in likeness if likeness[one] == best]
        if repeat and self._used.issuperset(fitting):
            self._used.difference_update(fitting)
        left = [one for one in fitting if one not in self._used]
        if not left:
            return None
        chosen = next((one for one in left if self._numbers[one] == receiver.number), left[0])
        self._used.add(chosen)
        return chosen


class Receivers:
    """Those of one block."""

    def __init__(self) -> None:
        self._by_id: dict[int, Receiver] = {}
        self._counts: Counter[str] = Counter()
        self._first_by_key: dict[str, Receiver] = {}

    def of(self, value: Any) -> Receiver:
        known = self._by_id.get(id(value))
        if known is None or known.alive() is not value:
            family = (value if isinstance(value, FunctionType) else type(value)).__qualname__
            self._counts[family] += 1
            known = self._by_id[id(value)] = Receiver(self._counts[family], _traits(value), _reference(value))
        return known

    def to_store(self, receiver: Receiver, key: str) -> dict[str, Any]:
        """For the response to the call with that key."""
        stored: dict[str, Any] = {_NUMBER: receiver.number} if receiver.number > 1 else {}
        first = self._first_by_key.setdefault(key, receiver)
        pairs = () if first is receiver else ((first, receiver), (receiver, first))
        traits = {str(one.number): unlike for one, other in pairs if (unlike := one.traits_unlike(other))}
        return stored | ({_TRAITS: traits} if traits else {})


def _reference(value: Any) -> Callable[[], Any]:
    """Weak where it can be, since an object may hold a lock or a connection until it is dropped."""
    try:
        return weakref.ref(value)
    except TypeError:
        return lambda: value


def _attributes(value: Any) -> dict[Any, Any]:
    """Runs none of the object's own code, which could reach the system that replay is to do without."""
    if issubclass(type(value), dict):
        return dict(islice(dict.items(value), _MOST_VALUES))
    if issubclass(type(value), list | tuple):
        return dict(enumerate(islice(value, _MOST_VALUES)))
    found = {}
    if type(value) is FunctionType:
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
            with suppress(ValueError):  # it has no value yet
                found[name] = cell.cell_contents
    for name in getattr(type(value), "__slots__", ()):
        with suppress(AttributeError):
            found[name] = object.__getattribute__(value, name)
    with suppress(AttributeError):
        found |= object.__getattribute__(value, "__dict__")
    return found


def _parts(value: Any) -> Iterator[tuple[Any, Any]]:
    """Not even a digest is made of a credential."""
    for name, part in _attributes(value).items():
        meaning = meaning_of(name) if type(name) is str else None
        if not (meaning and meaning.kind in (Kind.CERTAIN, Kind.LIKELY)):
            yield name, part


def _plain_values(value: Any, depth: int) -> Iterator[Any]:
    if value is None or issubclass(type(value), _PLAIN):
        yield value
    elif depth < _DEEPEST:
        for name, part in _parts(value):
            yield name if type(name) in (str, int) else None
            yield from _plain_values(part, depth + 1)


def _traits(value: Any) -> dict[str, str]:
    texts = {name: repr(list(islice(_plain_values(part, 0), _MOST_VALUES))) for name, part in _parts(value)}
    return {str(name): hashlib.sha256(ascii(text).encode()).hexdigest()[:4] for name, text in texts.items()}
