"""Gives a call its recorded messages and status, with no network. No wait in here is without end."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import Empty

from llmcassette.base import grpc_form
from llmcassette.base.bodies import decode_request_body
from llmcassette.base.errors import CassetteError, CassetteMiss
from llmcassette.base.text import printable
from llmcassette.base.websockets import CLOSE, Frame, code_and_reason
from llmcassette.interception.grpc_calls import uploads
from llmcassette.interception.grpc_calls.deltas import convert_all
from llmcassette.interception.grpc_calls.live import END_OF_REQUESTS, STATUS_HAS_COME
from llmcassette.interception.grpc_calls.messages import Codec, Metadata, Status, metadata_in
from llmcassette.providers.fields import error_message
from llmcassette.recorder.plans import Playback
from llmcassette.recorder.scope import Scope
from llmcassette.recorder.sockets import replayed as sockets

_TICK = 0.05


class Inbox:
    """What has come for a call. It may be filled from another thread, which then calls `on_change`."""

    def __init__(self, codec: Codec, scope: Scope | None, method: str, *, is_streamed: bool) -> None:
        self.initial: Metadata | None = None
        self.messages: deque[bytes] = deque()
        self.on_change: Callable[[], None] = lambda: None
        self._codec, self._scope, self._method, self._is_streamed = codec, scope, method, is_streamed
        self._trailers: Metadata = ()
        self._last: Status | None = None

    @property
    def status(self) -> Status | None:
        """As on a live call, it comes only once every message has been read."""
        last = self._last  # first, since the last message is added before it is set
        return None if self.messages else last

    def take(self) -> bytes | None:
        """The next message, if it has come."""
        try:
            return self.messages.popleft()
        except IndexError:
            return None

    def send(self, data: bytes) -> bytes:
        """Takes the application's next request."""
        return data

    def end_requests(self) -> None:
        pass

    def note_reader(self) -> None:
        """The application waits for a message, and there is none."""

    def note_waiter(self) -> None:
        """The application waits for the status."""

    def abort(self, status: Status) -> None:
        """Ends the call at once, without the messages that are still unread."""
        if not self.status:
            self._last = status
            self.messages.clear()
            self._end(status)

    def _end(self, status: Status) -> None:
        self.initial = self.initial or ()
        self._last = self._last or status
        self.on_change()

    def _deliver(self, payloads: list[bytes]) -> None:
        """The last may be the error that ends the call."""
        messages, error = [], None
        try:
            error = grpc_form.code_and_details(payloads[-1]) if payloads else None
            messages = convert_all(self._codec.response_bytes, payloads[:-1] if error else payloads)
        except Exception as cause:  # protobuf has errors of several kinds
            self._fail(
                CassetteError(
                    f"The answer to {printable(self._method)} does not fit the message that its stub expects: "
                    f"{printable(str(cause))}. If the stubs have changed since it was recorded, use mode `record`."
                )
            )
        if self._last is None:
            self.messages.extend(messages)
        if error:
            self._end(Status(*error, self._trailers))

    def _fail(self, problem: CassetteError) -> None:
        if self._scope:
            self._scope.refuse(problem)
        self.abort(Status.of_refusal(problem))


class ResponseInbox(Inbox):
    """Is filled from a playback."""

    _playback: Playback | None = None  # once all that it holds has been delivered
    _is_watched = _has_reader = False

    def play(self, playback: Playback) -> None:
        if playback.delay or playback.gap or playback.stall:
            _in_background(lambda: self._play_slowly(playback))
            return
        self._begin(playback)
        self._deliver(self._payloads(playback))
        self._finish(playback)

    def _play_slowly(self, playback: Playback) -> None:
        self._pause(playback.delay)
        self._begin(playback)
        for payload in self._payloads(playback):
            self.on_change()
            self._pause(playback.gap)
            self._deliver([payload])
        self.on_change()
        self._pause(playback.stall)
        self._finish(playback)

    def _pause(self, seconds: float) -> None:
        while seconds > 0 and not self._last:
            time.sleep(min(seconds, _TICK))
            seconds -= _TICK

    def _begin(self, playback: Playback) -> None:
        self.initial, self._trailers = metadata_in(playback.headers)

    def _payloads(self, playback: Playback) -> list[bytes]:
        """An error is no message, and nor is the answer to a muted stream."""
        return playback.chunks if playback.status == 200 and playback.is_stream == self._is_streamed else []

    def _finish(self, playback: Playback) -> None:
        self._playback = playback
        if playback.failure:
            code = "DEADLINE_EXCEEDED" if playback.failure.endswith("timeout") else "UNAVAILABLE"
            self._end(Status(code, playback.message))
        elif playback.status not in (200, None):
            self._end(Status(*_error_in(playback), self._trailers))
        elif not playback.past_the_end:
            self._end(Status("OK", "", self._trailers))
        elif self._has_reader and not self.messages:
            self.note_reader()

    def note_reader(self) -> None:
        self._has_reader = True
        if self._playback and self._playback.past_the_end and not self._last:
            try:
                self._playback.past_the_end()
            except CassetteError as problem:  # the block has been told
                self.abort(Status.of_refusal(problem))

    def note_waiter(self) -> None:
        if not (self.status or self._is_watched):
            self._is_watched = True
            _in_background(self._watch)

    def _watch(self) -> None:
        """The status waits for a reader, which may be another thread, or for what was never recorded."""
        unread, waited = len(self.messages), 0.0
        while not self.status and waited < sockets.PATIENCE:
            time.sleep(_TICK)
            is_idle = self._playback and unread == len(self.messages)
            unread, waited = len(self.messages), waited + _TICK if is_idle else 0.0
        if not self.status:
            cause = "it has not read all the messages" if unread else "the recorded call was given up before its end"
            self._fail(CassetteMiss(f"The test waits for the status of {printable(self._method)}, but {cause}."))


def _error_in(playback: Playback) -> tuple[str, str]:
    """One that names no status of gRPC's is llmcassette's own refusal."""
    body = b"".join(playback.chunks)
    return grpc_form.code_and_details(body) or Status.of_refusal(error_message(decode_request_body("", body)))[:2]


class ConversationInbox(Inbox):
    """Is filled from a recorded conversation, as fast as the application sends what was sent then."""

    _is_awaited = False

    def play(self, socket: sockets.ReplayedSocket) -> None:
        self._socket = socket
        self._heard = 0
        self._chunks: list[uploads.Chunk] = []  # the requests of a frame that is not whole yet
        self._surplus: deque[Frame] = deque()
        self.initial, _ = metadata_in(socket.response_headers())
        socket.start()
        _in_background(self._follow)

    def send(self, data: bytes) -> bytes:
        chunk, conversation = uploads.chunk_in(self._codec, data), self._socket.conversation
        expected = conversation.expected[self._heard : self._heard + 1]
        # Chunks that got no answer before the application gave the call up were not stored.
        if expected or not (chunk.content and conversation.closing.by == "client"):
            self._chunks.append(chunk)
        if not expected or len(self._chunks) >= uploads.requests_in(expected[0].value):
            self._hear_chunks()
        return data

    def _hear_chunks(self) -> None:
        chunks, self._chunks = self._chunks, []
        if chunks:
            self._hear(uploads.frame_of(self._codec, chunks))

    def end_requests(self) -> None:
        self._hear_chunks()
        self._hear(END_OF_REQUESTS)

    def _hear(self, frame: Frame) -> None:
        """How far the requests had got when a call was cancelled is chance. The rest count once they are waited on."""
        conversation = self._socket.conversation
        if conversation.closing.by == "client" and self._heard >= len(conversation.expected):
            self._surplus.append(frame)
        else:
            self._heard += 1
            self._socket.hear(frame)

    def note_reader(self) -> None:
        self._is_awaited = True

    note_waiter = note_reader

    def abort(self, status: Status) -> None:
        super().abort(status)
        self._socket.close()

    def _follow(self) -> None:
        while (frame := self._next_frame()) and frame.opcode != CLOSE:
            self._is_awaited = not self._is_streamed
            self._note_trailers()
            self._deliver([frame.data])
            self.on_change()
        self._note_trailers()
        if frame == STATUS_HAS_COME:
            self._end(Status("OK", "", self._trailers))
        else:
            self._end(Status.of_refusal(code_and_reason(frame)[1]) if frame else Status("UNAVAILABLE", "Socket closed"))

    def _note_trailers(self) -> None:
        """Not at the start, since the requests may yet show this to be another of the recorded calls."""
        _, self._trailers = metadata_in(self._socket.response_headers())

    def _next_frame(self) -> Frame | None:
        socket = self._socket
        while not self._is_awaited:
            with suppress(Empty):
                return socket.outbox.get(timeout=_TICK)
        with socket.reading():
            while True:
                with suppress(Empty):
                    return socket.outbox.get(timeout=_TICK)
                if self._surplus and self._is_streamed:
                    self._heard += 1
                    socket.hear(self._surplus.popleft())
                socket.pass_time(_TICK)


def _in_background(work: Callable[[], None]) -> None:
    threading.Thread(target=work, name="llmcassette", daemon=True).start()
