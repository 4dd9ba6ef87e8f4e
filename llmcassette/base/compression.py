"""Undoing and applying a body's `Content-Encoding`.

Other recorders store some bodies as they came, and others decoded but with the header kept, so the bytes decide.
"""

import gzip
import io
import re
import sys
import zlib
from collections.abc import Callable
from importlib import import_module
from typing import Any

MAX_BODY_BYTES = 256 * 2**20
_NOT_COMPRESSION = re.compile(r"identity|none|null|binary|base64|[78]bit|(?:aws-)?chunked|utf-?8")


class NeedsPackage(Exception):
    """The body may be sound, but nothing installed can decode it."""


def encodings_in(header: str) -> list[str]:
    """Without the names that servers send for a body which is not compressed at all."""
    names = header.lower().replace(",", " ").split()
    return [name for name in names if not _NOT_COMPRESSION.fullmatch(name)]


def decoded(content: bytes, content_encoding: str) -> bytes:
    """Raises ValueError for a body that stays compressed, since no secret in it could be found."""
    for encoding in reversed(encodings_in(content_encoding)):
        if encoding in _DECODERS:
            content = _undo(content, encoding)
        elif not is_text(content):
            raise ValueError(f"its body has the Content-Encoding {encoding!r}, which llmcassette cannot read")
    return content


def readable(content: bytes, content_encoding: str, *, is_whole: bool = True) -> tuple[bytes, str]:
    """The decoded body, or else the body as it is and why it cannot be read. Of a damaged part, nothing is kept."""
    try:
        return (decoded(content, content_encoding) if content and content_encoding else content), ""
    except NeedsPackage as package:
        return content, f'its body is compressed ({content_encoding}). Run `pip install "{package}"`'
    except ValueError as error:
        return (content, str(error)) if is_whole else (b"", "")


def encoded(content: bytes, content_encoding: str) -> bytes:
    for encoding in encodings_in(content_encoding):
        content = _ENCODERS[encoding](content)
    return content


def _undo(content: bytes, encoding: str) -> bytes:
    signature, decode = _DECODERS[encoding]
    if not content.startswith(signature) or is_text(content):
        return content
    try:
        plain = decode(content)
    except NeedsPackage:
        raise
    except Exception as error:  # each package has an exception of its own
        if not signature and not isinstance(error, EOFError):  # binary, and stored decoded
            return content
        raise ValueError(f"its {encoding} body is damaged ({error})") from None
    if len(plain) > MAX_BODY_BYTES:
        raise ValueError(f"its {encoding} body is larger than {MAX_BODY_BYTES // 2**20} MiB")
    return plain


def is_text(content: bytes) -> bool:
    """A short Brotli body can be valid UTF-8, but not without control characters."""
    text = content[:256].decode("utf-8", "replace")[:-1]
    return "\ufffd" not in text and all(character >= " " or character in "\t\r\n" for character in text)


def _gzip(content: bytes) -> bytes:
    return gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_BODY_BYTES + 1)


def _deflate(content: bytes) -> bytes:
    has_header = content[0] & 15 == 8 and int.from_bytes(content[:2]) % 31 == 0  # some servers leave it out
    decoder = zlib.decompressobj(zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS)
    plain = decoder.decompress(content, MAX_BODY_BYTES + 1)
    return _if_whole(plain, decoder.eof)


def _brotli(content: bytes) -> bytes:
    decoder = _package("brotli", "brotli>=1.2").Decompressor()
    if not hasattr(decoder, "can_accept_more_data"):  # older ones cannot limit their output
        raise NeedsPackage("brotli>=1.2")
    plain = decoder.process(content, output_buffer_limit=MAX_BODY_BYTES + 1)
    return _if_whole(plain, decoder.is_finished())


def _zstd(content: bytes) -> bytes:
    return bytes(_zstd_package().ZstdFile(io.BytesIO(content)).read(MAX_BODY_BYTES + 1))


def _zstd_package() -> Any:
    return _package("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd", "backports.zstd")


def _if_whole(plain: bytes, has_ended: bool) -> bytes:
    if not has_ended and len(plain) <= MAX_BODY_BYTES:
        raise EOFError("it is cut short")
    return plain


def _package(module: str, requirement: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise NeedsPackage(requirement) from None


# Each with the bytes that it starts with, if it has any.
_DECODERS: dict[str, tuple[bytes, Callable[[bytes], bytes]]] = {
    "gzip": (b"\x1f\x8b", _gzip),
    "x-gzip": (b"\x1f\x8b", _gzip),
    "deflate": (b"", _deflate),
    "br": (b"", _brotli),
    "zstd": (b"\x28\xb5\x2f\xfd", _zstd),
}
_ENCODERS: dict[str, Callable[[bytes], bytes]] = {
    "gzip": lambda content: gzip.compress(content, mtime=0),
    "x-gzip": lambda content: gzip.compress(content, mtime=0),
    "deflate": zlib.compress,
    "br": lambda content: _package("brotli", "brotli>=1.2").compress(content),
    "zstd": lambda content: _zstd_package().compress(content),
}
