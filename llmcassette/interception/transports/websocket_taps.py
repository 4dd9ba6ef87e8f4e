"""A tap sits between a WebSocket library and its socket, and sees every byte from the handshake on.

It records or replays at that level, so the library still does its own framing and raises its own errors.
"""

import base64
import hashlib
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from queue import Empty

import h11

from llmcassette import providers
from llmcassette.base.errors import CassetteError, CassetteMiss
from llmcassette.base.exchange import WireRequest
from llmcassette.base.headers import as_pairs, header_bytes, merged
from llmcassette.base.text import printable
from llmcassette.base.urls import target_like
from llmcassette.base.websockets import CLOSE, PING, PONG, WEBSOCKET, Frame, FrameReader, encode
from llmcassette.interception import dispatch
from llmcassette.interception.transports import http1
from llmcassette.interception.transports.translator import Failures, sending
from llmcassette.recorder.placeholders import unrecorded_placeholder_error
from llmcassette.recorder.plans import Instruction, Playback
from llmcassette.recorder.route import route
from llmcassette.recorder.scope import Socket, refusal_frame
from llmcassette.recorder.sockets.kind import WebSockets
from llmcassette.recorder.sockets.live import LiveSocket
from llmcassette.recorder.sockets.replayed import ReplayedSocket

TAP = "_llmcassette_tap"  # the attribute in which a library's connection keeps its tap
_END_OF_HEAD = b"\r\n\r\n"
_ACCEPT_SALT = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
_TICK = 0.05


class Tap:
    """The base class changes nothing, and serves a connection that is let through."""

    socket: Socket | None = None

    def outgoing(self, data: bytes) -> bytes:
        """What is to be sent in place of the client's `data`."""
        return data

    def incoming(self, data: bytes) -> bytes:
        """Takes note of the server's `data`, and returns it."""
        return data

    def lost(self, *, by_client: bool = False) -> None:
        pass

    def timed_out(self, message: str) -> None:
        """The client has given up waiting for the answer to its handshake."""

    def reading(self) -> AbstractContextManager[None]:
        """Held while the application waits for a message."""
        return self.socket.reading() if self.socket else nullcontext()


class _FrameTap(Tap):
    def __init__(self) -> None:
        self._head: bytes | None = b""  # the HTTP request of the handshake so far; None once it is complete
        self._client = FrameReader()

    def outgoing(self, data: bytes) -> bytes:
        head = b""
        if self._head is not None:
            self._head += data
            head, end, data = self._head.partition(_END_OF_HEAD)
            if not end:
                return b""
            self._head, head = None, self._on_head(head + end)
        return head + b"".join(map(self._on_frame, self._client.feed(data)))

    def _on_head(self, head: bytes) -> bytes:
        raise NotImplementedError

    def _on_frame(self, frame: Frame) -> bytes:
        raise NotImplementedError


class LiveTap(_FrameTap):
    """Holds each of the client's messages back until the guards have seen it whole."""

    def __init__(self, live: LiveSocket) -> None:
        super().__init__()
        self.socket = self._live = live
        self._server = FrameReader()
        self._has_said_close = False
        self._http = h11.Connection(h11.CLIENT)
        self._http.send(h11.Request(method="GET", target="/", headers=[("host", "-"), ("upgrade", "websocket")]))
        self._http.send(h11.EndOfMessage())

    def _on_head(self, head: bytes) -> bytes:
        """Removes the offer of compression, so that the frames can be read."""
        lines = head.split(b"\r\n")
        if rewritten := self._live.handshake.rewritten:
            method, target, version = lines[0].split(b" ")
            lines[0] = b" ".join([method, target_like(target.decode(), rewritten.url).encode(), version])
            lines = [line for line in lines if not line.lower().startswith(b"cookie:")]
            if cookies := rewritten.headers.get("cookie"):  # without those that replay gave
                lines.insert(-2, b"Cookie: " + header_bytes(cookies))
        return b"\r\n".join(line for line in lines if not line.lower().startswith(b"sec-websocket-extensions:"))

    def _on_frame(self, frame: Frame) -> bytes:
        if self._has_said_close:
            return b""
        if frame.opcode < CLOSE and (problem := self._live.objection(frame := self._live.rewrite(frame))):
            frame = refusal_frame(problem)  # the server echoes a close frame, which tells the client why
        if frame.opcode == CLOSE:
            self._has_said_close = True
            self._live.begin_closing(frame)
        elif frame.opcode == PING:
            self._live.note_ping()
        return encode(frame, as_client=True)

    def incoming(self, data: bytes) -> bytes:
        frames = data if self._live.handshake.has_ended else self._after_handshake(data)
        for frame in self._server.feed(frames) if self._http.their_state is h11.SWITCHED_PROTOCOL else ():
            if frame.opcode == CLOSE:
                self._live.close("server", frame)
            elif frame.opcode == PONG:
                self._live.note_pong()
            elif frame.opcode < CLOSE:
                self._live.receive(frame)
        return data

    def _after_handshake(self, data: bytes) -> bytes:
        """Empty `data` says that the server has hung up."""
        capture = self._live.handshake
        try:
            self._http.receive_data(data)
            while not capture.has_ended and (event := self._http.next_event()) is not h11.NEED_DATA:
                if isinstance(event, h11.Response | h11.InformationalResponse):
                    capture.begin(event.status_code, merged(event.headers), undone=())
                elif isinstance(event, h11.Data):
                    capture.feed(bytes(event.data))
                else:
                    capture.end()
        except h11.RemoteProtocolError as error:
            capture.end("protocol_error", str(error))
        return self._http.trailing_data[0]

    def lost(self, *, by_client: bool = False) -> None:
        handshake = self._live.handshake
        if by_client and handshake.is_waiting:
            handshake.end("cancelled")
        elif not (by_client or handshake.has_ended):
            self._after_handshake(b"")
        self._live.close("client" if by_client else "network")

    def timed_out(self, message: str) -> None:
        self._live.handshake.end("read_timeout", message)


class ReplayTap(_FrameTap):
    """The client is given `near_end` as its socket. What it sends is taken at once, and never reaches that socket."""

    def __init__(self, plan: Socket | Playback) -> None:
        super().__init__()
        self._plan = plan
        self.socket = plan if isinstance(plan, ReplayedSocket) else None
        self.near_end, self._far_end = socket.socketpair()

    def _on_head(self, head: bytes) -> bytes:
        plan = self._plan
        if isinstance(plan, ReplayedSocket):
            fields = (line.partition(b":") for line in head.split(b"\r\n"))
            key = next((value.strip() for name, _, value in fields if name.lower() == b"sec-websocket-key"), b"")
            accept = base64.b64encode(hashlib.sha1(key + _ACCEPT_SALT, usedforsecurity=False).digest()).decode()
            headers = {"upgrade": "websocket", "connection": "Upgrade", "sec-websocket-accept": accept}
            answer = http1.head(101, "Switching Protocols", as_pairs(plan.response_headers() | headers))
            plan.start()
        else:
            assert isinstance(plan, Playback)
            whole = Playback(plan.status, plan.headers, plan.chunks)
            answer = http1.replayed_head(whole) + b"".join(plan.chunks) if plan.status else b""
        threading.Thread(target=self._deliver, args=(answer,), name="llmcassette", daemon=True).start()
        return b""

    def _on_frame(self, frame: Frame) -> bytes:
        if isinstance(plan := self._plan, ReplayedSocket):
            if frame.opcode == CLOSE:
                plan.answer_close(frame)
            elif frame.opcode == PING:
                plan.answer_ping(frame)
            elif frame.opcode != PONG:
                plan.hear(frame)
        return b""

    def lost(self, *, by_client: bool = False) -> None:
        if isinstance(self._plan, ReplayedSocket):
            self._plan.close()
        if self._head is not None:  # no thread was started to close it
            self._far_end.close()

    def _deliver(self, answer: bytes) -> None:
        with self._far_end as sock, suppress(OSError):
            sock.settimeout(None)
            sock.sendall(answer)
            if isinstance(self._plan, Playback) and self._plan.stall:  # the client gets the time to give up again
                sock.settimeout(self._plan.stall)
                sock.recv(1)
            while isinstance(plan := self._plan, ReplayedSocket):
                try:
                    frame = plan.outbox.get(timeout=_TICK)
                except Empty:
                    plan.pass_time(_TICK)
                    continue
                if frame is None:
                    return
                sock.sendall(encode(frame))


def plan_for_socket(wire: WireRequest) -> Socket | Playback | Instruction:
    return Instruction.LET_THROUGH if dispatch.is_sending.get() else route(dispatch.current_scope(), wire, WebSockets)


@contextmanager
def tap_for(
    wire: WireRequest, failures: Failures, early_error: Callable[[Playback], Exception | None]
) -> Iterator[Tap]:
    """Held while a library connects: to the server, or to `near_end` if the tap is a `ReplayTap`.

    `early_error` gives the exception for a recorded failure that the library must raise here, and otherwise None.
    """
    plan = plan_for_socket(wire)
    if isinstance(plan, Instruction):
        with dispatch.FlagOn(dispatch.is_let_through):
            yield Tap()
    elif isinstance(plan, LiveSocket):
        try:
            with sending(plan.handshake, failures):
                yield LiveTap(plan)
        except BaseException:
            plan.close("network")
            raise
    elif isinstance(plan, Playback) and plan.status is None and (error := early_error(plan)):
        raise error
    else:
        yield ReplayTap(plan)


def refuse_unrecorded(url: str, tap: Tap | None, message: object = None) -> None:
    """Call this before `message` is sent. It raises if no block records the connection, and the message must stay."""
    if tap and tap.socket and not tap.socket.is_over:
        return
    if problem := _opened_outside(url, tap) or _holds_placeholder(url, message):
        if scope := dispatch.offline_scope() or dispatch.current_scope():
            scope.refuse(problem)
        raise problem


def _opened_outside(url: str, tap: Tap | None) -> CassetteError | None:
    """A connection from before the block must not reach a model during replay."""
    scope = dispatch.offline_scope()
    if scope is None or scope.passes(url) or not (tap.socket if tap else providers.socket_at(url)):
        return None
    return CassetteMiss(
        "This WebSocket was opened outside the cassette's block, so its frames cannot be replayed. Nothing was "
        f"sent. Open it inside the block.\n  {printable(url.partition('?')[0].rpartition('@')[2])}"
    )


def _holds_placeholder(url: str, message: object) -> CassetteError | None:
    content = message.encode(errors="replace") if isinstance(message, str) else message
    if not isinstance(content, bytes | bytearray | memoryview):
        return None
    return unrecorded_placeholder_error(WireRequest(WEBSOCKET, url, {}, bytes(content)), is_passthrough=False)
