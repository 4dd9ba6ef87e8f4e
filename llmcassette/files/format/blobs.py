"""Large payloads, kept in content-addressed files beside the cassettes."""

import base64
import gzip
import hashlib
import io
import re
import zlib
from collections.abc import Callable
from typing import Any, TypeAlias

from llmcassette.files.format.limits import MAX_FILE_BYTES

BLOB_FOLDER = "blobs"
LFS_POINTER = b"version https://git-lfs"
_DIGEST_LENGTH = 32
_BLOB_ENDING = re.compile(r"\.(?:png|jpg|gif|webp|gz)")
BLOB_NAME = re.compile(rf"([0-9a-f]{{{_DIGEST_LENGTH}}}){_BLOB_ENDING.pattern}")
SMALLEST_BLOB = 2048

# Given a blob's file name, returns the file's bytes or raises OSError.
ReadBlob: TypeAlias = Callable[[str], bytes]

# Base64 that does not look like media may be a vector or a signature, which are better off on one line.
_SMALLEST_UNKNOWN_BLOB = 32 * 1024
_BASE64_START = re.compile(r"(data:[\w.+/;=-]{0,100};base64,)?(?=[\w+/-]{200})(iVBORw|[/_]9j[/_]|R0lGOD|UklGR|JVBERi)?")
_IMAGES = {
    "png": re.compile(rb"\x89PNG"),
    "jpg": re.compile(rb"\xff\xd8\xff"),
    "gif": re.compile(rb"GIF8"),
    "webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
}
_SLICE = 3 * 4 * 2**16  # whole base64 groups, in bytes and in characters


def names_in(content: bytes) -> set[str]:
    """The payload files that a cassette refers to."""
    text = content.decode("latin-1")
    # A search for the ending is many times quicker than one for the whole name.
    names = (BLOB_NAME.match(text, ending.start() - _DIGEST_LENGTH) for ending in _BLOB_ENDING.finditer(text))
    return {name[0] for name in names if name}


class BlobCollector:
    """Turns payloads into `$blob` directives, and keeps the files that those need."""

    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}

    def add_bytes(self, content: bytes) -> dict[str, Any]:
        # Git and whitespace fixers rewrite what looks like text, so all but plainly binary images are gzipped.
        image = next((suffix for suffix, magic in _IMAGES.items() if magic.match(content)), None)
        suffix = image if image and b"\0" in content[:1024] else "gz"
        name = f"{_digest(content)}.{suffix}"
        if name not in self.files:
            self.files[name] = _gzipped(content) if suffix == "gz" else content
        return {"$blob": name}

    def add_base64(self, text: str) -> dict[str, Any] | None:
        """The directive for a large base64 payload, or None if `text` is not one that would encode back the same."""
        start = _BASE64_START.match(text)
        if not start or not (start[1] or start[2] or len(text) >= _SMALLEST_UNKNOWN_BLOB):
            return None
        prefix = start[1] or ""
        url_safe = text.find("-", len(prefix)) >= 0 or text.find("_", len(prefix)) >= 0
        alphabet = b"-_" if url_safe else None
        decoded = io.BytesIO()
        for at in range(len(prefix), len(text), _SLICE):
            piece = text[at : at + _SLICE]
            try:
                content = base64.b64decode(piece, alphabet)
            except ValueError:
                return None
            is_padded_midway = piece.endswith("=") and at + _SLICE < len(text)
            if is_padded_midway or base64.b64encode(content, alphabet).decode() != piece:
                return None
            decoded.write(content)
        return {
            "$blob": f"{prefix}{'base64url' if url_safe else 'base64'}({self.add_bytes(decoded.getvalue())['$blob']})"
        }


def _gzipped(content: bytes) -> bytes:
    packed = gzip.compress(content, 1, mtime=0)
    return packed[:9] + b"\x03" + packed[10:]  # that byte names the system, and Windows would write its own number


_DIRECTIVE = re.compile(rf"(?:(.*?)(base64|base64url)\()?({BLOB_NAME.pattern})\)?")


def load_blob(directive: str, read_blob: ReadBlob) -> str | bytes:
    parts = _DIRECTIVE.fullmatch(directive)
    if not parts:
        raise ValueError(f"{directive[:80]!r} does not name a payload file")
    prefix, encoding, name, digest = parts.groups()
    content = _read(name, digest, read_blob)
    if not encoding:
        return content
    alphabet = b"-_" if encoding == "base64url" else None
    pieces = [base64.b64encode(content[at : at + _SLICE], alphabet).decode() for at in range(0, len(content), _SLICE)]
    del content
    return "".join([prefix, *pieces])


def _read(name: str, digest: str, read_blob: ReadBlob) -> bytes:
    shown = f"its payload file {BLOB_FOLDER}/{name}"
    try:
        content = read_blob(name)
    except OSError as error:
        raise ValueError(
            f"{shown} cannot be read ({error.strerror}); commit that folder with the cassette. "
            "If a merge lost it, `llmcassette merge` brings it back"
        ) from None
    if content.startswith(LFS_POINTER):
        raise ValueError(f"{shown} is a Git LFS pointer; run `git lfs pull`")
    try:
        if name.endswith(".gz"):
            content = zlib.decompressobj(wbits=31).decompress(content, MAX_FILE_BYTES)
    except zlib.error:
        content = b""
    if _digest(content) != digest:
        raise ValueError(f"{shown} is damaged: its content does not match its name")
    return content


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:_DIGEST_LENGTH]
