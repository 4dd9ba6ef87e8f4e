"""`http.client`, and with it `urllib.request`.

A connection writes its request piece by piece. The pieces are held back until the route has decided, and only then is
a socket opened.
"""

import errno
import http.client
import io
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any

from llmcassette.base.exchange import CONNECT_FAILURES, Ending
from llmcassette.base.urls import is_this_machine
from llmcassette.interception import dispatch
from llmcassette.interception.patching import wrap
from llmcassette.interception.transports import piped_responses
from llmcassette.interception.transports.waiting import pause
from llmcassette.recorder.plans import Capture, Plan, Playback, Step

_HELD = "_llmcassette_request"
_SENDING = "_llmcassette_sending"
# vcrpy swaps the module's classes for its own while a cassette of its own is open, and keeps the real one.
_CONNECTION: Any = getattr(http.client.HTTPConnection, "_baseclass", http.client.HTTPConnection)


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
    return f"{scheme}://{f'[{host}]' if ':' in host and '[' not in host else host}" + (
        "" if port == connection.default_port else f":{port}"
    )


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


class _HeldRequest:
    def __init__(self, connection: Any) -> None:
        from llmcassette.interception.raw_requests import RawRequest  # few tests need h11

        self.raw = RawRequest(lambda headers: _origin(connection))
        self.pieces: list[bytes] = []
        self.plan: Plan | None = None
        self._timeout = (
            connection.timeout if isinstance(connection.timeout, int | float) else socket.getdefaulttimeout()
        )

    def add(self, piece: bytes) -> None:
        """Asks the route once the head is complete, and again once the body is. Raises ValueError if it cannot."""
        self.pieces.append(piece)
        self.raw.feed(piece)
        wire = self.raw.wire
        if wire and (wire.method == "CONNECT" or "upgrade" in wire.headers):
            raise ValueError("a tunnel is no request with a response")
        if wire and (self.plan is None or wire.is_body_read):
            wire.is_from_stdlib, wire.read_timeout = True, self._timeout
            self.plan = dispatch.plan_for(wire)

    @property
    def is_decided(self) -> bool:
        return self.plan is not None and self.plan is not Step.READ_BODY


def _start_holding(original: Any) -> Any:
    def putrequest(connection: Any, *args: Any, **kwargs: Any) -> None:
        original(connection, *args, **kwargs)
        vars(connection).pop(_HELD, None)
        if _is_stock(connection) and not dispatch.is_sending.get() and dispatch.current_scope():
            setattr(connection, _HELD, _HeldRequest(connection))

    return putrequest


def _intercept_send(original: Any) -> Any:
    def send(connection: Any, data: Any) -> None:
        held: _HeldRequest | None = vars(connection).get(_HELD)
        if held is None or hasattr(connection, _SENDING):
            return original(connection, data)  # type: ignore[no-any-return]
        if held.is_decided:  # a muted host is answered before its body is complete
            return None
        try:
            held.add(piped_responses.content_of(data, "latin-1"))
        except ValueError:
            delattr(connection, _HELD)
            return _release(original, connection, held)  # with no flag set, so the backstop judges it
        if held.plan is Step.LET_THROUGH:
            delattr(connection, _HELD)
            with dispatch.FlagOn(dispatch.is_let_through):
                _release(original, connection, held)
        elif isinstance(held.plan, Capture):
            if held.plan.rewritten:
                held.pieces = [held.raw.bytes_of(held.plan.rewritten)]
            with dispatch.FlagOn(dispatch.is_sending), _noting_failure(held.plan, is_connecting=True):
                _release(original, connection, held)
        elif isinstance(held.plan, Playback) and held.plan.failure in CONNECT_FAILURES:
            pause(next(held.plan.waits()))
            raise _failure(held.plan)  # here, where `urlopen` turns it into a URLError
        return None

    return send


def _release(send: Any, connection: Any, held: _HeldRequest) -> None:
    """Really connect and send. Opening a proxy's tunnel comes back through `connect` and `send`."""
    setattr(connection, _SENDING, True)
    try:
        send(connection, b"".join(held.pieces))
    finally:
        delattr(connection, _SENDING)


def _intercept_response(original: Any) -> Any:
    def getresponse(connection: Any) -> Any:
        held: _HeldRequest | None = vars(connection).pop(_HELD, None)
        if held is None:
            return original(connection)
        if isinstance(held.plan, Capture):
            with _noting_failure(held.plan):
                live = original(connection)
            return _captured(held.plan, live, connection._method)
        if not isinstance(held.plan, Playback):
            raise http.client.ResponseNotReady("the request's body is shorter than its headers say")
        # The original runs on a stand-in socket, so that the connection goes through its usual states.
        reader = io.BufferedReader(piped_responses.replayed(held.plan, _failure))
        real, connection.sock = connection.sock, SimpleNamespace(makefile=lambda mode: reader, close=lambda: None)
        try:
            return original(connection)
        finally:
            connection.sock = real

    return getresponse


def _captured(capture: Capture, live: Any, method: str) -> Any:
    def chunks() -> Iterator[bytes]:
        yield from iter(partial(live.read1, piped_responses.READ_SIZE), b"")
        if live.length:  # `read1` takes a connection that was cut for the body's end
            raise http.client.IncompleteRead(b"", live.length)

    headers = piped_responses.begin(capture, live.status, live.getheaders(), undone=[])
    source = piped_responses.captured(capture, live, headers, chunks(), lambda: live.length, _noting_failure(capture))
    source = piped_responses.or_instead(capture, source, _failure)
    response = piped_responses.Response(source, method=method)  # type: ignore[arg-type]
    response.begin()
    return response


@contextmanager
def _noting_failure(capture: Capture, *, is_connecting: bool = False) -> Iterator[None]:
    endings: dict[Ending, Any] = (
        {"connect_timeout": TimeoutError, "connect_error": OSError}
        if is_connecting
        else {"read_timeout": TimeoutError, "protocol_error": http.client.HTTPException}
    )
    try:
        yield
    except BaseException as error:
        dispatch.note_failure(capture, error, endings, getattr(error, "strerror", None) or str(error))
        raise


def _failure(playback: Playback) -> Exception:
    if playback.failure and playback.failure.endswith("_timeout"):
        return TimeoutError(playback.message)
    if playback.failure in CONNECT_FAILURES:
        return ConnectionRefusedError(errno.ECONNREFUSED, playback.message)
    if playback.failure != "protocol_error":
        return ConnectionResetError(errno.ECONNRESET, playback.message)
    return http.client.IncompleteRead(b"") if playback.status else http.client.RemoteDisconnected(playback.message)
