"""The replaying half of a recorder: chooses which recordings of a file a test may replay."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import compress
from os.path import commonprefix
from typing import Any

from llmcassette.base.exchange import Exchange, Recording, Request, WireRequest
from llmcassette.base.ids import RecordingId
from llmcassette.comparison.sameness import differs_only_in_noise
from llmcassette.files.format.document import Document
from llmcassette.matching.canonical import is_stale
from llmcassette.matching.decoding import decode_request
from llmcassette.matching.finder import Finder
from llmcassette.matching.frames import without_unfit
from llmcassette.matching.masks import Masker
from llmcassette.matching.values import RunValues
from llmcassette.recorder.config import RecorderConfig
from llmcassette.redaction.scrubber import Scrubber
from llmcassette.redaction.secrets import is_token_exchange


def nearest_blocks(document: Document, test: str) -> list[str]:
    """The ids of the blocks of `test`'s owner in `document`: its own, then the earlier ones, then the later ones."""
    own = RecordingId.parse(test)
    blocks = {RecordingId.parse(one).first_variant for one in document.blocks_of(str(own.first_block))}
    return list(map(str, sorted(blocks, key=lambda one: (one.block > own.block, abs(one.block - own.block)))))


class Player:
    def __init__(self, config: RecorderConfig, document: Document | None, scrubber: Scrubber) -> None:
        self.document = document
        self.borrowed_from: set[str] = set()
        self.config = config
        self.holds_failed_run = False  # it replays the `.new` file, as an upgrade does
        self.edit: Callable[[Recording], Recording] = lambda recording: recording  # `mutate` damages answers with it
        self._scrubber = scrubber
        ids = document.variants(config.test) if document else []
        if document and not ids and (blocks := nearest_blocks(document, config.test)):
            ids = document.variants(blocks[0])
        # The test's own recordings: one, unless a merge has left it several.
        self.variants = {one: recording for one in ids if document and (recording := document.recording(one))}
        self._current = ids[config.attempt.variant % len(ids)] if ids else ""
        if len(ids) > 1 and self._is_ruled_out(self._current):
            self._current = next((one for one in ids if not self._is_ruled_out(one)), self._current)
        self._finders: dict[str, Finder] = {}
        self._served: list[Exchange] = []

    def _is_ruled_out(self, variant: str) -> bool:
        return RecordingId.parse(variant).variant in self.config.in_turn.ruled_out

    def rule_out_other_variants(self) -> None:
        """When the block ends. Its owner's later blocks must go on in a variant that fits this one."""
        for name, recording in self.variants.items():
            if name != self._current and not self._has_same_answers(self._finder_of([recording], self.document)):
                self.config.in_turn.ruled_out.add(RecordingId.parse(name).variant)

    def variant_holding(self, request: Request) -> int | None:
        """The number of another variant that has an answer to `request`."""
        for name, recording in self.variants.items():
            if name != self._current and self._finder_of([recording], self.document).samples_of(request):
                return RecordingId.parse(name).variant
        return None

    @property
    def own(self) -> Recording | None:
        return self.variants.get(self._current)

    @property
    def sources(self) -> dict[str, Recording]:
        """This test's recording. Only a test that has none, such as a renamed one, gets the others'."""
        return {self._current: self.own} if self.own else self._others

    @cached_property
    def _others(self) -> dict[str, Recording]:
        others = self.document.recordings if self.document else {}
        return {test: others[test] for test in sorted(others, key=self._likeness, reverse=True)}

    def _likeness(self, other: str) -> tuple[bool, int]:
        """Of two tests that asked the same, the one with the nearer name is likelier to be this one's former self."""
        return self.config.id.case == RecordingId.parse(other).case, len(commonprefix([self.config.test, other]))

    def baseline_for(self, live: list[Exchange]) -> Recording:
        """What `live` is to be compared with. It may hold what did not count as a secret when it was recorded."""
        baseline = self._nearest_to(live)
        return replace(baseline, exchanges=list(map(self._scrubber.again, baseline.exchanges)))

    def _nearest_to(self, live: list[Exchange]) -> Recording:
        """Of several recordings, those that this test would replay from."""
        recordings = list((self.variants or self._others).values())
        if len(recordings) > 1:
            key = self.masker.comparable_with([old for one in recordings for old in one.exchanges]).request_key
            asked = {key(exchange.request) for exchange in live}
            shared = [len(asked & {key(old.request) for old in one.exchanges}) for one in recordings]
            if self.variants:
                return recordings[shared.index(max(shared))]
            recordings = list(compress(recordings, shared))
        if len(recordings) == 1:
            return recordings[0]
        return Recording([exchange for recording in recordings for exchange in recording.exchanges])

    @property
    def finder(self) -> Finder:
        if self._current not in self._finders:
            self._finders[self._current] = self._finder_of(list(self.sources.values()), self.document)
        return self._finders[self._current]

    def _finder_of(self, recordings: list[Recording], document: Document | None) -> Finder:
        has_redactions = document is not None and document.has_redactions
        replayable = [self.edit(self._replayable(recording)) for recording in recordings]
        return Finder(replayable, self.config.options, self._scrubber, has_redactions=has_redactions)

    def _replayable(self, recording: Recording) -> Recording:
        """A mode that can send asks the model again in place of replaying a stale call."""
        if not self.config.mode.sends:
            return recording
        return replace(recording, exchanges=without_unfit(recording.exchanges, is_stale))

    @property
    def owners(self) -> list[str]:
        """The test that made each exchange in the pool."""
        return [self._current] * len(self.finder.pool.exchanges) if self.own else self._lenders

    @cached_property
    def _lenders(self) -> list[str]:
        return [test for test, recording in self._others.items() for _ in self._replayable(recording).exchanges]

    @cached_property
    def masker(self) -> Masker:
        return Masker(self.config.options, self.own.masks if self.own else ())

    @cached_property
    def values(self) -> RunValues:
        return RunValues(self.masker)

    def find(self, request: Request, wire: WireRequest) -> Exchange | None:
        """Take the recording for `request`, which is not redacted yet. It comes with this run's values."""
        number = self.take(self.finder, request, wire)
        if number is None and self.own:
            number = self._take_from_another(request, wire)
        if number is None:
            return None
        if not self.own:
            self.borrowed_from.add(self._lenders[number])
        elif self._current != self.config.test and RecordingId.parse(self._current).first_variant != self.config.id:
            self.borrowed_from.add(self._current)
        self._served.append(exchange := self.finder.pool.exchanges[number])
        return self.with_values(exchange, request)

    def take(self, finder: Finder, request: Request, wire: WireRequest) -> int | None:
        number = finder.take(request, wire)
        if number is None and self.config.options.mask and (old := self.values.as_recorded(request)) is not request:
            return finder.take(old, wire)
        return number

    def with_values(self, stored: Exchange, request: Request) -> Exchange:
        """`stored`, or else a copy whose `original` it is, with the masked values of `request` and earlier ones."""
        if not self.config.options.mask or (request == stored.request and not self.values.has_changes):
            return stored
        if request is stored.request:  # a command asks for a recording by its own request
            return self.values.put_into(stored, set())
        sent = self._scrubber.redactor.request(request)
        return self.values.put_into(stored, self.values.pair(stored.request, sent), sent)

    def _take_from_another(self, request: Request, wire: WireRequest) -> int | None:
        """A block replays one recording, whole. So it can only go over to one that gave the same answers so far."""
        if len(self._served) != len(self.finder.pool.used):  # a WebSocket is open, or a call was repeated
            return None
        for name, recording, document in self._alternatives():
            finder = self._finder_of([recording], document)
            if self._has_same_answers(finder) and (number := self.take(finder, request, wire)) is not None:
                if name not in self.variants or self.variants[name] is not recording:
                    self.variants = {name: recording}
                self._current, self._finders = name, {name: finder}
                return number
        return None

    def _alternatives(self) -> Iterator[tuple[str, Recording, Document | None]]:
        """The other variants, and then the owner's other blocks, since a loop may take them in another order."""
        for one, variant in self.variants.items():
            if one != self._current and not self._is_ruled_out(one):
                yield one, variant, self.document
        for document in dict.fromkeys([self.document, self.config.in_turn.before]):
            for one in nearest_blocks(document, self.config.test) if document else ():
                is_tried = one in self.variants and document is self.document
                if document and not is_tried and (recording := document.shared_recording(one)):
                    yield one, recording, document

    def _has_same_answers(self, finder: Finder) -> bool:
        asked = (exchange.request for exchange in self._served)
        places = [finder.take(request, WireRequest(request.method, request.url, {})) for request in asked]
        theirs = [finder.pool.exchanges[place] for place in places if place is not None]
        return differs_only_in_noise(theirs, self._served, self.masker.request_key)

    def single_use_finder(self, recording: Recording) -> Finder:
        options = self.config.options.model_copy(update={"repeat": False})
        return Finder([recording], options, self._scrubber, has_redactions=True)

    def finders(self) -> dict[str, Finder]:
        """The finder of each variant, and first that of the one to try first."""
        first, found = self._current, {}
        for variant in dict.fromkeys([first, *self.variants]):
            self._current = variant
            found[variant] = self.finder
        self._current = first
        return found

    def prefer(self, variant: str) -> None:
        self._current = variant

    @property
    def fitting_variant(self) -> str:
        """The id of the recording whose calls were used, all of them and no others; empty if there is none."""
        used = [one for one, finder in self._finders.items() if finder.pool.used]
        return self._current if used in ([], [self._current]) and not self.unused() else ""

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
            return [self.own] if self.config.mode.compares or self.finder.pool.used else []
        return [self.sources[test] for test in sorted(self.borrowed_from)]

    def unused(self) -> list[Exchange]:
        exchanges = self.finder.pool.exchanges if self.own else []
        if not exchanges or (self.own and self.own.concurrent) or len(self.finder.pool.used) == len(exchanges):
            return []
        # A token is cached by whichever test needs it first.
        return [
            exchange
            for number, exchange in enumerate(exchanges)
            if number not in self.finder.pool.used and not is_token_exchange(exchange.request)
        ]
