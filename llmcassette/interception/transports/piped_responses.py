"""Responses of `http.client` that read from our bytes and not from a socket. urllib3 builds on those too."""

import http.client
import io
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

from llmcassette.base.headers import header_text, merged
from llmcassette.interception.transports import http1
from llmcassette.interception.transports.translator import Failures, copied, pause
from llmcassette.recorder.plans import Capture, Playback

READ_SIZE = 2**16


def content_of(body: Any, encoding: str) -> bytes:
    if hasattr(body, "read"):
        return content_of(iter(lambda: body.read(READ_SIZE) or None, None), encoding)
    if isinstance(body, str):
        return body.encode(encoding)
    try:
        return body if isinstance(body, bytes) else bytes(memoryview(body))
    except TypeError:
        return b"".join(content_of(chunk, encoding) for chunk in body)


class Response(http.client.HTTPResponse):
    def __init__(self, source: Any, method: str) -> None:
        super().__init__(source, method=method)
        self.begin()

    def flush(self) -> None:
        """Nothing is ever written, and the garbage collector may have closed the source first."""


class Source(io.RawIOBase):
    """What `http.client` takes for a socket. A piece is fetched only when the caller needs it."""

    def __init__(self, pieces: Iterator[bytes], on_close: Callable[[], None] = lambda: None) -> None:
        self._pieces = pieces
        self._on_close = on_close
        self._rest = memoryview(b"")

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size

    def close(self) -> None:
        super().close()
        self._on_close()


def replayed(playback: Playback, failure: Callable[[Playback], Exception]) -> Source:
    def pieces() -> Iterator[bytes]:
        pause(playback.delay)
        if playback.status is not None:
            yield http1.replayed_head(playback)
            for chunk in playback.chunks if http1.is_whole(playback) else http1.chunked(playback.chunks):
                pause(playback.gap)
                yield chunk
        if playback.past_the_end:
            playback.past_the_end()
        if playback.failure or playback.status is None:
            pause(playback.stall)
            raise failure(playback)
        if not http1.is_whole(playback):
            yield http1.LAST_CHUNK

    return Source(pieces())


def captured(
    capture: Capture,
    live: Any,
    *,
    headers: Iterable[tuple[str, str]],
    undone: list[str],
    chunks: Iterator[bytes],
    length_left: Callable[[], int | None],
    failures: Failures,
) -> Source:
    """`live` as its caller would have got it, with each of its `chunks` noted on the way."""
    # `http.client` reads headers as Latin-1, and the other libraries as UTF-8.
    pairs = [(name, header_text(value.encode("latin-1"))) for name, value in headers]
    capture.begin(live.status, merged(pairs), undone)
    body: Iterator[bytes] = copied(chunks, capture, failures)
    keeps_length = length_left() == 0 or (length_left() is not None and not capture.is_decoded)
    if not keeps_length:
        dropped = ("content-length", "transfer-encoding", *(http1.ENCODING_HEADERS if capture.is_decoded else ()))
        pairs = [*(pair for pair in pairs if pair[0].lower() not in dropped), http1.CHUNKED]
        body = chain(http1.chunked(body), [http1.LAST_CHUNK])

    def close() -> None:
        capture.end(None if length_left() == 0 and keeps_length else "abandoned")
        live.close()

    return Source(chain([http1.head(live.status, live.reason, pairs)], body), close)
