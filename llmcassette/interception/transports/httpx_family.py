"""The stock transports of `httpx` and `httpx2`. In-process ones (ASGI, WSGI, mocks) are left alone."""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from functools import cache, partial
from types import ModuleType
from typing import Any

from llmcassette.base.exchange import Ending, WireRequest
from llmcassette.base.headers import merged
from llmcassette.interception import dispatch
from llmcassette.interception.patching import is_ours, wrap
from llmcassette.interception.sdk_patches.respx_support import respx_answers
from llmcassette.interception.transports import http1
from llmcassette.interception.transports.waiting import pause
from llmcassette.recorder.plans import Capture, Playback, Step

_EXCEPTIONS: dict[Ending, str] = {
    "connect_timeout": "ConnectTimeout",
    "read_timeout": "ReadTimeout",
    "write_timeout": "WriteTimeout",
    "pool_timeout": "PoolTimeout",
    "connect_error": "ConnectError",
    "read_error": "ReadError",
    "write_error": "WriteError",
    "protocol_error": "RemoteProtocolError",
    "proxy_error": "ProxyError",
    "decoding_error": "DecodingError",
}


def patch(httpx: Any) -> None:
    httpx._decoders.SUPPORTED_DECODERS  # noqa: B018 - a version without it must fail here, and not in a request
    # By class, not by name: `httpx` may be an alias of `httpx2`.
    if not is_ours(httpx.HTTPTransport.handle_request):
        wrap(httpx.HTTPTransport, "handle_request", partial(_intercept, httpx))
    if not is_ours(httpx.AsyncHTTPTransport.handle_async_request):
        wrap(httpx.AsyncHTTPTransport, "handle_async_request", partial(_intercept_async, httpx))


def _intercept(httpx: ModuleType, original: Any) -> Any:
    def handle_request(transport: Any, request: Any) -> Any:
        wire = _wire(request)
        plan = Step.LET_THROUGH if respx_answers(request) else dispatch.plan_for(wire)
        if plan is Step.READ_BODY:
            plan = dispatch.plan_for(wire.with_body(request.read()))
        if isinstance(plan, Step):
            with dispatch.FlagOn(dispatch.is_let_through):
                return original(transport, request)
        if isinstance(plan, Capture):
            with _sending(httpx, plan):
                response = original(transport, _to_send(httpx, request, plan.rewritten))
            response = _captured(httpx, plan, response)
            if not plan.instead:
                return response
            response.read()
            plan = plan.instead()
        waits = plan.waits()
        pause(next(waits))
        if plan.status is None:
            pause(plan.stall)
            raise _failure(httpx, plan)
        return _replayed(httpx, plan, waits)

    return handle_request


def _intercept_async(httpx: ModuleType, original: Any) -> Any:
    async def handle_async_request(transport: Any, request: Any) -> Any:
        wire = _wire(request)
        plan = Step.LET_THROUGH if respx_answers(request) else dispatch.plan_for(wire)
        if plan is Step.READ_BODY:
            plan = dispatch.plan_for(wire.with_body(await request.aread()))
        if isinstance(plan, Step):
            with dispatch.FlagOn(dispatch.is_let_through):
                return await original(transport, request)
        if isinstance(plan, Capture):
            with _sending(httpx, plan):
                response = await original(transport, _to_send(httpx, request, plan.rewritten))
            response = _captured(httpx, plan, response)
            if not plan.instead:
                return response
            await response.aread()
            plan = plan.instead()
        waits = plan.waits()
        await _pause_async(next(waits))
        if plan.status is None:
            await _pause_async(plan.stall)
            raise _failure(httpx, plan)
        return _replayed(httpx, plan, waits)

    return handle_async_request


def _wire(request: Any) -> WireRequest:
    timeout = request.extensions.get("timeout", {}).get("read")
    return WireRequest(request.method, str(request.url), _headers(request), is_body_read=False, read_timeout=timeout)


def _to_send(httpx: ModuleType, request: Any, wire: WireRequest | None) -> Any:
    if wire is None:
        return request
    headers = [(name, value.encode("utf-8", "surrogateescape")) for name, value in wire.headers.items()]
    stream = httpx.ByteStream(wire.content)
    return httpx.Request(wire.method, wire.url, headers=headers, stream=stream, extensions=request.extensions)


def _headers(message: Any) -> dict[str, str]:
    return merged(
        [(name.decode("latin-1"), value.decode("utf-8", "surrogateescape")) for name, value in message.headers.raw]
    )


async def _pause_async(seconds: float) -> None:
    if seconds:
        import anyio  # httpx's own dependency, and right for trio too

        await anyio.sleep(seconds)


def _failure(httpx: ModuleType, playback: Playback) -> Exception:
    exception: Exception = getattr(httpx, _EXCEPTIONS.get(playback.failure or "read_error", "ReadError"))(
        playback.message
    )
    return exception


def _note_failure(httpx: ModuleType, capture: Capture, error: BaseException) -> None:
    endings = {ending: getattr(httpx, name) for ending, name in _EXCEPTIONS.items()}
    dispatch.note_failure(capture, error, endings, str(error))


@contextmanager
def _sending(httpx: ModuleType, capture: Capture) -> Iterator[None]:
    token = dispatch.is_sending.set(True)
    try:
        yield
    except BaseException as error:
        _note_failure(httpx, capture, error)
        raise
    finally:
        dispatch.is_sending.reset(token)


def _captured(httpx: ModuleType, capture: Capture, response: Any) -> Any:
    capture.begin(response.status_code, _headers(response), httpx._decoders.SUPPORTED_DECODERS)
    captured_stream = _stream_classes(httpx)[0]
    if not capture.is_decoded and not response.is_stream_consumed:
        response.stream = captured_stream(capture, response.stream)
        return response
    # The body is passed on decoded, as replay will give it.
    dropped = (b"content-encoding", b"content-length") if capture.is_decoded else ()
    kept = [(name, value) for name, value in response.headers.raw if name.lower() not in dropped]
    stream = captured_stream(capture, _Decoded(response))
    return httpx.Response(response.status_code, headers=kept, stream=stream, extensions=response.extensions)


def _replayed(httpx: ModuleType, playback: Playback, waits: Iterator[float]) -> Any:
    headers = [
        (name.encode("latin-1", "replace"), value.encode("utf-8", "surrogateescape"))
        for name, value in http1.replayed_headers(playback)
    ]
    return httpx.Response(playback.status, headers=headers, stream=_stream_classes(httpx)[1](playback, waits))


@cache
def _stream_classes(httpx: Any) -> tuple[Any, Any]:
    """Each library insists on its own base classes."""
    bases = (httpx.SyncByteStream, httpx.AsyncByteStream)
    return tuple(
        type(stream.__name__, (stream, *bases), {"httpx": httpx}) for stream in (_CapturedStream, _ReplayedStream)
    )  # type: ignore[return-value]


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
    httpx: ModuleType

    def __init__(self, capture: Capture, stream: Any) -> None:
        self._capture = capture
        self._stream = stream

    def __iter__(self) -> Iterator[bytes]:
        capture = self._capture
        with self._reading():
            for chunk in self._stream:
                capture.feed(chunk)
                capture.is_waiting = False
                yield chunk
                capture.is_waiting = True

    async def __aiter__(self) -> AsyncIterator[bytes]:
        capture = self._capture
        with self._reading():
            async for chunk in self._stream:
                capture.feed(chunk)
                capture.is_waiting = False
                yield chunk
                capture.is_waiting = True

    @contextmanager
    def _reading(self) -> Iterator[None]:
        self._capture.is_waiting = True
        try:
            yield
        except BaseException as error:
            _note_failure(self.httpx, self._capture, error)
            raise
        self._capture.end()

    def close(self) -> None:
        self._capture.end("cancelled" if self._capture.is_waiting else "abandoned")
        self._stream.close()

    async def aclose(self) -> None:
        self._capture.end("cancelled" if self._capture.is_waiting else "abandoned")
        await self._stream.aclose()


class _ReplayedStream:
    httpx: ModuleType

    def __init__(self, playback: Playback, waits: Iterator[float]) -> None:
        self._playback = playback
        self._waits = waits

    def __iter__(self) -> Iterator[bytes]:
        if self._playback.gap:
            for chunk in self._playback.chunks:
                pause(next(self._waits, 0))
                yield chunk
        else:
            yield from self._playback.chunks
        pause(self._playback.stall)
        self._end()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk in self._playback.chunks:
            await _pause_async(next(self._waits, 0))
            yield chunk
        await _pause_async(self._playback.stall)
        self._end()

    def _end(self) -> None:
        if self._playback.past_the_end:
            self._playback.past_the_end()
        if self._playback.failure:
            raise _failure(self.httpx, self._playback)
