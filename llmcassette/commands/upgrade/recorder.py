"""A recorder that sends the old model's calls to another, replays the rest, and never writes to a cassette."""

from collections.abc import Callable, Container
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from llmcassette import providers
from llmcassette.api.recorders import RecorderKind
from llmcassette.base.errors import CassetteConfigError, CassetteError, CassetteMiss
from llmcassette.base.exchange import Exchange, Recording, Request, WireRequest
from llmcassette.base.turns import WEBSOCKET
from llmcassette.commands.upgrade import causes
from llmcassette.commands.upgrade.earlier import earlier_recording, renamed
from llmcassette.commands.upgrade.job import Cause, Tried
from llmcassette.commands.upgrade.swapping import Swap
from llmcassette.comparison.changes import Kind, Pair
from llmcassette.comparison.comparing import compare
from llmcassette.files.storage import pending_path, read_document
from llmcassette.recorder.config import Report
from llmcassette.recorder.live import LiveCall
from llmcassette.recorder.plans import Capture, Plan, Playback
from llmcassette.recorder.player import Player
from llmcassette.recorder.recorder import Recorder
from llmcassette.recorder.saving import Saver
from llmcassette.recorder.scope import Socket
from llmcassette.recorder.session import Session
from llmcassette.recorder.sockets.live import LiveSocket
from llmcassette.redaction.secrets import is_token_exchange
from llmcassette.vcr.old_files import OldFile
from llmcassette.vcr.recorder import VcrRecorder


@dataclass
class Trial:
    """Shared by all the recorders of a process. The plugin sets it anew for each run of a test."""

    swap: Swap
    model: str | None = None  # where the old model's calls go. With None they replay, and no model is called.
    on_tried: Callable[[Tried, Callable[[], None]], None] = lambda tried, save: None
    test: str | None = None
    is_first_run: bool = False  # it reads and writes `.new` files. A sample must be fresh, and may be the old model's.
    redactions: list[Callable[[str], str]] = field(default_factory=list)  # each knows the secrets of one block

    def take_part_in(self, session: Session) -> None:
        session.recorder_kind = self.recorder_kind

    def recorder_kind(self, usual: RecorderKind) -> RecorderKind:
        if isinstance(usual, partial):  # a test that is marked `vcr`
            return partial(_SwappingVcr, self, *usual.args)
        return partial(_Swapping, self)


class _ReadingRejections(Capture):
    """An application may raise on the status alone, but it is the body that says which parameter was rejected."""

    def __init__(self, playback: Callable[[], Playback]) -> None:
        super().__init__()
        self._playback = playback

    def begin(self, status: int, headers: dict[str, str], undone: Container[str]) -> None:
        super().begin(status, headers, undone)
        if status in causes.REJECTIONS:
            self.instead = self.instead or self._playback


class _Swapping(Recorder):
    """Its mode is `missing`."""

    may_need_another_run = _is_trying_a_variant = False  # of a test's variants, the one that fits is compared with

    def __init__(self, trial: Trial, *arguments: Any) -> None:
        self._trial = trial
        self._is_reusing = False
        super().__init__(*arguments)
        self._swapped: list[LiveCall] = []
        self._swapped_sockets: list[LiveSocket] = []
        trial.redactions.append(self._scrubber.redactor.text)

    def _new_player(self) -> Player:
        """With an earlier upgrade's answers it replays those, under the name that the application asks for."""
        cassette = self._cassette = super()._new_player()
        swap, recorded = self._trial.swap, cassette.own.exchanges if cassette.own else []
        earlier = earlier_recording(self.config, swap, recorded) if self._trial.is_first_run else None
        if earlier is None:
            return cassette
        self._is_reusing = True
        # The application may call the new model by its own name too, say as a judge.
        as_asked = [renamed(one, swap.back) for one in earlier.exchanges if swap.back.applies_to(one.request)]
        keys = {one.key for one in earlier.exchanges}
        not_reached = [one for one in recorded if one.key not in keys and not self._needs_new_answer(one.request)]
        player = super()._new_player()
        # It must find nothing else, such as the old model's answers to the test's other blocks.
        waiting = read_document(pending_path(self.config.path))
        player.document = waiting and waiting.only([self.config.test])
        player.variants = {self.config.test: replace(earlier, exchanges=as_asked + earlier.exchanges + not_reached)}
        player.prefer(self.config.test)
        return player

    @property
    def _saves_as_it_goes(self) -> bool:
        return self._trial.is_first_run

    def _reuse(self, request: Request, wire: WireRequest) -> Playback | None:
        return None if self._is_reusing else super()._reuse(request, wire)  # the player has those answers already

    def _needs_new_answer(self, request: Request) -> bool:
        # A live call can only use a file or a conversation that the server really has.
        return self._trial.swap.applies_to(request) or providers.is_resource(request)

    def replay(self, request: Request, wire: WireRequest) -> Playback | None:
        if self._trial.model and self._needs_new_answer(request) and not self._is_reusing:
            return None
        return super().replay(request, wire)

    def send(self, request: Request, wire: WireRequest) -> Playback | Capture:
        swap, model = self._trial.swap, self._trial.model
        if model is None and not is_token_exchange(request):
            return self.refuse(self.explain_miss(request))
        if not swap.applies_to(request):
            return super().send(request, wire)
        try:
            sent = swap.on_wire(wire) if model == swap.new else wire
            swapped = _taken(self.request_in(sent))
        except CassetteError as problem:
            return self.refuse(problem)
        self._scrubber.note(sent)
        if isinstance(plan := super().send(swapped, sent), Playback):
            return plan
        call = self._calls[-1]
        assert isinstance(call, LiveCall)
        self._swapped.append(call)
        call.capture = _ReadingRejections(self.replay_of_last_sent(wire))
        call.capture.rewritten = plan.rewritten or (None if sent is wire else sent)
        return call.capture

    def _leads_to_old_model(self, handshake: Request) -> bool:
        """A frame may name the model only later, and then the recording has to tell."""
        recorded = (one.request for source in self._cassette.sources.values() for one in source.exchanges)
        alike = (one for one in recorded if one.method == WEBSOCKET and _address(one) == _address(handshake))
        return any(map(self._trial.swap.applies_to, [handshake, *alike]))

    def _send_socket(self, request: Request, wire: WireRequest) -> Socket | Playback:
        return super()._send_socket(request, wire) if self._trial.model else self.refuse(self.explain_miss(request))

    def open_socket(self, request: Request, wire: WireRequest) -> Socket | Playback:
        swap, model = self._trial.swap, self._trial.model
        if model is None or not self._leads_to_old_model(request):
            return super().open_socket(request, wire)
        if self._is_reusing and (replayed := self._block_sockets().replay(request, wire)):
            return replayed
        try:
            sent = swap.on_handshake(wire) if model == swap.new else wire
            swapped = _taken(self.handshake_in(sent))
        except CassetteError as problem:
            return self.refuse(problem)
        plan = self._send_socket(swapped, sent)
        if isinstance(plan, LiveSocket):
            self._swapped_sockets.append(plan)
            if model == swap.new:
                plan.handshake.rewritten, plan.rewrite = sent, swap.in_frame
        return plan

    def _save(self, saver: Saver, report: Report, failure: str | None) -> None:
        trial = self._trial
        if trial.model is None:
            return
        live = self._recording(stopped_by=failure)
        recorded = self._baseline(live)
        kept = set(self._kept())
        swapped = self._swapped + [turn for socket in self._swapped_sockets for turn in socket.calls]
        reused = [one for one in self._kept() if isinstance(one, Exchange) and trial.swap.applies_to(one.request)]
        asked = [renamed(one, trial.swap) for one in reused]
        asked += [one.exchange for one in swapped if one.exchange and one in kept]
        tried = Tried(
            trial.test,
            self.config.test,
            self.config.path,
            self._compared(recorded, live),
            before=[one for one in recorded.exchanges if trial.swap.applies_to(one.request)],
            after=asked,
            cause=self._refusal() or causes.of_answers(asked, recorded.exchanges, trial.model),
            reused=len(reused),
        )

        def save() -> None:
            # A recording of nothing but errors is worth keeping only if the test is about them.
            if any(causes.is_answer(one.response) for one in asked) or (asked and not failure and not tried.cause):
                saver.save_for_review(live, report)
                tried.is_saved = True

        trial.on_tried(tried, save)

    def _stored_form(self, call: Exchange | LiveCall) -> Exchange:
        stored = super()._stored_form(call)
        return renamed(stored, self._trial.swap) if self._is_reusing else stored

    def _refusal(self) -> Cause | None:
        if not self.problems:
            return None
        if self._is_reusing and isinstance(self.problems[0], CassetteMiss):
            return causes.LEFT_EARLIER_ANSWERS
        return causes.of_refusal(self.problems[0])

    def _baseline(self, live: Recording) -> Recording:
        back = self._trial.swap.back.in_request
        return self._cassette.baseline_for([replace(one, request=back(one.request)) for one in live.exchanges])

    def _compared(self, recorded: Recording, live: Recording) -> list[Pair]:
        """The recording is compared under the model that was asked, so that equal requests pair up as in `verify`."""
        swap = Swap(self._trial.swap.old, self._trial.model or "")
        as_asked = [replace(one, request=swap.in_request(one.request)) for one in recorded.exchanges]
        varies = recorded.varies | self.options.varies
        pairs = compare(replace(recorded, exchanges=as_asked), live, self._cassette.masker, varies, _is_model_call)
        for pair in pairs:
            pair.changes = [change for change in pair.changes if change.kind in (Kind.BEHAVIOUR, Kind.WORDING)]
            pair.old = pair.old and replace(pair.old, exchange=recorded.exchanges[pair.old.number - 1])
        return pairs if self._cassette.own else [pair for pair in pairs if pair.new]


class _SwappingVcr(_Swapping, VcrRecorder):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        if self._is_reusing:
            self._player.others.clear()  # the cassettes that its marks add hold the old model's answers

    def _old_files(self) -> list[OldFile]:
        if any(file.interactions for file in super()._old_files()):
            raise CassetteConfigError("These tests use vcrpy's cassettes. Run `llmcassette migrate` before an upgrade.")
        return []


def _taken(request: Request | Plan) -> Request:
    if not isinstance(request, Request):
        raise CassetteConfigError("The suite's vcr_config ignores the calls to the new model, so nothing was sent.")
    return request


def _address(handshake: Request) -> object:
    return providers.socket_at(handshake.url), dict(providers.named_models(handshake)).get("url")


def _is_model_call(exchange: Exchange) -> bool:
    return providers.as_model_call(exchange.request) is not None
