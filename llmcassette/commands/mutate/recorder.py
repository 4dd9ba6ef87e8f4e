"""The part of a recorder that replays damaged answers, and forgives the misses that they cause."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from llmcassette import providers
from llmcassette.base.calls import Call
from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Exchange, Recording, Request, Response
from llmcassette.base.paths import leaves
from llmcassette.base.websockets import WEBSOCKET
from llmcassette.commands.mutate.judges import is_judge_of
from llmcassette.comparison.changes import Side
from llmcassette.comparison.pairing import Pairing
from llmcassette.evals.sampling import Trial
from llmcassette.matching.finder import ReplayPool
from llmcassette.providers.json_lookup import value_at
from llmcassette.recorder import ledger
from llmcassette.recorder.config import BlockReport
from llmcassette.recorder.player import Player
from llmcassette.recorder.recorder import Answer, Asked, Part, Recorder
from llmcassette.recorder.sockets.kind import WebSockets

_NEARBY = 20  # calls that a miss is compared with; a rate may have hundreds, and a slow run passes for a hang
_SHORTEST_QUOTATION = 10  # characters; a shorter answer may stand in a request by chance


class Place(NamedTuple):
    """Where a block finds a recorded call. It is the same in each run of the test."""

    file: Path
    block: str
    number: int  # in the recording, from 1


class Heard(NamedTuple):
    """A recorded call that was replayed."""

    place: Place
    recorded: Exchange
    trial: Trial | None  # of a rate


class Swap(NamedTuple):
    recorded: Exchange
    answer: Call  # the recorded one
    damaged: Response
    damaged_text: str


@dataclass(slots=True)
class Run:
    """One run of a test, with all its blocks."""

    damage: str = ""
    swaps: dict[Place, Swap] = field(default_factory=dict)
    is_first: bool = False
    parts: list["Damaging"] = field(default_factory=list)
    given: list[Swap] = field(default_factory=list)  # those that have been replayed
    is_judged: bool = False  # a recorded judge was asked about the damaged answer
    obstacle: str = ""  # what the damage does that cannot be replayed, so that a failure says nothing of the test

    @property
    def has_replayed_damage(self) -> bool:
        for part in self.parts:  # a WebSocket takes its turns without asking a part
            part.listen()
        return bool(self.given)


class Damaging(Part):
    def __init__(self, current_run: Callable[[], Run], recorder: Recorder) -> None:
        super().__init__(recorder)
        self._current_run = current_run  # a fixture's block outlasts the run that opened it
        self._origins: dict[Exchange, tuple[Place, Exchange]] = {}  # of each call in a pool
        self._heard: dict[Exchange, Heard] = {}
        self._noted: dict[ReplayPool, set[int]] = defaultdict(set)
        self._is_answering = False
        current_run().parts.append(self)
        # Another variant, which a merge has left, would pass in place of the damaged one.
        recorder.tries_variants = current_run().is_first

    def open_players(self, rest: Callable[[], list[Player]]) -> list[Player]:
        players = rest()
        for player in players:
            player.edit = partial(self._damaged, player.config.path)
        return players

    def _damaged(self, file: Path, recording: Recording) -> Recording:
        copies = []
        for number, recorded in enumerate(recording.exchanges, 1):
            place = Place(file, self.recorder.config.test, number)
            swap = self._current_run().swaps.get(place)
            # A block may be offered several recordings, such as those of other tests.
            is_meant = swap and (swap.recorded.request, swap.recorded.response) == (recorded.request, recorded.response)
            copies.append(replace(recorded, response=swap.damaged if swap and is_meant else recorded.response))
            self._origins[copies[-1]] = place, recorded
        return replace(recording, exchanges=copies)

    def heard(self) -> list[Heard]:
        """So far, in the order of their requests."""
        self.listen()
        return list(self._heard.values())

    def listen(self, trial: Trial | None = None) -> None:
        """Notes the calls that have been used since it last did."""
        run = self._current_run()
        for pool in (player.finder.pool for player in self.recorder.players):
            for number in sorted(pool.used - self._noted[pool]):
                self._noted[pool].add(number)
                place, recorded = self._origins[played := pool.exchanges[number]]
                self._heard[played] = Heard(place, recorded, trial)
                if played.response is not recorded.response and place in run.swaps:
                    run.given.append(run.swaps[place])

    def answer(self, rest: Callable[[Asked], Answer], asked: Asked) -> Answer:
        self._is_answering = True
        try:
            return rest(asked)
        finally:
            self._is_answering = False

    def replay(self, rest: Callable[[Asked], Answer | None], asked: Asked) -> Answer | None:
        answer = rest(asked)
        if answer is None and self._current_run().has_replayed_damage:
            answer = self._as_before(rest, asked)
        trial = ledger.trial.get()
        self.listen(trial if isinstance(trial, Trial) else None)
        return answer

    def _as_before(self, rest: Callable[[Asked], Answer | None], asked: Asked) -> Answer | None:
        """The test passes undamaged, so only the damage can have changed this request."""
        recorder, run = self.recorder, self._current_run()
        request = recorder.scrubber.redactor.request(asked.request)
        former = self._former_self_of(request)
        if former is None:
            return None
        if later := providers.read_call(former):
            run.is_judged |= any(is_judge_of(one.answer, later) for one in run.given[-_NEARBY:])
        # Each kind of call plays its own answers, so it is asked for the old request.
        answer = rest(asked._replace(request=former.request))
        if answer:  # a test that reads `cassette.calls` sees what its application asked
            recorder.ledger.made(as_played=True)[-1].request = request
        return answer

    def _former_self_of(self, request: Request) -> Exchange | None:
        """The call whose place it takes, as `diff` pairs them. None for a retry, and for one call too many."""
        run, key_of = self._current_run(), self.recorder.player.masker.request_key
        new = Side(1, Exchange(request, Response(None)), key_of(request))
        if request.method == WEBSOCKET or new.key == key_of(run.given[-1].recorded.request):
            return None
        task = _task_of(request)
        alike = (
            Side(number, exchange, "")
            for pool in (player.finder.pool for player in self.recorder.players)
            for number, exchange in enumerate(pool.exchanges)
            if number not in pool.used and _task_of(exchange.request) == task
        )
        unused = list(islice(_successors(run, request, alike), _NEARBY))
        pairing = Pairing(unused)
        pairing.add([new])
        if new in pairing.old_of:
            return pairing.old_of[new].exchange
        if new.call is None and run.damage == "other-tool":
            # The other tool has never run. It gets the first one's result, which it may be unable to read.
            run.obstacle = "calls a tool whose result is not recorded"
            return unused[0].exchange if unused else None
        return None

    def conclude(
        self, rest: Callable[[BlockReport, str | None], None], report: BlockReport, failure: str | None
    ) -> None:
        if not self._current_run().swaps:  # calls that a damage leaves unused are no failure of the test's own
            rest(report, failure)

    def note_refusal(self, problem: CassetteError) -> None:
        # A request is refused while it is being answered, and a frame at any other time.
        if not self._is_answering and WebSockets in self.recorder.kinds:
            self._current_run().obstacle = "changes what the application says next on its WebSocket"


def _successors(run: Run, request: Request, calls: Iterable[Side]) -> Iterable[Side]:
    """A request that quotes the damaged answer was one that quoted the whole answer.

    Among chains that run side by side, likeness alone would often take the next step of another.
    """
    swap = run.given[-1]
    text = swap.answer.text.strip()
    if len(run.swaps) > 1 or len(text) < _SHORTEST_QUOTATION or not _quotes(request, swap.damaged_text.strip()):
        return calls
    calls = list(calls)
    return [one for one in calls if _quotes(one.exchange.request, text)] or calls


def _quotes(request: Request, text: str) -> bool:
    return any(isinstance(leaf, str) and text in leaf for _, leaf in leaves(request.body))


def _task_of(request: Request) -> object:
    """An answer can stand in only for one that the client reads in the same way."""
    call = providers.as_model_call(request)
    return (call.operation, bool(value_at(request.body, "stream"))) if call else request.method
