"""Searching in each way that data can be read: behind the escapes of URLs, JSON and HTML, and inside archives."""

import gzip
import html
import io
import json
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote_plus

from llmcassette.base.spans import TracedText

SIGNATURES = (b"\x1f\x8b\x08", b"PK\x03\x04")
_LARGEST = 2**25  # unpacked


def with_files_changed(archive: bytes, change: Callable[[bytes], bytes]) -> bytes:
    """`archive` itself if no file changes, or if it cannot be opened.

    A new archive is not compressed, so that its bytes are the same on every machine.
    """
    try:
        return _in_zip(archive, change) if archive.startswith(b"PK") else _in_gzip(archive, change)
    except (OSError, EOFError, ValueError, RuntimeError, zlib.error, zipfile.BadZipFile):
        return archive


def _in_gzip(archive: bytes, change: Callable[[bytes], bytes]) -> bytes:
    plain = gzip.GzipFile(fileobj=io.BytesIO(archive)).read(_LARGEST + 1)
    if len(plain) > _LARGEST or (changed := change(plain)) == plain:
        return archive
    packed = io.BytesIO()
    with gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=0, mtime=0) as file:
        file.write(changed)
    return packed.getvalue()


def _in_zip(archive: bytes, change: Callable[[bytes], bytes]) -> bytes:
    with zipfile.ZipFile(io.BytesIO(archive)) as old:
        if sum(member.file_size for member in old.infolist()) > _LARGEST:
            return archive
        files = {member.filename: old.read(member) for member in old.infolist()}
    changed = {name: change(content) for name, content in files.items()}
    if changed == files:
        return archive
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as new:
        for name, content in changed.items():
            member = zipfile.ZipInfo(name)
            member.create_system = 3  # Windows would write its own number
            new.writestr(member, content)
    return packed.getvalue()


# The escapes that can hide part of a key or of its name. Others, such as `\n`, are too common to be a clue.
CLUES = r"%[2-7][0-9A-Fa-f]|\\u00[2-7]|\\/|\\{4}|&#?[0-9A-Za-z]{2,8};"
_MOST_LAYERS = 4
# Each match stands for one character.
_PERCENT = r"%(?:[CD]\w%[89AB]\w|E\w(?:%[89AB]\w){2}|F[0-4](?:%[89AB]\w){3}|\w\w)".replace(r"\w", "[0-9A-F]")
_URL_ESCAPE = re.compile(_PERCENT, re.IGNORECASE)
_FORM_ESCAPE = re.compile(rf"\+|{_PERCENT}", re.IGNORECASE)
_JSON_ESCAPE = re.compile(r'\\(?:["\\/bfnrt]|u(?i:d[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|[0-9a-f]{4}))')
_HTML_ESCAPE = re.compile(r"&(?:#[0-9]{1,7}|#[xX][0-9A-Fa-f]{1,6}|[A-Za-z]{2,8});")
_ESCAPES_BY_MARK = {"\\": _JSON_ESCAPE, "%": _URL_ESCAPE, "+": _FORM_ESCAPE, "&": _HTML_ESCAPE}
_LAST_ESCAPE = re.compile(r"(?:%(?:25)*[0-9A-Fa-f]{2}|\\(?:[bfnrt]|u[0-9A-Fa-f]{4}))\Z")


class Found(NamedTuple):
    start: int
    end: int
    value: str  # as it reads without its escapes


def search(text: str, find: Callable[[str], Iterable[tuple[int, int]]], *, with_spaces: bool) -> list[Found]:
    """What `find` finds in any reading of `text`. `with_spaces` reads `+` as a space with no `%` near."""
    if "\\" not in text and "%" not in text and "+" not in text and "&" not in text:
        return [Found(start, end, text[start:end]) for start, end in find(text)]
    return [
        Found(reading.in_original(start), reading.in_original(end), reading.text[start:end])
        for reading in _readings(text, with_spaces)
        for start, end in find(reading.text)
    ]


def joined(found: list[Found], text: str) -> list[Found]:
    """In order, with those that overlap made one."""
    result: list[Found] = []
    for one in sorted(found, key=lambda one: one.start):
        if not result or one.start >= result[-1].end:
            result.append(one)
            continue
        last = result.pop()
        # A pattern takes the `n` of `\\nann@example.com` for part of the address, and would leave half an escape.
        escape = _LAST_ESCAPE.search(text, max(last.start - 9, 0), one.start)
        start = one.start if escape and escape.start() < last.start else last.start
        end = max(last.end, one.end)
        values = [part.value for part in (one, last) if (part.start, part.end) == (start, end)]
        result.append(Found(start, end, min(values, key=len, default=text[start:end])))
    return result


def _readings(text: str, with_spaces: bool) -> Iterator[TracedText]:
    layer, seen = [TracedText(text)], {text}
    yield from layer
    for _ in range(_MOST_LAYERS):
        outer_layer, layer = layer, []
        for outer in outer_layer:
            for mark, pattern in _ESCAPES_BY_MARK.items():
                if mark not in outer.text or (mark == "+" and not with_spaces and "%" not in outer.text):
                    continue
                inner = outer.rewritten(pattern, _character)
                if inner.text not in seen:
                    seen.add(inner.text)
                    layer.append(inner)
        if not layer:
            return
        yield from layer


@lru_cache(maxsize=1024)
def _character(escape: str) -> str:
    if escape[0] == "\\":
        return str(json.loads(f'"{escape}"'))
    if escape[0] == "&":
        return html.unescape(escape)[:1] or "\ufffd"
    # A single byte may be Latin-1, as older forms send it.
    return unquote_plus(escape, "latin-1" if len(escape) == 3 else "utf-8")[0]
