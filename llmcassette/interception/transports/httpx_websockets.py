"""The WebSockets of httpx2 and httpx-ws: puts a tap on the stream that the handshake's response carries.

httpx has made the handshake by then, so the tap is told of it in the form of bytes.
"""

import http.client
from contextlib import AbstractContextManager
from dataclasses import replace
from importlib import import_module
from typing import Any

from llmcassette.interception.patching import awaited_inside, inside, wrap
from llmcassette.interception.transports import http1
from llmcassette.interception.transports.translator import Translator, sending
from llmcassette.interception.transports.websocket_taps import (
    LiveTap,
    ReplayTap,
    Tap,
    plan_for_socket,
    refuse_unrecorded,
)
from llmcassette.recorder.scope import Socket
from llmcassette.recorder.sockets.live import LiveSocket

_STREAM = "network_stream"  # among a response's extensions


def patch_sessions(api: Any) -> None:
    wrap(api.WebSocketSession, "receive", inside(_reading))
    wrap(api.AsyncWebSocketSession, "receive", awaited_inside(_reading))
    for session in (api.WebSocketSession, api.AsyncWebSocketSession):
        wrap(session, "send", _check_send)


def _tap_of(session: Any) -> Tap | None:
    return session.stream.tap if isinstance(session.stream, _Tapped) else None


def _reading(session: Any) -> AbstractContextManager[None]:
    return (_tap_of(session) or Tap()).reading()


def _check_send(original: Any) -> Any:
    def send(session: Any, event: Any) -> Any:
        is_in_process = not hasattr(session.stream, "get_extra_info")  # as with an ASGI application
        if hasattr(event, "data") and session.response is not None and not is_in_process:  # a ping has no data
            refuse_unrecorded(str(session.response.url), _tap_of(session), event.data)
        return original(session, event)

    return send


async def connect(httpx: Any, translator: Translator, *, is_async: bool) -> Any:
    """The response to a handshake."""
    plan = plan_for_socket(translator.wire.with_body(b""))
    if not isinstance(plan, Socket):
        return await translator.carry_out(plan)
    tapped_stream = _AsyncTappedStream if is_async else _TappedStream
    if isinstance(plan, LiveSocket):
        wire = plan.handshake.rewritten or plan.wire
        # Without an offer of compression, so that the frames can be read.
        kept = {name: value for name, value in wire.headers.items() if name != "sec-websocket-extensions"}
        await translator.rewrite(replace(wire, headers=kept))
        with sending(plan.handshake, translator.sending_failures()):
            response = await translator.send()
            if response.status_code != 101:
                await translator.read_whole(response)
        return _tapped(plan, response, tapped_stream)
    tap, headers = _accepted(plan, translator.wire.headers.get("sec-websocket-key", ""))
    if is_async:
        near_end = await import_module("anyio.abc").SocketStream.from_socket(tap.near_end)
        stream = _backend(httpx, "anyio").AnyIOStream(near_end)
    else:
        stream = _backend(httpx, "sync").SyncStream(tap.near_end)
    return httpx.Response(101, headers=headers, extensions={_STREAM: tapped_stream(stream, tap)})


def _tapped(live: LiveSocket, response: Any, kind: type["_Tapped"]) -> Any:
    """`response` has been read, unless it accepts the connection."""
    tap = LiveTap(live)
    tap.outgoing(b"GET / HTTP/1.1\r\n\r\n")
    false_now = (*http1.ENCODING_HEADERS, "transfer-encoding")
    headers = [(name, value) for name, value in response.headers.multi_items() if name not in false_now]
    tap.incoming(http1.head(response.status_code, "", headers))
    if response.status_code == 101:
        response.extensions[_STREAM] = kind(response.extensions[_STREAM], tap)
    else:
        if response.content:
            tap.incoming(response.content)
        tap.lost()
    return response


def _backend(httpx: Any, name: str) -> Any:
    """httpcore's streams raise the errors that a session expects."""
    return import_module(f"{httpx.__name__.replace('httpx', 'httpcore')}._backends.{name}")


def _accepted(plan: Socket, key: str) -> tuple[ReplayTap, list[tuple[bytes, bytes]]]:
    tap = ReplayTap(plan)
    tap.outgoing(f"GET / HTTP/1.1\r\nsec-websocket-key: {key}\r\n\r\n".encode())
    with tap.near_end.makefile("rb", buffering=0) as answer:  # with no buffer, the frames stay in the socket
        answer.readline()
        headers = http.client.parse_headers(answer)
    return tap, [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers.items()]


class _Tapped:
    def __init__(self, stream: Any, tap: Tap) -> None:
        self._stream, self.tap = stream, tap

    def get_extra_info(self, name: str) -> Any:
        return self._stream.get_extra_info(name)

    def _received(self, data: bytes) -> bytes:
        if not data:
            self.tap.lost()
        return data and self.tap.incoming(data)


class _TappedStream(_Tapped):
    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        try:
            return self._received(self._stream.read(max_bytes, timeout))
        except Exception:
            self.tap.lost()
            raise

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._stream.write(self.tap.outgoing(buffer), timeout)

    def close(self) -> None:
        self.tap.lost(by_client=True)
        self._stream.close()


class _AsyncTappedStream(_Tapped):
    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        try:
            return self._received(await self._stream.read(max_bytes, timeout))
        except Exception:
            self.tap.lost()
            raise

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        await self._stream.write(self.tap.outgoing(buffer), timeout)

    async def aclose(self) -> None:
        self.tap.lost(by_client=True)
        await self._stream.aclose()
