"""What the route needs from the place that a request belongs to."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager

from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Request, WireRequest
from llmcassette.base.modes import Mode
from llmcassette.base.options import Options
from llmcassette.base.urls import url_matches
from llmcassette.base.websocket_frames import Frame, close_frame
from llmcassette.matching.decoding import decode_handshake, decode_request
from llmcassette.recorder.plans import Capture, Plan, Playback, Step, refusal


class Scope:
    """A block's `Recorder`, or one of the `barriers`. By itself it has nothing to replay, and sends nothing."""

    def __init__(self, mode: Mode, options: Options) -> None:
        self.mode = mode
        self.options = options
        self.problems: list[CassetteError] = []  # every refusal, whether or not the application hid it
        self._lock = threading.RLock()

    @property
    def lock(self) -> AbstractContextManager[object]:
        return self._lock

    def mutes(self, url: str) -> bool:
        return url_matches(url, self.options.mute)

    def passes(self, url: str) -> bool:
        return url_matches(url, self.options.passthrough)

    def request_in(self, wire: WireRequest) -> Request | Plan:
        """The request as this scope matches and stores it, or else the plan for one that is not its business."""
        return decode_request(wire, self.options.match_headers)

    def handshake_in(self, wire: WireRequest) -> Request | Playback | Step:
        """The same for a WebSocket."""
        return decode_handshake(wire, self.options.match_headers)

    def spares_loopback(self, wire: WireRequest) -> bool:
        """Whether this request goes through unrecorded if it is for this machine and is no model call."""
        return False

    def is_own_server(self, wire: WireRequest) -> bool:
        """Whether this request is for the application under test, which must really handle it."""
        return False

    def overhear(self, wire: WireRequest) -> None:
        """Called for a request that is let through, since its credentials may show in one that is recorded."""

    def deciding(self, wire: WireRequest) -> AbstractContextManager[object]:
        """Held while the route decides, since threads share a scope."""
        return self._lock

    def script(self, request: Request, wire: WireRequest) -> Playback | Capture | None:
        """What the next step of the block's script makes of the request, if one fits it."""
        return None

    def replay(self, request: Request, wire: WireRequest) -> Playback | None:
        return None

    def send(self, request: Request, wire: WireRequest) -> Playback | Capture:
        return self.refuse(self.explain_miss(request))

    def open_socket(self, request: Request, wire: WireRequest) -> "Socket | Playback":
        """A playback answers a handshake that opens no connection."""
        return self.refuse(self.explain_miss(request))

    def explain_miss(self, request: Request) -> CassetteError:
        raise NotImplementedError

    def refuse(self, problem: CassetteError) -> Playback:
        """Fail the test with `problem` later, whatever the application makes of the answer."""
        self.problems.append(problem)
        return refusal(problem)


class Socket:
    """A WebSocket that a scope records or replays."""

    BLOCK_HAS_ENDED = "The block in which this WebSocket was opened has ended."

    def __init__(self, scope: Scope, wire: WireRequest) -> None:
        self.wire = wire
        self.is_over = False  # its block has ended
        self._scope = scope
        # For a suite that hides values from what is stored, and gets them back on replay.
        self.hide: Callable[[Frame], Frame] = lambda frame: frame
        self.restore: Callable[[Frame], Frame] = lambda frame: frame

    def end(self) -> None:
        """Called when its block ends."""
        raise NotImplementedError

    def reading(self) -> AbstractContextManager[None]:
        """Held while the application waits for a message. Leaving it without an error says that one came."""
        raise NotImplementedError


def refusal_frame(problem: CassetteError) -> Frame:
    """Closes a WebSocket as a breach of policy, after which no SDK connects again."""
    return close_frame(1008, f"{type(problem).__name__}: {problem}".partition("\n")[0])
