"""What the route tells a transport to do. No plan does any I/O, so sync and async clients share them."""

import json
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import chain, repeat
from typing import TypeAlias

from llmcassette.base import compression
from llmcassette.base.bodies import decode_response_body, encode_body
from llmcassette.base.clock import stopwatch
from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Ending, Exchange, Response, WireRequest
from llmcassette.base.streams import Stream
from llmcassette.providers.fields import POLL_AFTER_HEADER, error_body, is_last_event, obeys_retry_headers

_LONGEST_STALL = 600.0


class Instruction(Enum):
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
    delay: float = 0.0
    gap: float = 0.0
    problem: CassetteError | None = None  # why the call is refused, for a transport that can raise it as it is

    def waits(self) -> Iterator[float]:
        """The seconds to wait before the status, or the failure in its place, and then before each chunk."""
        return chain([self.delay], repeat(self.gap, len(self.chunks)))


def within_timeout(playback: Playback, wire: WireRequest) -> Playback:
    """A client in this process has no socket to time out on, so a wait that is too long for it becomes its time-out."""
    limit = wire.read_timeout
    if limit is not None and playback.delay > limit:
        return Playback(None, {}, [], "read_timeout", "timed out", delay=limit)
    if limit is not None and playback.gap > limit:
        return replace(playback, chunks=[], failure="read_timeout", message="timed out", stall=limit, past_the_end=None)
    return playback


def refusal(error: CassetteError) -> Playback:
    """A 400, the one answer that every SDK passes on at once, with its text intact and no retry."""
    text = f"{type(error).__name__}: {error}"
    body = error_body(text, "llmcassette", 400)
    headers = {"content-type": "application/json", "x-should-retry": "false"}
    return Playback(400, headers, [json.dumps(body).encode()], problem=error)


def silence() -> Playback:
    """The answer to a muted host."""
    return Playback(200, {"content-type": "application/json"}, [b"{}"])


def made_up_token(token: str) -> Playback:
    body = {"access_token": token, "token_type": "Bearer", "expires_in": 3600}
    return Playback(200, {"content-type": "application/json"}, [json.dumps(body).encode()])


def is_transient(status: int | None) -> bool:
    return status is not None and (status in (408, 429) or status >= 500)


def playback_of(exchange: Exchange, wire: WireRequest, past_the_end: Callable[[], None], pace: float) -> Playback:
    """`pace` is the share of the recorded time that the answer takes again."""
    playback = _instant_playback(exchange, wire, past_the_end)
    if not pace:
        return playback
    # Only the total time is recorded. The status, each event and a failure that follows them get equal parts of it.
    events = len(playback.chunks) if playback.is_stream else 0
    fails_midway = bool(playback.status and playback.failure)
    playback.delay = part = exchange.elapsed * pace / (1 + events + fails_midway)
    playback.gap = part if events else 0.0
    playback.stall = playback.stall or (part if fails_midway else 0.0)
    return within_timeout(playback, wire)


def _instant_playback(exchange: Exchange, wire: WireRequest, past_the_end: Callable[[], None]) -> Playback:
    response = exchange.response
    ending = response.ending
    sdk_retries = obeys_retry_headers(wire.headers)
    if sdk_retries and exchange.retried and ending not in (None, "abandoned"):
        # After an exception the SDK would wait for its back-off. This status makes it retry at once.
        return Playback(408, {"retry-after-ms": "1", "content-type": "application/json"}, [b"{}"])
    headers = response.headers
    if response.echoes:
        headers = headers | {name: wire.headers[sent] for name, sent in response.echoes.items() if sent in wire.headers}
    # Where such an SDK gave up, it gets the headers that it got then. If it tries again now, that is a miss.
    if exchange.retried or (not sdk_retries and (response.status == 409 or is_transient(response.status))):
        headers = headers | {"retry-after-ms": "1"}
    if POLL_AFTER_HEADER in headers:
        headers = headers | {POLL_AFTER_HEADER: "1"}
    playback = Playback(
        response.status,
        headers,
        encode_body(response.body, headers.get("content-type", "")),
        is_stream=isinstance(response.body, Stream),
    )
    if response.compressed:
        with suppress(compression.NeedsPackage, KeyError):  # then the plain body, with no header, is the next best
            playback.chunks = [compression.encoded(b"".join(playback.chunks), response.compressed)]
            playback.headers = headers | {"content-encoding": response.compressed}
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
    """Send the request, and report here what comes back, as the caller gets it.

    These methods only take notes: a finalizer may call them at any moment, from any thread.
    """

    def __init__(self) -> None:
        self.headers: dict[str, str] = {}
        self.has_ended = False
        self.is_waiting = True  # the transport sets this while its caller is blocked on the network
        self.is_decoded = False  # the library undoes the body's compression, so the headers that describe it are false
        self.unreadable = ""  # why the body cannot be searched for secrets
        # If this is set, the transport reads the whole response itself, and then gives its caller this playback.
        self.instead: Callable[[], Playback] | None = None
        self.rewritten: WireRequest | None = None  # if this is set, the transport sends it in place of the client's
        self._compressed = ""
        self._status: int | None = None
        self._chunks: list[bytes] = []
        self._ending: Ending | None = None
        self._error = ""
        self._started = stopwatch()
        self._elapsed = 0.0

    def begin(self, status: int, headers: dict[str, str], undone: Container[str]) -> None:
        """Header names are lower case. `undone` are the content encodings that the transport's library decodes."""
        encodings = compression.encodings_in(headers.get("content-encoding", ""))
        self._compressed = ", ".join(name for name in encodings if name not in undone)
        self.is_decoded = any(name in undone for name in encodings)
        self._status, self.headers, self.is_waiting = status, copy(headers), False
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
        received = b"".join(self._chunks)
        content = self._decompressed(received, is_whole=ending is None)
        body = decode_response_body(self.headers.get("content-type", ""), content)
        if ending == "abandoned" and (
            # SDKs stop reading at the last event, before the connection says that there is no more.
            is_last_event(body.events[-1])
            if isinstance(body, Stream)
            else isinstance(body, dict | list) or self.headers.get("content-length") == str(len(received))
        ):
            ending = None
        response = Response(self._status, self.headers, body, ending, self._error)
        response.compressed = self._compressed if content and content is not received else ""
        return response, max(round(elapsed, 3), 0.001)

    def content(self) -> bytes:
        """The body so far, as it was spelled."""
        return self._decompressed(b"".join(self._chunks), is_whole=False)

    def _decompressed(self, content: bytes, *, is_whole: bool) -> bytes:
        if not self._compressed:
            return content
        plain, self.unreadable = compression.readable(content, self._compressed, is_whole=is_whole)
        return b"" if self.unreadable else plain


Plan: TypeAlias = Playback | Capture | Instruction
