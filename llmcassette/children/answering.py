"""Carries out the route's plans on a child's connection."""

import asyncio
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from http.client import responses
from urllib.parse import urlsplit

import h11

from llmcassette.base.clock import stopwatch
from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Ending, WireRequest
from llmcassette.base.text import printable
from llmcassette.children.peer import Peer, connected, encoded, first_of, headers_of
from llmcassette.children.upstream import PASSAGE_HEADER, Passage, Upstream
from llmcassette.interception.transports import http1
from llmcassette.interception.transports.websocket_taps import LiveTap, ReplayTap
from llmcassette.recorder.plans import Capture, Playback
from llmcassette.recorder.scope import Socket
from llmcassette.recorder.sockets.live import LiveSocket
from llmcassette.redaction.scrubber import safe_to_show

# A socket does not show whether its client is reading. One that hangs up this many seconds after the last event was
# waiting for more, and one that hangs up sooner had seen enough.
_WAS_WAITING = 1.0
# So on replay, one that is still there after this long wants more than was recorded.
_TIME_TO_HANG_UP = 3.0
_REFUSED = b"llmcassette-connection-refused\r\n\r\n"  # a preload turns this into its client's error for a closed port
_FOR_THIS_HOP = (b"proxy-connection", b"proxy-authorization", b"expect", b"keep-alive", PASSAGE_HEADER.encode())
_FOR_AN_UPGRADE = (b"connection", b"upgrade", b"http2-settings")


@dataclass(slots=True)
class ChildRequest:
    """One request of a child."""

    child: Peer
    head: h11.Request
    wire: WireRequest
    passage: Passage
    cors: dict[str, str] = field(default_factory=dict)  # response headers for a web page

    @property
    def is_upgrade(self) -> bool:
        """An offer of HTTP/2 is declined, and leaves an ordinary request."""
        return self.wire.headers.get("upgrade", "h2c") != "h2c"

    def refuse_connection(self) -> None:
        """The child is connected to this server already, so one with no preload sees only a dropped connection."""
        if self.passage.knows_refusal:
            self.child.writer.write(_REFUSED)


async def play(asked: ChildRequest, playback: Playback) -> None:
    """A failure leaves the response unfinished, and so the connection is dropped."""
    child, waits = asked.child, playback.waits()
    if await _leaves_within(child, next(waits)):
        return
    if playback.status is not None:
        headers = encoded([*http1.replayed_headers(playback), *asked.cors.items()])
        await child.send(
            h11.Response(status_code=playback.status, headers=headers, reason=responses.get(playback.status, ""))
        )
        for chunk in playback.chunks if asked.wire.method != "HEAD" else ():
            if await _leaves_within(child, next(waits)):
                return
            await child.send(h11.Data(data=chunk))
    if playback.past_the_end:
        if not await child.hangs_up(_TIME_TO_HANG_UP):
            with suppress(CassetteError):  # the block has noted it
                playback.past_the_end()
    elif playback.failure or playback.status is None:
        await child.hangs_up(playback.stall)
        if playback.failure == "connect_error":
            asked.refuse_connection()
    else:
        await child.send(h11.EndOfMessage())


async def _leaves_within(child: Peer, seconds: float) -> bool:
    return bool(seconds) and await child.hangs_up(seconds)


async def pass_on(asked: ChildRequest, upstream: Upstream, capture: Capture | None) -> None:
    """Send the request live, and give the child each piece of the answer as it comes."""
    relay = _Relay(asked, upstream, capture)
    try:
        await first_of(relay.run(), asked.child.hangs_up())
    finally:
        if capture:
            capture.end(
                "cancelled" if capture.is_waiting or stopwatch() - relay.heard_at > _WAS_WAITING else "abandoned"
            )
    if relay.playback_instead:
        await play(asked, relay.playback_instead)


class _Relay:
    def __init__(self, asked: ChildRequest, upstream: Upstream, capture: Capture | None) -> None:
        self.heard_at = stopwatch()
        self.playback_instead: Playback | None = None  # what a script makes of the live answer
        self._asked = asked
        self._upstream = upstream
        self._capture = capture
        self._passage = upstream.with_proxy(asked.passage, asked.wire.url, is_recorded=capture is not None)

    async def run(self) -> None:
        ending: Ending = "connect_error"
        try:
            async with self._upstream.connect(self._asked.wire.url, self._passage) as server:
                ending = "read_error"
                await first_of(self._keep_sending(server), self._pass_response(server))
        except (OSError, h11.RemoteProtocolError) as error:
            if self._capture and not await self._asked.child.hangs_up(0):
                self._capture.end(ending if isinstance(error, OSError) else "protocol_error", str(error))
                # The child's error does not tell a wrong port from a bad certificate.
                host = urlsplit(self._asked.wire.url).netloc.rpartition("@")[2]
                text = safe_to_show(f"llmcassette: a child's request to {host} failed: {error}")
                print(printable(text), file=sys.stderr)
            if ending == "connect_error":
                with suppress(OSError, h11.RemoteProtocolError):
                    await self._asked.child.skip_body()
                self._asked.refuse_connection()

    async def _keep_sending(self, server: Peer) -> None:
        """Never returns. A server may answer before it has the whole request, and then take no more of it."""
        with suppress(OSError):
            await self._send_request(server)
        await asyncio.Event().wait()

    async def _send_request(self, server: Peer) -> None:
        wire = (self._capture and self._capture.rewritten) or self._asked.wire
        url = urlsplit(wire.url)
        replaced = dict(encoded(wire.headers.items() - self._asked.wire.headers.items()))
        replaced[b"host"] = wire.headers.get("host", url.netloc).encode()
        if self._capture:  # so that the recording is plain, and replays to any client
            replaced[b"accept-encoding"] = b"identity"
        headers = [(name, replaced.get(name.lower(), value)) for name, value in self._passed(self._asked.head)]
        headers += [] if "host" in headers_of(self._asked.head) else [(b"Host", replaced[b"host"])]
        target = wire.url.removeprefix(f"{url.scheme}://{url.netloc}") or "/"
        if self._passage.has_http_proxy and url.scheme == "http" and not self._passage.is_tunnelled:
            target, headers = wire.url, headers + encoded(self._passage.login_headers())
        head = h11.Request(method=wire.method, target=target, headers=headers)
        await server.send_request(head, self._asked.child.quoted)
        await server.send(h11.Data(data=wire.content))
        async for chunk in self._asked.child.body():
            await server.send(h11.Data(data=chunk))
        await server.send(h11.EndOfMessage())

    async def _pass_response(self, server: Peer) -> None:
        child, capture = self._asked.child, self._capture
        while isinstance(head := await server.receive(), h11.InformationalResponse):
            if head.status_code == 101:
                await child.send(head)
                return await child.splice(server)
        headers = self._passed(head)
        if cors := self._asked.cors:
            headers = [pair for pair in headers if pair[0].lower().decode() not in cors] + encoded(cors.items())
        if capture:
            capture.begin(head.status_code, headers_of(head), undone=())
        if capture and capture.instead:
            async for chunk in server.body():
                capture.feed(chunk)
            capture.end()
            self.playback_instead = capture.instead()
            return None
        self.heard_at = stopwatch()
        await child.send(h11.Response(status_code=head.status_code, headers=headers, reason=head.reason))
        async for chunk in server.body():
            if capture:
                capture.feed(chunk)
            self.heard_at = stopwatch()
            await child.send(h11.Data(data=chunk))
        if capture:
            capture.end()
        takes_trailers = child.http.their_http_version == b"1.1"
        return await child.send(h11.EndOfMessage(headers=server.trailers if takes_trailers else []))

    def _passed(self, message: h11.Request | h11.Response) -> list[tuple[bytes, bytes]]:
        dropped = _FOR_THIS_HOP + (() if self._asked.is_upgrade else _FOR_AN_UPGRADE)
        return [(name, value) for name, value in message.headers.raw_items() if name.lower() not in dropped]


async def carry(asked: ChildRequest, socket: Socket, upstream: Upstream) -> None:
    """Record or replay a WebSocket, through the same taps as one in this process."""
    if isinstance(socket, LiveSocket):
        return await _record_socket(asked, socket, upstream)
    tap = ReplayTap(socket)
    connect = partial(asyncio.get_running_loop().create_connection, sock=tap.near_end)
    # A socket does not show whether its client is reading, so a child always counts as waiting.
    with tap.reading():
        async with connected(h11.CLIENT, connect) as server:
            tap.outgoing(_handshake(asked))
            return await asked.child.splice(server, tap)


async def _record_socket(asked: ChildRequest, socket: LiveSocket, upstream: Upstream) -> None:
    url, tap = asked.wire.url, LiveTap(socket)
    try:
        passage = upstream.with_proxy(asked.passage, url, is_recorded=True)
        async with upstream.connect(url, passage, is_raw=url.startswith("http:")) as server:
            server.writer.write(tap.outgoing(_handshake(asked)))
            await asked.child.splice(server, tap)
    except OSError as error:
        socket.handshake.end("connect_error", str(error))
        socket.close("network")


def _handshake(asked: ChildRequest) -> bytes:
    url = urlsplit(asked.wire.url)
    headers = [pair for pair in asked.head.headers.raw_items() if not pair[0].lower().startswith((b"host", b"proxy-"))]
    host = asked.wire.headers.get("host", url.netloc).encode()
    target = url._replace(scheme="", netloc="").geturl()
    return h11.Connection(h11.CLIENT).send(
        h11.Request(method="GET", target=target, headers=[(b"Host", host), *headers])
    )
