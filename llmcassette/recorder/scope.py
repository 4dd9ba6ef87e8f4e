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
from llmcassette.recorder.plans import Playback, refusal


class Scope:
    """A block's `Recorder`, or one of the `barriers`, which have nothing to replay and send nothing."""

    def __init__(self, mode: Mode, options: Options) -> None:
        self.mode = mode
        self.options = options
        self.problems: list[CassetteError] = []  # every refusal, whether or not the application hid it
        self.lock = threading.RLock()  # threads share a scope

    def mutes(self, url: str) -> bool:
        return url_matches(url, self.options.mute)

    def passes(self, url: str) -> bool:
        return url_matches(url, self.options.passthrough)

    def spares_loopback(self, wire: WireRequest) -> bool:
        """Whether this request goes through unrecorded if it is for this machine and is no model call."""
        return False

    def is_own_server(self, wire: WireRequest) -> bool:
        """Whether this request is for the application under test, which must really handle it."""
        return False

    def learn_credentials(self, wire: WireRequest) -> None:
        """Called for a request that is let through, since its credentials may show in one that is recorded."""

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
