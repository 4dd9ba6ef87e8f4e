"""Telling a user what happened to a file that cannot be read."""

import re
from pathlib import Path

from llmcassette.base.errors import CassetteFormatError
from llmcassette.base.text import printable
from llmcassette.files.format.blobs import LFS_POINTER
from llmcassette.files.format.limits import Damage
from llmcassette.files.format.schema import FORMAT_VERSION

_UPGRADE = "Upgrade llmcassette."
_CONFLICT = re.compile(rb"^(?:<{7}|>{7})(?: |\r?$)", re.MULTILINE)
_VERSION = re.compile(rb'^[\s{\xef\xbb\xbf]*"?llmcassette"?: *(\d{1,9})\b', re.MULTILINE)
_END = re.compile(rb'^end: *true\b|"end": *true\s*\}\s*\Z', re.MULTILINE)


def merge_conflict(content: bytes, advice: str = "Run `llmcassette merge`.") -> Damage | None:
    if conflict := _CONFLICT.search(content):
        line = content.count(b"\n", 0, conflict.start()) + 1
        return Damage("it has an unresolved merge conflict", line=line, advice=advice)
    return None


def newer_format(version: int, *, line: int = 0, at: tuple[str, ...] = ()) -> Damage:
    cause = f"it has format version {version}, newer than the {FORMAT_VERSION} that this release reads"
    return Damage(cause, advice=_UPGRADE, line=line, at=at)


def likelier_cause(content: bytes, damage: Damage) -> Damage:
    """What happened to the file, where that explains more than the first thing that the parser tripped over."""
    if damage.advice == _UPGRADE:
        return damage
    if content.startswith(LFS_POINTER):
        return Damage("it is a Git LFS pointer, not the cassette itself", line=1, advice="Run `git lfs pull`.")
    if not content.strip():
        return Damage("it is empty", line=1)
    if conflict := merge_conflict(content):
        return conflict
    version = _VERSION.search(content, 0, 4096)
    if version and int(version[1]) > FORMAT_VERSION:
        return newer_format(int(version[1]), line=content.count(b"\n", 0, version.end()) + 1)
    if not re.search(rb"""llmcassette["']?:""", content) and len(content) > 16:
        return Damage("it is not an llmcassette file", line=1, advice="Check the path.")
    last_line = content.rstrip().count(b"\n") + 1
    tripped_at_end = damage.at[:1] in (("end",), ("tests",)) or not damage.line or damage.line >= last_line
    if version and tripped_at_end and not _END.search(content[-200:]):
        return Damage("it is truncated: the closing `end: true` is missing", line=last_line)
    return damage


def format_error(path: Path, content: bytes, damage: Damage) -> CassetteFormatError:
    from llmcassette.files.format.yaml_reader import line_of

    line = damage.line or line_of(content, damage.at)
    return CassetteFormatError(path, line, f"{printable(damage.cause)}. {damage.advice}")
