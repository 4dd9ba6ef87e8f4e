"""The `websockets` package. The SDKs subclass its connectors or hold on to `connect`, so its classes are patched."""

import asyncio
import copy
import errno
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import CONNECT_FAILURES, WireRequest
from llmcassette.base.headers import merged
from llmcassette.base.websockets import SUBPROTOCOLS, WEBSOCKET
from llmcassette.interception import dispatch
from llmcassette.interception.patching import awaited_inside, inside, wrap, wrap_in_place
from llmcassette.interception.transports import http1
from llmcassette.interception.transports.translator import SOCKET_FAILURES
from llmcassette.interception.transports.websocket_taps import TAP, ReplayTap, Tap, refuse_unrecorded, tap_for
from llmcassette.recorder.plans import Playback
from llmcassette.recorder.sockets.kind import WebSockets


def patch_asyncio(client: Any) -> None:
    connection = client.ClientConnection
    wrap(connection, "handshake", awaited_inside(_shaking_hands))
    wrap(connection, "send", _check_send)
    wrap(connection, "recv", awaited_inside(_reading))
    wrap(connection, "recv_streaming", _watch_async_fragments)
    for name in ("open_tcp_connection", "create_connection"):  # the second is its name before version 17
        if hasattr(client.connect, name):
            wrap(client.connect, name, _intercept_async_open)


def patch_sync(client: Any) -> None:
    connection = client.ClientConnection
    wrap(connection, "handshake", inside(_shaking_hands))
    wrap(connection, "send", _check_send)
    wrap(connection, "recv", inside(_reading))
    wrap(connection, "recv_streaming", _watch_fragments)
    if hasattr(client, "reconnect"):
        wrap(client.reconnect, "open_connection", _intercept_sync_open)
    else:  # before version 17.1, one function does it all
        wrap_in_place(client.connect, _intercept_sync_connect)


def patch_legacy(client: Any) -> None:
    wrap(client.WebSocketClientProtocol, "handshake", _refuse_legacy)


def _url(uri: Any) -> str:
    url: str = http1.origin("wss" if uri.secure else "ws", uri.host, uri.port) + uri.resource_name
    return url.replace("://", f"://{':'.join(uri.user_info)}@", 1) if uri.user_info else url


def _url_of(connection: Any) -> str:
    return _url(getattr(connection.protocol, "uri", None) or connection.protocol.wsuri)


def _wire(uri: Any, headers: Any, user_agent: str | None, origin: str | None, subprotocols: Any) -> WireRequest:
    """From the arguments of `connect`, since the library builds its request only once it has a socket."""
    lines = import_module("websockets.datastructures").Headers(headers or ()).serialize().splitlines()
    pairs = [line.partition(b": ")[::2] for line in lines if line]
    added = [("user-agent", user_agent), ("origin", origin), *((SUBPROTOCOLS, name) for name in subprotocols or ())]
    return WireRequest(WEBSOCKET, _url(uri), merged([*pairs, *((name, value) for name, value in added if value)]))


def _attach(tap: Tap, connection: Any) -> Any:
    """Taps the protocol object, through which both the asyncio and the threaded client pass all their bytes."""
    setattr(connection, TAP, tap)
    if type(tap) is Tap:
        return connection
    protocol = connection.protocol
    data_to_send, receive_data, receive_eof = protocol.data_to_send, protocol.receive_data, protocol.receive_eof

    def tapped_data_to_send() -> list[bytes]:
        # Empty bytes ask for the socket to be shut.
        return [sent for data in data_to_send() if (sent := data and tap.outgoing(bytes(data))) or not data]

    def tapped_receive_data(data: bytes) -> None:
        receive_data(tap.incoming(bytes(data)))

    def tapped_receive_eof() -> None:
        tap.lost()
        receive_eof()

    protocol.data_to_send, protocol.receive_data = tapped_data_to_send, tapped_receive_data
    protocol.receive_eof = tapped_receive_eof
    return connection


def _tap_for(wire: WireRequest) -> AbstractContextManager[Tap]:
    return tap_for(wire, SOCKET_FAILURES, _early_error)


def _early_error(playback: Playback) -> OSError | None:
    if playback.failure in ("connect_timeout", "read_timeout"):
        return TimeoutError(playback.message)
    if playback.failure in CONNECT_FAILURES:
        return ConnectionRefusedError(errno.ECONNREFUSED, playback.message)
    return None


def _intercept_async_open(original: Any) -> Any:
    async def open_connection(connector: Any) -> Any:
        if dispatch.current_scope() is None:
            return await original(connector)
        uri = import_module("websockets.uri").parse_uri(connector.uri)
        unconnected = (getattr(connector, "factory", None) or connector.protocol_factory)(uri)
        if hasattr(connector, "handshake_args"):  # before version 15
            headers, user_agent = connector.handshake_args
        else:
            headers, user_agent = connector.additional_headers, connector.user_agent_header
        protocol = unconnected.protocol
        with _tap_for(_wire(uri, headers, user_agent, protocol.origin, protocol.available_subprotocols)) as tap:
            if not isinstance(tap, ReplayTap):
                return _attach(tap, await original(connector))
            await asyncio.get_running_loop().create_connection(lambda: _attach(tap, unconnected), sock=tap.near_end)
            return _reading_ahead(unconnected)

    return open_connection


def _intercept_sync_connect(original: Any) -> Any:
    def connect(uri: str, *args: Any, **options: Any) -> Any:
        if dispatch.current_scope() is None:
            return original(uri, *args, **options)
        parsed = import_module("websockets.uri").parse_uri(uri)
        create = options.get("create_connection") or import_module("websockets.sync.client").ClientConnection
        given = map(options.get, ("additional_headers", "user_agent_header", "origin", "subprotocols"))
        with _tap_for(_wire(parsed, *given)) as tap:
            if isinstance(tap, ReplayTap):
                # The tap's socket speaks no TLS, and `unix` keeps the library from setting TCP options on it.
                uri = _url(replace(parsed, secure=False))
                options = {name: value for name, value in options.items() if name not in ("ssl", "ssl_context", "path")}
                options |= {"sock": tap.near_end, "unix": True}
            return original(uri, *args, **options | {"create_connection": partial(_create_tapped, tap, create)})

    return connect


def _intercept_sync_open(original: Any) -> Any:
    def open_connection(connector: Any, *args: Any) -> Any:
        if dispatch.current_scope() is None:
            return original(connector, *args)
        uri, create = connector.ws_uri, connector.create_connection
        connector = copy.copy(connector)
        origin, subprotocols = connector.protocol_kwargs["origin"], connector.protocol_kwargs["subprotocols"]
        wire = _wire(uri, connector.additional_headers, connector.user_agent_header, origin, subprotocols)
        with _tap_for(wire) as tap:
            if isinstance(tap, ReplayTap):
                connector.sock, connector.ws_uri = tap.near_end, replace(uri, secure=False)
            connector.create_connection = partial(_create_tapped, tap, create)
            return original(connector, *args)

    return open_connection


def _create_tapped(tap: Tap, create: Any, *args: Any, **kwargs: Any) -> Any:
    connection = _attach(tap, create(*args, **kwargs))
    return _reading_ahead(connection) if isinstance(tap, ReplayTap) else connection


def _reading_ahead(connection: Any) -> Any:
    """Lifts the limit on unread frames. Replay sends a whole answer at once, and a full queue would delay `close`."""
    connection.recv_messages.high = connection.recv_messages.low = sys.maxsize
    return connection


@contextmanager
def _shaking_hands(connection: Any) -> Iterator[None]:
    if not hasattr(connection, TAP):
        _refuse_unsupported(_url_of(connection), "this client")
        yield
        return
    try:
        with dispatch.FlagOn(dispatch.is_let_through):  # the route has decided on this request already
            yield
    except (TimeoutError, asyncio.CancelledError) as error:  # the asyncio client times out by cancelling
        getattr(connection, TAP).timed_out(str(error) or "timed out during opening handshake")
        raise


def _refuse_legacy(original: Any) -> Any:
    async def handshake(connection: Any, wsuri: Any, *args: Any, **kwargs: Any) -> Any:
        _refuse_unsupported(_url(wsuri), "the legacy client")
        return await original(connection, wsuri, *args, **kwargs)

    return handshake


def _refuse_unsupported(url: str, client: str) -> None:
    scope = dispatch.current_scope()
    if scope and not scope.passes(url) and not WebSockets.is_left_alone(scope, WireRequest(WEBSOCKET, url, {})):
        version = import_module("websockets.version").version
        problem = CassetteError(
            f"llmcassette cannot record {client} of websockets {version}, so nothing was sent. Use `connect` from "
            "websockets.asyncio.client (14 or later) or websockets.sync.client, or add the host to `passthrough`."
        )
        scope.refuse(problem)
        raise problem


def _check_send(original: Any) -> Any:
    def send(connection: Any, message: Any, *args: Any, **kwargs: Any) -> Any:
        refuse_unrecorded(_url_of(connection), getattr(connection, TAP, None), message)
        return original(connection, message, *args, **kwargs)

    return send


def _reading(connection: Any) -> Any:
    return getattr(connection, TAP, Tap()).reading()


def _watch_fragments(original: Any) -> Any:
    def recv_streaming(connection: Any, *args: Any, **kwargs: Any) -> Iterator[Any]:
        with _reading(connection):
            yield from original(connection, *args, **kwargs)

    return recv_streaming


def _watch_async_fragments(original: Any) -> Any:
    async def recv_streaming(connection: Any, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        with _reading(connection):
            async for fragment in original(connection, *args, **kwargs):
                yield fragment

    return recv_streaming
