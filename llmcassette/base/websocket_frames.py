"""WebSocket messages to and from their bytes (RFC 6455), with no extension."""

import os
from collections.abc import Iterator
from typing import NamedTuple

TEXT, BINARY, CLOSE, PING, PONG = 1, 2, 8, 9, 10
# These two are never sent. They stand for a close frame with no code, and for no close frame at all.
NO_CODE, NO_CLOSE = 1005, 1006
_LONGEST_REASON = 123


class Frame(NamedTuple):
    """A whole message, or a control frame."""

    opcode: int
    data: bytes


def close_frame(code: int | None, reason: str = "") -> Frame:
    fitting = reason.encode(errors="replace")[:_LONGEST_REASON].decode(errors="ignore")
    return Frame(CLOSE, code.to_bytes(2) + fitting.encode() if code and code != NO_CODE else b"")


def code_and_reason(close: Frame) -> tuple[int | None, str]:
    return int.from_bytes(close.data[:2]) or None, close.data[2:].decode(errors="replace")


def encode(frame: Frame, *, as_client: bool = False) -> bytes:
    size = len(frame.data)
    mark, length = (size, b"") if size < 126 else (126, size.to_bytes(2)) if size < 2**16 else (127, size.to_bytes(8))
    mask = os.urandom(4) if as_client else b""
    return bytes([0x80 | frame.opcode, mark | as_client << 7]) + length + mask + _masked(frame.data, mask)


def _masked(data: bytes, mask: bytes) -> bytes:
    if not mask:
        return data
    key = (mask * (len(data) // 4 + 1))[: len(data)]
    return (int.from_bytes(data) ^ int.from_bytes(key)).to_bytes(len(data))


class FrameReader:
    """Reads one direction of a connection, and joins the fragments of a message."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._fragments: list[Frame] = []

    def feed(self, data: bytes) -> Iterator[Frame]:
        buffer = self._buffer
        buffer += data
        while len(buffer) >= 2:
            mark = buffer[1] & 0x7F
            mask_start = 2 + {126: 2, 127: 8}.get(mark, 0)
            start = mask_start + (4 if buffer[1] & 0x80 else 0)
            end = start + (mark if mark < 126 else int.from_bytes(buffer[2:mask_start]))
            if len(buffer) < end:
                return
            frame = Frame(buffer[0] & 0x0F, _masked(bytes(buffer[start:end]), bytes(buffer[mask_start:start])))
            is_final = buffer[0] & 0x80
            del buffer[:end]
            if frame.opcode >= CLOSE:
                yield frame
                continue
            self._fragments.append(frame)
            if is_final:
                fragments, self._fragments = self._fragments, []
                yield Frame(fragments[0].opcode, b"".join(one.data for one in fragments))
