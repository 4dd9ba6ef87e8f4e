"""A file's bytes as plain data, or an error that tells a user what happened to the file."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from llmcassette.base.bodies import too_deep
from llmcassette.base.errors import CassetteFormatError
from llmcassette.base.paths import format_path
from llmcassette.base.text import printable
from llmcassette.files.format.blobs import LFS_POINTER
from llmcassette.files.format.limits import MAX_DEPTH, Damage, check_size
from llmcassette.files.format.own_layout import read_own_layout
from llmcassette.files.format.schema import FORMAT_VERSION, READABLE_VERSIONS, CassetteFile

_CONFLICT = re.compile(rb"^(?:<{7}|>{7})(?: |\r?$)", re.MULTILINE)
_VERSION = re.compile(rb'^[\s{\xef\xbb\xbf]*"?llmcassette"?: *(\d{1,9})\b', re.MULTILINE)
_END = re.compile(rb'^end: *true\b|"end": *true\s*\}\s*\Z', re.MULTILINE)


class Parsed(NamedTuple):
    tests: dict[str, Any]  # not yet validated
    may_have_comments: bool


def parse_tests(path: Path, content: bytes, *, is_json: bool) -> Parsed:
    """The whole file is parsed, so that damage anywhere in it is caught."""
    try:
        check_size(content)
        data, may_have_comments = (_read_json(content), False) if is_json else _read_yaml(content)
        version = data.get("llmcassette") if isinstance(data, dict) else None
        if type(version) is not int or version <= FORMAT_VERSION:
            return Parsed(_tests_in(data), may_have_comments)
    except Damage as damage:
        raise format_error(path, content, _likelier_cause(content, damage)) from None
    raise format_error(path, content, _newer_format(version, at=("llmcassette",)))


def _tests_in(data: Any) -> dict[str, Any]:
    if not isinstance(data, dict) or "llmcassette" not in data:
        raise Damage(
            "it is not an llmcassette file: it has no `llmcassette:` version line", line=1, advice="Check the path."
        )
    tests = data.get("tests")
    is_framed = len(data) == 3 and data["llmcassette"] in READABLE_VERSIONS and data.get("end") is True
    if is_framed and isinstance(tests, dict):
        return tests
    try:
        TypeAdapter(CassetteFile).validate_python({**data, "tests": {}} if isinstance(tests, dict) else data)
    except ValidationError as invalid:
        raise shape_damage(invalid) from None
    return dict(data["tests"])


def _read_yaml(content: bytes) -> tuple[Any, bool]:
    """The data, and whether the file may have comments."""
    try:
        return read_own_layout(content)
    except ValueError:
        from llmcassette.files.format.yaml_reader import read_yaml  # PyYAML is slow to import

        return read_yaml(content), b"#" in content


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


def shape_damage(invalid: ValidationError) -> Damage:
    error = max(invalid.errors(include_input=False), key=lambda error: len(error["loc"]))
    field = format_path(error["loc"]) or "a test's entry"
    problem = {
        "missing": "is missing",
        "extra_forbidden": "is not a field of the format",
        "dict_type": "must be a mapping",
    }
    said = problem.get(error["type"]) or f"is not valid: {error['msg'][0].lower()}{error['msg'][1:]}"
    return Damage(f"it has the wrong shape: {field} {said}", at=error["loc"])


def merge_conflict(content: bytes, advice: str = "Run `llmcassette merge`.") -> Damage | None:
    if conflict := _CONFLICT.search(content):
        line = content.count(b"\n", 0, conflict.start()) + 1
        return Damage("it has an unresolved merge conflict", line=line, advice=advice)
    return None


def _newer_format(version: int, *, line: int = 0, at: tuple[str, ...] = ()) -> Damage:
    cause = f"it has format version {version}, newer than the {FORMAT_VERSION} that this release reads"
    return Damage(cause, advice="Upgrade llmcassette.", line=line, at=at)


def _likelier_cause(content: bytes, damage: Damage) -> Damage:
    """What happened to the file, where that explains more than the first thing that the parser tripped over."""
    if content.startswith(LFS_POINTER):
        return Damage("it is a Git LFS pointer, not the cassette itself", line=1, advice="Run `git lfs pull`.")
    if not content.strip():
        return Damage("it is empty", line=1)
    if conflict := merge_conflict(content):
        return conflict
    version = _VERSION.search(content, 0, 4096)
    if version and int(version[1]) > FORMAT_VERSION:
        return _newer_format(int(version[1]), line=content.count(b"\n", 0, version.end()) + 1)
    if not re.search(rb"""llmcassette["']?:""", content) and len(content) > 16:
        return Damage("it is not an llmcassette file", line=1, advice="Check the path.")
    last_line = content.rstrip().count(b"\n") + 1
    tripped_at_end = damage.at[:1] in (("end",), ("tests",)) or not damage.line or damage.line >= last_line
    if version and tripped_at_end and not _END.search(content[-200:]):
        return Damage("it is truncated: the closing `end: true` is missing", line=last_line)
    return damage


def format_error(path: Path, content: bytes, damage: Damage) -> CassetteFormatError:
    from llmcassette.files.format.yaml_reader import line_of  # PyYAML is slow to import

    line = damage.line or line_of(content, damage.at)
    return CassetteFormatError(path, line, f"{printable(damage.cause)}. {damage.advice}")
