"""A connection that is being recorded: each frame is guarded before it leaves, and each turn becomes a call."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from llmcassette import providers
from llmcassette.base.api_keys import PLACEHOLDER
from llmcassette.base.clock import stopwatch
from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Exchange, Request, Response, WireRequest
from llmcassette.base.streams import Stream
from llmcassette.base.websockets import (
    BINARY,
    FRAMES,
    NO_CLOSE,
    NO_CODE,
    SETTINGS,
    SUBPROTOCOLS,
    Closer,
    Closing,
    Frame,
    Position,
    Turn,
    code_and_reason,
    in_order_of_arrival,
)
from llmcassette.matching.canonical import request_key
from llmcassette.matching.frames import Audio, advanced, decode_frame, joined, split_frame, with_frames
from llmcassette.recorder.ledger import Entry, ended_exchange
from llmcassette.recorder.live import LiveCall
from llmcassette.recorder.plans import Capture
from llmcassette.recorder.recorder import Recorder
from llmcassette.recorder.scope import Socket
from llmcassette.recorder.sockets.conversation import turn_of
from llmcassette.recorder.sockets.cutting import Cutter, Draft, Received
from llmcassette.redaction.headers import stored_subprotocols
from llmcassette.redaction.stand_ins import stand_ins_in


class LiveSocket(Socket):
    def __init__(self, recorder: Recorder, request: Request, wire: WireRequest, handshake: Capture) -> None:
        super().__init__(recorder, wire)
        self.handshake = handshake
        self.calls: list[LiveCall] = []
        self.rewrite: Callable[[Frame], Frame] = lambda frame: frame  # gives what is sent in place of the client's
        self.hide_received: Callable[[Frame], Frame] | None = None  # for the server's frames, in place of `hide`
        self._request, self._sender, self._scrubber, self._note = (
            request,
            recorder.sender,
            recorder.scrubber,
            recorder.note,
        )
        self._endpoint = providers.socket_at(request.url)
        self._cutter = Cutter(self._endpoint)
        self._position = Position()
        self._read_after: list[Position] = []
        self._last_sent, self._pause = stopwatch(), 0.0
        self._pings = self._pongs = 0  # since the client's last frame
        self._clients_close: Frame | None = None
        self._closing: Closing | None = None
        self._reason = ""
        self.is_settled = False  # it has closed, and all its turns are calls
        self._was_refused = False
        self._reported: set[LiveCall] = set()
        self._turns_when_guarded = 0

    def objection(self, frame: Frame) -> CassetteError | None:
        """Why the client's frame must not be sent. If there is no reason, it counts as sent."""
        with self._scope.lock:
            if self.is_over:
                return CassetteError(Socket.BLOCK_HAS_ENDED)
            if self._closing:
                return None
            value = decode_frame(self.hide(frame), self._endpoint, self._scrubber.redactor)
            is_audio = isinstance(value, Audio)
            # Audio cannot hold a timestamp or an alias, so it is admitted only once a turn, for the budget.
            if not is_audio or len(self._reported) > self._turns_when_guarded or _has_placeholder(frame):
                self._turns_when_guarded = len(self._reported)
                wire = replace(self.wire, content=frame.data)
                admitted = self._sender.admit(with_frames(self._request, [] if is_audio else [value]), wire)
                if isinstance(admitted, CassetteError):
                    self._scope.refuse(admitted)
                    self._was_refused = True
                    return admitted
            self._cutter.add_sent(value)
            self._position = advanced(self._position, value)
            self._pings = self._pongs = 0
            self._note_pause()
            return None

    def _note_pause(self) -> None:
        now = stopwatch()
        self._last_sent, self._pause = now, max(self._pause, now - self._last_sent)

    def note_ping(self) -> None:
        self._pings += 1

    def note_pong(self) -> None:
        self._pongs = min(self._pongs + 1, self._pings)

    def receive(self, frame: Frame) -> None:
        with self._scope.lock:
            if self._closing:
                return
            hide = self.hide_received or self.hide
            text, media = split_frame(hide(frame), self._scrubber.redactor)
            if ended := self._cutter.add_received(Received(text, media, frame.opcode == BINARY, self._position)):
                # Calls stand in the order of their questions, so one that was overtaken gets its place now.
                for draft in [*self._cutter.drafts[len(self.calls) : ended.number], ended]:
                    self._make_call(draft)
                call = self.calls[ended.number]
                # A budget must hear of each turn before the next one, but some turns get their usage late.
                if providers.usage(ended_exchange(call)) or (self._endpoint and not self._endpoint.reports_tokens):
                    self._report(call)

    @contextmanager
    def reading(self) -> Iterator[None]:
        yield
        self._read_after.append(self._position)

    def begin_closing(self, clients_close: Frame) -> None:
        """The client can still read what the server sends until that has answered."""
        if not self._closing:
            self._note_pause()
            self._clients_close = clients_close

    def close(self, by: Closer, servers_close: Frame | None = None) -> None:
        """Only the first call counts. It takes no lock, since the garbage collector may call it."""
        if self._closing:
            return
        code, reason = code_and_reason(servers_close) if servers_close else (None, "")
        if by == "client" or (servers_close and servers_close == self._clients_close):
            # The client's own code and reason are not stored, since it sends them again during replay.
            closing, reason = Closing("client"), ""
        elif self._clients_close:
            closing = Closing("client", (code or NO_CODE) if servers_close else NO_CLOSE)
        else:
            closing = Closing(by, code, self._position, self._pongs)
        if not self._clients_close:
            self._note_pause()
        self._reason, self._closing = reason, closing

    def settle(self) -> None:
        if self._closing and not self.is_settled:
            self.is_settled = True
            *turns, last = self._cutter.turns()
            for draft in turns:
                if not draft.is_whole:
                    self._make_call(draft)
            self._make_call(last, self._closing)
            self._store_pause(self.calls[0])

    def to_store(self) -> list[Entry]:
        """Its turns. While it is open they end as if the client had just closed it, so that they replay."""
        if self.is_settled:
            return list(self.calls)
        *turns, last = self._cutter.turns()
        stored = [self.calls[draft.number] if draft.is_whole else self._call_of(draft) for draft in turns]
        stored.append(self._call_of(last, Closing("client")))
        self._store_pause(stored[0])
        return list(stored)

    def _store_pause(self, first: LiveCall) -> None:
        exchange, pause = ended_exchange(first), round(self._pause, 1)
        if (turn := turn_of(exchange)).pause != pause:
            first.exchange = replace(exchange, response=replace(exchange.response, turn=replace(turn, pause=pause)))

    def end(self) -> None:
        self.close("client")
        self.settle()
        self.is_over = True
        turns = [turn_of(ended_exchange(call)) for call in self.calls]
        for (number, _), position in zip(in_order_of_arrival(turns), self._read_after, strict=False):
            turns[number].read_after.append(position)
        for call in self.calls:
            self._report(call)
        if self._was_refused and self._endpoint and not any(draft.is_answered for draft in self._cutter.drafts):
            self.calls[0].is_refused = True  # nothing was paid for, so there is nothing to keep for review

    def _make_call(self, draft: Draft, closing: Closing | None = None) -> None:
        made = self._call_of(draft, closing)
        if draft.number == len(self.calls):
            self.calls.append(made)
            self._note(made)
        else:
            call = self.calls[draft.number]
            call.request, call.key, call.credentials_known = made.request, made.key, made.credentials_known
            call.exchange, call.is_filtered_out = made.exchange, made.is_filtered_out

    def _call_of(self, draft: Draft, closing: Closing | None = None) -> LiveCall:
        """`closing` is given for the last turn."""
        redactor = self._scrubber.redactor
        known = redactor.credentials_known
        body = {**({SETTINGS: draft.settings} if draft.settings else {}), FRAMES: joined(draft.sent)}
        request = redactor.request(replace(self._request, body=body))
        call = LiveCall(request, request_key(request), None, draft.started_at, self.wire.headers)
        response = self._sender.stored_response(call, self._response(draft, closing))
        call.exchange = Exchange(request, response, call.key, max(round(draft.elapsed, 3), 0.001), call.recorded)
        call.credentials_known = known
        return call

    def _report(self, call: LiveCall) -> None:
        if call not in self._reported:
            self._reported.add(call)
            self._scope.problems += self._sender.judge(call)

    def _response(self, draft: Draft, closing: Closing | None) -> Response:
        response, _ = self.handshake.so_far()
        if response.status != 101:
            return replace(response, turn=Turn(closing=Closing("server" if response.status else "network")))
        frames = draft.received
        turn = Turn(
            number=draft.number + 1,
            after=[frame.after for frame in frames],
            media={at: frame.media for at, frame in enumerate(frames) if frame.media is not None},
            binary=frozenset(at for at, frame in enumerate(frames) if frame.is_binary),
            closing=closing,
        )
        if any(frame.overtaken for frame in frames):
            turn.overtaken = [frame.overtaken for frame in frames]
        if earlier := self.calls[: draft.number]:
            turn.served_model = providers.served_model(ended_exchange(earlier[-1])) or ""
        headers = {} if draft.number else response.headers
        if SUBPROTOCOLS in headers:
            offered, chosen = stored_subprotocols(self.wire.headers.get(SUBPROTOCOLS, "")), headers[SUBPROTOCOLS]
            headers = headers | {SUBPROTOCOLS: offered.get(chosen, chosen)}
        body = Stream("websocket", [frame.text for frame in frames]) if frames else None
        response = Response(101, headers, body, error=self._reason if closing else "", turn=turn)
        if not draft.is_whole:
            by = self._closing.by if self._closing else "client"
            if by == "network":
                response.ending = "read_error"
            elif by == "client" and (draft.is_answered or draft.is_asked):
                response.ending = "abandoned"
        return response


def _has_placeholder(frame: Frame) -> bool:
    """A binary frame that logs in looks like audio."""
    return PLACEHOLDER.encode() in frame.data or bool(stand_ins_in(frame.data))
