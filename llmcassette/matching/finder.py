"""Finds the recording for a request: an exact match if there is one, else one that the options or redaction allow."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain, starmap

from llmcassette.base.exchange import Recording, Request, WireRequest
from llmcassette.base.options import Options
from llmcassette.matching import older_calls
from llmcassette.matching.blanks import Blanks
from llmcassette.matching.canonical import Canonical, canonical
from llmcassette.matching.decoding import older_readings, plain_content
from llmcassette.matching.masks import Masker
from llmcassette.matching.pool import EXACTLY, ReplayPool, Way
from llmcassette.redaction.scrubber import Scrubber
from llmcassette.redaction.secrets import is_token_exchange
from llmcassette.redaction.stand_ins import stand_ins_in

_LARGEST_SHORTCUT = 2**20  # the shortcut copies a body twice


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
            for form, way in self._attempts(reading, content):
                if (number := self.pool.take(form, request.url, way, reusable=reusable)) is not None:
                    return number
        return None

    def samples_of(self, request: Request, content: bytes = b"") -> int:
        """How many answers were recorded for `request`, used or not."""
        return next(filter(None, starmap(self.pool.samples_of, self._attempts(request, content))), 0)

    def _attempts(self, request: Request, content: bytes) -> Iterator[tuple[Canonical, Way]]:
        """From the strictest to the loosest."""
        ways = [EXACTLY, *self._looser_ways] if self.masker else [EXACTLY, *self._looser_ways[1:]]
        forms = []
        for form in self._stored_forms(request):
            forms.append(form)
            yield from ((way.compared(form), way) for way in ways)
        if self._has_older_calls:
            yield self._redacted_again.compared(forms[0]), self._redacted_again
        if self.has_redactions:
            # A request that holds what replay gave may hold one secret twice: replayed, and from its source.
            yield from self._with_blanks_filled(forms, is_one_to_one=not stand_ins_in(content))

    def _with_blanks_filled(self, forms: list[Canonical], *, is_one_to_one: bool) -> Iterator[tuple[Canonical, Way]]:
        used = self.pool.used
        for way, recorded in self._blanks.items():
            compared = list(map(way.compared, forms))
            unused = (blanks for blanks, last in recorded if last not in used)
            for blanks in chain(unused, (blanks for blanks, last in recorded if last in used)):
                for form in compared:
                    if filled := blanks.filled(form, self._scrubber.may_be_secret, is_one_to_one=is_one_to_one):
                        yield filled, way

    @cached_property
    def _blanks(self) -> dict[Way, list[tuple[Blanks, int]]]:
        """Each distinct set of blanks, with the last recording that has it."""
        by_way = {}
        for way in self._looser_ways:
            found = [(Blanks.of(self.pool.exchanges[at], form), at) for at, form in self.pool.as_compared(way)]
            by_way[way] = list({blanks.identity(): (blanks, at) for blanks, at in found if blanks}.values())
        return by_way

    @cached_property
    def _has_older_calls(self) -> bool:
        return any(map(older_calls.lacks_headers, self.pool.exchanges))

    @cached_property
    def _looser_ways(self) -> list[Way]:
        ways = [Way(self.masker.apply)]
        if self._has_older_calls:
            ways += [
                Way(self.masker.for_older_calls().apply, older_calls.lacks_headers),
                Way(self.masker.for_older_calls(any_order=True).apply, older_calls.lacks_order),
            ]
        return ways

    @cached_property
    def _redacted_again(self) -> Way:
        """For a recording that holds a value which only counts as a secret since it was made."""
        return Way(self.masker.for_older_calls().apply, older_calls.lacks_headers, self._scrubber.redactor.request)

    def _stored_forms(self, request: Request) -> Iterator[Canonical]:
        """Each form in which `request` may have been stored. Most are there so that redaction never causes a miss."""
        redacted = self._scrubber.redactor.request(request)
        yield canonical(redacted)
        if redacted.headers and self.is_imported:  # other recorders often filter these out
            yield canonical(replace(redacted, headers={}))
        if redacted != request:  # it was recorded before this value counted as a secret
            yield canonical(request)
