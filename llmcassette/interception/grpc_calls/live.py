"""Takes note of a live call, as the application gets it."""

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import replace

from llmcassette.base import grpc_form
from llmcassette.base.api_keys import PLACEHOLDER
from llmcassette.base.bodies import compact_json
from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import WireRequest
from llmcassette.base.websockets import TEXT, Frame, close_frame
from llmcassette.interception.grpc_calls import uploads
from llmcassette.interception.grpc_calls.messages import Codec, Metadata, Status, as_headers
from llmcassette.recorder.placeholders import unrecorded_placeholder_error
from llmcassette.recorder.plans import Capture
from llmcassette.recorder.recorder import Recorder
from llmcassette.recorder.scope import Scope
from llmcassette.recorder.sockets.live import LiveSocket
from llmcassette.redaction.stand_ins import stand_ins_in

END_OF_REQUESTS = Frame(TEXT, b'{"@end":true}')
STATUS_HAS_COME = close_frame(1000)

# The core gives these to the calls of a channel that the application has let go of.
_OWN_CANCELLATIONS = [Status("CANCELLED", "Channel closed!"), Status("CANCELLED", "Channel deallocated!")]


class Tap:
    """Is told what happens on a live call, and by itself takes no note of it.

    Its methods are called from gRPC's threads, and `cancel` by the garbage collector too.
    """

    def send(self, data: bytes) -> bytes:
        """What is to be sent in place of a stream's next request. Raises CassetteError if nothing may be."""
        return data

    def end_requests(self) -> None:
        """Raises CassetteError if the call must be cancelled instead."""

    def note_metadata(self, initial: Metadata | None) -> None:
        pass

    def begin_reading(self) -> None:
        pass

    def end_reading(self, data: bytes | None) -> None:
        """`data` is None if there are no more messages."""

    def note_status(self, status: Status) -> None:
        pass

    def cancel(self) -> None:
        """The application has given the call up. After its end, this changes nothing."""


class PassingTap(Tap):
    """For a stream of requests that is let through. It keeps placeholders on this machine."""

    def __init__(self, scope: Scope, wire: WireRequest) -> None:
        self._scope, self._wire = scope, wire

    def send(self, data: bytes) -> bytes:
        if problem := unrecorded_placeholder_error(replace(self._wire, content=data), is_passthrough=True):
            self._scope.refuse(problem)
            raise problem
        return data


class _RecordingTap(Tap, ABC):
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


class ResponseTap(_RecordingTap):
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


class ConversationTap(_RecordingTap):
    """For a call with a stream of requests. Each message is a frame, and the guards see it before it leaves.

    Only a chunk of an upload leaves first, since its frame depends on the chunks that follow it.
    """

    def __init__(self, codec: Codec, socket: LiveSocket, recorder: Recorder) -> None:
        super().__init__(codec, socket.handshake)
        self._socket, self._recorder = socket, recorder
        self._chunks: list[uploads.Chunk] = []  # sent, and not yet admitted
        self.capture.begin(101, {}, undone=())
        self.capture.end()

    def send(self, data: bytes) -> bytes:
        chunk = uploads.chunk_in(self._codec, data)
        with self._recorder.lock:
            if chunk.content and not (self._socket.is_over or PLACEHOLDER.encode() in data or stand_ins_in(data)):
                self._chunks.append(chunk)
                return data
            self._admit_chunks()
            frame = uploads.frame_of(self._codec, [chunk])
            sent = self._socket.rewrite(frame)
            self._admit(sent)
        return data if sent == frame else self._codec.request_bytes(sent.data)

    def end_requests(self) -> None:
        self._admit_chunks()
        with suppress(CassetteError):  # the call is over, or the block has been told
            self._admit(END_OF_REQUESTS)

    def _admit_chunks(self) -> None:
        with self._recorder.lock:
            chunks, self._chunks = self._chunks, []
            for frame in uploads.frames_of(self._codec, chunks, self._recorder.scrubber.redactor.spans):
                self._admit(frame)

    def _admit(self, frame: Frame) -> None:
        if problem := self._socket.objection(frame):
            self.cancel()
            raise problem

    def _store(self, message: bytes) -> None:
        with suppress(CassetteError):  # the block has been told
            self._admit_chunks()
        with self._socket.reading():
            self._socket.receive(Frame(TEXT, message))

    def _end(self, code: str, error: bytes | None) -> None:
        with suppress(CassetteError):
            self._admit_chunks()
        if error:
            self._store(error)
        self._socket.close("server", STATUS_HAS_COME)

    def cancel(self) -> None:
        self._socket.close("client")
