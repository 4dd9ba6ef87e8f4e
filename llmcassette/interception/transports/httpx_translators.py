"""The requests, responses and exceptions of `httpx` and `httpx2`."""

from collections.abc import AsyncIterator, Callable, Iterator
from functools import cache
from importlib import import_module
from typing import Any

from llmcassette.base.exchange import Ending, WireRequest
from llmcassette.base.headers import header_bytes, merged
from llmcassette.interception.transports import http1
from llmcassette.interception.transports.translator import Failures, Translator, copied, pause
from llmcassette.recorder.plans import Capture, Playback

_EXCEPTIONS: dict[Ending, str] = {
    "connect_timeout": "ConnectTimeout",
    "write_timeout": "WriteTimeout",
    "pool_timeout": "PoolTimeout",
    "read_timeout": "ReadTimeout",
    "connect_error": "ConnectError",
    "read_error": "ReadError",
    "write_error": "WriteError",
    "protocol_error": "RemoteProtocolError",
    "proxy_error": "ProxyError",
    "decoding_error": "DecodingError",
}


class HttpxTranslator(Translator):
    def __init__(self, httpx: Any, request: Any, send: Callable[[Any], Any]) -> None:
        self._httpx, self._request, self._send = httpx, request, send
        self.wire = WireRequest(request.method, str(request.url), _headers(request), is_body_read=False)
        self.wire.read_timeout = request.extensions.get("timeout", {}).get("read")

    async def respond(self) -> Any:
        if not http1.opens_websocket(self.wire):
            return await super().respond()
        # Imported only now, since it is slow to load and most tests open no WebSocket.
        from llmcassette.interception.transports import httpx_websockets

        return await httpx_websockets.connect(self._httpx, self, is_async=isinstance(self, AsyncHttpxTranslator))

    async def read_body(self) -> Any:
        return self._request.read()

    async def rewrite(self, wire: WireRequest) -> None:
        headers = [(name, header_bytes(value)) for name, value in wire.headers.items()]
        stream, extensions = self._httpx.ByteStream(wire.content), self._request.extensions
        method = self._request.method
        self._request = self._httpx.Request(method, wire.url, headers=headers, stream=stream, extensions=extensions)

    async def send(self) -> Any:
        return self._send(self._request)

    def sending_failures(self) -> Failures:
        return _failures(self._httpx)

    async def captured(self, capture: Capture, sent: Any) -> Any:
        httpx = self._httpx
        capture.begin(sent.status_code, _headers(sent), httpx._decoders.SUPPORTED_DECODERS)
        captured_stream = _as_stream_of(httpx, _CapturedStream)
        if not capture.is_decoded and not sent.is_stream_consumed:
            sent.stream = captured_stream(sent.stream, capture, _failures(httpx))
            return sent
        # The body is passed on decoded, as replay will give it.
        dropped = (b"content-encoding", b"content-length") if capture.is_decoded else ()
        kept = [(name, value) for name, value in sent.headers.raw if name.lower() not in dropped]
        stream = captured_stream(_Decoded(sent), capture, _failures(httpx))
        return httpx.Response(sent.status_code, headers=kept, stream=stream, extensions=sent.extensions)

    async def read_whole(self, response: Any) -> None:
        response.read()

    async def replayed(self, playback: Playback) -> Any:
        await self.pause(playback.delay)
        if playback.status is None:
            await self.pause(playback.stall)
            raise self.error(playback)
        pairs = http1.replayed_headers(playback)
        headers = [(name.encode("latin-1", "replace"), header_bytes(value)) for name, value in pairs]
        stream = _as_stream_of(self._httpx, _ReplayedStream)(playback, self.error)
        return self._httpx.Response(playback.status, headers=headers, stream=stream)

    def error(self, playback: Playback) -> Any:
        return getattr(self._httpx, _EXCEPTIONS.get(playback.failure or "read_error", "ReadError"))(playback.message)


class AsyncHttpxTranslator(HttpxTranslator):
    async def read_body(self) -> Any:
        return await self._request.aread()

    async def send(self) -> Any:
        return await self._send(self._request)

    async def read_whole(self, response: Any) -> None:
        await response.aread()

    async def pause(self, seconds: float) -> None:
        await _pause_async(seconds)


async def _pause_async(seconds: float) -> None:
    if seconds:
        await import_module("anyio").sleep(seconds)  # httpx's own dependency, and right for trio too


def _headers(message: Any) -> dict[str, str]:
    # Lower case, as httpx shows them, and so as the hooks of a vcrpy suite expect them.
    return merged([(name.lower(), value) for name, value in message.headers.raw])


@cache
def _failures(httpx: Any) -> Failures:
    endings = {ending: getattr(httpx, name) for ending, name in _EXCEPTIONS.items()}
    endings["read_timeout"] = httpx.TimeoutException  # libcurl does not say which wait ran out
    return Failures(endings, str)


@cache
def _as_stream_of(httpx: Any, stream: Any) -> Any:
    """Each library insists on its own base classes."""
    return type(stream.__name__, (stream, httpx.SyncByteStream, httpx.AsyncByteStream), {})


class _Decoded:
    """A response's decoded body, with the methods of its raw stream."""

    def __init__(self, response: Any) -> None:
        self._response = response
        self.close, self.aclose = response.close, response.aclose

    def __iter__(self) -> Any:
        return self._response.iter_bytes()

    def __aiter__(self) -> Any:
        return self._response.aiter_bytes()


class _CapturedStream:
    def __init__(self, stream: Any, capture: Capture, failures: Failures) -> None:
        self._stream, self._capture, self._failures = stream, capture, failures

    def __iter__(self) -> Iterator[bytes]:
        return copied(self._stream, self._capture, self._failures)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        capture = self._capture
        with self._failures.noted_in(capture):
            capture.is_waiting = True
            async for chunk in self._stream:
                capture.feed(chunk)
                capture.is_waiting = False
                yield chunk
                capture.is_waiting = True
        capture.end()

    def close(self) -> None:
        self._capture.end("cancelled" if self._capture.is_waiting else "abandoned")
        self._stream.close()

    async def aclose(self) -> None:
        self._capture.end("cancelled" if self._capture.is_waiting else "abandoned")
        await self._stream.aclose()


class _ReplayedStream:
    def __init__(self, playback: Playback, error: Callable[[Playback], Exception]) -> None:
        self._playback, self._error = playback, error

    def __iter__(self) -> Iterator[bytes]:
        gap = self._playback.gap
        for chunk in self._playback.chunks:
            if gap:
                pause(gap)
            yield chunk
        pause(self._playback.stall)
        self._end()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk in self._playback.chunks:
            await _pause_async(self._playback.gap)
            yield chunk
        await _pause_async(self._playback.stall)
        self._end()

    def _end(self) -> None:
        if self._playback.past_the_end:
            self._playback.past_the_end()
        if self._playback.failure:
            raise self._error(self._playback)
