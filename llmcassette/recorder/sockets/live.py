"""A connection that is being recorded: each frame is guarded before it leaves, and each turn becomes a call."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice

from llmcassette import providers
from llmcassette.base.clock import stopwatch
from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Exchange, Request, Response, WireRequest
from llmcassette.base.streams import Stream
from llmcassette.base.turns import FRAMES, SETTINGS, SUBPROTOCOLS, Closer, Closing, Position, Turn
from llmcassette.base.websocket_frames import BINARY, Frame
from llmcassette.matching.canonical import request_key
from llmcassette.matching.client_frames import Audio, advanced, decode_frame, joined, with_frames
from llmcassette.matching.server_frames import split_frame
from llmcassette.recorder.live import LiveCall
from llmcassette.recorder.plans import Capture
from llmcassette.recorder.scope import Scope, Socket
from llmcassette.recorder.sender import Sender
from llmcassette.recorder.sockets.cutting import Cutter, Draft, Received
from llmcassette.redaction.scrubber import Scrubber
from llmcassette.redaction.secrets import looks_random
from llmcassette.redaction.subprotocols import stored_names

# Outside the model APIs, a client often logs in with a frame that has this field.
_LOGIN_TOKEN = re.compile(rb'"token": ?"([\w.~+/=:-]{20,})"')


class LiveSocket(Socket):
    def __init__(
        self,
        scope: Scope,
        request: Request,
        wire: WireRequest,
        sender: Sender,
        scrubber: Scrubber,
        note: Callable[[LiveCall], None],
    ) -> None:
        super().__init__(scope, wire)
        self.handshake = Capture()
        self.calls: list[LiveCall] = []
        self.rewrite: Callable[[Frame], Frame] = lambda frame: frame  # gives what is sent in place of the client's
        self._request, self._sender, self._scrubber, self._note = request, sender, scrubber, note
        self._endpoint = providers.socket_at(request.url)
        self._cutter = Cutter(self._endpoint)
        self._position = Position()
        self._read_after: list[Position] = []
        self._last_sent, self._pause = stopwatch(), 0.0
        self._closing: Closing | None = None
        self._is_finished = self._was_refused = False
        self._reason = ""
        self._served_model = ""
        self._settled = 0  # turns that can no longer change
        self._reported: set[LiveCall] = set()
        self._turns_when_guarded = 0

    def objection(self, frame: Frame) -> CassetteError | None:
        """Why the client's frame must not be sent. If there is no reason, it counts as sent."""
        with self._scope.lock:
            if self.is_over:
                return CassetteError(Socket.BLOCK_HAS_ENDED)
            if self._closing:
                return None
            redactor, turns = self._scrubber.redactor, len(self._cutter.turns)
            if self._endpoint is None:
                redactor.learn([*filter(looks_random, map(bytes.decode, _LOGIN_TOKEN.findall(frame.data)))])
            value = decode_frame(self.hide(frame), self._endpoint, redactor)
            # Audio cannot hold a timestamp or an alias, so it is checked only once a turn, for the budget.
            if not isinstance(value, Audio) or turns > self._turns_when_guarded:
                self._turns_when_guarded = turns
                frames = [] if isinstance(value, Audio) else [value]
                if problem := self._sender.objection(redactor.request(with_frames(self._request, frames))):
                    self._scope.refuse(problem)
                    self._was_refused = True
                    return problem
            self._cutter.add_sent(value)
            self._position = advanced(self._position, value)
            self._note_pause()
            return None

    def _note_pause(self) -> None:
        now = stopwatch()
        self._last_sent, self._pause = now, max(self._pause, now - self._last_sent)

    def receive(self, frame: Frame) -> None:
        with self._scope.lock:
            if not self._closing:
                self._cutter.add_received(
                    Received(*split_frame(self.hide(frame)), frame.opcode == BINARY, self._position)
                )
                self.settle()

    @contextmanager
    def reading(self) -> Iterator[None]:
        yield
        self._read_after.append(self._position)

    def close(self, by: Closer, code: int | None = None, reason: str = "") -> None:
        """Only the first call counts. It takes no lock, since the garbage collector may call it."""
        if not self._closing:
            self._note_pause()
            # The client's own code and reason are not stored, since it sends them again during replay.
            self._reason = reason if by == "server" else ""
            self._closing = Closing(by) if by == "client" else Closing(by, code, self._position)

    def settle(self) -> None:
        turns = self._cutter.turns
        if self._closing and not self._is_finished:
            self._is_finished = True
            self._cutter.finish()
        for number in range(self._settled, len(turns)):
            if turns[number].has_changed:
                self._make_call(number, turns[number])
        self._settled = max(len(turns) - 1, 0)

    def end(self) -> None:
        self.close("client")
        self.settle()
        self.is_over = True
        read_after = iter(self._read_after)
        for call in self.calls:
            turn = call.exchange.response.turn if call.exchange else None
            assert turn is not None
            turn.read_after = list(islice(read_after, len(turn.after)))
            turn.pause = round(self._pause, 1) if turn.number == 1 else 0.0
            self._report(call)
        if self._was_refused and self._endpoint and not any(turn.is_answered for turn in self._cutter.turns):
            self.calls[0].is_refused = True  # nothing was paid for, so there is nothing to keep for review

    def _make_call(self, number: int, draft: Draft) -> None:
        draft.has_changed = False
        redactor = self._scrubber.redactor
        known = redactor.credentials_known
        body = {**({SETTINGS: draft.settings} if draft.settings else {}), FRAMES: joined(draft.sent)}
        request = redactor.request(replace(self._request, body=body))
        if number == len(self.calls):
            self.calls.append(LiveCall(request, "", None, draft.started_at, self.wire.headers))
            self._note(self.calls[-1])
        call = self.calls[number]
        call.request, call.key, call.credentials_known = request, request_key(request), known
        response = self._scrubber.response(self._response(number, draft), request, call.sent_headers)
        call.exchange = Exchange(request, response, call.key, max(round(draft.elapsed, 3), 0.001), call.recorded)
        self._served_model = providers.served_model(call.exchange) or ""
        if providers.usage(call.exchange):  # a budget must hear of each turn before the next one
            self._report(call)

    def _report(self, call: LiveCall) -> None:
        if call not in self._reported:
            self._reported.add(call)
            self._scope.problems += self._sender.judge(call)

    def _response(self, number: int, draft: Draft) -> Response:
        response, _ = self.handshake.so_far()
        if response.status != 101:
            return replace(response, turn=Turn(closing=Closing("server" if response.status else "network")))
        frames = draft.received
        closing = self._closing if self._is_finished and draft is self._cutter.turns[-1] else None
        turn = Turn(
            number + 1,
            [frame.after for frame in frames],
            {at: frame.media for at, frame in enumerate(frames) if frame.media is not None},
            frozenset(at for at, frame in enumerate(frames) if frame.is_binary),
            closing,
            self._served_model if number else "",
        )
        headers = {} if number else response.headers
        if SUBPROTOCOLS in headers:
            offered, chosen = stored_names(self.wire.headers.get(SUBPROTOCOLS, "")), headers[SUBPROTOCOLS]
            headers = headers | {SUBPROTOCOLS: offered.get(chosen, chosen)}
        body = Stream("websocket", [frame.text for frame in frames]) if frames else None
        response = Response(101, headers, body, error=self._reason if closing else "", turn=turn)
        if closing and not draft.is_whole:
            if closing.by == "network":
                response.ending = "read_error"
            elif closing.by == "client" and (draft.is_answered or draft.is_asked):
                response.ending = "abandoned"
        return response
