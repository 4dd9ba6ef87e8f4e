"""The recorder of a test that is marked `vcr`."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from llmcassette.base.errors import CassetteConfigError, CassetteError, CassetteMiss
from llmcassette.base.exchange import Exchange, Recording, Request, Response, WireRequest
from llmcassette.base.modes import Mode
from llmcassette.base.options import Options
from llmcassette.base.text import printable
from llmcassette.base.urls import host_and_port
from llmcassette.base.websocket_frames import TEXT, Frame
from llmcassette.comparison.misses import describe_request
from llmcassette.files.storage import read_document
from llmcassette.guards.guards import aliases_in
from llmcassette.matching.canonical import with_key
from llmcassette.recorder.config import RecorderConfig, Report
from llmcassette.recorder.live import LiveCall
from llmcassette.recorder.plans import Capture, Plan, Playback, Step, playback_of
from llmcassette.recorder.player import Player
from llmcassette.recorder.recorder import Recorder
from llmcassette.recorder.route import let_through, route
from llmcassette.recorder.scope import Socket
from llmcassette.recorder.session import current_session
from llmcassette.recorder.sockets.live import LiveSocket
from llmcassette.redaction.scrubber import Scrubber
from llmcassette.vcr import nested
from llmcassette.vcr.filters import Filters
from llmcassette.vcr.old_files import OldFile, is_another_request, our_path, stored_form
from llmcassette.vcr.settings import Settings

NO_ANSWER = Response(None, ending="connect_error", error="The vcrpy cassette has no recording of this request.")


@dataclass(slots=True)
class VcrTest:
    settings: Settings
    paths: list[Path]  # its own cassette, and then those that its marks add
    has_own_name: bool  # no other test uses its own cassette
    is_inner: bool = False  # a further `llm_cassette` in the test, which takes only the suite's filters
    only_adds: bool = False  # `new_episodes`: it records what misses, and renews or drops nothing
    publish: Callable[[list[Report]], None] = field(default=lambda reports: None)


class Played(NamedTuple):
    file: OldFile
    place: int | None  # None for a request that the file could not answer
    exchange: Exchange


class _FilteringScrubber(Scrubber):
    def __init__(self, options: Options, filters: Filters, problems: list[CassetteError]) -> None:
        super().__init__(options)
        self.unwanted: set[int] = set()  # the ids of the requests whose response a hook dropped
        self.sent_as: dict[int, WireRequest] = {}  # by the same ids, for a filter that reads the request
        self._filters = filters
        self._problems = problems

    def response(self, response: Response, request: Request, sent_headers: Mapping[str, str]) -> Response:
        wire = self.sent_as.get(id(request)) or WireRequest(request.method, request.url, dict(sent_headers))
        filtered = self._filters.response(response, wire)
        too_late = self._filters.learned_too_late(response, wire)
        if too_late and id(request) not in self.unwanted:
            self._problems.append(
                CassetteConfigError(
                    f"This call was not stored. Its request holds the value of {printable(too_late[0])}, which "
                    "filter_sensitive_data reads from the response. Give the value itself, or read it from the request."
                )
            )
        if filtered is None or too_late:
            self.unwanted.add(id(request))
        sent_headers = self._filters.hidden(sent_headers, wire)  # or an echo of a hidden value would not be seen
        return super().response(filtered or replace(response, body=None), request, sent_headers)


class _VcrPlayer(Player):
    """It asks the cassettes that the marks add after the test's own."""

    def __init__(self, config: RecorderConfig, path: Path | None, scrubber: Scrubber, *, only_adds: bool) -> None:
        config = replace(config, mode=Mode.REPLAY) if only_adds else config  # so that stale calls replay
        super().__init__(config, read_document(path) if path else None, scrubber)
        self.config = config
        self.others: list[_VcrPlayer] = []

    def find(self, request: Request, wire: WireRequest) -> Exchange | None:
        found = super().find(request, wire)
        return found or next(filter(None, (other.find(request, wire) for other in self.others)), None)


class VcrRecorder(Recorder):
    _player: _VcrPlayer
    _scrubber: _FilteringScrubber

    def __init__(self, test: VcrTest, config: RecorderConfig) -> None:
        self.test = test = (
            replace(test, paths=[config.path], has_own_name=config.is_only_user) if test.is_inner else test
        )
        self.filters = Filters(test.settings)
        self.old_files = self._old_files() if config.mode.replays and not test.is_inner else []
        self.played: list[Played] = []
        self.asked_with: dict[Exchange, Any] = {}  # the request, in vcrpy's shape, that each recording answered
        self._filtered: tuple[WireRequest, Any] | None = None
        self._has_unfiltered_frame = False
        self._outer_cassette = nested.open_cassette()
        super().__init__(replace(config, is_only_user=test.has_own_name))
        if own := self._player.own:  # what the old cassette used and kept stays so when the test is recorded again
            headers = {name for one in own.exchanges for name in one.response.headers} - {"set-cookie"}
            more = Options(allow_aliases=tuple(own.allowed_aliases), keep_headers=tuple(sorted(headers)))
            self.options = self._scrubber.options = self.options.overridden_by(more)
            self.config = replace(self.config, options=self.options)

    def _old_files(self) -> list[OldFile]:
        return [file for path in self.test.paths if (file := OldFile.at(path, self.test.settings))]

    def _readable(self, path: Path) -> Path | None:
        """Where the recordings of `path` are, if a player is to read them."""
        return None if any(file.path == path for file in self.old_files) else our_path(path)

    def _new_scrubber(self) -> Scrubber:
        return _FilteringScrubber(self.options, self.filters, self.problems)

    def _new_player(self) -> Player:
        own, *others = (
            _VcrPlayer(
                replace(self.config, path=our_path(path)),
                self._readable(path) if self.mode.reads else None,
                self._scrubber,
                only_adds=self.test.only_adds,
            )
            for path in self.test.paths
        )
        own.others = others
        return own

    def stored_exchanges(self) -> list[Exchange]:
        """Those in our format that this test can replay, whether it has yet or not."""
        players = [self._player, *self._player.others] if self.mode.replays else []
        return [exchange for player in players for exchange in player.finder.pool.exchanges]

    def without_secrets(self, text: str) -> str:
        """For a report: also without the credentials that the test's requests carried, and what its suite hides."""
        wire = self._filtered[0] if self._filtered else None
        return self._scrubber.redactor.text(self.filters.hidden(text, wire) if wire else text)

    def passes(self, url: str) -> bool:
        return super().passes(url) or self.test.settings.ignores(host_and_port(url)[0])

    def spares_loopback(self, wire: WireRequest) -> bool:
        return self.test.is_inner and super().spares_loopback(wire)

    def request_in(self, wire: WireRequest) -> Request | Plan:
        if part := nested.what_vcrpy_does(wire, self._outer_cassette):
            self.overhear(wire)
            # What vcrpy sends is judged as if the test had no mark, so `--llm-offline` holds.
            return Step.LET_THROUGH if part == "answers" else route(current_session().outside_blocks, wire)
        asked = self._in_vcr_shape(wire)
        return let_through(self, wire) if asked is None else super().request_in(self.filters.wire(asked, wire))

    def handshake_in(self, wire: WireRequest) -> Request | Playback | Step:
        asked = self._in_vcr_shape(wire)
        return let_through(self, wire) if asked is None else super().handshake_in(self.filters.wire(asked, wire))

    def open_socket(self, request: Request, wire: WireRequest) -> Socket | Playback:
        return self._filtering(super().open_socket(request, wire), wire)

    def _send_socket(self, request: Request, wire: WireRequest) -> Socket | Playback:
        return self._refusal_to_store() or self._filtering(super()._send_socket(request, wire), wire)

    def _filtering(self, plan: Socket | Playback, wire: WireRequest) -> Socket | Playback:
        if isinstance(plan, Socket):
            plan.hide = partial(self._filtered_frame, self.filters.sent_frame, wire)
            plan.restore = lambda frame: frame._replace(data=self.filters.restored(frame.data, wire))
        if isinstance(plan, LiveSocket):
            plan.hide_received = partial(self._filtered_frame, self.filters.received_frame, wire)
        return plan

    def _filtered_frame(self, through_hooks: Callable[..., bytes | None], wire: WireRequest, frame: Frame) -> Frame:
        if frame.opcode == TEXT and frame.data:
            with suppress(Exception):  # a hook is written for HTTP
                if filtered := through_hooks(frame.data, wire):
                    return frame._replace(data=filtered)
            self._has_unfiltered_frame = True  # a conversation cannot do without one of its frames
        return frame._replace(data=self.filters.hidden(frame.data, wire))

    def _in_vcr_shape(self, wire: WireRequest) -> Any:
        """Kept for the next step of the route, since a hook may count its calls."""
        with self._lock:
            if self._filtered is None or self._filtered[0] is not wire:
                self._filtered = (wire, self.filters.request(wire))
            return self._filtered[1]

    def replay(self, request: Request, wire: WireRequest) -> Playback | None:
        asked = self._in_vcr_shape(wire)
        calls_before = len(self._calls)
        playback = self._replay_old(request, wire) or super().replay(request, wire)
        if playback is None and self.old_files and not self.mode.sends:
            # Under vcrpy this was an exception that the test might expect or swallow, so it alone fails nothing.
            exchange = with_key(Exchange(self._scrubber.redactor.request(request), NO_ANSWER))
            self.played.append(Played(self.old_files[0], None, exchange))
            told = replace(NO_ANSWER, error=self._miss_in_old_file(exchange.request))
            return playback_of(replace(exchange, response=told), wire, lambda: None, self.options.pace)
        if playback:
            self.asked_with.update({call: asked for call in self._calls[calls_before:] if isinstance(call, Exchange)})
            playback.headers = self.filters.restored(playback.headers, wire)
            playback.chunks = self.filters.restored(playback.chunks, wire)
        return playback

    def _replay_old(self, request: Request, wire: WireRequest) -> Playback | None:
        for file in self.old_files:
            if (place := file.take(self._in_vcr_shape(wire))) is not None:
                interaction = file.interactions[place]
                old = stored_form(interaction, self.options, self._scrubber.redactor)
                today = self._scrubber.redactor.request(request)
                exchange = with_key(Exchange(today, old.response, recorded=old.recorded))
                if is_another_request(old, today, self._player.masker):
                    exchange.stale, exchange.answered = True, old.request
                if exchange.stale and self.mode.sends and not self.test.only_adds:
                    return None
                self.played.append(Played(file, place, exchange))
                self._note(exchange)
                # The test gets all that vcrpy would have given it, and not only what we would store.
                whole = replace(exchange, response=interaction.response)
                return playback_of(whole, wire, partial(self._read_too_far, exchange), self.options.pace)
        return None

    def send(self, request: Request, wire: WireRequest) -> Playback | Capture:
        plan = self._refusal_to_store() or super().send(request, wire)
        if isinstance(plan, Capture):
            self._scrubber.sent_as[id(self._calls[-1].request)] = wire
        return plan

    def _refusal_to_store(self) -> Playback | None:
        if self.test.settings.may_store or not self.mode.writes:
            return None
        return self.refuse(CassetteError(f"Nothing was sent. {', '.join(self.test.settings.not_honoured())}."))

    def unraised_problem(self) -> CassetteError | None:
        problem = super().unraised_problem()
        if isinstance(problem, CassetteMiss) and self._would_record_under_pytest_vcr():
            problem.add_note(
                "pytest-vcr would have recorded this test, since its default mode is `once`. Here recording never "
                "starts by itself. Run pytest --vcr-record=once, or set record_mode in vcr_config."
            )
        return problem

    def _would_record_under_pytest_vcr(self) -> bool:
        has_no_mode = not self.test.settings.get("record_mode")  # pytest-recording always sets one
        return has_no_mode and not (self.test.is_inner or self.old_files or self.config.path.exists())

    def _made(self, of_trial: object = None) -> list[Exchange | LiveCall]:
        return [call for call in super()._made(of_trial) if id(call.request) not in self._scrubber.unwanted]

    def _conclude(self, report: Report, failure: str | None) -> None:
        # `prune` must hear of the cassettes that the marks add, or it would take their recordings for unused.
        self.test.publish(
            [Report(one.config, [], [], one.borrowed_from, ended_well=True) for one in self._player.others]
        )
        if self._has_unfiltered_frame and report.sent and self.mode.writes:
            report.warnings.append(
                "A before_record hook failed on a frame of a WebSocket, or dropped it, so it is stored as it came. "
                "Hide values in such a frame with filter_sensitive_data or redact."
            )
        if report.sent or not self.test.only_adds:
            super()._conclude(report, failure)

    def _miss_in_old_file(self, request: Request) -> str:
        where, rules = self.config.shown(self.old_files[0].path), ", ".join(self.test.settings.match_on)
        return printable(f"{where} has no recording of {describe_request(request)}, matched on {rules}.")

    def _recording(self, stopped_by: str | None = None) -> Recording:
        recording = super()._recording(stopped_by)
        if self.test.only_adds:
            recording.exchanges += self._player.unused()
        replayed = [one.exchange for one in self.played]
        recording.allowed_aliases = sorted({*recording.allowed_aliases, *aliases_in(replayed)})
        return recording
