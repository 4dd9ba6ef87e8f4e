"""A connection that is being replayed. A server frame is released once the client has sent all that came before it."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from queue import SimpleQueue
from typing import Any

from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Exchange, Request, WireRequest
from llmcassette.base.turns import SUBPROTOCOLS, Position
from llmcassette.base.websocket_frames import Frame, close_frame
from llmcassette.matching.client_frames import Audio, decode_frame
from llmcassette.recorder.config import RecorderConfig
from llmcassette.recorder.scope import Scope, Socket, refusal_frame
from llmcassette.recorder.sockets import misses
from llmcassette.recorder.sockets.conversation import Conversation, turn_of
from llmcassette.recorder.sockets.recorded_connections import RecordedConnections
from llmcassette.redaction.scrubber import Scrubber
from llmcassette.redaction.subprotocols import stored_names

# Seconds that a client may wait in vain, on top of one and a half times its longest silence in the recording.
PATIENCE = 5.0

_ECHO = re.compile(r'"(event_id|audio_end_ms)": ?("[^"]*"|\d+)')


class ReplayedSocket(Socket):
    def __init__(
        self,
        scope: Scope,
        request: Request,
        wire: WireRequest,
        candidates: list[Conversation],
        recorded: RecordedConnections,
        peers: list["ReplayedSocket"],
        config: RecorderConfig,
        scrubber: Scrubber,
        note: Callable[[Exchange], None],
    ) -> None:
        """Replays the first of `candidates`, and switches to another if the client's frames fit that one instead."""
        super().__init__(scope, wire)
        self.outbox: SimpleQueue[Frame | None] = SimpleQueue()  # None ends the connection
        self.conversation = candidates[0]
        self.calls: list[Exchange] = []
        self._request, self._candidates, self._recorded, self._peers = request, candidates, recorded, peers
        self._config, self._scrubber, self._note = config, scrubber, note
        self._matches = partial(recorded.frame_matches, request, wire)
        self._sent: list[Any] = []
        self._position = Position()
        self._released = 0
        self._echoes: dict[tuple[str, str], str] = {}
        self.is_displaced = False  # another connection has turned out to need its conversation
        self.has_missed = False
        self._is_closed = False
        self._readers, self._has_read, self._waited = 0, False, 0.0
        recorded.take(self.conversation)

    def response_headers(self) -> dict[str, str]:
        headers = dict(self.conversation.turns[0].response.headers)
        if chosen := headers.pop(SUBPROTOCOLS, ""):
            offered = stored_names(self.wire.headers.get(SUBPROTOCOLS, ""))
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
            self._waited = 0.0
            value = decode_frame(self.hide(frame), self.conversation.endpoint, self._scrubber.redactor)
            self._sent.append(value)
            after = None if self.is_displaced else self._follow(self.conversation, self._position, value, self._echoes)
            if after is not None:
                self._position = after
            elif not self._change_conversation():
                self._fail(self._explain(value))
                return
            self._release()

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
        for other in sorted(self._candidates, key=self._recorded.is_taken):
            holder = next((one for one in self._peers if one.conversation is other and not one.is_displaced), None)
            is_free = holder is None or self._scope.options.repeat
            if holder is self or not other.starts_like(mine, self._released):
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
                self._recorded.take(other)
                self.conversation, self._position, self._echoes, self.is_displaced = other, position, echoes, False
                return True
        return False

    def _can_displace(self, holder: "ReplayedSocket") -> bool:
        """`holder` can give up its recording only if a free one starts with the frames that it has received."""
        vacated = None if self.is_displaced else self.conversation
        spare = (one for one in holder._candidates if one is vacated or not self._recorded.is_taken(one))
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
            self.outbox.put(self.restore(reply.frame(self._as_sent)))
            self._released += 1
        closing = conversation.closing
        if self._released == len(replies) and closing.by != "client" and self._has_sent(closing.after):
            reason = conversation.turns[-1].response.error
            self.close(close_frame(closing.code, reason) if closing.by == "server" else None)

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
        for turn in self.conversation.turns[len(self.calls) : count]:
            self.calls.append(turn)
            self._note(turn)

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
            if (self._readers or self._has_read) and not self._is_closed:
                self._has_read = False
                self._waited += seconds
                limit = PATIENCE + 1.5 * turn_of(self.conversation.turns[0]).pause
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

    def end(self) -> None:
        self.is_over = True
        self.close(close_frame(1000, Socket.BLOCK_HAS_ENDED))
        conversation = self.conversation
        is_through = (self._position.frames, self._released) == (len(conversation.expected), len(conversation.replies))
        # Mode `missing` keeps only what was noted, and must not lose a connection that the client left early.
        if not self.is_displaced and (is_through or self._scope.mode.sends):
            self._note_turns(len(conversation.turns) if is_through else 1)
