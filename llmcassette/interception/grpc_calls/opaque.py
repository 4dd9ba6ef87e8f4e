"""Bytes as JSON, in a form that leaves no text hidden in base64, where no secret could be found.

| The bytes are | Stored as |
|---|---|
| without text | base64 |
| text | `{"value": "..."}` |
| protobuf's wire format | `{"fields": [{"number": 1, "bytes": ...}]}`, so that redaction leaves the lengths right |
| anything else | `{"pieces": [...]}`, each of them text or base64 |
| such that those would hide a secret | base64, without the secret |
"""

import base64
import binascii
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TypeAlias

from llmcassette.base.paths import leaves
from llmcassette.redaction.secrets import REDACTION_PREFIX

_WORD = re.compile(rb"[ -~]{4}")
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_LONG_WORD = re.compile(rb"[\w-]{8,}")
_TEXT_RUN = re.compile(rb"([ -~]{8,})")
_MOST_TEXT_BY_CHANCE = 0.02  # ten times the share of random bytes that lies in such runs
_FIRST_FIELD = b"\n"  # how most messages begin
_VARINT, _BYTES = 0, 2
_FIXED = {1: ("fixed64", 8), 5: ("fixed32", 4)}  # by wire type
_DEEPEST = 12
_SMALLEST_FILE = 24  # whose text may be compressed or in UTF-16, and so show no word

Redacted: TypeAlias = Callable[[bytes], bytes]


class Unconverted:
    """Bytes in a tree that is otherwise JSON. Their form depends on the block's secrets, and the tree's does not."""

    def __init__(self, data: bytes) -> None:
        self.data = data


def to_json(data: bytes, redacted: Redacted = bytes, depth: int = 0) -> Any:
    """`redacted` gives bytes without their secrets. It is needed for those that redaction would not see in JSON."""
    has_controls = _CONTROL.search(data)
    may_hold_text = len(data) >= _SMALLEST_FILE or _WORD.search(data)
    if (has_controls or data.startswith(_FIRST_FIELD)) and may_hold_text and depth < _DEEPEST:
        with suppress(ValueError, IndexError, KeyError):
            value = {"fields": list(_fields(data, bytes, depth))}
            if from_json(value) == data and _cuts_no_word(data, value):
                return value if redacted is bytes else {"fields": list(_fields(data, redacted, depth))}
    if data and not has_controls:
        with suppress(UnicodeDecodeError):
            return {"value": data.decode()}
    pieces = _cut_at_text(data)
    if redacted(data) != data:
        as_stored = b"".join(redacted(one) if at % 2 else one for at, one in enumerate(pieces))
        if (clean := redacted(as_stored)) != as_stored:  # a secret is short, compressed or in UTF-16
            return _base64(clean)
    if len(pieces) == 1:
        return _base64(data)
    return {"pieces": [{"value": one.decode()} if at % 2 else _base64(one) for at, one in enumerate(pieces) if one]}


def from_json(value: Any) -> bytes:
    if isinstance(value, str):
        try:
            return base64.b64decode(value, validate=True)
        except binascii.Error:  # a placeholder has taken the place of a secret
            return value.encode()
    if "fields" in value:
        return b"".join(map(_field_bytes, value["fields"]))
    if "pieces" in value:
        return b"".join(map(from_json, value["pieces"]))
    return str(value["value"]).encode()


def _cut_at_text(data: bytes) -> list[bytes]:
    """Every second piece is text. In random bytes a run must be longer than chance gives, so an image stays whole."""
    pieces = _TEXT_RUN.split(data)
    if sum(map(len, pieces[1::2])) > len(data) * _MOST_TEXT_BY_CHANCE or len(pieces) == 1:
        return pieces
    return re.split(rb"([ -~]{%d,})" % (len(data).bit_length() + 2), data)


def _cuts_no_word(data: bytes, value: Any) -> bool:
    """Text can read as the wire format by chance. True tags and lengths stand only at the ends of a word."""
    kept = set(_LONG_WORD.findall(b" ".join(leaf.encode() for _, leaf in leaves(value) if isinstance(leaf, str))))
    return all(
        any(word[start:end] in kept for start in range(5) for end in (None, -1, -2))
        for word in _LONG_WORD.findall(data)
        if len(word) >= 12
    )


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _fields(data: bytes, redacted: Redacted, depth: int) -> Iterator[dict[str, Any]]:
    at = 0
    while at < len(data):
        tag, at = _read_varint(data, at)
        number, wire_type = divmod(tag, 8)
        if wire_type == _VARINT:
            value, at = _read_varint(data, at)
            yield {"number": number, "varint": value}
        elif wire_type == _BYTES:
            size, start = _read_varint(data, at)
            if (at := start + size) > len(data):
                raise ValueError("the field is cut short")
            yield {"number": number, "bytes": to_json(data[start:at], redacted, depth + 1)}
        else:
            name, size = _FIXED[wire_type]
            yield {"number": number, name: int.from_bytes(data[at : at + size], "little")}
            at += size


def _field_bytes(field: dict[str, Any]) -> bytes:
    tag = field["number"] * 8
    if "bytes" in field:
        data = from_json(field["bytes"])
        return _varint(tag + _BYTES) + _varint(len(data)) + data
    for wire_type, (name, size) in _FIXED.items():
        if name in field:
            return _varint(tag + wire_type) + whole_number(field[name]).to_bytes(size, "little")
    return _varint(tag + _VARINT) + _varint(whole_number(field["varint"]))


def whole_number(value: Any) -> int:
    """A number that `redact` matched is stored as a placeholder, which a numeric field cannot hold."""
    return 0 if isinstance(value, str) and REDACTION_PREFIX in value else int(value)


def _read_varint(data: bytes, start: int) -> tuple[int, int]:
    """The number, and where it ends."""
    number = 0
    for at in range(start, start + 10):
        number |= (data[at] & 0x7F) << 7 * (at - start)
        if data[at] < 0x80:
            return number, at + 1
    raise ValueError("the number is too long")


def _varint(number: int) -> bytes:
    data = bytearray()
    while number >= 0x80:
        data.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*data, number])
