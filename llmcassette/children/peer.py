"""The other end of one HTTP/1.1 connection: a child, or a server that a request is passed on to."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

import h11

from llmcassette.base.headers import merged
from llmcassette.interception.transports.websocket_taps import Tap

READ_SIZE = 2**16


class _Reader(asyncio.StreamReader):
    """Tells when the other end has hung up, even while nobody is reading."""

    def __init__(self) -> None:
        super().__init__()
        self.has_ended = asyncio.Event()

    def feed_eof(self) -> None:
        super().feed_eof()
        self.has_ended.set()

    def set_exception(self, exc: Exception) -> None:
        super().set_exception(exc)
        self.has_ended.set()


class Peer:
    def __init__(self, http: h11.Connection, reader: _Reader, writer: asyncio.StreamWriter) -> None:
        self.http = http
        self.writer = writer
        self._reader = reader

    async def receive(self) -> Any:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self._reader.read(READ_SIZE))
        return event

    async def send(self, *events: h11.Event) -> None:
        self.writer.write(b"".join(self.http.send(event) or b"" for event in events))
        await self.writer.drain()

    async def body(self) -> AsyncIterator[bytes]:
        """What is left of it."""
        if self.http.they_are_waiting_for_100_continue:
            await self.send(h11.InformationalResponse(status_code=100, headers=[]))
        while self.http.their_state is h11.SEND_BODY:
            if isinstance(event := await self.receive(), h11.Data):
                yield bytes(event.data)

    async def hangs_up(self, within: float | None = None) -> bool:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._reader.has_ended.wait(), within)
        return self._reader.has_ended.is_set()

    async def close(self) -> None:
        """Once all that was sent has left."""
        self.writer.close()
        await self.writer.wait_closed()

    async def splice(self, other: "Peer", tap: Tap | None = None) -> None:
        """Pass bytes both ways until both ends have hung up. For `tap`, this end is the client."""
        tap = tap or Tap()
        await asyncio.gather(
            self._pour_into(other, tap.outgoing, partial(tap.lost, by_client=True)),
            other._pour_into(self, tap.incoming, tap.lost),
            return_exceptions=True,
        )

    async def _pour_into(self, other: "Peer", through: Callable[[bytes], bytes], at_end: Callable[[], None]) -> None:
        try:
            data = self.http.trailing_data[0]
            while data := data or await self._reader.read(READ_SIZE):
                other.writer.write(through(data))
                await other.writer.drain()
                data = b""
        finally:
            at_end()
            await other.close()


@asynccontextmanager
async def connected(our_role: Any, connect: Callable[[Any], Awaitable[Any]]) -> AsyncIterator[Peer]:
    """`connect` is one of the event loop's ways to make a connection. Leaving cuts it, and waits for nothing."""
    reader = _Reader()
    transport, protocol = await connect(lambda: asyncio.StreamReaderProtocol(reader))
    writer = asyncio.StreamWriter(transport, protocol, reader, asyncio.get_running_loop())
    try:
        yield Peer(h11.Connection(our_role), reader, writer)
    finally:
        writer.close()
        transport.abort()


def headers_of(message: h11.Request | h11.Response) -> dict[str, str]:
    return merged((name.decode(), value.decode("utf-8", "surrogateescape")) for name, value in message.headers)


def encoded(headers: Iterable[tuple[str, str]]) -> list[tuple[bytes, bytes]]:
    return [
        (name.encode(), " ".join(value.splitlines()).strip().encode("utf-8", "surrogateescape"))
        for name, value in headers
    ]
