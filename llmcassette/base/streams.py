"""Streamed bodies as lists of events: server-sent events, JSON lines, AWS event streams, WebSocket frames.

Events are kept as text. An AWS event is binary, so it is written as its headers, one `name=value` a line, then a blank
line and the payload. Bedrock's Invoke API wraps each model event in base64, shown decoded as `"bytes":base64(...)`.

The events of a stream mostly repeat each other. Cut into columns, they are stored and searched by what differs.
"""

import base64
import json
import re
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import repeat
from operator import itemgetter
from os.path import commonprefix
from typing import Any, Literal, NamedTuple, TypeAlias

Framing = Literal["sse", "lines", "aws", "websocket"]
# One piece of each event of a group; a single text where they all have the same.
Column: TypeAlias = str | tuple[str, ...]

_SSE_DATA = re.compile(r"(?:^|(?<=[\r\n\ufeff]))data: ?([^\r\n]*)")
_SSE_BREAK = re.compile(r"(?>\r\n|\r|\n){2}")

_AWS_STRING_HEADER = 7
_AWS_PRELUDE_SIZE = 12
_AWS_CHECKSUM_SIZE = 4
_AWS_WRAPPED = re.compile(r'"bytes":"([A-Za-z0-9+/]+=*)"')
_AWS_UNWRAPPED = re.compile(r'"bytes":base64\((.*)\)', re.DOTALL)
_AWS_EVENT_TYPE = re.compile(r"^:(?:event|exception)-type=(.*)$", re.MULTILINE)


_BEFORE_A_FIELD = re.compile(r'(?:[^"\\]*+"[^"\\]*+")+[^"\\]*, ?(?=")')
_NO_DIGITS = str.maketrans("", "", "0123456789")


class Group(NamedTuple):
    """Events with the same opening, field names and event type."""

    members: list[int]  # their places in the stream
    columns: list[Column]  # even ones are punctuation and numbers; odd ones the insides of strings, still escaped


@dataclass(slots=True)
class Stream:
    """The events of a stream as text, each with the separator that ended it."""

    framing: Framing
    events: list[str]  # never changed in place
    _groups: list[Group] | None = field(default=None, init=False, repr=False, compare=False)
    _frames: list[bytes] | None = field(default=None, init=False, repr=False, compare=False)

    @classmethod
    def split(cls, framing: Framing, content: bytes) -> "Stream | None":
        """Cut `content` into events, or return None if it would not join back to the same bytes."""
        if framing == "aws":
            frames = decode_aws_events(content)
            return None if frames is None else cls(framing, frames)
        # A connection can be cut inside a character.
        text = content.decode("utf-8", "surrogateescape")
        separator = "\n" if framing == "lines" else sse_separator(text)
        *whole, rest = text.split(separator)
        events = [event + separator for event in whole]
        return cls(framing, [*events, rest] if rest else events)

    def groups(self) -> list[Group]:
        """Worked out once, for both the search for secrets and the folding."""
        if self._groups is None:
            self._groups = group_events(self.events)
        return self._groups

    def chunks(self) -> list[bytes]:
        """The bytes of each event, as the server sent them."""
        if self.framing == "aws":
            if self._frames is None:  # kept, because reading a file encodes them too, to validate them
                self._frames = list(map(encode, self.events))
            return self._frames
        return list(map(str.encode, self.events, repeat("utf-8"), repeat("surrogateescape")))

    def payloads(self) -> Iterator[Any]:
        """The JSON value of each event that has one. An AWS frame reads as `{event type: payload}`."""
        for event in self.events:
            for text in self._payload_texts(event):
                try:
                    yield json.loads(text)
                except (ValueError, RecursionError):
                    continue

    def _payload_texts(self, event: str) -> list[str]:
        if self.framing == "sse":
            blocks = _SSE_BREAK.split(event) if "\r" in event else event.split("\n\n")
            return ["\n".join(_SSE_DATA.findall(block)) for block in blocks if block]
        return [_aws_event_as_json(event) if self.framing == "aws" else event]


def sse_separator(text: str) -> str:
    """A line may end in CRLF, CR or LF. A stream that mixes them is still read right, in fewer, longer pieces."""
    return "\r\n\r\n" if "\r\n\r\n" in text else "\r\r" if "\r\r" in text else "\n\n"


def decode_aws_events(content: bytes) -> list[str] | None:
    """The events of `content`, or None unless encoding them gives the same bytes back."""
    frames = []
    start = 0
    try:
        while start < len(content):
            size, headers_size = struct.unpack_from(">II", content, start)
            raw = content[start : start + size]
            frame = _decode_aws_event(raw[_AWS_PRELUDE_SIZE:-_AWS_CHECKSUM_SIZE], headers_size)
            if encode(frame) != raw:
                return None
            frames.append(frame)
            start += size
    except (ValueError, IndexError, struct.error):
        return None
    return frames


def _decode_aws_event(content: bytes, headers_size: int) -> str:
    lines = []
    at = 0
    while at < headers_size:
        name_end = at + 1 + content[at]
        (value_size,) = struct.unpack_from(">H", content, name_end + 1)
        value_end = name_end + 3 + value_size
        lines.append(f"{content[at + 1 : name_end].decode()}={content[name_end + 3 : value_end].decode()}")
        at = value_end
    payload = content[headers_size:].decode()
    payload = _AWS_WRAPPED.sub(lambda found: f'"bytes":base64({base64.b64decode(found[1]).decode()})', payload, count=1)
    return "\n".join(lines) + "\n\n" + payload


def encode(frame: str) -> bytes:
    head, _, payload = frame.partition("\n\n")
    headers = b""
    for line in head.split("\n") if head else ():
        name, _, value = line.encode().partition(b"=")
        headers += struct.pack(f">B{len(name)}sBH", len(name), name, _AWS_STRING_HEADER, len(value)) + value
    body = _AWS_UNWRAPPED.sub(
        lambda found: f'"bytes":"{base64.b64encode(found[1].encode()).decode()}"', payload
    ).encode()
    sizes = struct.pack(">II", _AWS_PRELUDE_SIZE + len(headers) + len(body) + _AWS_CHECKSUM_SIZE, len(headers))
    message = sizes + struct.pack(">I", zlib.crc32(sizes)) + headers + body
    return message + struct.pack(">I", zlib.crc32(message))


def _aws_event_as_json(frame: str) -> str:
    """The frame as the JSON text `{event type: payload}`; a base64-wrapped payload is given unwrapped."""
    head, _, payload = frame.partition("\n\n")
    event_type = _AWS_EVENT_TYPE.search(head)
    wrapped = _AWS_UNWRAPPED.search(payload)
    if wrapped and not wrapped[1].startswith("{"):  # an agent answers in plain text
        return json.dumps({event_type[1] if event_type else "": wrapped[1]})
    return f"{{{json.dumps(event_type[1] if event_type else '')}:{wrapped[1] if wrapped else payload}}}"


def group_events(events: list[str]) -> list[Group]:
    """In the order of their first events."""
    envelope = _envelope(events)
    rests = map(str.removeprefix, events, repeat(envelope))
    rows = [_cut_at_quotes(rest) if "\\" in rest else rest.split('"') for rest in rests]
    groups = [Group(members, _columns([rows[member] for member in members])) for members in sorted(_alike(rows))]
    for _, columns in groups if envelope else ():
        if len(columns) > 1:
            columns[:1] = envelope.split('"')
    return groups


def _envelope(events: list[str]) -> str:
    """The fields that open every event with any fields, often most of its text. They need cutting only once."""
    common = commonprefix([event for event in events if '"' in event])
    found = _BEFORE_A_FIELD.match(common)
    return found[0] if found else ""


def pieces_of(column: Column, times: int) -> tuple[str, ...]:
    return (column,) * times if isinstance(column, str) else column


def _columns(rows: list[list[str]]) -> list[Column]:
    if len(rows) == 1:
        return list(rows[0])
    return [column[0] if column.count(column[0]) == len(rows) else column for column in zip(*rows, strict=True)]


def _cut_at_quotes(event: str) -> list[str]:
    pieces: list[str] = []
    is_escaped = False
    for piece in event.split('"'):
        if is_escaped:
            pieces[-1] += '"' + piece
        else:
            pieces.append(piece)
        is_escaped = piece[-1:] == "\\" and (len(piece) - len(piece.rstrip("\\"))) % 2 == 1
    return pieces


def _alike(rows: list[list[str]]) -> list[list[int]]:
    by_outline: dict[tuple[int, str, str], list[int]] = {}
    for index, row in enumerate(rows):
        by_outline.setdefault((len(row), row[0], row[3] if len(row) > 3 and row[1] == "type" else ""), []).append(index)
    merged: dict[tuple[int, str, str], list[int]] = {}
    for (length, opening, kind), members in by_outline.items():  # an SSE `id:` line counts up
        merged.setdefault((length, opening.translate(_NO_DIGITS) if length > 1 else opening, kind), []).extend(members)
    groups: list[list[int]] = []
    for members in merged.values():
        first = rows[members[0]]
        names = [at for at in range(1, len(first) - 1, 2) if first[at + 1][:1] == ":" or first[at - 2] == "type"]
        by_names: dict[Any, list[int]] = {}
        pick = itemgetter(*names) if names else len
        for member in sorted(members):
            by_names.setdefault(pick(rows[member]), []).append(member)
        groups += by_names.values()
    return groups
