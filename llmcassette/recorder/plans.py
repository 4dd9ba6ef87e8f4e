"""What the route tells a transport to do. No plan does any I/O, so sync and async clients share them."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import TypeAlias

from llmcassette.base.bodies import decode_response_body, encode_body
from llmcassette.base.clock import stopwatch
from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Ending, Exchange, Response
from llmcassette.base.streams import Stream

_LAST_EVENT = re.compile(r'data: ?\[DONE\]|"type": ?"(?:message_stop|response\.completed)"|"done": ?true')
_LONGEST_STALL = 600.0


class Step(Enum):
    LET_THROUGH = auto()  # send the request as if llmcassette were not there
    READ_BODY = auto()  # read the request's body, and ask again


@dataclass(slots=True)
class Playback:
    """Answer without the network.

    With no `status`, or once the chunks are read: call `past_the_end` if it is set, wait `stall` seconds, and raise
    the library's own exception for `failure` if that is set.
    """

    status: int | None
    headers: dict[str, str]
    chunks: list[bytes]
    failure: Ending | None = None
    message: str = ""
    stall: float = 0.0
    past_the_end: Callable[[], None] | None = None
    is_stream: bool = False


def refusal(error: CassetteError) -> Playback:
    """A 400, the one answer that every SDK passes on at once, with its text intact and no retry."""
    text = f"{type(error).__name__}: {error}"
    body = {"error": {"message": text, "type": "llmcassette", "code": 400}, "message": text}
    return Playback(400, {"content-type": "application/json", "x-should-retry": "false"}, [json.dumps(body).encode()])


def silence() -> Playback:
    """The answer to a muted host."""
    return Playback(200, {"content-type": "application/json"}, [b"{}"])


def made_up_token(token: str) -> Playback:
    body = {"access_token": token, "token_type": "Bearer", "expires_in": 3600}
    return Playback(200, {"content-type": "application/json"}, [json.dumps(body).encode()])


def is_transient(status: int | None) -> bool:
    return status is not None and (status in (408, 429) or status >= 500)


def playback_of(exchange: Exchange, *, sdk_retries: bool, past_the_end: Callable[[], None]) -> Playback:
    """`sdk_retries` says that the client counts its own retries in a header, and so obeys the retry headers."""
    response = exchange.response
    ending = response.ending
    if sdk_retries and exchange.retried and ending not in (None, "abandoned"):
        # An exception would be retried after a back-off that nothing can shorten; this is retried at once.
        return Playback(408, {"retry-after-ms": "1", "content-type": "application/json"}, [b"{}"])
    headers = response.headers
    if exchange.retried or response.status == 409 or is_transient(response.status):
        gave_up = sdk_retries and not exchange.retried
        headers = headers | ({"x-should-retry": "false"} if gave_up else {"retry-after-ms": "1"})
    if "openai-poll-after-ms" in headers:
        headers = headers | {"openai-poll-after-ms": "1"}
    playback = Playback(
        response.status,
        headers,
        encode_body(response.body, headers.get("content-type", "")),
        is_stream=isinstance(response.body, Stream),
    )
    if ending == "abandoned":
        playback.past_the_end = past_the_end
    elif ending == "cancelled":
        # The caller gave up waiting then, so it gets the time to do so again.
        playback.stall = min(exchange.elapsed * 1.2 + 1, _LONGEST_STALL)
        playback.failure, playback.message = "read_timeout", "No more had come when this call was recorded."
    elif ending:
        playback.failure, playback.message = ending, response.error
    return playback


class Capture:
    """Send the request, and report here what comes back, decompressed.

    These methods only take notes: a finalizer may call them at any moment, from any thread.
    """

    def __init__(self) -> None:
        self.headers: dict[str, str] = {}
        self.has_ended = False
        self.is_waiting = True  # the transport sets this while its caller is blocked on the network
        self._status: int | None = None
        self._chunks: list[bytes] = []
        self._ending: Ending | None = None
        self._error = ""
        self._started = stopwatch()
        self._elapsed = 0.0

    def begin(self, status: int, headers: Mapping[str, str]) -> None:
        """Header names are lower case."""
        self._status, self.headers, self.is_waiting = status, dict(headers), False
        self._elapsed = stopwatch() - self._started

    def feed(self, chunk: bytes) -> None:
        if not self.has_ended:
            self._chunks.append(chunk)
            self._elapsed = stopwatch() - self._started

    def end(self, ending: Ending | None = None, error: str = "") -> None:
        """The first call counts, so closing a response that was read to its end changes nothing."""
        if not self.has_ended:
            self._ending, self._error = ending, error
            if ending not in (None, "abandoned"):
                self._elapsed = stopwatch() - self._started
            self.has_ended = True

    def discard(self) -> None:
        """Let go of the body, and of whatever still arrives."""
        self.has_ended = True
        self._chunks = []

    def so_far(self) -> tuple[Response, float]:
        """The response with all its headers, and the seconds that it took: never 0, which means unknown."""
        ending, elapsed = self._ending, self._elapsed
        if not self.has_ended:
            ending, elapsed = ("cancelled", stopwatch() - self._started) if self.is_waiting else ("abandoned", elapsed)
        content = b"".join(self._chunks)
        body = decode_response_body(self.headers.get("content-type", ""), content)
        if ending == "abandoned" and (
            # SDKs stop reading at the last event, before the connection says that there is no more.
            _LAST_EVENT.search(body.events[-1])
            if isinstance(body, Stream)
            else isinstance(body, dict | list) or self.headers.get("content-length") == str(len(content))
        ):
            ending = None
        return Response(self._status, self.headers, body, ending, self._error), max(round(elapsed, 3), 0.001)


Plan: TypeAlias = Playback | Capture | Step
