"""aiohttp, and with it the httpx transports that are built on it.

The patch lies where a session asks for a connection, so redirects, cookies, time-outs, middlewares and traces all
stay aiohttp's own.
"""

import asyncio
import errno
from collections.abc import Callable
from contextlib import closing
from functools import cache, partial
from typing import Any

from llmcassette.base.exchange import CONNECT_FAILURES, Ending, WireRequest
from llmcassette.base.headers import merged
from llmcassette.interception import dispatch
from llmcassette.interception.patching import awaited_inside, wrap
from llmcassette.interception.transports import aiohttp_websockets, http1
from llmcassette.interception.transports.translator import Failures, Translator, without_errno
from llmcassette.interception.transports.websocket_taps import ReplayTap, tap_for
from llmcassette.recorder.plans import Capture, Playback

_START = "_llmcassette_start"  # on a connection: how to start the response to its request


def patch(aiohttp: Any) -> None:
    wrap(aiohttp.ClientResponse, "start", _intercept_start)
    wrap(aiohttp.BaseConnector, "connect", partial(_intercept_connect, aiohttp))
    # A request is written only after the route has decided on it, in `connect`.
    wrap(aiohttp.ClientRequest, "send", awaited_inside(lambda request: dispatch.FlagOn(dispatch.is_let_through)))
    aiohttp_websockets.patch(aiohttp)


def _intercept_start(original: Any) -> Any:
    async def start(response: Any, connection: Any, *args: Any, **kwargs: Any) -> Any:
        plain = partial(original, response, connection, *args, **kwargs)
        ours = getattr(connection, "__dict__", {}).pop(_START, None)
        return await (ours(plain) if ours else plain())

    return start


def _intercept_connect(aiohttp: Any, original: Any) -> Any:
    async def connect(connector: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        send = partial(original, connector, request, *args, **kwargs)
        translator = _Translator(aiohttp, connector, request, send)
        if http1.opens_websocket(translator.wire):
            return await translator.connect_socket()
        translator.wire.read_timeout = getattr(kwargs.get("timeout"), "sock_read", None) or None  # 0 means no limit
        return await translator.respond()

    return connect


class _Translator(Translator):
    """Its responses are connections. The session writes its request to one, and then starts a response on it."""

    def __init__(self, aiohttp: Any, connector: Any, request: Any, connect: Callable[[], Any]) -> None:
        self._aiohttp, self._connector, self._request, self._connect = aiohttp, connector, request, connect
        self.wire = WireRequest(request.method, str(request.url), merged(request.headers.items()), is_body_read=False)

    async def connect_socket(self) -> Any:
        def early_error(playback: Playback) -> Any:
            return self.error(playback) if playback.failure in CONNECT_FAILURES else None

        if dispatch.current_scope() is None:
            return await self.send()
        with tap_for(self.wire.with_body(b""), self.sending_failures(), early_error) as tap:
            if isinstance(tap, ReplayTap):
                return await aiohttp_websockets.replaying(self._aiohttp, tap, self._request, self._connector)
            return aiohttp_websockets.attach(tap, await self.send())

    async def read_body(self) -> bytes:
        body = self._request.body
        if not isinstance(body, self._aiohttp.Payload):
            return bytes(body or b"")
        chunks = _Collector()
        await body.write(chunks)
        content = b"".join(chunks)
        if not isinstance(body, self._aiohttp.BytesPayload):  # a file or a generator is used up now
            await self._set_body(content, body.content_type)
        return content

    async def rewrite(self, wire: WireRequest) -> None:
        self._request.url = type(self._request.url)(wire.url, encoded=True)
        self._request.headers.update(wire.headers)
        await self._set_body(wire.content, wire.headers.get("content-type"))

    async def _set_body(self, content: bytes, content_type: str | None) -> None:
        payload = self._aiohttp.BytesPayload(content, content_type=content_type)
        if hasattr(self._request, "update_body"):
            await self._request.update_body(payload)
        else:  # before version 3.12
            self._request.body = payload

    async def send(self) -> Any:
        return await self._connect()

    def sending_failures(self) -> Failures:
        return _failures(self._aiohttp, "connect_timeout")

    async def captured(self, capture: Capture, sent: Any) -> Any:
        request, protocol, failures = self._request, sent.protocol, _failures(self._aiohttp, "read_timeout")
        decodable = request.DEFAULT_HEADERS["Accept-Encoding"]
        caller_decodes = False

        def set_response_params(**params: Any) -> None:
            """The body is passed on decoded, as replay will give it, even to a caller that would decode it itself."""
            nonlocal caller_decodes
            del protocol.set_response_params
            caller_decodes = not params.get("auto_decompress", True)
            if caller_decodes and request.headers.get("accept-encoding", "identity") != "identity":
                request.headers["Accept-Encoding"] = decodable
            protocol.set_response_params(**(params | {"auto_decompress": True}))

        async def start(plain: Any) -> Any:
            with failures.noted_in(capture):
                response = await plain()
            capture.begin(response.status, merged(response.headers.items()), decodable.split(", "))
            if caller_decodes and capture.is_decoded:
                _drop_encoding_headers(response)
            _copy_body(self._aiohttp, response.content, capture, failures)
            return response

        protocol.set_response_params = set_response_params
        setattr(sent, _START, start)
        return sent

    async def read_whole(self, connection: Any) -> None:
        with closing(connection):
            connection.protocol.set_response_params(read_until_eof=True, read_timeout=self.wire.read_timeout)
            async with await self._request.send(connection) as response:
                await response.start(connection)
                await response.read()

    async def replayed(self, playback: Playback) -> Any:
        connection_class, reader_class = _replay_classes(self._aiohttp)
        loop = asyncio.get_running_loop()
        protocol = self._aiohttp.client_proto.ResponseHandler(loop)
        protocol.transport = _Nowhere()
        protocol.force_close()  # keeps it out of the pool

        async def start(plain: Any) -> Any:
            protocol.read_timeout = None  # nothing comes until the caller asks, however slow the caller is
            protocol.waits = playback.waits()
            await self.pause(next(protocol.waits))
            if playback.status is None:
                await asyncio.sleep(playback.stall)
                raise self.error(playback)
            is_whole = http1.is_whole(playback)
            protocol.data_received(http1.replayed_head(playback) + (b"".join(playback.chunks) if is_whole else b""))
            response = await plain()
            if not is_whole and not response.content.is_eof():
                protocol.playback, protocol.pieces = playback, http1.chunked(playback.chunks)
                protocol.failure = partial(self.error, playback)
                response.content.__class__ = reader_class
            return response

        connection = connection_class(self._connector, self._request.connection_key, protocol, loop)
        setattr(connection, _START, start)
        return connection

    def error(self, playback: Playback) -> Any:
        aiohttp, request, message = self._aiohttp, self._request, playback.message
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

    async def pause(self, seconds: float) -> None:
        if seconds:
            await asyncio.sleep(seconds)


class _Collector(list[bytes]):
    async def write(self, chunk: bytes, **_: Any) -> None:
        self.append(bytes(chunk))


@cache
def _failures(aiohttp: Any, timeout: Ending) -> Failures:
    def message(error: Any) -> Any:
        """aiohttp puts the address and the number back around these words."""
        if isinstance(error, aiohttp.ClientResponseError) and error.message:
            return error.message
        return without_errno(error)

    endings: dict[Ending, Any] = {
        timeout: TimeoutError,
        "proxy_error": (aiohttp.ClientProxyConnectionError, aiohttp.ClientHttpProxyError),
        "connect_error": aiohttp.ClientConnectorError,
        "decoding_error": aiohttp.ClientResponseError,  # such as Brotli with no package for it
        "protocol_error": (aiohttp.ServerDisconnectedError, aiohttp.ClientPayloadError),
    }
    return Failures(endings, message)


def _drop_encoding_headers(response: Any) -> None:
    headers = response.headers.copy()
    for name in http1.ENCODING_HEADERS:
        headers.popall(name, None)
    response._headers = type(response.headers)(headers)
    response._raw_headers = tuple(pair for pair in response._raw_headers if pair[0].decode("latin-1") in headers)
    for cached in ("headers", "raw_headers"):
        response._cache.pop(cached, None)


def _copy_body(aiohttp: Any, reader: Any, capture: Capture, failures: Failures) -> None:
    """aiohttp reads ahead of its caller, so the body is noted as it arrives."""
    for chunk in getattr(reader, "_buffer", ()):
        capture.feed(chunk)
    if reader.is_eof():
        return capture.end()
    if error := reader.exception():
        return failures.note(capture, error)

    class CopyingReader(aiohttp.StreamReader):  # type: ignore[misc]
        __slots__ = ()  # the parser already holds the reader, so only its class can change

        def feed_data(self, data: bytes, *args: Any) -> Any:
            capture.feed(bytes(data))
            return super().feed_data(data, *args)

        def set_exception(self, error: BaseException, *args: Any) -> None:
            if type(error) is aiohttp.ClientConnectionError:  # the caller closed the response
                capture.end("cancelled" if capture.is_waiting else "abandoned")
            failures.note(capture, error)
            super().set_exception(error, *args)

        async def _wait(self, caller: str) -> None:
            capture.is_waiting = True
            try:
                await super()._wait(caller)
            except Exception as error:  # not a cancellation, after which the caller may read on
                failures.note(capture, error)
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
