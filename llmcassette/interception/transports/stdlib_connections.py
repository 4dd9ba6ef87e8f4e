"""`http.client`, and with it `urllib.request`.

A connection writes its request piece by piece. The pieces are held back until the route has decided, and only then is
a socket opened. So this translator is the one blocking translator that is suspended: it goes on in the application's
next call of `send` or `getresponse`.
"""

import errno
import http.client
import socket
from collections.abc import Coroutine, Generator, Iterator
from functools import partial
from types import SimpleNamespace, coroutine
from typing import Any

from llmcassette.base.exchange import CONNECT_FAILURES, WireRequest
from llmcassette.base.urls import is_this_machine
from llmcassette.interception import dispatch
from llmcassette.interception.patching import wrap
from llmcassette.interception.transports import http1, piped_responses
from llmcassette.interception.transports.translator import SOCKET_FAILURES, Failures, Translator, run_blocking
from llmcassette.recorder.plans import Capture, Playback

_HELD = "_llmcassette_request"
_SENDING = "_llmcassette_sending"
# vcrpy swaps the module's classes for its own while a cassette of its own is open, and keeps the real one.
_CONNECTION: Any = getattr(http.client.HTTPConnection, "_baseclass", http.client.HTTPConnection)
_READ_FAILURES = Failures({"read_timeout": TimeoutError, "protocol_error": http.client.HTTPException})


def patch(client: Any) -> None:
    for kind in _stock_classes():
        wrap(kind, "connect", _put_off_connecting)
    wrap(_CONNECTION, "putrequest", _start_holding)
    wrap(_CONNECTION, "send", _intercept_send)
    wrap(_CONNECTION, "getresponse", _intercept_response)


def _stock_classes() -> list[Any]:
    return [_CONNECTION, *(kind for kind in _CONNECTION.__subclasses__() if kind.__module__ == "http.client")]


def _is_stock(connection: Any) -> bool:
    """A subclass that connects in its own way, such as urllib3's or one for a Unix socket, is not ours to handle."""
    return any(type(connection).connect is kind.connect for kind in _stock_classes())


def _origin(connection: Any) -> str:
    host, port = connection._tunnel_host or connection.host, connection._tunnel_port or connection.port
    scheme = "https" if connection.default_port == http.client.HTTPS_PORT else "http"
    return http1.origin(scheme, host, port)


def _put_off_connecting(original: Any) -> Any:
    """Some callers connect before they make a request. Replay needs no socket, and `send` opens one if it does."""

    def connect(connection: Any) -> None:
        scope = dispatch.current_scope() if _is_stock(connection) and not hasattr(connection, _SENDING) else None
        host = connection._tunnel_host or connection.host
        if scope is None or is_this_machine(host):
            original(connection)
        elif dispatch.offline_scope() is None or scope.passes(_origin(connection)):
            with dispatch.FlagOn(dispatch.is_let_through):  # its requests will take the route
                original(connection)

    return connect


def _start_holding(original: Any) -> Any:
    def putrequest(connection: Any, *args: Any, **kwargs: Any) -> None:
        original(connection, *args, **kwargs)
        vars(connection).pop(_HELD, None)
        if _is_stock(connection) and not dispatch.is_sending.get() and dispatch.current_scope():
            setattr(connection, _HELD, _Translator(connection))

    return putrequest


def _intercept_send(original: Any) -> Any:
    def send(connection: Any, data: Any) -> Any:
        held = vars(connection).get(_HELD)
        if held is None or hasattr(connection, _SENDING):
            return original(connection, data)
        return held.on_send(original, data)

    return send


def _intercept_response(original: Any) -> Any:
    def getresponse(connection: Any) -> Any:
        held = vars(connection).pop(_HELD, None)
        return held.on_getresponse(original) if held else original(connection)

    return getresponse


@coroutine
def _next_call() -> Generator[None, None, None]:
    """Returns to the application, until it calls the connection again."""
    yield


class _Translator(Translator):
    def __init__(self, connection: Any) -> None:
        from llmcassette.interception.raw_requests import RawRequest  # h11 is slow to import, and few tests need it

        self._connection = connection
        self._raw = RawRequest(lambda headers: _origin(connection))
        self._pieces: list[bytes] = []
        self._steps: Coroutine[Any, Any, Any] | None = None  # from when the head is complete
        self._is_decided = False
        self._has_live_response = False

    def on_send(self, original: Any, data: Any) -> None:
        if self._is_decided:  # a muted host is answered before its body is complete
            return
        self._send = original
        self._pieces.append(piped_responses.content_of(data, "latin-1"))
        if not self._is_plain_request():
            self._let_go()  # with no flag set, so the backstop judges it
        elif self._steps is None and self._raw.wire:
            self.wire, timeout = self._raw.wire, self._connection.timeout
            self.wire.is_from_stdlib = True
            self.wire.read_timeout = timeout if isinstance(timeout, int | float) else socket.getdefaulttimeout()
            self._steps = self.respond()
            self._go_on()
        elif self._steps and self.wire.is_body_read:
            self._go_on()

    def on_getresponse(self, original: Any) -> Any:
        if not self._is_decided:
            raise http.client.ResponseNotReady("the request's body is shorter than its headers say")
        self._getresponse = original
        return self._go_on()

    def _go_on(self) -> Any:
        assert self._steps
        try:
            return run_blocking(self._steps)
        except BaseException:
            vars(self._connection).pop(_HELD, None)  # there are no more steps
            raise

    def _is_plain_request(self) -> bool:
        """Reads the newest piece. A tunnel is no request with a response."""
        try:
            self._raw.feed(self._pieces[-1])
        except ValueError:
            return False
        wire = self._raw.wire
        return wire is None or (wire.method != "CONNECT" and "upgrade" not in wire.headers)

    def _let_go(self) -> None:
        delattr(self._connection, _HELD)
        self._release()

    def _release(self) -> None:
        """Really connect and send. Opening a proxy's tunnel comes back through `connect` and `send`."""
        setattr(self._connection, _SENDING, True)
        try:
            self._send(self._connection, b"".join(self._pieces))
        finally:
            delattr(self._connection, _SENDING)

    async def _until_getresponse(self) -> None:
        if not self._is_decided:
            self._is_decided = True
            await _next_call()

    async def read_body(self) -> bytes:
        await _next_call()
        return self.wire.content

    async def rewrite(self, wire: WireRequest) -> None:
        self._pieces = [self._raw.bytes_of(wire)]

    async def send(self) -> None:
        self._let_go()

    async def send_to_capture(self) -> None:
        self._release()

    def sending_failures(self) -> Failures:
        return SOCKET_FAILURES

    async def captured(self, capture: Capture, sent: None) -> Any:
        await self._until_getresponse()
        with _READ_FAILURES.noted_in(capture):
            live = self._getresponse(self._connection)
        self._has_live_response = True
        source = piped_responses.captured(
            capture,
            live,
            headers=live.getheaders(),
            undone=[],
            chunks=_chunks(live),
            length_left=lambda: live.length,
            failures=_READ_FAILURES,
        )
        return piped_responses.Response(source, self.wire.method)

    async def read_whole(self, response: Any) -> None:
        with response:
            response.read()

    async def replayed(self, playback: Playback) -> Any:
        await self._until_getresponse()
        connection, source = self._connection, piped_responses.replayed(playback, self.error)
        if self._has_live_response:
            return piped_responses.Response(source, self.wire.method)
        # The original runs on a stand-in socket, so that the connection goes through its usual states.
        real, connection.sock = connection.sock, SimpleNamespace(makefile=source.makefile, close=lambda: None)
        try:
            return self._getresponse(connection)
        finally:
            connection.sock = real

    def error(self, playback: Playback) -> Exception:
        if playback.failure and playback.failure.endswith("_timeout"):
            return TimeoutError(playback.message)
        if playback.failure in CONNECT_FAILURES:
            return ConnectionRefusedError(errno.ECONNREFUSED, playback.message)
        if playback.failure != "protocol_error":
            return ConnectionResetError(errno.ECONNRESET, playback.message)
        return http.client.IncompleteRead(b"") if playback.status else http.client.RemoteDisconnected(playback.message)


def _chunks(live: Any) -> Iterator[bytes]:
    yield from iter(partial(live.read1, piped_responses.READ_SIZE), b"")
    if live.length:  # `read1` takes a connection that was cut for the body's end
        raise http.client.IncompleteRead(b"", live.length)
