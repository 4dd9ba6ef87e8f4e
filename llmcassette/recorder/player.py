"""The replaying half of a recorder: finds the recording for a request."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from os.path import commonprefix
from typing import Any

from llmcassette.base.exchange import Exchange, Recording, Request, WireRequest
from llmcassette.matching.canonical import Canonical, canonical, key_of
from llmcassette.matching.masks import Masker
from llmcassette.matching.misses import hidden_secrets
from llmcassette.matching.scrubber import Scrubber
from llmcassette.matching.secrets import MARKER_PREFIX, is_token_exchange
from llmcassette.recorder.setting import Setting
from llmcassette.recorder.shelf import KeyOf, Shelf
from llmcassette.storage.document import Document

_LARGEST_SHORTCUT = 2**20  # the shortcut copies a body twice
_MOST_COMPARED = 20
_key_blind_to_secrets = partial(key_of, number_secrets=False)


class Player:
    def __init__(self, setting: Setting, document: Document | None, scrubber: Scrubber) -> None:
        self.document = document
        self.own = document.recording(setting.test) if document else None
        self.borrowed_from: set[str] = set()
        self._setting = setting
        self._scrubber = scrubber

    @cached_property
    def sources(self) -> dict[str, Recording]:
        """This test's recording. Only a test that has none, such as a renamed one, gets the others'."""
        if self.own or not self.document:
            return {self._setting.test: self.own} if self.own else {}
        others = self.document.recordings
        return {test: others[test] for test in sorted(others, key=self._likeness, reverse=True)}

    def _likeness(self, other: str) -> tuple[bool, int]:
        """Of two tests that asked the same, the one with the nearer name is likelier to be this one's former self."""
        mine = self._setting.test
        return mine.partition("[")[2] == other.partition("[")[2], len(commonprefix([mine, other]))

    def baseline_for(self, live: list[Exchange]) -> list[Exchange]:
        """What `live` is to be compared with: of several tests' recordings, those that this one would replay from."""
        recordings = list(self.sources.values())
        if len(recordings) > 1:
            key = self.masker.request_key
            asked = {key(exchange.request) for exchange in live}
            recordings = [one for one in recordings if any(key(old.request) in asked for old in one.exchanges)]
        return [exchange for recording in recordings for exchange in recording.exchanges]

    @cached_property
    def shelf(self) -> Shelf:
        exchanges = [exchange for recording in self.sources.values() for exchange in recording.exchanges]
        return Shelf(exchanges, repeat=self._setting.options.repeat)

    @cached_property
    def owners(self) -> list[str]:
        """The test that made each exchange on the shelf."""
        return [test for test, recording in self.sources.items() for _ in recording.exchanges]

    @cached_property
    def masker(self) -> Masker:
        return Masker(self._setting.options)

    def masked_key(self, form: Canonical) -> str:
        return key_of(self.masker.apply(form))

    def find(self, request: Request, wire: WireRequest) -> Exchange | None:
        """Take the recording for `request`, which is not redacted yet."""
        number = self.shelf.take_if_next(request) if len(wire.content) < _LARGEST_SHORTCUT else None
        if number is None and self.shelf.exchanges:
            number = self._search(request, wire)
        if number is None:
            return None
        if not self.own:
            self.borrowed_from.add(self.owners[number])
        return self.shelf.exchanges[number]

    def _search(self, request: Request, wire: WireRequest) -> int | None:
        reusable = is_token_exchange(request)
        for form, key in self._ways_to_match(request, wire):
            if (number := self.shelf.take(form, request.url, key, reusable=reusable)) is not None:
                return number
        return None

    def _ways_to_match(self, request: Request, wire: WireRequest) -> Iterator[tuple[Canonical, KeyOf]]:
        """Each form in which `request` may have been stored, with the key to compare it by; the strictest first."""
        redacted = self._scrubber.redactor.request(request)
        form = canonical(redacted)
        yield form, key_of
        if self.masker:
            yield form, self.masked_key
        if redacted.headers and self._is_imported:  # other recorders often filter these out
            yield canonical(replace(redacted, headers={})), self.masked_key
        # The rest keep redaction from ever causing a miss.
        if redacted != request:  # a pattern that was added after recording
            yield canonical(request), self.masked_key
        if self.has_markers and (strict := self._scrubber.with_dummies_redacted(request)) != redacted:
            yield canonical(strict), self.masked_key
        if MARKER_PREFIX.encode() in wire.content:  # one secret, both replayed and from its source
            yield form, _key_blind_to_secrets
        if self.has_markers and self._learn_from_markers(form):
            yield canonical(self._scrubber.redactor.request(request)), self.masked_key

    def _learn_from_markers(self, form: Canonical) -> bool:
        """A credential is removed from a whole recording, also from requests made before any request carried it."""
        unused = (stored for number, stored in enumerate(self.shelf.forms) if number not in self.shelf.used)
        secrets = [secret for stored in islice(unused, _MOST_COMPARED) for secret in hidden_secrets(form, stored)]
        self._scrubber.redactor.learn(secrets)
        return bool(secrets)

    @cached_property
    def _is_imported(self) -> bool:
        return any(recording.imported_from for recording in self.sources.values())

    @cached_property
    def has_markers(self) -> bool:
        return self.document is not None and (MARKER_PREFIX.encode() in self.document.content or self._is_imported)

    def remembered(self, name: str) -> list[Any]:
        """The stored values of `name`, from the likeliest source first."""
        tests = sorted(self.sources, key=lambda test: test not in self.borrowed_from)
        return [self.sources[test].remembered[name] for test in tests if name in self.sources[test].remembered]

    def used_sources(self) -> list[Recording]:
        if self.own:
            return [self.own] if self._setting.mode.replays and self.shelf.used else []
        return [self.sources[test] for test in sorted(self.borrowed_from)]

    def unused(self) -> list[Exchange]:
        exchanges = self.own.exchanges if self.own else []
        if not exchanges or len(self.shelf.used) == len(exchanges):
            return []
        # A token is cached by whichever test needs it first.
        return [
            exchange
            for number, exchange in enumerate(exchanges)
            if number not in self.shelf.used and not is_token_exchange(exchange.request)
        ]
