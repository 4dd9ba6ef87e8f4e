"""The recordings that a test may replay, and which of them it has used."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from functools import cached_property
from itertools import cycle

from llmcassette.base.bodies import fingerprint
from llmcassette.base.exchange import Exchange, Request
from llmcassette.base.urls import host_and_port
from llmcassette.matching.canonical import Canonical, canonical
from llmcassette.matching.canonical import key_of as exact_key

KeyOf = Callable[[Canonical], str]


class ReplayPool:
    def __init__(self, exchanges: list[Exchange], *, repeat: bool) -> None:
        self.exchanges = exchanges
        self.used: set[int] = set()
        self._lent: set[int] = set()  # used by a looser match, and so still owed to an exact one
        self._repeat = repeat
        self._first_unused = 0
        self._indexes: dict[KeyOf, _Index] = {}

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

    def take(self, form: Canonical, url: str, key_of: KeyOf, *, reusable: bool = False) -> int | None:
        """The next sample whose key under `key_of` is that of `form`, preferring one from the same host."""
        index, key = self._index(key_of), key_of(form)
        host, port = host_and_port(url)
        is_exact = key_of is exact_key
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

    def samples_of(self, form: Canonical, key_of: KeyOf) -> int:
        return len(self._index(key_of).samples.get(key_of(form), ()))

    def _index(self, key_of: KeyOf) -> "_Index":
        if key_of not in self._indexes:
            index = self._indexes[key_of] = _Index()
            for number, (exchange, form) in enumerate(zip(self.exchanges, self.forms, strict=True)):
                key = key_of(form)
                host, port = host_and_port(exchange.request.url)
                index.samples[key].append(number)
                for place in ((key, host, port), (key, host), key):
                    index.waiting[place].append(number)
        return self._indexes[key_of]


class _Index:
    def __init__(self) -> None:
        self.samples: dict[str, list[int]] = defaultdict(list)
        self.waiting: dict[Hashable, deque[int]] = defaultdict(deque)
        self.rounds: dict[str, cycle[int]] = {}
