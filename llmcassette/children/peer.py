"""The other end of one HTTP/1.1 connection: a child, or a server that a request is passed on to."""

import asyncio
import re
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any
from urllib.parse import quote

import h11

from llmcassette.base.headers import header_bytes, merged
from llmcassette.interception.transports.websocket_taps import Tap

READ_SIZE = 2**16
_NOT_ASCII = re.compile(rb"[\x80-\xff]+")
_TIME_TO_RESET = 0.01  # on loopback


class _Reader(asyncio.StreamReader):
    """Tells when the other end has hung up, even while nobody is reading."""

    def __init__(self) -> None:
        super().__init__()
        self.has_ended = asyncio.Event()
        self.has_spoken = asyncio.Event()

    def feed_data(self, data: Any) -> None:
        super().feed_data(data)
        self.has_spoken.set()

    def feed_eof(self) -> None:
        super().feed_eof()
        self.has_spoken.set()
        self.has_ended.set()

    def set_exception(self, exc: Exception) -> None:
        super().set_exception(exc)
        self.has_ended.set()


class Peer:
    def __init__(self, http: h11.Connection, reader: _Reader, writer: asyncio.StreamWriter) -> None:
        self.http = http
        self.writer = writer
        self.quoted: list[bytes] = []  # the runs of bytes that were percent-encoded in the last request's first line
        self.trailers: list[tuple[bytes, bytes]] = []  # of the last body
        self._reader = reader
        self._has_left: asyncio.Task[bool] | None = None

    async def receive(self) -> Any:
        if self.http.their_state is h11.IDLE:
            self.quoted = []
        while (event := self.http.next_event()) is h11.NEED_DATA:
            data = await self._reader.read(READ_SIZE)
            if self.http.their_state is h11.IDLE and b"\n" not in self.http.trailing_data[0]:
                # curl sends `?q=café` as it is, and most servers take that, but h11 does not.
                line, end, rest = data.partition(b"\n")
                self.quoted += _NOT_ASCII.findall(line)
                data = _NOT_ASCII.sub(lambda run: quote(run[0]).encode(), line) + end + rest
            self.http.receive_data(data)
        return event

    async def send_request(self, head: h11.Request, quoted: Iterable[bytes]) -> None:
        """With the bytes that `receive` had to encode as they were."""
        data = self.http.send(head)
        for run in quoted:
            data = data.replace(quote(run).encode(), run, 1)
        self.writer.write(data)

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
            elif isinstance(event, h11.EndOfMessage):
                self.trailers = list(event.headers.raw_items())

    async def skip_body(self) -> None:
        """Some clients read no answer until they have sent it all."""
        async for _ in self.body():
            pass

    async def hangs_up(self, within: float | None = None) -> bool:
        """Whether the other end is gone within that many seconds. One that has only finished sending is not."""
        with suppress(TimeoutError):
            async with asyncio.timeout(within):
                await self._reader.has_ended.wait()
                self._has_left = self._has_left or asyncio.create_task(self._resets())
                return await asyncio.shield(self._has_left) or await asyncio.Event().wait()
        return self.writer.is_closing()

    async def _resets(self) -> bool:
        """A closed socket answers any byte with a reset. An urgent byte is one that a reader never sees."""
        try:
            with self.writer.get_extra_info("socket").dup() as sock:
                sock.send(b"\0", socket.MSG_OOB)
                await asyncio.sleep(_TIME_TO_RESET)
                sock.send(b"")  # it fails after a reset, of which SO_ERROR says nothing on Windows
                return self.writer.is_closing()
        except (OSError, AttributeError):  # or the transport has closed, and has no socket any more
            return True

    async def speaks(self) -> None:
        """Returns once there is something to read, and leaves it to be read."""
        await self._reader.has_spoken.wait()

    async def close(self) -> None:
        """Once all that was sent has left."""
        self.writer.close()
        await self.writer.wait_closed()

    async def splice(self, other: "Peer", tap: Tap | None = None) -> None:
        """Pass bytes both ways until both ends have hung up. For `tap`, this end is the client."""
        if tap:
            there = self._pour_into(other, tap.outgoing, partial(tap.lost, by_client=True))
            back = other._pour_into(self, tap.incoming, tap.lost)
        else:
            there, back = self._pour_into(other), other._pour_into(self)
        await asyncio.gather(there, back, return_exceptions=True)
        await asyncio.gather(self.close(), other.close(), return_exceptions=True)

    async def _pour_into(
        self, other: "Peer", through: Callable[[bytes], bytes] = bytes, at_end: Callable[[], None] | None = None
    ) -> None:
        try:
            data = self.http.trailing_data[0]
            while data := data or await self._reader.read(READ_SIZE):
                other.writer.write(through(data))
                await other.writer.drain()
                data = b""
        finally:
            if at_end:
                at_end()
            if at_end or self.writer.is_closing() or not other.writer.can_write_eof():
                await other.close()
            else:
                other.writer.write_eof()  # its answer may still come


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


async def first_of(*jobs: Coroutine[Any, Any, object]) -> None:
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    done.pop().result()


def headers_of(message: h11.Request | h11.Response) -> dict[str, str]:
    return merged(message.headers)


def encoded(headers: Iterable[tuple[str, str]]) -> list[tuple[bytes, bytes]]:
    return [(name.encode(), header_bytes(" ".join(value.splitlines()).strip())) for name, value in headers]
