"""Finds the recording for a request: an exact match if there is one, else one that the options or redaction allow."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, islice, starmap

from llmcassette.base.exchange import Exchange, Recording, Request, WireRequest
from llmcassette.base.options import Options
from llmcassette.base.paths import leaves
from llmcassette.matching import older_calls
from llmcassette.matching.canonical import Canonical, canonical, key_of
from llmcassette.matching.decoding import older_readings
from llmcassette.matching.masks import Masker
from llmcassette.matching.pool import EXACTLY, ReplayPool, Way
from llmcassette.redaction.scrubber import Scrubber
from llmcassette.redaction.secrets import REDACTION, REDACTION_PREFIX, is_token_exchange, looks_random

_LARGEST_SHORTCUT = 2**20  # the shortcut copies a body twice
_MOST_COMPARED = 20
_BLIND_TO_SECRETS = Way(partial(key_of, number_secrets=False))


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
        reusable = is_token_exchange(request)
        for reading in chain([request], older_readings(request, wire, self._match_headers)):
            for form, way in self._attempts(reading, wire.content):
                if (number := self.pool.take(form, request.url, way, reusable=reusable)) is not None:
                    return number
        return None

    def samples_of(self, request: Request, content: bytes = b"") -> int:
        """How many answers were recorded for `request`, used or not."""
        return next(filter(None, starmap(self.pool.samples_of, self._attempts(request, content))), 0)

    def _attempts(self, request: Request, content: bytes) -> Iterator[tuple[Canonical, Way]]:
        """From the strictest to the loosest."""
        for form in self._stored_forms(request):
            yield from ((form, way) for way in self._ways)
            if REDACTION_PREFIX.encode() in content:  # it may hold one secret twice: replayed, and from its source
                yield form, _BLIND_TO_SECRETS
        if self._has_older_calls:
            yield canonical(self._scrubber.redactor.request(request)), self._redacted_again

    @cached_property
    def _has_older_calls(self) -> bool:
        return any(map(older_calls.lacks_headers, self.pool.exchanges))

    @cached_property
    def _ways(self) -> list[Way]:
        ways = [EXACTLY, _masked(self.masker)] if self.masker else [EXACTLY]
        if self._has_older_calls:
            ways += [
                _masked(self.masker.for_older_calls(), older_calls.lacks_headers),
                _masked(self.masker.for_older_calls(any_order=True), older_calls.lacks_order),
            ]
        return ways

    @cached_property
    def _redacted_again(self) -> Way:
        """For a recording that holds a value which only counts as a secret since it was made."""
        way = _masked(self.masker.for_older_calls(), older_calls.lacks_headers)
        return way._replace(stored_as=self._scrubber.redactor.request)

    def _stored_forms(self, request: Request) -> Iterator[Canonical]:
        """Each form in which `request` may have been stored. Most are there so that redaction never causes a miss."""
        redacted = self._scrubber.redactor.request(request)
        form = canonical(redacted)
        yield form
        if redacted.headers and self.is_imported:  # other recorders often filter these out
            yield canonical(replace(redacted, headers={}))
        if redacted != request:  # it was recorded before this value counted as a secret
            yield canonical(request)
        if not self.has_redactions:
            return
        if (strict := self._scrubber.with_dummies_redacted(request)) != redacted:
            yield canonical(strict)
        unused = (number for number in range(len(self.pool.forms)) if number not in self.pool.used)
        for number in islice(unused, _MOST_COMPARED):
            words = _words_at_redactions(form, self.pool.forms[number])
            if secrets := list(filter(looks_random, words)):
                # A credential is removed from a whole recording, also from requests made before any carried it.
                self._scrubber.redactor.learn(secrets)
                yield canonical(self._scrubber.redactor.request(request))
            if words and self.pool.exchanges[number].key_version == 1:  # that release took more values for secrets
                yield canonical(self._scrubber.with_redacted(request, words))


def _masked(masker: Masker, admits: Callable[[Exchange], bool] = EXACTLY.admits) -> Way:
    return Way(lambda form: key_of(masker.apply(form)), admits)


def _words_at_redactions(form: Canonical, recorded: Canonical) -> list[str]:
    """The long words of a request that stand just where a recording has its redactions."""
    sent = dict(leaves([form.target, form.body]))
    words: list[str] = []
    for path, stored in leaves([recorded.target, recorded.body]):
        if isinstance(stored, str) and REDACTION_PREFIX in stored and isinstance(sent.get(path), str):
            pattern = r"([\w.~+/=:-]{12,})".join(map(re.escape, REDACTION.split(stored)[::2]))
            if found := re.fullmatch(pattern, sent[path]):
                words += (word for word in found.groups() if REDACTION_PREFIX not in word and re.search(r"\d", word))
    return words
