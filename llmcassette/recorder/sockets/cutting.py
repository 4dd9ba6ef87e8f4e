"""Sorts the frames of a live connection into the model's turns, as they come."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from llmcassette.base.clock import real_time, stopwatch
from llmcassette.base.turns import Position
from llmcassette.providers.endpoint import SocketEndpoint
from llmcassette.providers.json_lookup import object_at, parse_json


class Received(NamedTuple):
    text: str
    media: bytes | None
    is_binary: bool
    after: Position


@dataclass(slots=True, eq=False)
class Draft:
    """The frames of one turn, not redacted yet."""

    settings: list[Any] = field(default_factory=list)
    sent: list[Any] = field(default_factory=list)
    received: list[Received] = field(default_factory=list)
    is_asked: bool = False
    is_answered: bool = False
    is_whole: bool = False
    has_changed: bool = True
    started_at: float = field(default_factory=real_time)
    last_sent: float = field(default_factory=stopwatch)
    elapsed: float = 0.0


class Cutter:
    """Cuts a connection into turns. One that is not a model's is a single turn."""

    def __init__(self, endpoint: SocketEndpoint | None) -> None:
        self.turns: list[Draft] = []  # those that have ended
        self._endpoint = endpoint
        self._open = Draft()
        self._for_later: deque[Any] = deque()  # sent while the model was answering something else
        self._settings: dict[str, Any] = {}

    def add_sent(self, frame: Any) -> None:
        self._for_later.append(frame)
        self._take_sent()

    def _take_sent(self) -> None:
        turn, endpoint = self._open, self._endpoint
        while self._for_later and not turn.is_answered:
            if endpoint and isinstance(frame := self._for_later[0], dict):
                if endpoint.asks(frame) and turn.is_asked:
                    return
                turn.is_asked |= endpoint.asks(frame)
                self._settings |= dict.fromkeys(sorted(endpoint.settings_in(frame)), frame)
            turn.sent.append(self._for_later.popleft())
            turn.last_sent = stopwatch()

    def add_received(self, frame: Received) -> None:
        turn, endpoint = self._open, self._endpoint
        value = object_at(parse_json(frame.text)) if endpoint else {}
        if value.get("type") == "session.created":  # it is on its way before the client can say anything
            frame = frame._replace(after=Position())
        turn.received.append(frame)
        turn.elapsed = stopwatch() - turn.last_sent
        if endpoint:
            turn.is_answered |= endpoint.is_answer(value)
            if endpoint.ends_turn(value):
                self._end_turn(turn)

    def _end_turn(self, turn: Draft) -> None:
        last = self.turns[-1] if self.turns else None
        if last and not turn.is_answered and '"usage' not in last.received[-1].text:
            # Vertex tells what a tool call used only once the tool has answered.
            last.received += turn.received
            last.has_changed, turn.received = True, []
            return
        turn.is_whole = True
        self.turns.append(turn)
        self._open = Draft(list({id(frame): frame for frame in self._settings.values()}.values()))
        self._take_sent()

    def finish(self) -> None:
        """What followed the last answer joins that turn, unless it was another question or another answer."""
        rest = self._open
        rest.sent += self._for_later
        if self.turns and not (rest.is_answered or rest.is_asked):
            self.turns[-1].sent += rest.sent
            self.turns[-1].received += rest.received
        else:
            self.turns.append(rest)
        self.turns[-1].has_changed = True
