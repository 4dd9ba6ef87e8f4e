"""Sorts the frames of a live connection into the model's turns, as they come."""

from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple

from llmcassette.base.clock import real_time, stopwatch
from llmcassette.base.websockets import Position
from llmcassette.providers.endpoint import SocketEndpoint
from llmcassette.providers.fields import is_sent_on_connecting, reports_usage
from llmcassette.providers.json_lookup import Json, object_at, parse_json


class Received(NamedTuple):
    text: str
    media: bytes | None
    is_binary: bool
    after: Position
    overtaken: int = 0  # by this many frames of later turns


@dataclass(slots=True, eq=False)
class Draft:
    """The frames of one turn, not redacted yet."""

    number: int  # from 0
    settings: list[Any] = field(default_factory=list)
    sent: list[Any] = field(default_factory=list)
    received: list[Received] = field(default_factory=list)
    lane: str | None = None  # the server answers the questions of one lane in order; None until it is known
    reply_id: str = ""
    is_asked: bool = False
    is_answered: bool = False
    is_whole: bool = False
    started_at: float = field(default_factory=real_time)
    waiting_since: float = field(default_factory=stopwatch)
    elapsed: float = 0.0


class Cutter:
    """Cuts a connection into turns, in the order of their questions. One that is not a model's is a single turn."""

    def __init__(self, endpoint: SocketEndpoint | None) -> None:
        self.drafts = [Draft(0)]
        self._endpoint = endpoint
        self._open = list(self.drafts)  # several, where the client asks again before an answer has ended
        self._settings: dict[str, Any] = {}

    def add_sent(self, frame: Any) -> None:
        draft = self._draft_of_sent(self._endpoint, frame) if self._endpoint else self.drafts[0]
        draft.sent.append(frame)
        draft.waiting_since = stopwatch()

    def _draft_of_sent(self, endpoint: SocketEndpoint, frame: Any) -> Draft:
        """Always the last, so that the turns' client frames, one turn after another, are in the order of sending."""
        draft = self.drafts[-1]
        if draft.is_answered or draft.is_whole:
            draft = self._begin()
        if not isinstance(frame, dict):
            return draft
        asks, steered = endpoint.asks(frame), self._open_with_id(endpoint.reply_id_in(frame))
        lane = endpoint.lane_of(frame) if asks else steered.lane if steered else None
        if lane is not None:
            if (asks and draft.is_asked) or draft.lane not in (None, lane):
                draft = self._begin()
            draft.lane = lane
        draft.is_asked |= asks
        self._settings |= dict.fromkeys(sorted(endpoint.settings_in(frame)), frame)
        return draft

    def _begin(self) -> Draft:
        draft = Draft(len(self.drafts), list({id(frame): frame for frame in self._settings.values()}.values()))
        self.drafts.append(draft)
        self._open.append(draft)
        return draft

    def _open_with_id(self, reply_id: str) -> Draft | None:
        return next((draft for draft in self._open if draft.reply_id == reply_id), None) if reply_id else None

    def add_received(self, frame: Received) -> Draft | None:
        """The turn that `frame` has ended, if any."""
        endpoint = self._endpoint
        if endpoint is None:
            self._append(self.drafts[0], frame)
            return None
        value = object_at(parse_json(frame.text))
        if is_sent_on_connecting(value):
            frame = frame._replace(after=Position())
        draft = self._draft_of_received(endpoint, value)
        self._append(draft, frame)
        if endpoint.is_answer(value):
            draft.is_answered = True
            draft.lane = draft.lane or endpoint.lane_of(value)
            draft.reply_id = draft.reply_id or endpoint.reply_id_in(value)
        if endpoint.ends_turn(value) or (draft.is_answered and endpoint.ends_answer(value)):
            return self._end(draft)
        return None

    def _draft_of_received(self, endpoint: SocketEndpoint, frame: Json) -> Draft:
        reply_id, lane = endpoint.reply_id_in(frame), endpoint.lane_of(frame)
        if draft := self._open_with_id(reply_id):
            return draft
        if not endpoint.is_answer(frame):
            in_lane = (one for one in self._open if one.lane == lane)
            return next(chain(in_lane, self._open), None) or self._begin()
        # A reply that begins is for the first question of its lane that has none yet.
        begins = reply_id and not endpoint.ends_turn(frame)
        fitting = (one for one in self._open if one.lane in (lane, None) and not (begins and one.reply_id))
        return next(fitting, None) or self._begin()

    def _append(self, draft: Draft, frame: Received) -> None:
        overtaken = sum(len(later.received) for later in self.drafts[draft.number + 1 :])
        draft.received.append(frame._replace(overtaken=overtaken) if overtaken else frame)
        draft.elapsed = stopwatch() - draft.waiting_since

    def _end(self, draft: Draft) -> Draft:
        before = self.drafts[draft.number - 1]
        if draft.number and before.is_whole and not draft.is_answered and not reports_usage(before.received[-1].text):
            # Vertex tells what a tool call used only once the tool has answered.
            before.received += draft.received
            draft.received = []
            return before
        draft.is_whole = True
        self._open.remove(draft)
        if queued := next((one for one in self._open if one.lane == draft.lane and not one.is_answered), None):
            queued.waiting_since = stopwatch()
        return draft

    def turns(self) -> list[Draft]:
        """The turns if the connection ended now. What follows the last question or answer joins that turn."""
        *turns, rest = self.drafts
        if not turns or rest.is_asked or rest.is_answered or rest.is_whole:
            return [*turns, rest]
        last = turns[-1]
        if last.received and last.received[-1].overtaken:  # joining them would change the order of the frames
            return [*turns, rest]
        return [*turns[:-1], replace(last, sent=last.sent + rest.sent, received=last.received + rest.received)]
