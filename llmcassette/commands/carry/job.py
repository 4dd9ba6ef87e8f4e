"""The inside of one run of `llmcassette carry`. It sends nothing and writes nothing, and tells what missed."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pytest

from llmcassette.base.errors import CassetteMiss
from llmcassette.base.exchange import Exchange, Recording, Request
from llmcassette.base.functions import function_in
from llmcassette.base.ids import RecordingId
from llmcassette.base.options import DEFAULT_OPTIONS, Options
from llmcassette.commands.carry.causes import causes_between
from llmcassette.commands.carry.guessing import Plan
from llmcassette.commands.carry.recorder import Carrying, no_partner
from llmcassette.commands.carry.staging import StagedJob, digest_of
from llmcassette.comparison.misses import describe_request
from llmcassette.matching.canonical import canonical, is_stale, with_key
from llmcassette.pytest_plugin.driver import Outcome
from llmcassette.recorder.config import BlockReport
from llmcassette.recorder.explanation import Edit
from llmcassette.recorder.player import Player
from llmcassette.recorder.recorder import Answer, Asked, Recorder
from llmcassette.recorder.session import current_session
from llmcassette.recorder.sockets.kind import WebSockets
from llmcassette.vcr.recorder import VcrSuite

NO_RECORDING = "It has no recording, and no orphaned one fits. If it was renamed and edited, rename its recording."


class Place(NamedTuple):
    """Where a recording lies, or all those of one owner."""

    path: Path
    test: str

    @property
    def owner(self) -> "Place":
        return self._replace(test=str(RecordingId.parse(self.test).owner))


@dataclass(slots=True)
class Update:
    """One recording, with today's requests."""

    path: Path
    digest: str  # of the file that it was made from
    recording: Recording
    unused: list[Exchange]  # the calls in it that the test no longer makes
    carried: list[Exchange]
    causes: dict[str, str]  # of those that are stale


@dataclass(slots=True)
class FirstMiss:
    """What it takes to look for a block's recording under another id."""

    request: Request
    root: Path
    options: Options  # only those that shape the key
    remembers: list[str]  # the names that had no stored value
    has_recording: bool
    is_only_user: bool


@dataclass(slots=True)
class Block:
    """One use of a cassette that missed, or that left calls unused."""

    place: Place
    has_missed: bool
    unused: int
    was_told_of_unused: bool
    obstacle: str = ""
    better_plan: Plan = field(default_factory=dict)
    updates: list[Update] = field(default_factory=list)
    first_miss: FirstMiss | None = None


class Merged(NamedTuple):
    """A merge has left this owner several recordings."""

    owner: Place


class Read(NamedTuple):
    """A test opened a staged file."""

    test: str
    path: str


class CarryJob(StagedJob):
    def __init__(self, only: Collection[str] | None, strict: set[Place], plans: dict[Place, Plan]) -> None:
        """`strict` are the blocks that get no answer but their recording's."""
        super().__init__(only=only)
        self.strict, self.plans = strict, plans
        self._recorders_of_test: tuple[Recorder, ...] = ()
        self.untold: list[object] = []  # kept until no test is running, since a test may have patched `open`

    def start(self, config: pytest.Config) -> None:
        super().start(config)
        current_session().parts.append(partial(_Reporting, self))

    def quote(self, error: str, node: pytest.Item | pytest.Collector) -> str:
        """An error may quote a credential that only the test's own blocks know."""
        for recorder in self._recorders_of_test:
            error = recorder.scrubber.redactor.text(error)
        return super().quote(error, node)

    def has_opened(self, recorder: Recorder) -> None:
        self._recorders_of_test += (recorder,)

    def has_read(self, path: str) -> None:
        if self.running:
            self.untold.append(Read(self.running.name, path))

    def has_ended(self, outcome: Outcome) -> None:
        self._recorders_of_test = ()
        self.pytest_unconfigure()

    def pytest_unconfigure(self) -> None:
        untold, self.untold = self.untold, []
        self.channel.tell(untold)


class _Reporting(Carrying):
    def __init__(self, job: CarryJob, recorder: Recorder) -> None:
        self._place = Place(recorder.config.path, recorder.config.test)
        super().__init__(recorder, job.plans.get(self._place, {}))
        self._job = job
        self._first_miss: Request | None = None
        job.has_opened(recorder)

    def sources(self) -> list[Player]:
        # pytest goes on to the other variants of a merge, and one of them may fit as it is.
        is_strict = self._place in self._job.strict or self.recorder.has_variants
        return [] if is_strict else super().sources()

    def replay(self, rest: Callable[[Asked], Answer | None], asked: Asked) -> Answer | None:
        def as_usual(asked: Asked) -> Answer | None:
            if (answer := rest(asked)) is None:
                self._first_miss = self._first_miss or asked.request
            return answer

        if (answer := super().replay(as_usual, asked)) or self._has_recording():
            return answer
        return self.recorder.refuse(CassetteMiss(NO_RECORDING))  # the usual miss would search the project each time

    def _has_recording(self) -> bool:
        suite = self.recorder.part(VcrSuite)
        return any(player.own for player in self.recorder.players) or bool(suite and suite.old_files)

    def conclude(
        self, rest: Callable[[BlockReport, str | None], None], report: BlockReport, failure: str | None
    ) -> None:
        try:
            rest(report, failure)
        finally:
            has_missed = bool(self.carried or self._misses())
            unused = len(self.recorder.player.unused())
            block = Block(self._place, has_missed, unused, bool(report.unused))
            if has_missed:
                self._describe(block)
            if self.recorder.has_variants:  # pytest tries each, so a miss says nothing yet
                self._job.untold.append(Merged(self._place.owner))
            elif has_missed or block.unused:
                self._job.untold.append(block)

    def _misses(self) -> list[Exception]:
        return [one for one in self.recorder.problems if isinstance(one, CassetteMiss) or one in self.objections]

    def _describe(self, block: Block) -> None:
        recorder, config = self.recorder, self.recorder.config
        if self._first_miss:
            shaping = {name: getattr(recorder.options, name) for name in ("ignore", "mask")}
            block.first_miss = FirstMiss(
                recorder.scrubber.redactor.request(self._first_miss),
                config.root,
                DEFAULT_OPTIONS.model_copy(update=shaping),
                recorder.ledger.not_remembered,
                self._has_recording(),
                config.is_only_user,
            )
        plan, added = self.review()
        if plan:
            block.better_plan = plan
        elif added or self._misses():
            redactor = recorder.scrubber.redactor  # it may have learnt a secret since the request was made
            block.obstacle = redactor.text(str(no_partner(redactor.request(added))) if added else self._obstacle())
        else:
            # A block with no recording of its own replays an earlier block's, which only that one may change.
            own = (player for player in self.sources() if config.test in player.variants)
            block.updates = [update for player in own if (update := self._update_of(player))]

    def _obstacle(self) -> str:
        problem = self._misses()[0]
        paragraphs = [" ".join(one.split()) for one in str(problem).split("\n\n")]
        said = paragraphs[0]
        edit, refused = getattr(problem, "edit", None), self.recorder.refused_requests
        edits = "; ".join(edit.lines.values()) if isinstance(edit, Edit) else ""
        if problem in self.objections:
            return " ".join(paragraphs[:2])  # a guard's second names the place
        if refused and function_in(refused[0]):
            return f"A function's result is not carried to other arguments: {describe_request(refused[0])} {edits}"
        if WebSockets in self.recorder.kinds:
            return f"What is said on a WebSocket is not carried. {said}"
        if self._place in self._job.strict and edits:
            return f"It asks something else on each run, which needs a mask: {edits}"
        return said

    def _update_of(self, player: Player) -> Update | None:
        assert player.own and player.document
        recorder, masker = self.recorder, player.masker
        pairs = {old: new for old, new in self.carried.items() if old in player.own.exchanges}
        if not pairs:
            return None
        stored = {old: self._without_secrets(pairs.get(old, old)) for old in player.own.exchanges}
        causes: dict[str, str] = {}
        for old in (old for old in pairs if stored[old].stale):
            fair = masker.comparable_with([old])
            requests = (recorder.scrubber.redactor.request(old.request), stored[old].request)
            causes = causes_between(*(fair.apply(canonical(one)) for one in requests)) | causes
        guards, own = recorder.sender.guards, player.own
        recording = replace(
            own,
            exchanges=list(stored.values()),
            remembered=recorder.scrubber.redactor.value(recorder.ledger.remembered) | own.remembered,
            allowed_aliases=sorted(guards.allowed_aliases.union(own.allowed_aliases)),
            allowed_timestamps=sorted(guards.allowed_timestamps.union(own.allowed_timestamps)),
        )
        unused, carried = ([stored[old] for old in some] for some in (player.unused(), pairs))
        return Update(player.config.path, digest_of(player.document.content), recording, unused, carried, causes)

    def _without_secrets(self, exchange: Exchange) -> Exchange:
        """A later call may have carried a credential that shows in this one, and `redact` may have grown."""
        clean = self.recorder.scrubber.again(exchange)
        if (clean.request, clean.response, clean.answered) == (exchange.request, exchange.response, exchange.answered):
            return exchange
        return with_key(replace(clean, stale=is_stale(exchange)))
