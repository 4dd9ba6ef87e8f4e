"""The replaying half of a recorder: chooses which recordings of a file a test may replay."""

from functools import cached_property
from os.path import commonprefix
from typing import Any

from llmcassette.base.exchange import Exchange, Recording, Request, WireRequest
from llmcassette.fileformat.document import Document
from llmcassette.matching.decoding import decode_request
from llmcassette.matching.finder import Finder
from llmcassette.matching.masks import Masker
from llmcassette.recorder.config import RecorderConfig
from llmcassette.redaction.scrubber import Scrubber
from llmcassette.redaction.secrets import REDACTION_PREFIX, is_token_exchange


class Player:
    def __init__(self, config: RecorderConfig, document: Document | None, scrubber: Scrubber) -> None:
        self.document = document
        self.own = document.recording(config.test) if document else None
        self.borrowed_from: set[str] = set()
        self._config = config
        self._scrubber = scrubber

    @cached_property
    def sources(self) -> dict[str, Recording]:
        """This test's recording. Only a test that has none, such as a renamed one, gets the others'."""
        if self.own or not self.document:
            return {self._config.test: self.own} if self.own else {}
        others = self.document.recordings
        return {test: others[test] for test in sorted(others, key=self._likeness, reverse=True)}

    def _likeness(self, other: str) -> tuple[bool, int]:
        """Of two tests that asked the same, the one with the nearer name is likelier to be this one's former self."""
        mine = self._config.test
        return mine.partition("[")[2] == other.partition("[")[2], len(commonprefix([mine, other]))

    def baseline_for(self, live: list[Exchange]) -> list[Exchange]:
        """What `live` is to be compared with: of several tests' recordings, those that this one would replay from."""
        recordings = list(self.sources.values())
        if len(recordings) > 1:
            key = self.masker.fair_to([old for one in recordings for old in one.exchanges]).request_key
            asked = {key(exchange.request) for exchange in live}
            recordings = [one for one in recordings if any(key(old.request) in asked for old in one.exchanges)]
        return [exchange for recording in recordings for exchange in recording.exchanges]

    @cached_property
    def finder(self) -> Finder:
        has_redactions = self.document is not None and REDACTION_PREFIX.encode() in self.document.content
        return Finder(list(self.sources.values()), self._config.options, self._scrubber, has_redactions=has_redactions)

    @cached_property
    def owners(self) -> list[str]:
        """The test that made each exchange in the pool."""
        return [test for test, recording in self.sources.items() for _ in recording.exchanges]

    @cached_property
    def masker(self) -> Masker:
        return Masker(self._config.options)

    def find(self, request: Request, wire: WireRequest) -> Exchange | None:
        """Take the recording for `request`, which is not redacted yet."""
        number = self.finder.take(request, wire)
        if number is None:
            return None
        if not self.own:
            self.borrowed_from.add(self.owners[number])
        return self.finder.pool.exchanges[number]

    def imported_may_hold(self, wire: WireRequest) -> bool:
        """Until the body has been read, any imported recording may."""
        if not self.finder.is_imported:
            return False
        return not wire.is_body_read or self.finder.samples_of(decode_request(wire)) > 0

    def remembered(self, name: str) -> list[Any]:
        """The stored values of `name`, from the likeliest source first."""
        tests = sorted(self.sources, key=lambda test: test not in self.borrowed_from)
        return [self.sources[test].remembered[name] for test in tests if name in self.sources[test].remembered]

    def used_sources(self) -> list[Recording]:
        if self.own:
            return [self.own] if self._config.mode.replays and self.finder.pool.used else []
        return [self.sources[test] for test in sorted(self.borrowed_from)]

    def unused(self) -> list[Exchange]:
        exchanges = self.own.exchanges if self.own else []
        if not exchanges or (self.own and self.own.concurrent) or len(self.finder.pool.used) == len(exchanges):
            return []
        # A token is cached by whichever test needs it first.
        return [
            exchange
            for number, exchange in enumerate(exchanges)
            if number not in self.finder.pool.used and not is_token_exchange(exchange.request)
        ]
