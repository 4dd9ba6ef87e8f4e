"""The part of a recorder that sends the old model's calls to another, or reuses an earlier upgrade's answers."""

from collections.abc import Callable, Container
from dataclasses import dataclass, field, replace
from functools import partial

from llmcassette import providers
from llmcassette.base.errors import CassetteConfigError, CassetteError, CassetteMiss
from llmcassette.base.exchange import CALLERS_DOING, Exchange, Recording, Request
from llmcassette.base.websockets import WEBSOCKET
from llmcassette.commands.upgrade.order import (
    LEFT_EARLIER_ANSWERS,
    REJECTIONS,
    Cause,
    Tried,
    cause_in_answers,
    cause_of_refusal,
    is_answer,
)
from llmcassette.commands.upgrade.swapping import Swap
from llmcassette.comparison.changes import Kind, Pair
from llmcassette.comparison.comparing import compare
from llmcassette.files.storage import pending_path, read_document
from llmcassette.matching.canonical import is_stale, with_key
from llmcassette.recorder.config import BlockReport, RecorderConfig
from llmcassette.recorder.http import Http
from llmcassette.recorder.live import LiveCall
from llmcassette.recorder.plans import Capture, Playback
from llmcassette.recorder.player import Player
from llmcassette.recorder.recorder import Answer, Asked, Part, Recorder
from llmcassette.recorder.session import Session
from llmcassette.recorder.sockets.live import LiveSocket
from llmcassette.redaction.secrets import is_token_exchange
from llmcassette.vcr.recorder import VcrSuite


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
        session.parts.append(partial(_Swapping, self))


class _ReadingRejections(Capture):
    """An application may raise on the status alone, but it is the body that says which parameter was rejected."""

    def __init__(self, playback: Callable[[], Playback]) -> None:
        super().__init__()
        self._playback = playback

    def begin(self, status: int, headers: dict[str, str], undone: Container[str]) -> None:
        super().begin(status, headers, undone)
        if status in REJECTIONS:
            self.instead = self.instead or self._playback


class _Swapping(Part):
    """The recorder's mode is `missing`, so all other calls replay."""

    def __init__(self, trial: Trial, recorder: Recorder) -> None:
        super().__init__(recorder)
        self._trial = trial
        self._is_reusing = False
        self._swapped: list[LiveCall] = []
        self._swapped_sockets: list[LiveSocket] = []
        recorder.tries_variants = False  # of a test's variants, the one that fits is compared with
        recorder.saves_as_it_goes = trial.is_first_run
        trial.redactions.append(recorder.scrubber.redactor.text)

    def open_players(self, rest: Callable[[], list[Player]]) -> list[Player]:
        """With an earlier upgrade's answers it replays those, under the name that the application asks for."""
        if suite := self.recorder.part(VcrSuite):
            if any(file.interactions for file in suite.old_files):
                raise CassetteConfigError(
                    "These tests use vcrpy's cassettes. Run `llmcassette migrate` before an upgrade."
                )
            suite.old_files = []
        players = rest()
        cassette = self._cassette = players[0]
        swap, recorded = self._trial.swap, cassette.own.exchanges if cassette.own else []
        earlier = earlier_recording(self.recorder.config, swap, recorded) if self._trial.is_first_run else None
        if earlier is None:
            return players
        self._is_reusing = True
        # The application may call the new model by its own name too, say as a judge.
        as_asked = [renamed(one, swap.back) for one in earlier.exchanges if swap.back.applies_to(one.request)]
        keys = {one.key for one in earlier.exchanges}
        not_reached = [one for one in recorded if one.key not in keys and not self._needs_new_answer(one.request)]
        # It must find nothing else, such as the old model's answers to the test's other blocks.
        config, waiting = self.recorder.config, read_document(pending_path(self.recorder.config.path))
        player = Player(cassette.config, waiting and waiting.only([config.test]), self.recorder.scrubber)
        player.variants = {config.test: replace(earlier, exchanges=as_asked + earlier.exchanges + not_reached)}
        player.holds_failed_run = True
        return [player]

    def _needs_new_answer(self, request: Request) -> bool:
        # A live call can only use a file or a conversation that the server really has.
        return self._trial.swap.applies_to(request) or providers.is_resource(request)

    def _is_for_old_model(self, asked: Asked) -> bool:
        if asked.kind is Http:
            return self._trial.swap.applies_to(asked.request)
        # A frame may name the model only later, and then the recording has to tell.
        recorded = (one.request for source in self._cassette.sources.values() for one in source.exchanges)
        alike = (one for one in recorded if one.method == WEBSOCKET and _address(one) == _address(asked.request))
        return any(map(self._trial.swap.applies_to, [asked.request, *alike]))

    def replay(self, rest: Callable[[Asked], Answer | None], asked: Asked) -> Answer | None:
        is_live = self._trial.model and not self._is_reusing
        if is_live and (self._needs_new_answer(asked.request) or self._is_for_old_model(asked)):
            return None
        return rest(asked)

    def send(self, rest: Callable[[Asked], Answer], asked: Asked) -> Answer:
        recorder, swap, model = self.recorder, self._trial.swap, self._trial.model
        if model is None and not is_token_exchange(asked.request):
            return recorder.refuse_miss(asked)
        if not self._is_for_old_model(asked):
            return rest(asked)
        try:
            swapped = self._for_new_model(asked) if model == swap.new else asked
        except CassetteError as problem:
            return recorder.refuse(problem)
        answer = rest(swapped)
        rewritten = None if swapped is asked else swapped.wire
        if isinstance(answer, LiveSocket):
            self._swapped_sockets.append(answer)
            if rewritten:
                answer.handshake.rewritten, answer.rewrite = rewritten, swap.in_frame
        elif isinstance(answer, Capture) and isinstance(call := recorder.ledger.calls[-1], LiveCall):
            self._swapped.append(call)
            call.capture = _ReadingRejections(recorder.kind(Http).replay_of_last_sent(asked.wire))
            call.capture.rewritten = answer.rewritten or rewritten
            return call.capture
        return answer

    def _for_new_model(self, asked: Asked) -> Asked:
        swap = self._trial.swap
        wire = swap.on_wire(asked.wire) if asked.kind is Http else swap.on_handshake(asked.wire)
        self.recorder.scrubber.note(wire)
        if not isinstance(swapped := self.recorder.decode(asked.kind, wire), Asked):
            raise CassetteConfigError("The suite's vcr_config ignores the calls to the new model, so nothing was sent.")
        return swapped

    def conclude(
        self, rest: Callable[[BlockReport, str | None], None], report: BlockReport, failure: str | None
    ) -> None:
        saver = self.recorder.saver
        assert saver
        trial = self._trial
        if trial.model is None:
            return
        live = self.recorder.recording(stopped_by=failure)
        recorded = self._baseline(live)
        kept = set(self.recorder.ledger.kept())
        swapped = self._swapped + [turn for socket in self._swapped_sockets for turn in socket.calls]
        reused = [
            one
            for one in self.recorder.ledger.kept()
            if isinstance(one, Exchange) and trial.swap.applies_to(one.request)
        ]
        asked = [renamed(one, trial.swap) for one in reused]
        asked += [one.exchange for one in swapped if one.exchange and one in kept]
        tried = Tried(
            trial.test,
            self.recorder.config.test,
            self.recorder.config.path,
            self._compared(recorded, live),
            before=[one for one in recorded.exchanges if trial.swap.applies_to(one.request)],
            after=asked,
            cause=self._refusal() or cause_in_answers(asked, recorded.exchanges, trial.model),
            reused=len(reused),
        )

        def save() -> None:
            # A recording of nothing but errors is worth keeping only if the test is about them.
            if any(is_answer(one.response) for one in asked) or (asked and not failure and not tried.cause):
                saver.save_for_review(live, report)
                tried.is_saved = True

        trial.on_tried(tried, save)

    def stored_form(self, exchange: Exchange) -> Exchange:
        return renamed(exchange, self._trial.swap) if self._is_reusing else exchange

    def _refusal(self) -> Cause | None:
        if not self.recorder.problems:
            return None
        if self._is_reusing and isinstance(self.recorder.problems[0], CassetteMiss):
            return LEFT_EARLIER_ANSWERS
        return cause_of_refusal(self.recorder.problems[0])

    def _baseline(self, live: Recording) -> Recording:
        back = self._trial.swap.back.in_request
        return self._cassette.baseline_for([replace(one, request=back(one.request)) for one in live.exchanges])

    def _compared(self, recorded: Recording, live: Recording) -> list[Pair]:
        """The recording is compared under the model that was asked, so that equal requests pair up as in `verify`."""
        swap = Swap(self._trial.swap.old, self._trial.model or "")
        as_asked = [replace(one, request=swap.in_request(one.request)) for one in recorded.exchanges]
        varies = recorded.varies | self.recorder.options.varies
        pairs = compare(replace(recorded, exchanges=as_asked), live, self._cassette.masker, varies, _is_model_call)
        for pair in pairs:
            pair.changes = [change for change in pair.changes if change.kind in (Kind.BEHAVIOUR, Kind.WORDING)]
            pair.old = pair.old and replace(pair.old, exchange=recorded.exchanges[pair.old.number - 1])
        return pairs if self._cassette.own else [pair for pair in pairs if pair.new]


def _address(handshake: Request) -> object:
    return providers.socket_at(handshake.url), dict(providers.named_models(handshake)).get("url")


def _is_model_call(exchange: Exchange) -> bool:
    return providers.as_model_call(exchange.request) is not None


def earlier_recording(config: RecorderConfig, swap: Swap, recorded: list[Exchange]) -> Recording | None:
    """The calls there that can be used again. `recorded` are the test's calls in its cassette."""
    document = read_document(pending_path(config.path))
    earlier = document and document.recording(config.test)
    if not earlier or any(swap.applies_to(one.request) for one in earlier.exchanges):  # no upgrade wrote that
        return None
    usable = [one for one in earlier.exchanges if is_answer(one.response) and not is_stale(one)]
    if not earlier.stopped_early:
        usable = [one for one in usable if one.response.ending in (None, *CALLERS_DOING)]
    elif _has_chain(recorded):
        return None
    else:  # a live call cannot take over in the middle of a stream or of a WebSocket's conversation
        usable = [one for one in usable if not (one.response.ending or one.response.turn)]
    return replace(earlier, exchanges=usable) if any(swap.back.applies_to(one.request) for one in usable) else None


def _has_chain(exchanges: list[Exchange]) -> bool:
    """Whether a call builds on what the server kept of another. A live call cannot follow a replayed one then."""
    requests = repr([one.request for one in exchanges])
    return any(
        providers.conversation_of(one.request) or any(name in requests for name in providers.issued_ids(one))
        for one in exchanges
    )


def renamed(exchange: Exchange, swap: Swap) -> Exchange:
    if not swap.applies_to(exchange.request):
        return exchange
    return with_key(replace(exchange, request=swap.in_request(exchange.request)))
