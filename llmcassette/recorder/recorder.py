"""One test's use of one cassette: it answers the route's requests, and keeps their calls for `ending`.

A recorder has no subclass. A `Kind` teaches it one kind of call, and a `Part` changes what it does for a script, a
vcrpy suite or a command.
"""

import os
import weakref
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar, cast

from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Exchange, Recording, Request, Response, WireRequest
from llmcassette.base.options import Options
from llmcassette.files.storage import read_document
from llmcassette.recorder import explanation
from llmcassette.recorder.checkpoints import Checkpoints
from llmcassette.recorder.config import BlockReport, RecorderConfig
from llmcassette.recorder.ledger import Entry, Ledger
from llmcassette.recorder.live import LiveCall
from llmcassette.recorder.own_server import OwnServer
from llmcassette.recorder.pending import FailedRun
from llmcassette.recorder.plans import Capture, Plan, Playback
from llmcassette.recorder.player import Player
from llmcassette.recorder.saving import Saver
from llmcassette.recorder.scope import Scope, Socket
from llmcassette.recorder.sender import Sender
from llmcassette.redaction.scrubber import Scrubber
from llmcassette.redaction.secrets import is_token_exchange

_MOST_EXPLAINED = 5  # explaining takes time, and a loop may miss thousands of times

Answer: TypeAlias = Playback | Capture | Socket
_Open = TypeVar("_Open", covariant=True)
_Kind = TypeVar("_Kind", bound="Kind[Any]")
_Part = TypeVar("_Part", bound="Part")
_Hook = TypeVar("_Hook", bound=Callable[..., Any])


class Kind(Generic[_Open]):
    """A kind of call, such as HTTP: how it is decoded and played. `_Open` is what a transport gets to follow one."""

    def __init__(self, recorder: "Recorder") -> None:
        self.recorder = recorder

    @staticmethod
    def is_left_alone(scope: Scope, wire: WireRequest) -> bool:
        """Whether the call is the test's own affair, and goes through unrecorded."""
        raise NotImplementedError

    @staticmethod
    def decode(wire: WireRequest, options: Options) -> Request:
        raise NotImplementedError

    def replay(self, request: Request, wire: WireRequest) -> _Open | Playback | None:
        raise NotImplementedError

    def send(self, request: Request, wire: WireRequest) -> _Open | Playback:
        raise NotImplementedError

    def explain_miss(self, request: Request, wire: WireRequest) -> CassetteError:
        return self.recorder.explain_miss(request)

    def settle(self, *, even_unfinished: bool) -> None:
        """Turn what has ended into calls."""

    def conclude(self, report: BlockReport) -> None:
        """Add to the block's report."""


class Asked(NamedTuple):
    kind: type[Kind[Any]]
    request: Request  # decoded, and not yet redacted
    wire: WireRequest


class Part:
    """A hook does nothing by default. One that takes `rest` lies around the later parts and the recorder's step."""

    def __init__(self, recorder: "Recorder") -> None:
        """So far the recorder has its config and its scrubber."""
        self.recorder = recorder

    # Where answers come from.

    def open_players(self, rest: Callable[[], list[Player]]) -> list[Player]:
        """The first holds the test's own recording. The others are asked after it."""
        return rest()

    # The stages of a request, in their order.

    def passes(self, url: str) -> bool:
        return False

    def prepare(self, wire: WireRequest) -> WireRequest | Plan:
        """The request as it is to be matched and stored, or else the plan for one that is not the cassette's."""
        return wire

    def answer(self, rest: Callable[[Asked], Answer], asked: Asked) -> Answer:
        return rest(asked)

    def replay(self, rest: Callable[[Asked], Answer | None], asked: Asked) -> Answer | None:
        return rest(asked)

    def send(self, rest: Callable[[Asked], Answer], asked: Asked) -> Answer:
        return rest(asked)

    def explain(self, miss: CassetteError, request: Request) -> CassetteError:
        return miss

    def note_refusal(self, problem: CassetteError) -> None:
        pass

    def filter_response(self, call: LiveCall, response: Response) -> Response:
        """Before it is redacted."""
        return response

    # What to do at the end.

    def stored_form(self, exchange: Exchange) -> Exchange:
        return exchange

    def complete(self, recording: Recording) -> None:
        """Add to what is about to be saved."""

    def conclude(
        self, rest: Callable[[BlockReport, str | None], None], report: BlockReport, failure: str | None
    ) -> None:
        rest(report, failure)


MakePart: TypeAlias = Callable[["Recorder"], Part]


class Recorder(Scope):
    def __init__(self, config: RecorderConfig, parts: Sequence[MakePart] = ()) -> None:
        """The first of `parts` is the outermost."""
        super().__init__(config.mode, config.options)
        self.config = config
        self.scrubber = Scrubber(self.options)
        self.tries_variants = True  # a merge may have left several recordings, and pytest then tries each
        self.saves_as_it_goes = True
        self.records_all_loopback = False
        self.parts = [make(self) for make in parts]
        self.players = self.through(lambda part: part.open_players, self._open_players)()
        self.player = self.players[0]
        self.own_server = OwnServer(list(self.player.sources.values()) if self.mode.replays else [])
        self.ledger = Ledger(self.config, self.scrubber, self.own_server)
        saves = self.mode.writes or (config.keeps and self.mode.compares)
        self.saver = Saver(self.config, self.player, self.scrubber) if saves else None
        self.failed_run: FailedRun | None = None
        self.kinds: dict[type[Kind[Any]], Kind[Any]] = {}
        self.checkpoints: Checkpoints | None = None
        self.refused_requests: list[Request] = []
        self._raised = 0
        self.process = os.getpid()
        if self.saver and self.mode.replays:
            self._prepare_to_add(self.saver.pending.earlier)

    def _open_players(self) -> list[Player]:
        # Read even to record: a damaged file is never overwritten, so it must fail before anything is paid for.
        return [Player(self.config, read_document(self.config.path) if self.mode.reads else None, self.scrubber)]

    def _prepare_to_add(self, failed_run: Recording | None) -> None:
        """In mode `missing`, new calls will stand beside old ones, and a new secret needs a number of its own."""
        if self.player.finder.has_redactions:
            self.scrubber.redactor.reserve_numbers(repr(self.player.sources))
        if failed_run:
            self.scrubber.redactor.reserve_numbers(repr(failed_run))
            if not self.player.holds_failed_run:
                self.failed_run = FailedRun(failed_run, self.player, self.sender.guards)

    def through(self, hook_of: Callable[[Part], Callable[..., Any]], last: _Hook) -> _Hook:
        """`last`, with that hook of each part around it."""
        step: Callable[..., Any] = last
        for part in reversed(self.parts):
            step = partial(hook_of(part), step)
        return cast(_Hook, step)

    def part(self, wanted: type[_Part]) -> _Part | None:
        return next((part for part in self.parts if isinstance(part, wanted)), None)

    def kind(self, wanted: type[_Kind]) -> _Kind:
        if wanted not in self.kinds:
            self.kinds[wanted] = wanted(self)
        return cast(_Kind, self.kinds[wanted])

    @cached_property
    def sender(self) -> Sender:
        this = weakref.proxy(self)  # a cycle would keep all the calls in memory until the next collection
        filters = [part.filter_response for part in self.parts]
        return Sender(
            self.config, self.scrubber, self.player.masker, lambda: this.ledger.supplied(this.exchanges), filters
        )

    # What the route asks.

    def passes(self, url: str) -> bool:
        return super().passes(url) or any(part.passes(url) for part in self.parts)

    def spares_loopback(self, wire: WireRequest) -> bool:
        if self.records_all_loopback:
            return False
        if self.options.subprocesses:  # the test must reach its own server, and that server its database
            return True
        # Tests use the standard library to talk to their own servers, as in a health check.
        return wire.is_from_stdlib and not (self.mode.replays and self.player.imported_may_hold(wire))

    def is_own_server(self, wire: WireRequest) -> bool:
        with self.lock:
            return self.own_server.takes(wire)

    def learn_credentials(self, wire: WireRequest) -> None:
        with self.lock:
            self.scrubber.note(wire)

    def decode(self, kind: type[Kind[Any]], wire: WireRequest) -> Asked | Plan:
        prepared: WireRequest | Plan = wire
        for part in self.parts:
            if isinstance(prepared, WireRequest):
                prepared = part.prepare(prepared)
        return Asked(kind, kind.decode(prepared, self.options), wire) if isinstance(prepared, WireRequest) else prepared

    def answer(self, asked: Asked) -> Answer:
        with self.lock:
            self.scrubber.note(asked.wire)
            self.settle()
            return self.through(lambda part: part.answer, self._answer_by_mode)(asked)

    def _answer_by_mode(self, asked: Asked) -> Answer:
        if self.mode.replays and (replayed := self.through(lambda part: part.replay, self._replay)(asked)):
            return replayed
        if self.mode.sends:
            return self.through(lambda part: part.send, self._send)(asked)
        return self.refuse_miss(asked)

    def _replay(self, asked: Asked) -> Answer | None:
        return self.kind(asked.kind).replay(asked.request, asked.wire)

    def _send(self, asked: Asked) -> Answer:
        if self.is_trying_a_variant and not is_token_exchange(asked.request):
            return self.refuse_miss(asked)
        if self.mode.writes and self.saver:  # nothing is paid for that could not be kept
            is_fork = os.getpid() != self.process
            if problem := CassetteError(explanation.FORKED) if is_fork else self.saver.why_not_ours():
                return self.refuse(problem)
        return self.kind(asked.kind).send(asked.request, asked.wire)

    def refuse_miss(self, asked: Asked) -> Playback:
        miss = self.kind(asked.kind).explain_miss(asked.request, asked.wire)
        for part in self.parts:
            miss = part.explain(miss, asked.request)
        return self.refuse(miss)

    def explain_miss(self, request: Request) -> CassetteError:
        request = self.scrubber.redactor.request(request)
        if len(self.problems) >= _MOST_EXPLAINED:
            return explanation.brief_miss(request, self.config)
        self.refused_requests.append(request)
        return explanation.explain_miss(request, self.config, self.player, self.sender.guards, self.ledger.replayed)

    def refuse(self, problem: CassetteError) -> Playback:
        playback = super().refuse(problem)
        for part in self.parts:
            part.note_refusal(problem)
        return playback

    # The calls so far.

    def note(self, call: Entry) -> None:
        """Every call comes here, whether it is replayed, scripted or sent."""
        self.ledger.add(call)
        if isinstance(call, LiveCall):
            if self.saver and self.saves_as_it_goes and self.checkpoints is None:
                self.checkpoints = Checkpoints(self, self.saver.pending)
        elif self.mode.sends and not call.scripted and not (self.failed_run and self.failed_run.note_if_reused(call)):
            self.sender.chains.note_replayed(call)

    def settle(self, *, even_unfinished: bool = False) -> None:
        if self.mode.sends:
            self.problems += self.sender.settle(even_unfinished=even_unfinished)
        for kind in self.kinds.values():
            kind.settle(even_unfinished=even_unfinished)

    def exchanges(self, of_trial: object = None) -> list[Exchange]:
        """The exchanges so far, in the order of their requests, as replay would give them."""
        with self.lock:
            self.settle()
            return list(map(self.exchange_of, self.ledger.made(of_trial, as_played=True)))

    def exchange_of(self, call: Entry) -> Exchange:
        return call if isinstance(call, Exchange) else call.exchange or self.sender.snapshot(call)

    def remember(self, name: str, make: Callable[[], Any]) -> Any:
        with self.lock:
            stored = self.player.remembered(name) if self.mode.replays or self.mode.compares else []
            if self.failed_run and name in self.failed_run.recording.remembered:
                stored.append(self.failed_run.recording.remembered[name])
            return self.ledger.remember(name, make, stored)

    def note_rate(self, name: str, passed: int, n: int, calls_before: int) -> None:
        with self.lock:
            self.ledger.note_rate(name, passed, n, calls_before)

    def recording(self, stopped_by: str | None = None) -> Recording:
        """What would be saved now."""
        sources = self.player.used_sources()
        if self.failed_run and self.failed_run.reused:
            sources.append(self.failed_run.recording)
        recording = self.ledger.recording(self.stored_form, self.sender.guards, sources)
        recording.masks = self.player.own.masks if self.player.own else []
        if stopped_by:
            recording.stopped_early = explanation.stopped_early(stopped_by, len(recording.exchanges))
        for part in self.parts:
            part.complete(recording)
        return recording

    def stored_form(self, call: Entry) -> Exchange:
        exchange = self.ledger.without_secrets(call)
        if self.options.mask and isinstance(call, LiveCall):
            exchange = self.player.values.as_stored(exchange)
        for part in self.parts:
            exchange = part.stored_form(exchange)
        return exchange

    # The end.

    @property
    def has_variants(self) -> bool:
        return self.mode.replays and len(self.player.variants) > 1

    @property
    def is_trying_a_variant(self) -> bool:
        """Mode `missing` pays for nothing and saves nothing until it knows that no other variant fits better."""
        attempt = self.config.attempt
        return self.tries_variants and self.has_variants and attempt.is_in_body and not attempt.is_last

    def unraised_problem(self) -> CassetteError | None:
        """The first refusal that has not failed the test yet. The later ones are counted in a note."""
        with self.lock:
            self.settle()
            fresh, self._raised = self.problems[self._raised :], len(self.problems)
        if len(fresh) > 1:
            fresh[0].add_note(explanation.more_refusals(fresh[1:]))
        return fresh[0] if fresh else None

    def raise_drift_so_far(self) -> None:
        """For a block that outlasts its test's body, so that the drift is the test's failure."""
        __tracebackhide__ = True
        if self.mode.compares and not self.config.confirms:
            from llmcassette.recorder import verify  # replay does without the code that compares

            verify.raise_drift(verify.compared(self.player, self.live(), self.config), self.config)

    def live(self) -> Recording:
        """What mode `verify` compares."""
        return Recording([one for one in self.exchanges() if not one.scripted], rates=self.ledger.rates)

    def close(self) -> None:
        """Lets go of all but the calls, which `cassette.calls` still reads."""
        if self.saver:  # or each of the tests that share a file would keep its own version in memory
            self.player, self.saver = Player(self.config, None, self.scrubber), None
            self.players, self.failed_run = [self.player], None
        self.kinds, self.checkpoints, self.ledger.in_stored_order = {}, None, None
