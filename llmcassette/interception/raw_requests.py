"""A request read back from the bytes that a client writes to its socket."""

from collections.abc import Callable

import h11

from llmcassette.base.exchange import WireRequest
from llmcassette.base.headers import header_bytes, merged
from llmcassette.base.urls import target_like


class RawRequest:
    def __init__(self, origin: Callable[[dict[str, str]], str]) -> None:
        """`origin` gives the scheme, host and port, from the headers."""
        self.wire: WireRequest | None = None  # once the head is complete; it has its body once that is too
        self._origin = origin
        self._parser = h11.Connection(h11.SERVER)
        self._body: list[bytes] = []
        self._target = ""

    def feed(self, data: bytes) -> None:
        """Raises ValueError for bytes that are not HTTP."""
        try:
            if data:  # to h11, no data means that the connection has closed
                self._parser.receive_data(data)
            while isinstance(event := self._parser.next_event(), h11.Event):
                self._take(event)
        except h11.ProtocolError as error:
            raise ValueError(str(error)) from None

    def bytes_of(self, wire: WireRequest) -> bytes:
        """What the same client would have written for another request."""
        headers = [(name.encode(), header_bytes(value)) for name, value in wire.headers.items()]
        head = h11.Request(method=wire.method, target=target_like(self._target, wire.url), headers=headers)
        writer = h11.Connection(h11.CLIENT)
        return writer.send(head) + writer.send(h11.Data(data=wire.content)) + writer.send(h11.EndOfMessage())

    def _take(self, event: h11.Event) -> None:
        if isinstance(event, h11.Request):
            headers = merged(event.headers)
            target = self._target = event.target.decode()
            url = self._origin(headers) + target if target.startswith("/") else target  # a proxy gets the whole URL
            self.wire = WireRequest(event.method.decode(), url, headers, is_body_read=False)
        elif isinstance(event, h11.Data):
            self._body.append(event.data)
        elif self.wire:
            self.wire.with_body(b"".join(self._body))
