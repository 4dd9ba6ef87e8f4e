"""aiohttp, and with it the httpx transports that are built on it.

The patch lies where a session asks for a connection, so redirects, cookies, time-outs, middlewares and traces all
stay aiohttp's own.
"""

import asyncio
import errno
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache, partial
from typing import Any

from llmcassette.base.exchange import CONNECT_FAILURES, Ending, WireRequest
from llmcassette.base.headers import merged
from llmcassette.interception import dispatch
from llmcassette.interception.patching import wrap
from llmcassette.interception.transports import aiohttp_websockets, http1
from llmcassette.interception.transports.websocket_taps import LiveTap, ReplayTap, Tap
from llmcassette.recorder.plans import Capture, Playback, Step
from llmcassette.recorder.sockets.live import LiveSocket

_START = "_llmcassette_start"  # on a connection: how to start the response to its request


def patch(aiohttp: Any) -> None:
    wrap(aiohttp.ClientResponse, "start", _intercept_start)
    wrap(aiohttp.BaseConnector, "connect", partial(_intercept_connect, aiohttp))
    wrap(aiohttp.ClientRequest, "send", _past_the_backstop)
    aiohttp_websockets.patch(aiohttp)


def _past_the_backstop(original: Any) -> Any:
    """A request is written only after the route has decided on it, in `connect`."""

    async def send(*args: Any, **kwargs: Any) -> Any:
        with dispatch.FlagOn(dispatch.is_let_through):
            return await original(*args, **kwargs)

    return send


def _intercept_start(original: Any) -> Any:
    async def start(response: Any, connection: Any, *args: Any, **kwargs: Any) -> Any:
        plain = partial(original, response, connection, *args, **kwargs)
        ours = getattr(connection, "__dict__", {}).pop(_START, None)
        return await (ours(plain) if ours else plain())

    return start


def _intercept_connect(aiohttp: Any, original: Any) -> Any:
    async def connect(connector: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        send = partial(original, connector, request, *args, **kwargs)
        if request.headers.get("upgrade", "").lower() == "websocket":
            return await _connect_socket(aiohttp, connector, request, send)
        wire = WireRequest(request.method, str(request.url), merged(request.headers.items()), is_body_read=False)
        wire.read_timeout = getattr(kwargs.get("timeout"), "sock_read", None) or None  # 0 means no limit
        plan = dispatch.plan_for(wire)
        if plan is Step.READ_BODY:
            plan = dispatch.plan_for(wire.with_body(await _content(aiohttp, request)))
        if isinstance(plan, Step):
            with dispatch.FlagOn(dispatch.is_let_through):
                return await send()
        if isinstance(plan, Capture):
            if plan.rewritten:
                await _rewrite(aiohttp, request, plan.rewritten)
            with dispatch.FlagOn(dispatch.is_sending), _noting_failure(aiohttp, plan, "connect_timeout"):
                connection = _capturing(aiohttp, plan, request, await send())
                if not plan.instead:
                    return connection
                await _read_whole(request, connection, wire)
            plan = plan.instead()
        if plan.status is None and plan.failure in CONNECT_FAILURES:  # raised any later, it might be retried
            await _pause(next(plan.waits()))
            raise _failure(aiohttp, request, plan)
        return _replaying(aiohttp, plan, request, connector)

    return connect


async def _connect_socket(aiohttp: Any, connector: Any, request: Any, send: Any) -> Any:
    if dispatch.current_scope() is None:
        return await send()
    plan = dispatch.plan_for_socket(WireRequest(request.method, str(request.url), merged(request.headers.items())))
    if isinstance(plan, Step):
        with dispatch.FlagOn(dispatch.is_let_through):
            return aiohttp_websockets.attach(Tap(), await send())
    if isinstance(plan, LiveSocket):
        with dispatch.FlagOn(dispatch.is_sending), _noting_failure(aiohttp, plan.handshake, "connect_timeout"):
            return aiohttp_websockets.attach(LiveTap(plan), await send())
    if isinstance(plan, Playback) and plan.failure in CONNECT_FAILURES:
        raise _failure(aiohttp, request, plan)
    return await aiohttp_websockets.replaying(aiohttp, ReplayTap(plan), request, connector)


async def _read_whole(request: Any, connection: Any, wire: WireRequest) -> None:
    """What a session would do with the connection."""
    with closing(connection):
        connection.protocol.set_response_params(read_until_eof=True, read_timeout=wire.read_timeout)
        async with await request.send(connection) as response:
            await response.start(connection)
            await response.read()


async def _pause(seconds: float) -> None:
    if seconds:
        await asyncio.sleep(seconds)


class _Collector(list[bytes]):
    async def write(self, chunk: bytes, **_: Any) -> None:
        self.append(bytes(chunk))


async def _content(aiohttp: Any, request: Any) -> bytes:
    body = request.body
    if not isinstance(body, aiohttp.Payload):
        return bytes(body or b"")
    chunks = _Collector()
    await body.write(chunks)
    content = b"".join(chunks)
    if not isinstance(body, aiohttp.BytesPayload):  # a file or a generator is used up now
        await _set_body(request, aiohttp.BytesPayload(content, content_type=body.content_type))
    return content


async def _set_body(request: Any, payload: Any) -> None:
    if hasattr(request, "update_body"):
        await request.update_body(payload)
    else:
        request.body = payload


async def _rewrite(aiohttp: Any, request: Any, wire: WireRequest) -> None:
    request.url = type(request.url)(wire.url, encoded=True)
    request.headers.update(wire.headers)
    await _set_body(request, aiohttp.BytesPayload(wire.content, content_type=wire.headers.get("content-type")))


def _failure(aiohttp: Any, request: Any, playback: Playback) -> Any:
    message = playback.message
    match playback.failure:
        case "connect_error":
            return aiohttp.ClientConnectorError(request.connection_key, OSError(errno.ECONNREFUSED, message))
        case "proxy_error":
            return aiohttp.ClientProxyConnectionError(request.connection_key, OSError(errno.ECONNREFUSED, message))
        case "connect_timeout" | "pool_timeout":
            return aiohttp.ConnectionTimeoutError(message)
        case "read_timeout" | "write_timeout":
            # A plain TimeoutError is aiohttp's total time-out, and has no message.
            return aiohttp.SocketTimeoutError(message) if message else TimeoutError()
    if playback.status is not None:
        return aiohttp.ClientPayloadError(message)
    if playback.failure == "decoding_error":
        return aiohttp.ClientResponseError(request.request_info, (), status=400, message=message)
    if playback.failure == "protocol_error":
        return aiohttp.ServerDisconnectedError(message)
    return aiohttp.ClientOSError(errno.ECONNRESET, message)


@contextmanager
def _noting_failure(aiohttp: Any, capture: Capture, timeout: Ending = "read_timeout") -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        _note_failure(aiohttp, capture, error, timeout)
        raise


def _note_failure(aiohttp: Any, capture: Capture, error: BaseException, timeout: Ending = "read_timeout") -> None:
    endings: dict[Ending, Any] = {
        timeout: TimeoutError,
        "proxy_error": (aiohttp.ClientProxyConnectionError, aiohttp.ClientHttpProxyError),
        "connect_error": aiohttp.ClientConnectorError,
        "decoding_error": aiohttp.ClientResponseError,  # such as Brotli with no package for it
        "protocol_error": (aiohttp.ServerDisconnectedError, aiohttp.ClientPayloadError),
    }
    # aiohttp puts the address and the number back around these words.
    words = error.message if isinstance(error, aiohttp.ClientResponseError) else getattr(error, "strerror", None)
    dispatch.note_failure(capture, error, endings, words or str(error))


def _capturing(aiohttp: Any, capture: Capture, request: Any, connection: Any) -> Any:
    protocol = connection.protocol
    caller_decodes = False

    def set_response_params(**params: Any) -> None:
        """The body is passed on decoded, as replay will give it, even to a caller that would decode it itself."""
        nonlocal caller_decodes
        del protocol.set_response_params
        caller_decodes = not params.get("auto_decompress", True)
        if caller_decodes and request.headers.get("accept-encoding", "identity") != "identity":
            request.headers["Accept-Encoding"] = request.DEFAULT_HEADERS["Accept-Encoding"]  # what aiohttp can decode
        protocol.set_response_params(**(params | {"auto_decompress": True}))

    async def start(plain: Any) -> Any:
        with _noting_failure(aiohttp, capture):
            response = await plain()
        undone = request.DEFAULT_HEADERS["Accept-Encoding"].split(", ")
        capture.begin(response.status, merged(response.headers.items()), undone)
        if caller_decodes and capture.is_decoded:
            _drop_encoding_headers(response)
        _copy_body(aiohttp, capture, response.content)
        return response

    protocol.set_response_params = set_response_params
    setattr(connection, _START, start)
    return connection


def _drop_encoding_headers(response: Any) -> None:
    headers = response.headers.copy()
    for name in http1.ENCODING_HEADERS:
        headers.popall(name, None)
    response._headers = type(response.headers)(headers)
    response._raw_headers = tuple(pair for pair in response._raw_headers if pair[0].decode("latin-1") in headers)
    for cached in ("headers", "raw_headers"):
        response._cache.pop(cached, None)


def _copy_body(aiohttp: Any, capture: Capture, reader: Any) -> None:
    """aiohttp reads ahead of its caller, so the body is noted as it arrives."""
    for chunk in getattr(reader, "_buffer", ()):
        capture.feed(chunk)
    if reader.is_eof():
        return capture.end()
    if error := reader.exception():
        return _note_failure(aiohttp, capture, error)

    class CopyingReader(aiohttp.StreamReader):  # type: ignore[misc]
        __slots__ = ()  # the parser already holds the reader, so only its class can change

        def feed_data(self, data: bytes, *args: Any) -> Any:
            capture.feed(bytes(data))
            return super().feed_data(data, *args)

        def set_exception(self, error: BaseException, *args: Any) -> None:
            if type(error) is aiohttp.ClientConnectionError:  # the caller closed the response
                capture.end("cancelled" if capture.is_waiting else "abandoned")
            _note_failure(aiohttp, capture, error)
            super().set_exception(error, *args)

        async def _wait(self, caller: str) -> None:
            capture.is_waiting = True
            try:
                await super()._wait(caller)
            except Exception as error:  # not a cancellation, after which the caller may read on
                _note_failure(aiohttp, capture, error)
                raise
            capture.is_waiting = False

    reader.__class__ = CopyingReader
    reader.on_eof(capture.end)
    return None


class _Nowhere(asyncio.Transport):
    """Takes the request's bytes."""

    def is_closing(self) -> bool:
        return False

    def _ignore(self, *args: Any, **kwargs: Any) -> None:
        pass

    write = writelines = close = abort = pause_reading = resume_reading = _ignore


def _replaying(aiohttp: Any, playback: Playback, request: Any, connector: Any) -> Any:
    connection_class, reader_class = _replay_classes(aiohttp)
    loop = asyncio.get_running_loop()
    protocol = aiohttp.client_proto.ResponseHandler(loop)
    protocol.transport = _Nowhere()
    protocol.force_close()  # keeps it out of the pool

    async def start(plain: Any) -> Any:
        protocol.read_timeout = None  # nothing comes until the caller asks, however slow the caller is
        protocol.waits = playback.waits()
        await _pause(next(protocol.waits))
        if playback.status is None:
            await asyncio.sleep(playback.stall)
            raise _failure(aiohttp, request, playback)
        is_whole = http1.is_whole(playback)
        protocol.data_received(http1.replayed_head(playback) + (b"".join(playback.chunks) if is_whole else b""))
        response = await plain()
        if not is_whole and not response.content.is_eof():
            protocol.playback, protocol.pieces = playback, http1.chunked(playback.chunks)
            protocol.failure = partial(_failure, aiohttp, request, playback)
            response.content.__class__ = reader_class
        return response

    connection = connection_class(connector, request.connection_key, protocol, loop)
    setattr(connection, _START, start)
    return connection


@cache
def _replay_classes(aiohttp: Any) -> tuple[Any, Any]:
    class ReplayedConnection(aiohttp.connector.Connection):  # type: ignore[misc]
        def __del__(self) -> None:
            """There is no socket to warn of."""

    class ReplayedReader(aiohttp.StreamReader):  # type: ignore[misc]
        """Gets the next event when its caller would wait: an error set any sooner would hide the events before it."""

        __slots__ = ()

        def _advance(self) -> bool:
            """False at a recorded failure."""
            protocol = self._protocol
            piece = next(protocol.pieces, None)
            if piece is None and protocol.playback.past_the_end:
                protocol.playback.past_the_end()
            if piece is None and protocol.playback.failure:
                return False
            protocol.data_received(piece or http1.LAST_CHUNK)
            return True

        async def _wait(self, caller: str) -> None:
            if self.exception():
                raise self.exception()
            if seconds := next(self._protocol.waits, 0):
                with self._timer:
                    await asyncio.sleep(seconds)
            if not self._advance():
                with self._timer:
                    await asyncio.sleep(self._protocol.playback.stall)
                raise self._protocol.failure()

        async def wait_eof(self) -> None:
            while not self.is_eof():
                await self._wait("wait_eof")
                await asyncio.sleep(0)

        def read_nowait(self, n: int = -1) -> Any:
            if not (self._buffer or self.is_eof() or self.exception() or self._advance()):
                raise self._protocol.failure()
            return super().read_nowait(n)

    return ReplayedConnection, ReplayedReader
