"""aiohttp's `ws_connect`: puts a tap on the connection that carries the handshake."""

import asyncio
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any

from llmcassette.interception.patching import awaited_inside, wrap
from llmcassette.interception.transports.websocket_taps import TAP, ReplayTap, Tap, refuse_unrecorded


def patch(aiohttp: Any) -> None:
    socket = aiohttp.ClientWebSocketResponse
    wrap(socket, "receive", awaited_inside(_reading))
    for name in ("send_str", "send_bytes", "send_frame"):
        wrap(socket, name, _check_send)


def _tap_of(socket: Any) -> Tap | None:
    return getattr(socket._writer.protocol, TAP, None)


def _reading(socket: Any) -> AbstractContextManager[None]:
    return (_tap_of(socket) or Tap()).reading()


def _check_send(original: Any) -> Any:
    async def send(socket: Any, *args: Any, **kwargs: Any) -> Any:
        message = args[0] if args else kwargs.get("data", kwargs.get("message"))
        refuse_unrecorded(str(socket._response.url), _tap_of(socket), message)
        return await original(socket, *args, **kwargs)

    return send


class _TappedTransport:
    def __init__(self, transport: Any, tap: Tap) -> None:
        self._transport, self._tap = transport, tap

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        self._transport.write(self._tap.outgoing(bytes(data)))

    def writelines(self, pieces: Iterable[bytes]) -> None:
        self.write(b"".join(pieces))

    def close(self) -> None:
        self._tap.lost(by_client=True)
        self._transport.close()


class _TappedProtocol(asyncio.Protocol):
    def __init__(self, protocol: Any, tap: Tap) -> None:
        self._protocol, self._tap = protocol, tap

    def data_received(self, data: bytes) -> None:
        self._protocol.data_received(self._tap.incoming(data))

    def connection_lost(self, error: Exception | None) -> None:
        self._tap.lost()
        self._protocol.connection_lost(error)

    def eof_received(self) -> Any:
        return self._protocol.eof_received()

    def pause_writing(self) -> None:
        self._protocol.pause_writing()

    def resume_writing(self) -> None:
        self._protocol.resume_writing()


def attach(tap: Tap, connection: Any) -> Any:
    protocol = connection.protocol
    setattr(protocol, TAP, tap)
    if type(tap) is Tap:
        return connection
    # aiohttp calls its own `data_received` again with leftover bytes, which a patch there would record twice.
    protocol.transport.set_protocol(_TappedProtocol(protocol, tap))
    protocol.transport = _TappedTransport(protocol.transport, tap)
    protocol.force_close()  # after a refused handshake it must not serve another request
    return connection


async def replaying(aiohttp: Any, tap: ReplayTap, request: Any, connector: Any) -> Any:
    loop = asyncio.get_running_loop()
    _, protocol = await loop.create_connection(lambda: aiohttp.client_proto.ResponseHandler(loop), sock=tap.near_end)
    return attach(tap, aiohttp.connector.Connection(connector, request.connection_key, protocol, loop))
