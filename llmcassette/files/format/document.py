"""One cassette file's content: parsed whole, so that damage anywhere is caught, and unpacked test by test."""

import json
import re
from collections.abc import Iterable
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter, ValidationError

from llmcassette.base.bodies import too_deep
from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Exchange, Recording
from llmcassette.base.garbage import without_collecting
from llmcassette.base.paths import JsonPath
from llmcassette.base.text import printable
from llmcassette.files.format.blobs import BLOB_FOLDER, BLOB_NAME, BlobCollector, ReadBlob
from llmcassette.files.format.codec import pack_recording, shape_damage, unpack_recording, validate_test
from llmcassette.files.format.damage import format_error, likelier_cause, newer_format
from llmcassette.files.format.limits import MAX_DEPTH, Damage, check_size
from llmcassette.files.format.own_layout import read_own_layout
from llmcassette.files.format.schema import FORMAT_VERSION, READABLE_VERSIONS, CassetteFile
from llmcassette.files.format.yaml_writer import OneLine, write_yaml
from llmcassette.redaction.secrets import REDACTION_PREFIX

if TYPE_CHECKING:
    from llmcassette.files.format.comments import Comment

IMPORTED_TEST = "*"
PENDING_SUFFIX = ".new"
SUFFIXES = (".yaml", ".yml", ".json")
_CALLS_LINE = b"\n    calls:\n"
_BLOCK = re.compile(r"#(\d{1,9})$")
_VARIANT = re.compile(r" \(variant \d+\)$")


def variant_id(test: str, number: int) -> str:
    """A merge can leave a test with several recordings, its variants. The first keeps the test's own id."""
    return test if number == 1 else f"{test} (variant {number})"


def without_variant(recording_id: str) -> str:
    return _VARIANT.sub("", recording_id)


def block_id(test: str, number: int) -> str:
    """Each block that a test opens on a file has a recording. The first keeps the test's own id."""
    return test if number == 1 else f"{test}#{number}"


def block_number(recording_id: str) -> int:
    return int(found[1]) if (found := _BLOCK.search(recording_id)) else 1


def without_block(recording_id: str) -> str:
    return _BLOCK.sub("", recording_id)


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
    @without_collecting
    def parse(cls, path: Path, content: bytes, read_blob: ReadBlob | None = None) -> "Document":
        """Read `content` as the file at `path`. Payloads come from beside it unless `read_blob` is given."""
        try:
            check_size(content)
            data, is_plain = (_read_json(content), True) if _is_json(path) else _read_yaml(content)
            document = cls(path, _tests_in(data), content, read_blob)
        except Damage as damage:
            raise format_error(path, content, likelier_cause(content, damage)) from None
        document._may_have_comments = not is_plain and b"#" in content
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
            if test not in self.variants(without_variant(test)):
                raise CassetteError(f"{self.path} has {printable(test)}, but not the variant before it.")
            try:
                validate_test(stored)
            except Damage as damage:
                raise self._error_in(test, damage) from None

    def _error_in(self, test: str, damage: Damage) -> CassetteError:
        damage.at = ("tests", test, *damage.at)
        return format_error(self.path, self.content, damage)

    def variants(self, test: str) -> list[str]:
        """The ids of the test's recordings."""
        ids: list[str] = []
        while (following := variant_id(test, len(ids) + 1)) in self._tests:
            ids.append(following)
        return ids

    def blocks_of(self, test: str) -> list[str]:
        """The ids of the recordings of all the test's blocks, with their variants."""
        return self.variants(test) + self._later_blocks.get(test, [])

    @cached_property
    def _later_blocks(self) -> dict[str, list[str]]:
        blocks: dict[str, list[str]] = {}
        for one in self._tests:
            if "#" in one and block_number(without_variant(one)) > 1:
                blocks.setdefault(without_block(without_variant(one)), []).append(one)
        return blocks

    @without_collecting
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
        return {found[0] for found in BLOB_NAME.finditer(self.content.decode("latin-1"))}

    @without_collecting
    def replacing(self, changes: dict[str, Recording | None]) -> "Document":
        """This document with some tests' recordings replaced, or removed where None. The others are not touched.

        A test's new recording also replaces those of its variants that `changes` does not name.
        """
        changes = {variant: None for test in changes for variant in self.variants(test)[1:]} | changes
        blobs = BlobCollector()
        changed = self.with_stored({test: one and pack_recording(one, blobs) for test, one in changes.items()})
        changed.new_blobs = blobs.files
        return changed

    @without_collecting
    def appending(self, test: str, exchanges: list[Exchange]) -> "Document":
        """This document with more calls for `test`. The first of `exchanges` is the one that it ends with now."""
        blobs = BlobCollector()
        added = pack_recording(Recording(exchanges), blobs)["calls"][1:]
        stored = self._tests[test] | {"calls": self._tests[test]["calls"] + added}
        text = self._rendered.get(test, b"")
        # The calls are a test's last field, so its text can simply go on.
        _, is_block, more = _render_test(test, {"calls": added}).partition(_CALLS_LINE)
        changed = self._changed({test: stored}, {test: text + more} if is_block and _CALLS_LINE in text else {}, ())
        changed.new_blobs = blobs.files
        return changed

    def with_stored(self, changes: dict[str, Any], comments_of: Iterable["Document"] = ()) -> "Document":
        """The same for tests that are given as plain data. Comments stay, and so do those of `comments_of`."""
        return self._changed(changes, {}, comments_of)

    def _changed(
        self, changes: dict[str, Any], texts: dict[str, bytes], comments_of: Iterable["Document"]
    ) -> "Document":
        tests, rendered = self._tests | changes, self._rendered.copy()
        for test, stored in changes.items():
            rendered.pop(test, None)
            if stored is None:
                del tests[test]
        rendered |= texts
        # Sorted, so that the file does not depend on which test or worker finished first.
        if (order := sorted(tests)) != list(tests):
            tests = dict(zip(order, map(tests.__getitem__, order), strict=True))
        comments: list[Comment] = []
        if _is_json(self.path):
            whole = {"llmcassette": FORMAT_VERSION, "tests": tests, "end": True}
            content = (json.dumps(whole, ensure_ascii=False, indent=2) + "\n").encode()
        else:
            rendered.update({test: _render_test(test, tests[test]) for test in tests if test not in rendered})
            head = f"llmcassette: {FORMAT_VERSION}\ntests:{'' if tests else ' {}'}\n".encode()
            content = b"".join([head, *map(rendered.__getitem__, tests), b"end: true\n"])
            for source in (self, *comments_of):
                comments += [one for one in source._comments_kept_in(tests) if one not in comments]
        if comments:
            from llmcassette.files.format.comments import with_comments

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

    def _comments_kept_in(self, tests: dict[str, Any]) -> list["Comment"]:
        """A comment goes only with the call, or else the recording, that it stands in."""
        kept = []
        for comment in self._comments:
            subject = _subject(comment.at, self._tests)
            places = [at for at in self._places_for(comment.at, tests) if _subject(at, tests) == subject]
            kept += [comment._replace(at=at) for at in places[:1]]
        return kept

    def _places_for(self, at: JsonPath, tests: dict[str, Any]) -> list[JsonPath]:
        """A merge or a prune may make a recording another variant of its test. The very same one comes first."""
        if len(at) < 2:
            return [at]
        test = str(at[1])
        variants = [one for one in tests if without_variant(one) == without_variant(test)]
        return [(at[0], one, *at[2:]) for one in sorted(variants, key=lambda one: tests[one] != self._tests[test])]


def _subject(at: JsonPath, tests: dict[str, Any]) -> object:
    """What a comment at `at` speaks of, leaving out dates and labels."""
    if len(at) <= 2:
        return None
    stored = tests[str(at[1])]
    calls = stored.get("calls") if isinstance(stored, dict) else None
    if not isinstance(calls, list):  # a damaged test, which is written back as it was
        return stored
    if at[2] == "calls" and at[3:] and isinstance(index := at[3], int):
        calls = calls[index : index + 1]
    return [(call.get("request"), call.get("response")) if isinstance(call, dict) else call for call in calls]


def _read_blob_beside(path: Path, name: str) -> bytes:
    return (path.parent / BLOB_FOLDER / name).read_bytes()


def _is_json(path: Path) -> bool:
    return path.name.removesuffix(PENDING_SUFFIX).lower().endswith(".json")


def _render_test(test: str, stored: Any) -> bytes:
    calls = stored.get("calls") if isinstance(stored, dict) else None
    if isinstance(calls, list):
        stored = {**stored, "calls": [_with_noise_on_one_line(call) for call in calls]}
    return write_yaml({test: stored}, "  ").encode()


def _with_noise_on_one_line(call: Any) -> Any:
    has_meta = isinstance(call, dict) and isinstance(call.get("meta"), dict)
    return {**call, "meta": OneLine(call["meta"])} if has_meta else call


def _tests_in(data: Any) -> dict[str, Any]:
    if not isinstance(data, dict) or "llmcassette" not in data:
        raise Damage(
            "it is not an llmcassette file: it has no `llmcassette:` version line", line=1, advice="Check the path."
        )
    tests = data.get("tests")
    version = data["llmcassette"]
    if type(version) is int and version > FORMAT_VERSION:
        raise newer_format(version, at=("llmcassette",))
    if isinstance(tests, dict) and len(data) == 3 and version in READABLE_VERSIONS and data.get("end") is True:
        return tests
    try:
        TypeAdapter(CassetteFile).validate_python({**data, "tests": {}} if isinstance(tests, dict) else data)
    except ValidationError as invalid:
        raise shape_damage(invalid) from None
    return dict(data["tests"])


def _read_yaml(content: bytes) -> tuple[Any, bool]:
    """The data, and whether the file is just as the writer left it."""
    try:
        return read_own_layout(content), True
    except ValueError:
        from llmcassette.files.format.yaml_reader import read_yaml

        return read_yaml(content), False


def _read_json(content: bytes) -> Any:
    try:
        data = json.loads(content, object_pairs_hook=_without_duplicates)
    except json.JSONDecodeError as error:
        raise Damage(f"it is not valid JSON ({error.msg})", line=error.lineno) from None
    except ValueError as error:
        raise Damage(f"it is not valid JSON ({error})", line=1) from None
    except RecursionError:
        data = None
    else:
        if not isinstance(data, dict | list) or not too_deep(data, MAX_DEPTH):
            return data
    raise Damage(f"it is nested more than {MAX_DEPTH} levels deep", line=1)


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        raise ValueError("a key appears twice, as a bad merge leaves it")
    return mapping
