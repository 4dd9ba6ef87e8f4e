"""Finds the recording for a request: an exact match if there is one, else one that the options or redaction allow."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

from llmcassette.base.exchange import Recording, Request, WireRequest
from llmcassette.base.options import Options
from llmcassette.base.paths import leaves
from llmcassette.matching.canonical import Canonical, canonical, key_of
from llmcassette.matching.masks import Masker
from llmcassette.matching.pool import KeyOf, ReplayPool
from llmcassette.redaction.scrubber import Scrubber
from llmcassette.redaction.secrets import REDACTION, REDACTION_PREFIX, is_token_exchange, looks_random

_LARGEST_SHORTCUT = 2**20  # the shortcut copies a body twice
_MOST_COMPARED = 20
_key_blind_to_secrets = partial(key_of, number_secrets=False)


class Finder:
    def __init__(
        self, recordings: list[Recording], options: Options, scrubber: Scrubber, *, has_redactions: bool
    ) -> None:
        self.pool = ReplayPool([one for recording in recordings for one in recording.exchanges], repeat=options.repeat)
        self.masker = Masker(options)
        self._scrubber = scrubber
        self._is_imported = any(recording.imported_from for recording in recordings)
        self.has_redactions = has_redactions or self._is_imported

    def masked_key(self, form: Canonical) -> str:
        return key_of(self.masker.apply(form))

    def take(self, request: Request, wire: WireRequest) -> int | None:
        """Use up the recording for `request`, which is not redacted yet, and return its place in the pool."""
        number = self.pool.take_if_next(request) if len(wire.content) < _LARGEST_SHORTCUT else None
        if number is not None or not self.pool.exchanges:
            return number
        reusable = is_token_exchange(request)
        for form, key in self._ways_to_match(request, wire):
            if (number := self.pool.take(form, request.url, key, reusable=reusable)) is not None:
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
        if redacted != request:  # it was recorded before this value counted as a secret
            yield canonical(request), self.masked_key
        if self.has_redactions and (strict := self._scrubber.with_dummies_redacted(request)) != redacted:
            yield canonical(strict), self.masked_key
        if REDACTION_PREFIX.encode() in wire.content:  # it holds one secret twice: replayed, and from its source
            yield form, _key_blind_to_secrets
        if self.has_redactions and self._learn_from_redactions(form):
            yield canonical(self._scrubber.redactor.request(request)), self.masked_key

    def _learn_from_redactions(self, form: Canonical) -> bool:
        """A credential is removed from a whole recording, also from requests made before any request carried it."""
        unused = (stored for number, stored in enumerate(self.pool.forms) if number not in self.pool.used)
        secrets = [secret for stored in islice(unused, _MOST_COMPARED) for secret in _hidden_secrets(form, stored)]
        self._scrubber.redactor.learn(secrets)
        return bool(secrets)


def _hidden_secrets(form: Canonical, recorded: Canonical) -> Iterator[str]:
    """The random-looking words of a request that stand just where a recording has its redactions."""
    sent = dict(leaves([form.target, form.body]))
    for path, stored in leaves([recorded.target, recorded.body]):
        if isinstance(stored, str) and REDACTION_PREFIX in stored and isinstance(sent.get(path), str):
            pattern = r"([\w.~+/=-]{16,})".join(map(re.escape, REDACTION.split(stored)[::2]))
            if words := re.fullmatch(pattern, sent[path]):
                yield from filter(looks_random, words.groups())
