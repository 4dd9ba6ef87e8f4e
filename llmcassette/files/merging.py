"""Merges two versions of a cassette test by test. Nothing that either side paid for is dropped, unless both have it."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Recording
from llmcassette.base.ids import RecordingId
from llmcassette.base.options import Options
from llmcassette.base.project import project_options, project_root
from llmcassette.files import finding
from llmcassette.files.format.document import Document
from llmcassette.files.git import Repository
from llmcassette.files.payloads import beside_or_in_git
from llmcassette.files.storage import parse_document
from llmcassette.matching.canonical import is_stale
from llmcassette.matching.masks import Masker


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


_Side = dict[RecordingId, list[_Variant]]  # what one version of the file has of one test, block by block


def merge(path: Path, base: bytes | None, ours: bytes | None, theirs: bytes | None) -> Merged:
    """The versions of the file at `path`, each None where there is none. Raises CassetteError if one cannot be read."""
    documents = [_parse(path, content) for content in (base, ours, theirs)]
    masker = cache(partial(_masker_of_both_sides, path))  # it asks git, and most merges need none
    sides = list(map(_by_owner, documents))
    tests, undecided = {}, []
    for owner in sorted({*sides[1], *sides[2]}):
        blocks = _merge_test(sides[0][owner], sides[1][owner], sides[2][owner], masker)
        if any(len(kept) > 1 for kept in blocks.values()):
            undecided.append(owner)
        for block, kept in blocks.items():
            for number, variant in enumerate(kept, 1):
                tests[str(block._replace(variant=number))] = variant.document.stored(variant.test)
    return Merged(_content(tests, documents[1], documents[2]), undecided, not tests)


def _content(tests: dict[str, Any], ours: Document, theirs: Document) -> bytes:
    """A side that already says it all, comments included, keeps its bytes, and so its format."""

    def with_comments_of(*sides: Document) -> bytes:
        return Document(ours.path, {}).with_stored(tests, comments_of=sides).content

    for side, other in ((ours, theirs), (theirs, ours)):
        has_all_tests = side.content and tests == {test: side.stored(test) for test in side.tests}
        if has_all_tests and (b"#" not in other.content or with_comments_of(side) == with_comments_of(side, other)):
            return side.content
    return with_comments_of(ours, theirs)


def _parse(path: Path, content: bytes | None) -> Document:
    if content is None:
        return Document(path, {})
    document = parse_document(path, content, partial(beside_or_in_git, path))
    if document.imported_from:
        raise CassetteError(f"{finding.shown(path)} is a cassette of {document.imported_from}.")
    document.validate_shapes()
    return document


def _by_owner(document: Document) -> defaultdict[str, _Side]:
    owners: defaultdict[str, _Side] = defaultdict(dict)
    for block in {RecordingId.parse(test).first_variant for test in document.tests}:
        owners[str(block.owner)][block] = [_Variant(document, one) for one in document.variants(str(block))]
    return owners


def _masker_of_both_sides(path: Path) -> Masker:
    """Under a mask that the other side has removed, two different requests would pass for one."""
    root = project_root(path.parent)
    options = project_options(root)
    repository = Repository.around(root) if options.mask or options.ignore else None
    return Masker(options if repository and repository.is_same_on_both_sides(root / "pyproject.toml") else Options())


def _merge_test(base: _Side, ours: _Side, theirs: _Side, masker: Callable[[], Masker]) -> _Side:
    stored = [{block: [one.stored for one in side[block]] for block in side} for side in (base, ours, theirs)]
    if stored[2] in (stored[0], stored[1]):
        return ours
    if stored[1] == stored[0]:
        return theirs
    blocks = sorted({*base, *ours, *theirs})
    if len(blocks) == 1:
        kept = _surviving(*(side.get(blocks[0], []) for side in (base, ours, theirs)))
        choices = [{blocks[0]: [variant]} for variant in kept]
    else:  # a later block may quote the answers of an earlier one, so each side's blocks stay or go together
        choices = [ours, theirs]
    choices = _one_for_each_conversation(choices, masker())
    alike = {block: [one for choice in choices for one in choice.get(block, [])] for block in blocks}
    return {block: list({one.stored: one for one in variants}.values()) for block, variants in alike.items()}


def _surviving(base: list[_Variant], ours: list[_Variant], theirs: list[_Variant]) -> list[_Variant]:
    """A recording stays if one side made it or both sides kept it. So an edit beats a deletion."""
    before, in_ours, in_theirs = ({variant.stored for variant in side} for side in (base, ours, theirs))
    kept = [one for one in ours if one.stored not in before or one.stored in in_theirs]
    return kept + [one for one in theirs if one.stored not in before and one.stored not in in_ours]


def _one_for_each_conversation(choices: list[_Side], masker: Masker) -> list[_Side]:
    """Of those that ask the same, the one with the fewest stale calls; ours if they are level."""
    if len(choices) < 2:
        return choices
    calls = [
        [(block, call) for block, variants in choice.items() for one in variants for call in one.read().exchanges]
        for choice in choices
    ]
    key = masker.comparable_with([call for made in calls for _, call in made]).request_key
    by_requests: dict[object, list[tuple[int, int]]] = defaultdict(list)
    for place, made in enumerate(calls):
        asked = tuple(sorted((block, key(call.request)) for block, call in made))
        by_requests[asked].append((sum(is_stale(call) for _, call in made), place))
    return [choices[min(alike)[1]] for alike in by_requests.values()]
