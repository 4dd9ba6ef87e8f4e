"""What a turn of a WebSocket conversation holds beyond an HTTP call.

A connection is stored as one call for each turn of the model. The request's body lists the client's frames, and the
response's body is a stream of the server's.
"""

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
    code: int | None = None
    after: Position = field(default_factory=Position)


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
    # For each server frame, what had been sent when the application read it. It is not stored.
    read_after: list[Position] = field(default_factory=list, compare=False, repr=False)
