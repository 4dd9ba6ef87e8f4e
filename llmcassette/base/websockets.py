"""WebSocket messages to and from their bytes (RFC 6455, no extension), and what a turn holds beyond an HTTP call.

A connection is stored as one call for each turn of the model. The request's body lists the client's frames, and the
response's body is a stream of the server's.
"""

import os
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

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


WEBSOCKET = "WS"  # the method of a turn's request
FRAMES = "client_frames"
SETTINGS = "earlier_frames"  # those of earlier turns that still set the model, the instructions or the tools
SUBPROTOCOLS = "sec-websocket-protocol"

Closer = Literal["client", "server", "network"]


class Position(NamedTuple):
    """How much the client has sent since it connected. Audio counts by the byte, so that its chunks do not matter."""

    frames: int = 0
    audio: int = 0


@dataclass(frozen=True, slots=True)
class Closing:
    by: Closer
    code: int | None = None  # the server's. After the client's close, only if the server did not just repeat that.
    after: Position = field(default_factory=Position)
    pings: int = 0  # that the server answered since the client's last frame


@dataclass(slots=True)
class Turn:
    number: int = 1  # within its connection, whose turns stand together in a recording
    after: list[Position] = field(default_factory=list)  # for each server frame, what had been sent when it came
    # By the index of a server frame, the bytes that were taken out of its text: audio, or all of a binary frame.
    media: dict[int, bytes] = field(default_factory=dict, repr=False)
    binary: frozenset[int] = frozenset()  # the server frames that did not come as text
    closing: Closing | None = None  # on the last turn
    served_model: str = ""  # a session names it only when it starts
    pause: float = 0.0  # on the first turn: the client's longest silence, in seconds
    # For each server frame, how many frames of later turns came before it. Empty unless replies overlapped.
    overtaken: list[int] = field(default_factory=list)
    # For each server frame, what had been sent when the application read it. It is not stored.
    read_after: list[Position] = field(default_factory=list, compare=False, repr=False)


def in_order_of_arrival(turns: list[Turn]) -> list[tuple[int, int]]:
    """The server frames of a connection, each as the index of its turn and its index within that turn."""
    later: deque[tuple[int, int]] = deque()
    for number, turn in reversed(list(enumerate(turns))):
        merged: list[tuple[int, int]] = []
        for at, overtaken in enumerate(turn.overtaken or [0] * len(turn.after)):
            while later and len(merged) - at < overtaken:
                merged.append(later.popleft())
            merged.append((number, at))
        later.extendleft(reversed(merged))
    return list(later)
