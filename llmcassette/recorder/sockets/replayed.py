"""A connection that is being replayed. A server frame is released once the client has sent all that came before it."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any

from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Exchange, Request, WireRequest
from llmcassette.base.streams import Stream
from llmcassette.base.websockets import NO_CLOSE, PONG, SUBPROTOCOLS, Frame, Position, close_frame
from llmcassette.matching.frames import Audio, decode_frame, frames_of, with_frames
from llmcassette.matching.values import Pair
from llmcassette.recorder.recorder import Recorder
from llmcassette.recorder.scope import Socket, refusal_frame
from llmcassette.recorder.sockets import misses
from llmcassette.recorder.sockets.conversation import Alike, Conversation, RecordedConnections, Reply, turn_of
from llmcassette.redaction.headers import stored_subprotocols

# Seconds that a client may wait in vain, on top of one and a half times its longest silence in the recording.
PATIENCE = 5.0

_ECHO = re.compile(r'"(?:client_)?(event_id|audio_end_ms)": ?("[^"]*"|\d+)')


class ReplayedSocket(Socket):
    def __init__(
        self,
        recorder: Recorder,
        request: Request,
        wire: WireRequest,
        conversation: Conversation,
        alike: Alike,
        recorded: RecordedConnections,
        holders: dict[Conversation, "ReplayedSocket"],
    ) -> None:
        """Replays `conversation`, and switches to another of `alike` if the client's frames fit that one instead."""
        super().__init__(recorder, wire)
        self.outbox: SimpleQueue[Frame | None] = SimpleQueue()  # None ends the connection
        self.conversation = conversation
        self.calls: list[Exchange] = []
        self._request, self._alike, self._recorded, self._holders = request, alike, recorded, holders
        self._config, self._scrubber, self._note = recorder.config, recorder.scrubber, recorder.note
        self._values = recorder.player.values
        self._sent: list[Any] = []
        self._unpaired: list[Any] = []  # the frames, other than audio, whose masked values are not in `_pairs` yet
        self._pairs: set[Pair] = set()
        self._played: dict[int, Exchange] = {}  # the turns with the values of `_pairs`
        self._position = Position()
        self._released = 0
        self._pings = 0  # since the client's last frame
        self._echoes: dict[tuple[str, str], str] = {}
        self.is_displaced = False  # another connection has turned out to need its conversation
        self.has_missed = False
        self._is_closed = False
        self._readers, self._has_read, self._waited = 0, False, 0.0
        recorded.take(conversation)
        holders[conversation] = self

    def response_headers(self) -> dict[str, str]:
        headers = dict(self._scrubber.as_replayed(self.conversation.turns[0]).response.headers)
        if chosen := headers.pop(SUBPROTOCOLS, ""):
            offered = stored_subprotocols(self.wire.headers.get(SUBPROTOCOLS, ""))
            headers[SUBPROTOCOLS] = next((name for name in offered if offered[name] == chosen), chosen)
        return headers

    def start(self) -> None:
        with self._scope.lock:
            self._release()

    def hear(self, frame: Frame) -> None:
        """Take the client's next frame."""
        with self._scope.lock:
            if self._is_closed:
                return
            self._waited, self._pings = 0.0, 0
            value = decode_frame(self.hide(frame), self.conversation.endpoint, self._scrubber.redactor)
            self._sent.append(value)
            after = None if self.is_displaced else self._follow(self.conversation, self._position, value, self._echoes)
            if after is not None:
                self._unpaired += [value] if after.frames > self._position.frames else []
                self._position = after
            elif not self._change_conversation():
                self._fail(self._explain(value))
                return
            self._release()

    def answer_ping(self, ping: Frame) -> None:
        with self._scope.lock:
            self.outbox.put(Frame(PONG, ping.data))
            self._pings += 1
            if self._is_due_to_close:
                self._waited = 0.0
                self._release()

    def answer_close(self, clients_close: Frame) -> None:
        closing = self.conversation.closing
        if closing.by == "client" and closing.code:
            self._close_as_recorded()
        else:
            self.close(clients_close)

    def _matches(self, recorded: Any, sent: Any) -> bool:
        if self._recorded.frame_matches(self._request, self.wire, recorded, sent):
            return True
        old = self._values.as_recorded(asked := with_frames(self._request, [sent]))
        return old is not asked and self._recorded.frame_matches(self._request, self.wire, recorded, *frames_of(old))

    def _follow(
        self, conversation: Conversation, position: Position, value: Any, echoes: dict[tuple[str, str], str]
    ) -> Position | None:
        after = conversation.follow(position, value, self._matches)
        expected = conversation.next_frame(position)
        if after and expected and conversation.endpoint and isinstance(value, dict):
            for name in value.keys() & conversation.endpoint.echoed_fields:
                if isinstance(expected.value, dict) and name in expected.value:
                    echoes[name, json.dumps(expected.value[name])] = json.dumps(value[name])
        return after

    def _change_conversation(self) -> bool:
        """Connections to one URL may open in any order, and differ only in what the client then says."""
        mine = self.conversation
        for other in self._alike.likeliest_first(self._sent):
            holder = self._holders.get(other)
            is_free = holder is None or self._scope.options.repeat
            if holder is self or not other.starts_like(mine, self._released):
                continue
            if self._recorded.would_mix_variants(other, leaving=None if self.is_displaced else mine):
                continue
            if holder and not is_free and not self._can_displace(holder):
                continue
            position: Position | None = Position()
            echoes: dict[tuple[str, str], str] = {}
            for value in self._sent:
                position = position and self._follow(other, position, value, echoes)
            if position:
                if holder and not is_free:
                    holder.is_displaced = True
                if not self.is_displaced:
                    self._recorded.put_back(mine)
                    self._holders.pop(mine, None)
                self._recorded.take(other)
                self._holders[other] = self
                self.conversation, self._position, self._echoes, self.is_displaced = other, position, echoes, False
                self._unpaired = [value for value in self._sent if not isinstance(value, Audio)]
                self._pairs, self._played = set(), {}
                return True
        return False

    def _can_displace(self, holder: "ReplayedSocket") -> bool:
        """`holder` can give up its recording only if a free one starts with the frames that it has received."""
        vacated = None if self.is_displaced else self.conversation
        spare = (one for one in holder._alike.accepted if one is vacated or not self._recorded.is_unavailable(one))
        return not holder._is_closed and any(one.starts_like(holder.conversation, holder._released) for one in spare)

    def _explain(self, value: Any) -> CassetteError:
        redacted = value if isinstance(value, Audio) else self._scrubber.redactor.value(value)
        masker = self._recorded.player.masker
        return misses.unknown_frame(self.conversation, self._position, redacted, masker, self._config)

    def _release(self) -> None:
        conversation = self.conversation
        replies = conversation.replies
        while self._released < len(replies) and self._has_sent((reply := replies[self._released]).after):
            if reply.turn >= len(self.calls) and not conversation.is_greeting(reply):
                self._note_turns(reply.turn + 1)
            self.outbox.put(self.restore(self._with_values(reply).frame(self._as_sent)))
            self._released += 1
        if self._is_due_to_close and self._pings >= conversation.closing.pings:
            self._close_as_recorded()

    def _with_values(self, reply: Reply) -> Reply:
        turn = self._as_played(reply.turn)
        body = self._scrubber.as_replayed(turn).response.body if turn.original else None
        return reply._replace(text=body.events[reply.at]) if isinstance(body, Stream) else reply

    def _as_played(self, number: int) -> Exchange:
        """A turn with this run's values, as far as the handshake and the client's frames have shown them."""
        conversation = self.conversation
        if not self._scope.options.mask:
            return conversation.turns[number]
        if self._unpaired or not self._played:
            end = self._position.frames
            recorded = [one.value for one in conversation.expected[end - len(self._unpaired) : end]]
            sent = self._scrubber.redactor.request(with_frames(self._request, self._unpaired))
            self._pairs |= self._values.pair(with_frames(conversation.handshake, recorded), sent)
            self._unpaired, self._played = [], {}
        if number not in self._played:
            self._played[number] = self._values.put_into(conversation.turns[number], self._pairs)
        return self._played[number]

    @property
    def _is_due_to_close(self) -> bool:
        """Whether all that is left of the recording is pings, and then the server's close or a break."""
        closing = self.conversation.closing
        has_said_all = self._released == len(self.conversation.replies)
        return has_said_all and closing.by != "client" and self._has_sent(closing.after)

    def _close_as_recorded(self) -> None:
        closing, reason = self.conversation.closing, self.conversation.turns[-1].response.error
        is_break = closing.by == "network" or closing.code == NO_CLOSE
        self.close(None if is_break else close_frame(closing.code, reason))

    def _has_sent(self, needed: Position) -> bool:
        has_audio = self._position.audio >= needed.audio or self.conversation.ignores_audio
        return has_audio and self._position.frames >= needed.frames

    def _as_sent(self, text: str) -> str:
        def echoed(found: re.Match[str]) -> str:
            # Other events, such as `speech_stopped`, have an `audio_end_ms` that the server measured itself.
            is_echo = found[1] == "event_id" or '"conversation.item.truncated"' in text
            now = self._echoes.get((found[1], found[2])) if is_echo else None
            return found[0].removesuffix(found[2]) + now if now else found[0]

        return _ECHO.sub(echoed, text) if self._echoes else text

    def _note_turns(self, count: int) -> None:
        for number in range(len(self.calls), count):
            self.calls.append(self.conversation.turns[number])
            self._note(self._as_played(number))

    @contextmanager
    def reading(self) -> Iterator[None]:
        self._readers += 1
        try:
            yield
            self._waited = 0.0
        finally:
            self._readers -= 1
            self._has_read = True  # a client that polls is waiting too

    def pass_time(self, seconds: float) -> None:
        """Called while there is nothing to deliver. It adds up `seconds`, since a test may have frozen the clock."""
        with self._scope.lock:
            if self._is_closed:
                return
            is_reading, self._has_read = self._readers or self._has_read, False
            limit = PATIENCE + 1.5 * turn_of(self.conversation.turns[0]).pause
            if self._is_due_to_close:  # the recorded pings may have been a library's keep-alives, which will not come
                self._waited += seconds
                if self._waited >= (PATIENCE if is_reading else limit):
                    self._close_as_recorded()
            elif is_reading:
                self._waited += seconds
                if self._waited >= limit:
                    self._fail(misses.starved(self.conversation, self._position, self._released, limit, self._config))

    def _fail(self, problem: CassetteError) -> None:
        self.has_missed = True
        self._scope.refuse(problem)
        self.close(refusal_frame(problem))

    def close(self, farewell: Frame | None = None) -> None:
        if not self._is_closed:
            self._is_closed = True
            if farewell:
                self.outbox.put(farewell)
            self.outbox.put(None)

    def to_store(self) -> list[Exchange]:
        return self.conversation.turns

    def end(self) -> None:
        self.is_over = True
        self.close(close_frame(1000, Socket.BLOCK_HAS_ENDED))
        conversation = self.conversation
        is_through = (self._position.frames, self._released) == (len(conversation.expected), len(conversation.replies))
        # Mode `missing` keeps only what was noted, and must not lose a connection that the client left early.
        if not self.is_displaced and (is_through or self._scope.mode.sends):
            self._note_turns(len(conversation.turns) if is_through else 1)
