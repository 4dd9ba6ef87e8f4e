"""One cassette file's content: its tests as plain data, which are unpacked and replaced one by one."""

import json
from collections.abc import Iterable
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Recording
from llmcassette.base.ids import RecordingId
from llmcassette.base.text import printable
from llmcassette.files.format.blobs import BLOB_FOLDER, ReadBlob, names_in
from llmcassette.files.format.codec import RecordingPacker, unpack_recording, validate_test
from llmcassette.files.format.limits import Damage
from llmcassette.files.format.parsing import format_error, parse_tests
from llmcassette.files.format.schema import FORMAT_VERSION
from llmcassette.files.format.yaml_writer import write_file, write_test
from llmcassette.redaction.secrets import REDACTION_PREFIX

if TYPE_CHECKING:
    from llmcassette.files.format.comments import Comment

IMPORTED_TEST = "*"
PENDING_SUFFIX = ".new"
SUFFIXES = (".yaml", ".yml", ".json")
_parsed_id = cache(RecordingId.parse)  # each save makes a new document with the same ids


def has_cassette_name(name: str) -> bool:
    return name.removesuffix(PENDING_SUFFIX).lower().endswith(SUFFIXES)


class Document:
    """Immutable: `replacing` makes a new one."""

    imported_from = ""  # the recorder whose format the file is in, if not ours

    def __init__(self, path: Path, tests: dict[str, Any], content: bytes = b"", read_blob: ReadBlob | None = None):
        self.path = path
        self.content = content
        self.new_blobs: dict[str, bytes] = {}
        self._tests = tests
        self._read_blob = read_blob or partial(_read_blob_beside, path)
        self._rendered: dict[str, bytes] = {}
        self._may_have_comments = False
        self._shared: dict[str, Recording | None] = {}

    @classmethod
    def parse(cls, path: Path, content: bytes, read_blob: ReadBlob | None = None) -> "Document":
        """Read `content` as the file at `path`. Payloads come from beside it unless `read_blob` is given."""
        parsed = parse_tests(path, content, is_json=_is_json(path))
        document = cls(path, parsed.tests, content, read_blob)
        document._may_have_comments = parsed.may_have_comments
        return document

    @property
    def tests(self) -> list[str]:
        return list(self._tests)

    def stored(self, test: str) -> Any:
        """A test's part of the file as plain data, not yet validated."""
        return self._tests[test]

    def validate_shapes(self) -> None:
        """Quicker than reading every recording, and it needs no payload file."""
        for test, stored in self._tests.items():
            if test not in self.variants(str(_parsed_id(test).first_variant)):
                raise CassetteError(f"{self.path} has {printable(test)}, but not the variant before it.")
            try:
                validate_test(stored)
            except Damage as damage:
                raise self._error_in(test, damage) from None

    def _error_in(self, test: str, damage: Damage) -> CassetteError:
        damage.at = ("tests", test, *damage.at)
        return format_error(self.path, self.content, damage)

    def variants(self, test: str) -> list[str]:
        """The ids of a block's recordings. A merge can leave it with several. A later variant stands for itself."""
        ids = [test] if test in self._tests else []
        if ids and (first := _parsed_id(test)).variant == 1:
            while (following := str(first._replace(variant=len(ids) + 1))) in self._tests:
                ids.append(following)
        return ids

    def blocks_of(self, test: str) -> list[str]:
        """The ids of the recordings of all the test's blocks, with their variants."""
        return self.variants(test) + self._later_blocks.get(test, [])

    @cached_property
    def _later_blocks(self) -> dict[str, list[str]]:
        blocks: dict[str, list[str]] = {}
        for one in self._tests:
            if (parsed := _parsed_id(one)).block > 1:
                blocks.setdefault(str(parsed.first_block), []).append(one)
        return blocks

    def recording(self, test: str) -> Recording | None:
        if test not in self._tests:
            return None
        try:
            return unpack_recording(self._tests[test], self._read_blob)
        except Damage as damage:
            raise self._error_in(test, damage) from None

    def only(self, tests: list[str]) -> "Document":
        """These tests, for reading, without the memory that the rest of the file takes."""
        part = Document(self.path, {test: self._tests[test] for test in tests}, read_blob=self._read_blob)
        part.has_redactions = bool(tests) and self.has_redactions
        return part

    def shared_recording(self, test: str) -> Recording | None:
        """It is unpacked once for all readers, so copy it before changing it."""
        if test not in self._shared:
            self._shared[test] = self.recording(test)
        return self._shared[test]

    @cached_property
    def recordings(self) -> dict[str, Recording]:
        """Every test's shared recording, all validated."""
        return {test: recording for test in self._tests if (recording := self.shared_recording(test))}

    @cached_property
    def has_redactions(self) -> bool:
        return REDACTION_PREFIX.encode() in self.content

    def blob_names(self) -> set[str]:
        """The payload files that this document refers to."""
        return names_in(self.content)

    def replacing(
        self,
        changes: dict[str, Recording | None],
        packer: RecordingPacker | None = None,
        comments_of: Iterable["Document"] = (),
    ) -> "Document":
        """This document with some tests' recordings replaced, or removed where None. The others are not touched.

        A test's new recording also replaces those of its variants that `changes` does not name. Whoever saves a
        growing recording more than once passes the same `packer` each time.
        """
        stored: dict[str, Any] = {variant: None for test in changes for variant in [test, *self.variants(test)]}
        new_blobs: dict[str, bytes] = {}
        for test, recording in changes.items():
            if recording:
                stored[test], blobs = (packer or RecordingPacker()).pack(recording, self._tests.get(test))
                new_blobs |= blobs
        changed = self.with_stored(stored, comments_of)
        changed.new_blobs = new_blobs
        return changed

    def with_stored(self, changes: dict[str, Any], comments_of: Iterable["Document"] = ()) -> "Document":
        """The same for tests that are given as plain data. Comments stay, and so do those of `comments_of`."""
        tests, rendered = self._tests | changes, self._rendered.copy()
        for test, stored in changes.items():
            rendered.pop(test, None)
            if stored is None:
                del tests[test]
        # Sorted, so that the file does not depend on which test or worker finished first.
        if (order := sorted(tests)) != list(tests):
            tests = dict(zip(order, map(tests.__getitem__, order), strict=True))
        comments: list[Comment] = []
        if _is_json(self.path):
            whole = {"llmcassette": FORMAT_VERSION, "tests": tests, "end": True}
            content = (json.dumps(whole, ensure_ascii=False, indent=2) + "\n").encode()
        else:
            rendered.update({test: write_test(test, tests[test]) for test in tests if test not in rendered})
            content = write_file([rendered[test] for test in tests])
            if commented := [source for source in (self, *comments_of) if source._comments]:
                from llmcassette.files.format.comments import still_standing, with_comments  # as in `_comments`

                for source in commented:
                    kept = still_standing(source._comments, source._tests, tests)
                    comments += [one for one in kept if one not in comments]
                content = with_comments(content, comments)
        changed = Document(self.path, tests, content)
        changed._rendered, changed._comments = rendered, comments
        return changed

    @cached_property
    def _comments(self) -> list["Comment"]:
        if not self._may_have_comments:
            return []
        from llmcassette.files.format.comments import comments_in  # it needs PyYAML, which is slow to import

        return comments_in(self.content)


def _is_json(path: Path) -> bool:
    return path.name.removesuffix(PENDING_SUFFIX).lower().endswith(".json")


def _read_blob_beside(path: Path, name: str) -> bytes:
    return (path.parent / BLOB_FOLDER / name).read_bytes()
