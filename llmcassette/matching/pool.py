"""The recordings that a test may replay, and which of them it has used."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from itertools import cycle
from typing import NamedTuple

from llmcassette.base.bodies import fingerprint
from llmcassette.base.exchange import Exchange, Request
from llmcassette.base.urls import host_and_port
from llmcassette.matching.canonical import Canonical, canonical, key_of


class Way(NamedTuple):
    """One way to compare a request with the recordings."""

    compared: Callable[[Canonical], Canonical]  # what of a request counts
    admits: Callable[[Exchange], bool] = lambda exchange: True  # which recordings may be matched this way
    stored_as: Callable[[Request], Request] | None = None  # changes each stored request first


EXACTLY = Way(lambda form: form)


class ReplayPool:
    def __init__(self, exchanges: list[Exchange], *, repeat: bool) -> None:
        self.exchanges = exchanges
        self.used: set[int] = set()
        self._lent: set[int] = set()  # taken by a looser match; a request that matches exactly may take it again
        self._repeat = repeat
        self._first_unused = 0
        self._indexes: dict[Way, _Index] = {}

    @cached_property
    def forms(self) -> list[Canonical]:
        # Always from the stored requests, never the stored keys, so that no option or upgrade outdates a cassette.
        return [canonical(exchange.request) for exchange in self.exchanges]

    def take_if_next(self, request: Request) -> int | None:
        """The usual case, with no hashing: the test asks exactly what it asked at this point before."""
        while self._first_unused in self.used:
            self._first_unused += 1
        if self._first_unused == len(self.exchanges):
            return None
        stored = self.exchanges[self._first_unused].request
        if stored != request or type(stored.body) is not type(request.body):
            return None
        # `==` takes `true` for 1.
        if type(request.body) in (dict, list) and fingerprint(stored.body) != fingerprint(request.body):
            return None
        self.used.add(self._first_unused)
        return self._first_unused

    def take(self, form: Canonical, url: str, way: Way, *, reusable: bool = False) -> int | None:
        """The next sample that matches, preferring one from the same host. `form` is as `way` compares it."""
        index, key = self._index(way), key_of(form)
        host, port = host_and_port(url)
        is_exact = way is EXACTLY
        for place in ((key, host, port), (key, host), key):
            queue = index.waiting.get(place)
            while queue:
                number = queue.popleft()
                if number not in self.used or (is_exact and number in self._lent):
                    self.used.add(number)
                    (self._lent.discard if is_exact else self._lent.add)(number)
                    return number
        if key in index.samples and (self._repeat or reusable):
            return next(index.rounds.setdefault(key, cycle(index.samples[key])))
        return None

    def samples_of(self, form: Canonical, way: Way) -> int:
        return len(self._index(way).samples.get(key_of(form), ()))

    def as_compared(self, way: Way) -> Iterator[tuple[int, Canonical]]:
        """Each recording that may be matched in this way."""
        for number, (exchange, form) in enumerate(zip(self.exchanges, self.forms, strict=True)):
            if way.admits(exchange):
                yield number, way.compared(canonical(way.stored_as(exchange.request)) if way.stored_as else form)

    def _index(self, way: Way) -> "_Index":
        if way not in self._indexes:
            index = self._indexes[way] = _Index()
            for number, form in self.as_compared(way):
                key, (host, port) = key_of(form), host_and_port(self.exchanges[number].request.url)
                index.samples[key].append(number)
                for place in ((key, host, port), (key, host), key):
                    index.waiting[place].append(number)
        return self._indexes[way]


class _Index:
    def __init__(self) -> None:
        self.samples: dict[str, list[int]] = defaultdict(list)
        self.waiting: dict[Hashable, deque[int]] = defaultdict(deque)
        self.rounds: dict[str, cycle[int]] = {}
