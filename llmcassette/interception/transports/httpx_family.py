"""The network transports of `httpx` and `httpx2`, whoever wrote them.

A transport that answers in process is left alone. So is one that wraps another, which is then recorded beneath it.
"""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from types import FunctionType, ModuleType
from typing import Any

from llmcassette.base.exchange import Ending, WireRequest
from llmcassette.base.headers import header_bytes, merged
from llmcassette.interception import dispatch
from llmcassette.interception.backstop.probe import Probe
from llmcassette.interception.patching import is_ours, wrap
from llmcassette.interception.sdk_patches.respx_support import respx_answers
from llmcassette.interception.transports import http1, other_transports
from llmcassette.interception.transports.waiting import pause
from llmcassette.recorder.plans import Capture, Plan, Playback, Step
from llmcassette.recorder.scope import Socket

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


def patch(httpx: Any) -> None:
    httpx._decoders.SUPPORTED_DECODERS  # noqa: B018 - a version without it must fail here, and not in a request
    # By class, not by name: `httpx` may be an alias of `httpx2`.
    if not is_ours(httpx.HTTPTransport.handle_request):
        wrap(httpx.HTTPTransport, "handle_request", partial(_intercept_stock, httpx))
    if not is_ours(httpx.AsyncHTTPTransport.handle_async_request):
        wrap(httpx.AsyncHTTPTransport, "handle_async_request", partial(_intercept_stock_async, httpx))
    for client in (httpx.Client, httpx.AsyncClient):
        wrap(client, "_transport_for_url", partial(_find_other_transports, httpx))


def _intercept_stock(httpx: ModuleType, original: Any) -> Any:
    def handle_request(transport: Any, request: Any) -> Any:
        if respx_answers(request):
            with dispatch.FlagOn(dispatch.is_let_through):
                return original(transport, request)
        return _handle(httpx, partial(original, transport), request)

    return handle_request


def _intercept_stock_async(httpx: ModuleType, original: Any) -> Any:
    async def handle_async_request(transport: Any, request: Any) -> Any:
        if respx_answers(request):
            with dispatch.FlagOn(dispatch.is_let_through):
                return await original(transport, request)
        return await _handle_async(httpx, partial(original, transport), request)

    return handle_async_request


def _find_other_transports(httpx: Any, original: Any) -> Any:
    def transport_for_url(client: Any, url: Any) -> Any:
        transport = original(client, url)
        if type(transport) not in (httpx.HTTPTransport, httpx.AsyncHTTPTransport) and dispatch.current_scope():
            for kind in other_transports.classes(httpx, transport):
                for name, around in (("handle_request", _intercept), ("handle_async_request", _intercept_async)):
                    if isinstance(vars(kind).get(name), FunctionType):
                        wrap(kind, name, around)
        return transport

    return transport_for_url


def _intercept(original: Any) -> Any:
    def handle_request(transport: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        def send(request: Any) -> Any:
            return original(transport, request, *args, **kwargs)

        if (httpx := other_transports.library_to_record(request)) is None:
            return send(request)
        if not other_transports.has_network_client(httpx, transport):
            with Probe(request.method, str(request.url), request.url.raw_path) as probe:
                response = send(request)
            if not probe.uses_network:
                return response
        return _handle(httpx, send, request)

    return handle_request


def _intercept_async(original: Any) -> Any:
    async def handle_async_request(transport: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        def send(request: Any) -> Any:
            return original(transport, request, *args, **kwargs)

        if (httpx := other_transports.library_to_record(request)) is None:
            return await send(request)
        if not other_transports.has_network_client(httpx, transport):
            with Probe(request.method, str(request.url), request.url.raw_path) as probe:
                response = await send(request)
            if not probe.uses_network:
                return response
        return await _handle_async(httpx, send, request)

    return handle_async_request


def _handle(httpx: ModuleType, send: Callable[[Any], Any], request: Any) -> Any:
    wire = _wire(request)
    plan = _plan_for(wire)
    if plan is Step.READ_BODY:
        plan = dispatch.plan_for(wire.with_body(request.read()))
    if isinstance(plan, Step):
        with dispatch.FlagOn(dispatch.is_let_through):
            return send(request)
    if isinstance(plan, Socket):
        from llmcassette.interception.transports import httpx_websockets  # most tests open none

        return httpx_websockets.connect(httpx, plan, request, send, partial(_sending, httpx))
    if isinstance(plan, Capture):
        with _sending(httpx, plan):
            response = send(_to_send(httpx, request, plan.rewritten))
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


async def _handle_async(httpx: ModuleType, send: Callable[[Any], Any], request: Any) -> Any:
    wire = _wire(request)
    plan = _plan_for(wire)
    if plan is Step.READ_BODY:
        plan = dispatch.plan_for(wire.with_body(await request.aread()))
    if isinstance(plan, Step):
        with dispatch.FlagOn(dispatch.is_let_through):
            return await send(request)
    if isinstance(plan, Socket):
        from llmcassette.interception.transports import httpx_websockets  # most tests open none

        return await httpx_websockets.connect_async(httpx, plan, request, send, partial(_sending, httpx))
    if isinstance(plan, Capture):
        with _sending(httpx, plan):
            response = await send(_to_send(httpx, request, plan.rewritten))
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


def _plan_for(wire: WireRequest) -> Plan | Socket:
    if wire.headers.get("upgrade", "").lower() == "websocket":
        return dispatch.plan_for_socket(wire.with_body(b""))
    return dispatch.plan_for(wire)


def _wire(request: Any) -> WireRequest:
    timeout = request.extensions.get("timeout", {}).get("read")
    return WireRequest(request.method, str(request.url), _headers(request), is_body_read=False, read_timeout=timeout)


def _to_send(httpx: ModuleType, request: Any, wire: WireRequest | None) -> Any:
    if wire is None:
        return request
    headers = [(name, header_bytes(value)) for name, value in wire.headers.items()]
    stream = httpx.ByteStream(wire.content)
    return httpx.Request(wire.method, wire.url, headers=headers, stream=stream, extensions=request.extensions)


def _headers(message: Any) -> dict[str, str]:
    # Lower case, as httpx shows them, and so as the hooks of a vcrpy suite expect them.
    return merged([(name.lower(), value) for name, value in message.headers.raw])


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
    endings["read_timeout"] = httpx.TimeoutException  # libcurl does not say which wait ran out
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
        (name.encode("latin-1", "replace"), header_bytes(value)) for name, value in http1.replayed_headers(playback)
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
