"""Takes note of a live call, as the application gets it."""

from abc import ABC, abstractmethod
from contextlib import suppress

from llmcassette.base import grpc_form
from llmcassette.base.bodies import compact_json
from llmcassette.base.errors import CassetteError
from llmcassette.base.websockets import TEXT, Frame, close_frame
from llmcassette.interception.grpc_calls.messages import Codec, Metadata, Status, as_headers
from llmcassette.recorder.plans import Capture
from llmcassette.recorder.sockets.live import LiveSocket

END_OF_REQUESTS = Frame(TEXT, b'{"@end":true}')
STATUS_HAS_COME = close_frame(1000)

# The core gives these to the calls of a channel that the application has let go of.
_OWN_CANCELLATIONS = [Status("CANCELLED", "Channel closed!"), Status("CANCELLED", "Channel deallocated!")]


class Tap(ABC):
    """Its methods are called from gRPC's threads, and `cancel` by the garbage collector too."""

    def __init__(self, codec: Codec, capture: Capture) -> None:
        self.capture = capture
        self._codec = codec
        self._headers: dict[str, str] = {}
        self._is_reading = False
        self._status: Status | None = None

    def note_metadata(self, initial: Metadata | None) -> None:
        self._add_headers(as_headers(initial))

    def _add_headers(self, headers: dict[str, str]) -> None:
        self._headers |= headers
        self.capture.headers = self.capture.headers | headers  # a new dict, since another thread may be reading it

    def begin_reading(self) -> None:
        self._is_reading = self.capture.is_waiting = True

    def end_reading(self, data: bytes | None) -> None:
        """`data` is None if there are no more messages."""
        if data is not None:
            self._store(self._codec.response_json(data))
        self._is_reading = self.capture.is_waiting = False
        self._end_if_over()

    def note_status(self, status: Status) -> None:
        if status in _OWN_CANCELLATIONS:
            self.cancel()
        else:
            self._status = status
            self._end_if_over()

    def _end_if_over(self) -> None:
        """The status may overtake the last message, if that is being read."""
        if (status := self._status) and not self._is_reading:
            self._status = None
            self._add_headers(as_headers(status.trailers, grpc_form.TRAILER))
            error = compact_json(grpc_form.error_of(status.code, status.details)).encode()
            self._end(status.code, None if status.code == "OK" else error)

    @abstractmethod
    def _store(self, message: bytes) -> None: ...

    @abstractmethod
    def _end(self, code: str, error: bytes | None) -> None: ...

    @abstractmethod
    def cancel(self) -> None:
        """The application has given the call up. After its end, this changes nothing."""


class ResponseTap(Tap):
    """For a call with one request, which the route has admitted."""

    def __init__(self, codec: Codec, capture: Capture, request: bytes, *, is_streamed: bool) -> None:
        super().__init__(codec, capture)
        self.request = codec.request_bytes(capture.rewritten.content) if capture.rewritten else request
        self._is_streamed, self._has_begun = is_streamed, False
        self._answer = b""  # of a call with one response, where it counts only if the status is OK

    def _store(self, message: bytes) -> None:
        if self._is_streamed:
            self._feed(200, message)
        else:
            self._answer = message

    def _end(self, code: str, error: bytes | None) -> None:
        self._feed(grpc_form.http_status(code) if error else 200, error or self._answer)
        self.capture.end()

    def _feed(self, status: int, payload: bytes) -> None:
        if not (self._has_begun or self.capture.has_ended):
            self._has_begun = True
            content_type = grpc_form.MANY_MESSAGES if self._is_streamed and status == 200 else grpc_form.ONE_MESSAGE
            self.capture.begin(status, self._headers | {"content-type": content_type}, undone=())
        if payload:
            self.capture.feed(payload + b"\n")

    def cancel(self) -> None:
        # `grpc.aio` waits for the initial metadata before it reads, so until the first message it may be waiting too.
        self.capture.end("cancelled" if self._is_reading or not self._has_begun else "abandoned")


class ConversationTap(Tap):
    """For a call with a stream of requests. Each message is a frame, and the guards see it before it leaves."""

    def __init__(self, codec: Codec, socket: LiveSocket) -> None:
        super().__init__(codec, socket.handshake)
        self._socket = socket
        self.capture.begin(101, {}, undone=())
        self.capture.end()

    def send(self, data: bytes) -> bytes:
        """What is to be sent in place of `data`. Raises CassetteError if nothing may be."""
        frame = Frame(TEXT, self._codec.request_json(data))
        sent = self._socket.rewrite(frame)
        self._admit(sent)
        return data if sent == frame else self._codec.request_bytes(sent.data)

    def end_requests(self) -> None:
        with suppress(CassetteError):  # the call is over, or the block has been told
            self._admit(END_OF_REQUESTS)

    def _admit(self, frame: Frame) -> None:
        if problem := self._socket.objection(frame):
            self.cancel()
            raise problem

    def _store(self, message: bytes) -> None:
        with self._socket.reading():
            self._socket.receive(Frame(TEXT, message))

    def _end(self, code: str, error: bytes | None) -> None:
        if error:
            self._store(error)
        self._socket.close("server", STATUS_HAS_COME)

    def cancel(self) -> None:
        self._socket.close("client")
