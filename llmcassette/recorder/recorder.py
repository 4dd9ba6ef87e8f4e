"""One test's use of one cassette: it replays and sends for the route, and decides what is kept at the end."""

import copy
import os
import re
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import replace
from functools import cached_property, partial
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from llmcassette import providers
from llmcassette.base.clock import frozen_time
from llmcassette.base.errors import CassetteDrift, CassetteError
from llmcassette.base.exchange import Exchange, RecordedRate, Recording, Request, Response, WireRequest
from llmcassette.base.project import way_back
from llmcassette.files.storage import read_document
from llmcassette.guards.guards import content_of
from llmcassette.matching.canonical import with_key
from llmcassette.recorder import checkpoints, explanation
from llmcassette.recorder.config import RecorderConfig, Report
from llmcassette.recorder.live import LiveCall
from llmcassette.recorder.own_server import OwnServer
from llmcassette.recorder.pending import Pending
from llmcassette.recorder.plans import Capture, Playback, made_up_token, playback_of
from llmcassette.recorder.player import Player
from llmcassette.recorder.remembered import storable
from llmcassette.recorder.saving import Saver
from llmcassette.recorder.scope import Scope, Socket
from llmcassette.recorder.sender import Sender
from llmcassette.redaction.scrubber import Scrubber
from llmcassette.redaction.secrets import REDACTION_PREFIX, is_token_exchange

if TYPE_CHECKING:
    from llmcassette.recorder.sockets.block_sockets import BlockSockets

_MOST_EXPLAINED = 5  # explaining takes time, and a loop may miss thousands of times

# Set to a new object for each trial of a sample, so that concurrent trials do not see each other's calls.
trial: ContextVar[object] = ContextVar("llmcassette_trial", default=None)


class Script(Protocol):
    """The made-up answers of one recorder. They are among its `exchanges`, and never saved, compared or judged."""

    def answer(self, request: Request, wire: WireRequest) -> Playback | Capture | None: ...

    def explain(self, miss: CassetteError, request: Request) -> CassetteError:
        """`miss`, with what the script has to do with it."""

    def unused(self) -> CassetteError | None: ...


class _Checkpoint(NamedTuple):
    stored: dict[Exchange, Exchange]  # the calls in the `.new` file, in its order, each with its stored form
    labels: tuple[int, ...]  # changes when more than the calls does


class Recorder(Scope):
    def __init__(self, config: RecorderConfig) -> None:
        super().__init__(config.mode, config.options)
        self.config = config
        self.steps: Script | None = None  # set by the block
        self._raised = 0
        self._is_finishing = False
        self._process = os.getpid()
        self._scrubber = self._new_scrubber()
        self._player = self._new_player()
        self._keeps = config.keeps and self.mode.compares
        self._saver = Saver(config, self._player, self._scrubber) if self.mode.writes or self._keeps else None
        self._calls: list[Exchange | LiveCall] = []
        self._trials: list[object] = []  # the trial that made each call
        self._remembered: dict[str, Any] = {}
        self._not_remembered: list[str] = []
        self._refused_requests: list[Request] = []
        self._rates: dict[str, RecordedRate] = {}
        self._own_server = OwnServer(list(self._player.sources.values()) if self.mode.replays else [])
        self._reused: set[Exchange] = set()
        self._checkpoint = _Checkpoint({}, ())
        self._sockets: BlockSockets | None = None
        if self.mode.replays and self.mode.sends and self._player.finder.has_redactions:
            self._scrubber.redactor.reserve_numbers(repr(self._player.sources))
        # Mode `missing` does not pay again for what a failed run got.
        self._failed_run = self._saver.pending.earlier if self._saver and self.mode.replays else None
        self._reusable = self._player.reusable(self._failed_run, self._is_unfit_turn) if self._failed_run else None
        self._from_failed_run = set(self._reusable.pool.exchanges if self._reusable else ())
        if self._failed_run:
            self._scrubber.redactor.reserve_numbers(repr(self._failed_run))

    def _new_scrubber(self) -> Scrubber:
        return Scrubber(self.options)

    def _new_player(self) -> Player:
        # Read even to record: a damaged file is never overwritten, so it must fail before anything is paid for.
        return Player(self.config, read_document(self.config.path) if self.mode.reads else None, self._scrubber)

    @property
    def may_need_another_run(self) -> bool:
        if (
            self.mode.replays
            and self.mode.sends
            and any(one.response.turn for one in (*self._player.finder.pool.exchanges, *self._from_failed_run))
        ):
            return True
        return (self.mode.compares and self.config.confirms) or self._has_variants

    @property
    def has_own_recording(self) -> bool:
        return bool(self._player.own)

    @property
    def _has_variants(self) -> bool:
        """Whether a merge left several recordings that this test could replay."""
        return self.mode.replays and len(self._player.variants) > 1

    @property
    def _is_trying_a_variant(self) -> bool:
        """Mode `missing` pays for nothing and saves nothing until it knows that no other variant fits better."""
        attempt = self.config.attempt
        return self._has_variants and attempt.is_in_body and not attempt.is_last

    @cached_property
    def _sender(self) -> Sender:
        recorder = weakref.proxy(self)  # a cycle would keep all the calls in memory until the next collection
        return Sender(self.config, self._scrubber, self._player.masker, lambda: recorder._supplied_values())

    def _supplied_values(self) -> Iterator[Any]:
        yield [*self._remembered.values(), frozen_time()]
        # A time in a scripted answer is written anew on each run, so it excuses none in a request that is recorded.
        yield from map(content_of, self.unscripted_exchanges())

    def spares_loopback(self, wire: WireRequest) -> bool:
        if self.options.subprocesses:  # the test must reach its own server, and that server its database
            return True
        # Tests use the standard library to talk to their own servers, as in a health check.
        return wire.is_from_stdlib and not (self.mode.replays and self._player.imported_may_hold(wire))

    def is_own_server(self, wire: WireRequest) -> bool:
        with self._lock:
            return self._own_server.takes(wire)

    def overhear(self, wire: WireRequest) -> None:
        with self._lock:
            self._scrubber.note(wire)

    def deciding(self, wire: WireRequest) -> AbstractContextManager[object]:
        with self._lock:
            self._scrubber.note(wire)
            self._settle()
        return self._lock

    def script(self, request: Request, wire: WireRequest) -> Playback | Capture | None:
        return self.steps.answer(request, wire) if self.steps else None

    def note_scripted(self, request: Request, response: Response) -> Exchange:
        self._note(exchange := Exchange(self._scrubber.redactor.request(request), response, scripted=True))
        return exchange

    def replay_of_last_sent(self, wire: WireRequest) -> Callable[[], Playback]:
        """For an application that is to get a copy of the live answer, once that has come in whole."""
        call = self._calls[-1]
        assert isinstance(call, LiveCall)

        def playback() -> Playback:
            with self.deciding(wire):
                return playback_of(self._scrubber.as_replayed(self._exchange_of(call)), wire, lambda: None, pace=0)

        return playback

    def replay(self, request: Request, wire: WireRequest) -> Playback | None:
        if self.mode.sends and is_token_exchange(request):  # the calls that go live need a real token
            return None
        exchange = self._player.find(request, wire)
        if exchange is None:
            # A token that was cached while recording has no recording, and replay needs no real one.
            return made_up_token(f"{REDACTION_PREFIX}0__") if is_token_exchange(request) else self._reuse(request, wire)
        self._note(exchange)
        if self.mode.sends and (link := self._sender.chains.follows_live_call(request)):
            return self._refuse_broken_chain(request, link)
        return self._playback(exchange, wire)

    def _playback(self, exchange: Exchange, wire: WireRequest) -> Playback:
        played = self._scrubber.as_replayed(exchange)
        return playback_of(played, wire, partial(self._read_too_far, exchange), self.options.pace)

    def _reuse(self, request: Request, wire: WireRequest) -> Playback | None:
        if not self._reusable or (number := self._reusable.take(request, wire)) is None:
            return None
        exchange = self._reusable.pool.exchanges[number]
        if providers.named_models(exchange.request) != providers.named_models(request):  # `ignore` may hide an upgrade
            return None
        if self._names_an_alias(exchange):
            return None
        self._note(exchange)
        return self._playback(exchange, wire)

    def _names_an_alias(self, exchange: Exchange) -> bool:
        guards = self._sender.guards  # a run in mode `verify` had none
        return bool(guards.unpinned_model(exchange.request) or guards.after_response(exchange))

    def _is_unfit_turn(self, exchange: Exchange) -> bool:
        """A connection may turn out not to fit, and only pytest can then start again. A mask could hide its model."""
        may_reuse = self.config.attempt.is_in_body and not self._player.masker
        return bool(exchange.response.turn) and (not may_reuse or self._names_an_alias(exchange))

    def send(self, request: Request, wire: WireRequest) -> Playback | Capture:
        if self._is_trying_a_variant and not is_token_exchange(request):
            return self.refuse(explanation.brief_miss(self._scrubber.redactor.request(request), self.config))
        call = self._why_unsavable() or self._sender.start(request, wire)
        if isinstance(call, CassetteError):
            return self.refuse(call)
        self._note(call)
        return call.capture

    def _why_unsavable(self) -> CassetteError | None:
        """Nothing is paid for that could not be kept."""
        if not self.mode.writes or not self._saver:
            return None
        return CassetteError(explanation.FORKED) if os.getpid() != self._process else self._saver.why_not_ours()

    def _block_sockets(self) -> "BlockSockets":
        from llmcassette.recorder.sockets.block_sockets import BlockSockets  # most tests open none

        if self._sockets is None:
            self._sockets = BlockSockets(self, self.config, self._player, self._scrubber, self._note, self._reusable)
        return self._sockets

    def open_socket(self, request: Request, wire: WireRequest) -> Socket | Playback:
        may_replay = self.mode.replays and not (self.mode.sends and self.config.attempt.records_sockets)
        if may_replay and (plan := self._block_sockets().replay(request, wire)):
            return plan
        if not self.mode.sends or self._is_trying_a_variant:
            return self.refuse(self._block_sockets().explain_miss(request, wire))
        return self._send_socket(request, wire)

    def _send_socket(self, request: Request, wire: WireRequest) -> Socket | Playback:
        if problem := self._why_unsavable():
            return self.refuse(problem)
        return self._block_sockets().send(request, wire, self._sender)

    def explain_miss(self, request: Request) -> CassetteError:
        miss = self._explain(self._scrubber.redactor.request(request))
        return self.steps.explain(miss, request) if self.steps else miss

    def _explain(self, request: Request) -> CassetteError:
        if len(self.problems) >= _MOST_EXPLAINED:
            return explanation.brief_miss(request, self.config)
        self._refused_requests.append(request)
        replayed = [call for call in self._calls if isinstance(call, Exchange) and not call.scripted]
        return explanation.explain_miss(request, self.config, self._player, self._sender.guards, replayed)

    def _note(self, call: Exchange | LiveCall) -> None:
        self._calls.append(call)
        self._trials.append(trial.get())
        self._own_server.note_call(call if isinstance(call, LiveCall) else call.request)
        if isinstance(call, Exchange) and call in self._from_failed_run:
            self._reused.add(call)
        elif self.mode.sends and isinstance(call, Exchange) and not call.scripted:
            self._sender.chains.note_replayed(call)
        if self._saves_as_it_goes and isinstance(call, LiveCall) and not self._is_finishing:
            checkpoints.add(self._save_so_far)

    @property
    def _saves_as_it_goes(self) -> bool:
        return self._saver is not None

    def _save_so_far(self) -> None:
        """On the thread of `checkpoints`."""
        if not self._saver or not self._lock.acquire(timeout=0.2):  # its holder may be waiting to fork
            return
        try:
            write = self._next_checkpoint(self._saver.pending)
        except Exception as error:  # from a hook of the user's, which would else have raised in the test
            self.problems.append(CassetteError(f"A response could not be prepared for the cassette: {error!r}"))
            return
        finally:
            self._lock.release()
        if write:
            try:
                write()
            except (CassetteError, OSError):  # the save at the block's end reports it
                self._checkpoint = _Checkpoint({}, ())

    def _next_checkpoint(self, pending: Pending) -> Callable[[], None] | None:
        """What is left to do without the lock, if the `.new` file lacks anything."""
        self._settle()
        ended = {one: call for call in self._kept() if (one := call if isinstance(call, Exchange) else call.exchange)}
        guards = self._sender.guards
        labels = (self._scrubber.redactor.credentials_known, len(self._remembered), len(guards.allowed_aliases))
        last = self._checkpoint
        added = [exchange for exchange in ended if exchange not in last.stored]
        only_grew = labels == last.labels and last.stored.keys() <= ended.keys()
        if (only_grew and not added) or not self._has_paid():
            return None
        if only_grew and not self._sockets:
            before = next(reversed(last.stored.values()))
            last.stored.update({exchange: self._stored_form(ended[exchange]) for exchange in added})
            return partial(self._append_checkpoint, pending, [last.stored[one] for one in added], before)
        self._checkpoint = _Checkpoint({exchange: self._stored_form(call) for exchange, call in ended.items()}, labels)
        recording = replace(self._recording(), stopped_early=explanation.KILLED, concurrent=self.config.is_worker)
        return partial(pending.write, recording)

    def _append_checkpoint(self, pending: Pending, exchanges: list[Exchange], before: Exchange) -> None:
        if not pending.append(exchanges, before):
            self._checkpoint = _Checkpoint({}, ())
            self._save_so_far()

    def _has_paid(self) -> bool:
        return any(isinstance(call, LiveCall) and call.exchange and call.exchange.response.ok for call in self._kept())

    def _read_too_far(self, exchange: Exchange) -> None:
        self.problems.append(problem := explanation.read_too_far(exchange.request, self.config))
        raise problem

    def _refuse_broken_chain(self, request: Request, link: str) -> Playback:
        redactor = self._scrubber.redactor
        return self.refuse(explanation.broken_chain(redactor.request(request), redactor.text(link), self.config))

    def _settle(self, *, even_unfinished: bool = False) -> None:
        if self.mode.sends:
            self.problems += self._sender.settle(even_unfinished=even_unfinished)
        if self._sockets:
            self._sockets.settle(even_unfinished=even_unfinished)

    def remember(self, name: str, make: Callable[[], Any]) -> Any:
        with self._lock:
            if name not in self._remembered:
                stored = self._player.remembered(name) if self.mode.replays or self.mode.compares else []
                if not stored and self._failed_run and name in self._failed_run.remembered:
                    stored = [self._failed_run.remembered[name]]
                if not stored and not self.mode.sends:
                    self._not_remembered.append(name)
                self._remembered[name] = stored[0] if stored else storable(name, make())
            return copy.deepcopy(self._remembered[name])

    def note_rate(self, name: str, passed: int, n: int, calls_before: int) -> None:
        """The calls that were made since there were `calls_before` are the samples of this rate."""
        with self._lock:
            names = (name if number == 1 else f"{name} {number}" for number in count(1))
            free = next(one for one in names if one not in self._rates)
            first = sum(not _is_scripted(call) for call in self._made()[:calls_before]) + 1
            self._rates[free] = RecordedRate(passed=passed, n=n, first=first, last=len(self._kept()))

    def exchanges(self, of_trial: object = None) -> list[Exchange]:
        """The exchanges so far, in the order of their requests, as replay would give them."""
        with self._lock:
            self._settle()
            return list(map(self._exchange_of, self._made(of_trial)))

    def unscripted_exchanges(self) -> list[Exchange]:
        return [exchange for exchange in self.exchanges() if not exchange.scripted]

    def _exchange_of(self, call: Exchange | LiveCall) -> Exchange:
        return call if isinstance(call, Exchange) else call.exchange or self._sender.snapshot(call)

    def _kept(self) -> list[Exchange | LiveCall]:
        """The calls that belong in a recording."""
        return [call for call in self._made() if not _is_scripted(call)]

    def _made(self, of_trial: object = None) -> list[Exchange | LiveCall]:
        keep_retries = self.options.keep_retries
        return [
            call
            for call, maker in zip(self._calls, self._trials, strict=True)
            if of_trial is None or maker is None or maker is of_trial
            if isinstance(call, Exchange) or not (call.is_refused or (call.was_overcome and not keep_retries))
            if isinstance(call, Exchange) or not self._own_server.has(call.request)
        ]

    def unraised_problem(self) -> CassetteError | None:
        """The first refusal that has not failed the test yet. The later ones are counted in a note."""
        with self._lock:
            self._settle()
            fresh, self._raised = self.problems[self._raised :], len(self.problems)
        if len(fresh) > 1:
            fresh[0].add_note(explanation.more_refusals(fresh[1:]))
        return fresh[0] if fresh else None

    def finish(self, failure: str | None) -> tuple[Report, CassetteError | None]:
        """Save what should be saved. `failure` names what went wrong in the test; the result, what went wrong here."""
        with self._lock:
            self._is_finishing = True
        checkpoints.remove(self._save_so_far)
        with self._lock:
            self._settle(even_unfinished=True)
            problem = self.unraised_problem()
            failure = type(self.problems[0]).__name__ if self.problems else failure
            replayed = [call for call in self._calls if isinstance(call, Exchange) and not call.scripted]
            sent = [call.exchange for call in self._calls if isinstance(call, LiveCall) and call.exchange]
            sent = [exchange for exchange in sent if not self._own_server.has(exchange.request)]
            report = Report(self.config, replayed, sent, self._player.borrowed_from, ended_well=failure is None)
            report.refused, report.refused_requests = len(self.problems), self._refused_requests
            report.reused, report.scrubber = len(self._reused), self._scrubber
            report.has_outdated_socket = bool(self.mode.sends and self._sockets and self._sockets.has_missed)
            report.not_remembered, report.scripted = self._not_remembered, sum(map(_is_scripted, self._calls))
            if self._has_variants:
                report.variants, report.fitting_variant = len(self._player.variants), self._player.fitting_variant
            try:
                # A forked child holds only an old copy of the calls. Saving is left to its parent.
                if os.getpid() == self._process:
                    unused = self.steps.unused() if self.steps and failure is None else None
                    report.ended_well = report.ended_well and not unused
                    self._conclude(report, type(unused).__name__ if unused else failure)
                    problem = problem or unused
            except CassetteError as error:
                report.ended_well = False
                if problem:
                    problem.add_note(f"Also: {error}")
                problem = problem or error
            finally:
                if self._saver and os.getpid() == self._process:
                    self._saver.close()
            self.config.in_turn.note_ended(self.mode, ended_well=report.ended_well)
            if self._saver:  # or each of the tests that share a file would keep its own version in memory
                self._player, self._saver = Player(self.config, None, self._scrubber), None
            self._sockets, self._checkpoint = None, _Checkpoint({}, ())
            return report, problem

    def raise_drift_so_far(self) -> None:
        """For a block that outlasts its test's body, so that the drift is the test's failure."""
        __tracebackhide__ = True
        if self.mode.compares and not self.config.confirms:
            from llmcassette.recorder import verify

            verify.raise_drift(verify.compared(self._player, self._live_so_far(), self.config), self.config)

    def _live_so_far(self) -> Recording:
        return Recording(self.unscripted_exchanges(), rates=self._rates)

    def _conclude(self, report: Report, failure: str | None) -> None:
        if self._saver:
            self._save(self._saver, report, failure)
        if self.mode.compares and (failure is None or self.config.confirms):
            from llmcassette.recorder import verify  # replay does without the code that compares

            verify.conclude(self._player, self._live_so_far(), report)
        elif failure is None and not self.mode.sends and not report.variants:
            self._judge_unused(report)

    def _save(self, saver: Saver, report: Report, failure: str | None) -> None:
        if self._is_trying_a_variant and not (failure is None and report.fitting_variant):
            return
        report.warnings += self._sender.warnings.values() if self.mode.writes else ()
        if self.mode.writes and failure is None and (len(self._calls) > report.scripted or self._remembered):
            saver.save(self._recording(), report)
        elif self._has_paid():
            has_finished = failure in (None, CassetteDrift.__name__)
            saver.save_for_review(self._recording(stopped_by=None if has_finished else failure), report)

    def _judge_unused(self, report: Report) -> None:
        if self.options.on_unused != "ignore" and (unused := self._player.unused()):
            report.unused = len(unused)
            if self.options.on_unused == "fail":
                raise CassetteError(explanation.unused(unused, self.config))
            report.warnings.append(explanation.unused(unused, self.config))

    def _recording(self, stopped_by: str | None = None) -> Recording:
        redactor, guards = self._scrubber.redactor, self._sender.guards
        recording = Recording(remembered=redactor.value(self._remembered), rates=self._rates)
        ended = [call for call in self._kept() if isinstance(call, Exchange) or call.exchange]
        calls = self._sockets.together(ended) if self._sockets else ended
        # With `repeat`, one recording may have served many times.
        recording.exchanges = list(map(self._stored_form, dict.fromkeys(calls)))
        sent = [call.request for call in self._calls if isinstance(call, LiveCall)]
        recording.own_server = list(map(redactor.text, self._own_server.routes(sent)))
        aliases, timestamps = set(guards.allowed_aliases), set(guards.allowed_timestamps)
        for source in [
            *self._player.used_sources(),
            *([self._failed_run] if self._failed_run and self._reused else []),
        ]:
            aliases.update(source.allowed_aliases)
            timestamps.update(source.allowed_timestamps)
            recording.imported_from = recording.imported_from or source.imported_from
        recording.allowed_aliases, recording.allowed_timestamps = sorted(aliases), sorted(timestamps)
        recording.project = way_back(self.config.root, self.config.path)
        own_options = self.config.own_options
        recording.ignore = list(own_options.ignore)
        recording.mask = [redactor.text(_spelled(one)) for one in own_options.mask]
        recording.masks = self._player.own.masks if self._player.own else []
        if self.options.varies:
            from llmcassette.comparison.varies import that_apply

            recording.varies = that_apply(self.options.varies, recording.exchanges)
        if stopped_by:
            recording.stopped_early = explanation.stopped_early(stopped_by, len(recording.exchanges))
        return recording

    def _stored_form(self, call: Exchange | LiveCall) -> Exchange:
        """Without the secrets that have become known since the call was made."""
        exchange = self._exchange_of(call)
        is_clean = isinstance(call, LiveCall) and call.credentials_known == self._scrubber.redactor.credentials_known
        return exchange if is_clean else with_key(self._scrubber.again(exchange))


def _spelled(mask: str | re.Pattern[str]) -> str:
    """As in `pyproject.toml`, where a pattern's flags stand inside it."""
    if isinstance(mask, str):
        return mask
    flags = "".join(letter for letter in "aimsx" if mask.flags & getattr(re, letter.upper()))
    return f"re:(?{flags}){mask.pattern}" if flags else f"re:{mask.pattern}"


def _is_scripted(call: Exchange | LiveCall) -> bool:
    return isinstance(call, Exchange) and call.scripted
