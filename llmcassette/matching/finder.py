"""Finds the recording for a request: an exact match if there is one, else one that the options or redaction allow."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain, cycle, starmap
from typing import NamedTuple

from llmcassette.base.bodies import fingerprint
from llmcassette.base.exchange import KEY_VERSION, Exchange, Recording, Request, WireRequest
from llmcassette.base.options import Options
from llmcassette.base.urls import host_and_port
from llmcassette.matching import masks
from llmcassette.matching.blanks import Blanks
from llmcassette.matching.canonical import Canonical, canonical, key_of
from llmcassette.matching.decoding import older_readings, plain_content
from llmcassette.matching.masks import Masker
from llmcassette.redaction.scrubber import Scrubber
from llmcassette.redaction.secrets import is_token_exchange
from llmcassette.redaction.stand_ins import stand_ins_in

_LARGEST_SHORTCUT = 2**20  # the shortcut copies a body twice


class _MatchRule(NamedTuple):
    """How a request is compared with the recordings."""

    compared: Callable[[Canonical], Canonical]  # what of a request counts
    admits: Callable[[Exchange], bool] = lambda exchange: True  # which recordings may match by this rule
    stored_as: Callable[[Request], Request] | None = None  # changes each stored request first
    key_version: int = KEY_VERSION


_EXACT = _MatchRule(lambda form: form)


class _Index:
    """The recordings by their key under one rule."""

    def __init__(self) -> None:
        self.samples: dict[str, list[int]] = defaultdict(list)
        self.waiting: dict[Hashable, deque[int]] = defaultdict(deque)  # also by key and host, and by key, host and port
        self.rounds: dict[str, cycle[int]] = {}  # for calls that may repeat


class ReplayPool:
    """The recorded calls, and which of them are used up."""

    def __init__(self, exchanges: list[Exchange], *, repeat: bool) -> None:
        self.exchanges = exchanges
        self.used: set[int] = set()
        self._lent: set[int] = set()  # taken by a looser match; a request that matches exactly may take it again
        self._repeat = repeat
        self._first_unused = 0
        self._indexes: dict[_MatchRule, _Index] = {}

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

    def take(self, form: Canonical, url: str, rule: _MatchRule, *, reusable: bool = False) -> int | None:
        """The next sample that matches, preferring one from the same host. `form` is as `rule` compares it."""
        index, key = self._index(rule), key_of(form)
        host, port = host_and_port(url)
        is_exact = rule is _EXACT
        for place in ((key, host, port), (key, host), key):
            queue = index.waiting.get(place)
            while queue:
                number = queue.popleft()
                if number not in self.used or (is_exact and number in self._lent):
                    self.used.add(number)
                    if is_exact:
                        self._lent.discard(number)
                    else:
                        self._lent.add(number)
                    return number
        if key in index.samples and (self._repeat or reusable):
            return next(index.rounds.setdefault(key, cycle(index.samples[key])))
        return None

    def samples_of(self, form: Canonical, rule: _MatchRule) -> int:
        return len(self._index(rule).samples.get(key_of(form), ()))

    def as_compared(self, rule: _MatchRule) -> Iterator[tuple[int, Canonical]]:
        """Each recording that may match by `rule`."""
        for number, (exchange, form) in enumerate(zip(self.exchanges, self.forms, strict=True)):
            if not rule.admits(exchange):
                continue
            if rule.stored_as or rule.key_version != KEY_VERSION:
                request = rule.stored_as(exchange.request) if rule.stored_as else exchange.request
                form = canonical(request, rule.key_version)
            yield number, rule.compared(form)

    def _index(self, rule: _MatchRule) -> _Index:
        if rule not in self._indexes:
            index = self._indexes[rule] = _Index()
            for number, form in self.as_compared(rule):
                key, (host, port) = key_of(form), host_and_port(self.exchanges[number].request.url)
                index.samples[key].append(number)
                for place in ((key, host, port), (key, host), key):
                    index.waiting[place].append(number)
        return self._indexes[rule]


class Finder:
    def __init__(
        self, recordings: list[Recording], options: Options, scrubber: Scrubber, *, has_redactions: bool
    ) -> None:
        self.pool = ReplayPool([one for recording in recordings for one in recording.exchanges], repeat=options.repeat)
        self.masker = Masker(options, [mask for recording in recordings for mask in recording.masks])
        self._scrubber = scrubber
        self._match_headers = options.match_headers
        self.is_imported = any(recording.imported_from for recording in recordings)
        self.has_redactions = has_redactions or self.is_imported

    def take(self, request: Request, wire: WireRequest) -> int | None:
        """Use up the recording for `request`, which is not redacted yet, and return its place in the pool."""
        number = self.pool.take_if_next(request) if len(wire.content) < _LARGEST_SHORTCUT else None
        if number is not None or not self.pool.exchanges:
            return number
        reusable, (content, _) = is_token_exchange(request), plain_content(wire)
        for reading in chain([request], older_readings(request, wire, self._match_headers)):
            for form, rule in self._attempts(reading, content):
                if (number := self.pool.take(form, request.url, rule, reusable=reusable)) is not None:
                    return number
        return None

    def samples_of(self, request: Request, content: bytes = b"") -> int:
        """How many answers were recorded for `request`, used or not."""
        return next(filter(None, starmap(self.pool.samples_of, self._attempts(request, content))), 0)

    def _attempts(self, request: Request, content: bytes) -> Iterator[tuple[Canonical, _MatchRule]]:
        """From the strictest to the loosest."""
        masked, *for_older_calls = self._looser_rules
        rules = [_EXACT, masked, *for_older_calls] if self.masker else [_EXACT, *for_older_calls]
        forms = []
        for form in self._stored_forms(request):
            forms.append(form)
            yield from ((rule.compared(form), rule) for rule in rules)
        if self.masker:
            rule = self._as_spelled
            yield rule.compared(canonical(self._scrubber.redactor.request(request), rule.key_version)), rule
        if self._has_older_calls:
            yield self._redacted_again.compared(forms[0]), self._redacted_again
        if self.has_redactions:
            # A request that holds what replay gave may hold one secret twice: replayed, and from its source.
            yield from self._with_blanks_filled(forms, is_one_to_one=not stand_ins_in(content))

    def _with_blanks_filled(
        self, forms: list[Canonical], *, is_one_to_one: bool
    ) -> Iterator[tuple[Canonical, _MatchRule]]:
        used = self.pool.used
        for rule, recorded in self._blanks.items():
            compared = list(map(rule.compared, forms))
            unused = (blanks for blanks, last in recorded if last not in used)
            for blanks in chain(unused, (blanks for blanks, last in recorded if last in used)):
                for form in compared:
                    if filled := blanks.filled(form, self._scrubber.may_be_secret, is_one_to_one=is_one_to_one):
                        yield filled, rule

    @cached_property
    def _blanks(self) -> dict[_MatchRule, list[tuple[Blanks, int]]]:
        """Each distinct set of blanks, with the last recording that has it."""
        by_rule = {}
        has_patterns = bool(self._scrubber.options.redact)
        for rule in self._looser_rules:
            found = [
                (Blanks.of(self.pool.exchanges[at], form, has_patterns=has_patterns), at)
                for at, form in self.pool.as_compared(rule)
            ]
            by_rule[rule] = list({blanks.identity(): (blanks, at) for blanks, at in found if blanks}.values())
        return by_rule

    @cached_property
    def _has_older_calls(self) -> bool:
        return any(map(masks.lacks_headers, self.pool.exchanges))

    @cached_property
    def _looser_rules(self) -> list[_MatchRule]:
        rules = [_MatchRule(self.masker.apply)]
        if any(map(masks.lacks_operation_headers, self.pool.exchanges)):
            rules.append(_MatchRule(self.masker.for_older_calls(2).apply, masks.lacks_operation_headers))
        if self._has_older_calls:
            rules += [
                _MatchRule(self.masker.for_older_calls(1).apply, masks.lacks_headers),
                _MatchRule(self.masker.for_older_calls(1, any_order=True).apply, masks.lacks_order),
            ]
        return rules

    @cached_property
    def _as_spelled(self) -> _MatchRule:
        """A mask may count on what the key leaves out, such as the spaces in a tool call's arguments."""
        return _MatchRule(self.masker.apply, key_version=2)

    @cached_property
    def _redacted_again(self) -> _MatchRule:
        """For a recording that holds a value which only counts as a secret since it was made."""
        return _MatchRule(self.masker.for_older_calls(1).apply, masks.lacks_headers, self._scrubber.redactor.request)

    def _stored_forms(self, request: Request) -> Iterator[Canonical]:
        """Each form in which `request` may have been stored. Most are there so that redaction never causes a miss."""
        redacted = self._scrubber.redactor.request(request)
        yield canonical(redacted)
        if redacted.headers and self.is_imported:  # other recorders often filter these out
            yield canonical(replace(redacted, headers={}))
        if redacted != request:  # it was recorded before this value counted as a secret
            yield canonical(request)
