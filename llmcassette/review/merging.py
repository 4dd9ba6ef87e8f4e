"""Merges two versions of a cassette test by test. Nothing that either side paid for is dropped, unless both have it."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Recording
from llmcassette.fileformat.document import Document, variant_id, without_variant
from llmcassette.matching.masks import Masker
from llmcassette.matching.stored_keys import is_stale
from llmcassette.review import finding
from llmcassette.review.payloads import beside_or_in_git
from llmcassette.storage.files import parse_document


class Merged(NamedTuple):
    content: bytes
    undecided: list[str]  # the tests that now have several variants
    is_empty: bool


class _Variant(NamedTuple):
    document: Document
    test: str

    @property
    def stored(self) -> str:
        """Equal for equal recordings, however the file is laid out."""
        return repr(self.document.stored(self.test))

    def read(self) -> Recording:
        recording = self.document.recording(self.test)
        assert recording is not None
        return recording


def merge(path: Path, base: bytes | None, ours: bytes | None, theirs: bytes | None) -> Merged:
    """The versions of the file at `path`, each None where there is none. Raises CassetteError if one cannot be read."""
    documents = [_parse(path, content) for content in (base, ours, theirs)]
    masker = Masker(finding.options_at(path))
    tests, undecided = {}, []
    for test in sorted({without_variant(test) for document in documents[1:] for test in document.tests}):
        sides = [[_Variant(document, one) for one in document.variants(test)] for document in documents]
        kept = _merge_test(sides[0], sides[1], sides[2], masker)
        undecided += [test] if kept[1:] else []
        for number, variant in enumerate(kept, 1):
            tests[variant_id(test, number)] = variant.document.stored(variant.test)
    for document in documents[1:]:  # a side that already says it all keeps its bytes, and so its format
        if document.content and tests == {test: document.stored(test) for test in document.tests}:
            return Merged(document.content, undecided, not tests)
    return Merged(Document(path, {}).with_stored(tests).content, undecided, not tests)


def _parse(path: Path, content: bytes | None) -> Document:
    if content is None:
        return Document(path, {})
    document = parse_document(path, content, partial(beside_or_in_git, path))
    if document.imported_from:
        raise CassetteError(f"{finding.shown(path)} is a cassette of {document.imported_from}.")
    document.validate_shapes()
    return document


def _merge_test(base: list[_Variant], ours: list[_Variant], theirs: list[_Variant], masker: Masker) -> list[_Variant]:
    before, in_ours, in_theirs = ({variant.stored for variant in side} for side in (base, ours, theirs))
    # A recording stays if one side made it or both sides kept it. So an edit beats a deletion.
    kept = [one for one in ours if one.stored not in before or one.stored in in_theirs]
    kept += [one for one in theirs if one.stored not in before and one.stored not in in_ours]
    if len(kept) < 2:
        return kept
    recordings = {one: one.read() for one in kept}
    key = masker.fair_to([exchange for one in recordings.values() for exchange in one.exchanges]).request_key
    by_requests: dict[object, list[_Variant]] = {}
    for variant, recording in recordings.items():
        asked = tuple(sorted(key(exchange.request) for exchange in recording.exchanges))
        by_requests.setdefault(asked, []).append(variant)
    # Of those that ask the same, the one with the fewest stale calls; `min` takes ours if they are level.
    return [min(alike, key=lambda one: sum(map(is_stale, recordings[one].exchanges))) for alike in by_requests.values()]
