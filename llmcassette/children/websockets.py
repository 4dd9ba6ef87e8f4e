"""Records or replays a child's WebSocket, through the same taps as one in this process."""

import asyncio
from functools import partial
from urllib.parse import urlsplit

import h11

from llmcassette.children.answering import Asked
from llmcassette.children.peer import connected
from llmcassette.children.upstream import Upstream
from llmcassette.interception.transports.websocket_taps import LiveTap, ReplayTap
from llmcassette.recorder.scope import Socket
from llmcassette.recorder.sockets.live import LiveSocket


async def carry(asked: Asked, socket: Socket, upstream: Upstream) -> None:
    if isinstance(socket, LiveSocket):
        return await _record(asked, socket, upstream)
    tap = ReplayTap(socket)
    connect = partial(asyncio.get_running_loop().create_connection, sock=tap.near_end)
    # A socket does not show whether its client is reading, so a child always counts as waiting.
    with tap.reading():
        async with connected(h11.CLIENT, connect) as server:
            tap.outgoing(_handshake(asked))
            return await asked.child.splice(server, tap)


async def _record(asked: Asked, socket: LiveSocket, upstream: Upstream) -> None:
    url, tap = asked.wire.url, LiveTap(socket)
    try:
        passage = upstream.with_proxy(asked.passage, url, is_recorded=True)
        async with upstream.connect(url, passage, is_raw=url.startswith("http:")) as server:
            server.writer.write(tap.outgoing(_handshake(asked)))
            await asked.child.splice(server, tap)
    except OSError as error:
        socket.handshake.end("connect_error", str(error))
        socket.close("network")


def _handshake(asked: Asked) -> bytes:
    url = urlsplit(asked.wire.url)
    headers = [pair for pair in asked.head.headers.raw_items() if not pair[0].lower().startswith((b"host", b"proxy-"))]
    host = asked.wire.headers.get("host", url.netloc).encode()
    target = url._replace(scheme="", netloc="").geturl()
    return h11.Connection(h11.CLIENT).send(
        h11.Request(method="GET", target=target, headers=[(b"Host", host), *headers])
    )
