"""What a turn of a WebSocket conversation holds beyond an HTTP call.

A connection is stored as one call for each turn of the model. The request's body lists the client's frames, and the
response's body is a stream of the server's.
"""

from collections import deque
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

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
