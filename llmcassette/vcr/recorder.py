"""The part of a recorder that serves a test which is marked `vcr`."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from llmcassette.base.errors import CassetteConfigError, CassetteError
from llmcassette.base.exchange import Exchange, Recording, Request, Response, WireRequest
from llmcassette.base.functions import function_in
from llmcassette.base.modes import Mode
from llmcassette.base.options import Options
from llmcassette.base.text import printable
from llmcassette.base.urls import host_and_port
from llmcassette.base.websockets import TEXT, Frame
from llmcassette.comparison.misses import describe_request
from llmcassette.files.storage import read_document
from llmcassette.guards.guards import aliases_in
from llmcassette.matching.canonical import with_key
from llmcassette.recorder.config import BlockReport
from llmcassette.recorder.http import Http
from llmcassette.recorder.live import LiveCall
from llmcassette.recorder.plans import Capture, Instruction, Plan, Playback
from llmcassette.recorder.player import Player
from llmcassette.recorder.recorder import Answer, Asked, Part, Recorder
from llmcassette.recorder.route import let_through, route
from llmcassette.recorder.scope import Socket
from llmcassette.recorder.session import current_session
from llmcassette.recorder.sockets.live import LiveSocket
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


class Played(NamedTuple):
    file: OldFile
    place: int | None  # None for a request that the file could not answer
    exchange: Exchange


class VcrSuite(Part):
    """A suite's filters and hooks, the cassettes that its marks add, and the files that are still in vcrpy's format."""

    def __init__(self, test: VcrTest, recorder: Recorder) -> None:
        super().__init__(recorder)
        config = recorder.config
        self.test = replace(test, paths=[config.path], has_own_name=config.is_only_user) if test.is_inner else test
        self.filters = Filters(test.settings)
        self.old_files = OldFile.all_at(test.paths, test.settings) if config.mode.replays else []
        # Which of the interactions that match a request answers it. `migrate` knows better than to take the first.
        self.choose: Callable[[OldFile, Request, Iterator[int]], int | None] = lambda _, __, places: next(places, None)
        self.played: list[Played] = []
        self.asked_with: dict[Exchange, Any] = {}  # the request, in vcrpy's shape, that each recording answered
        self._filtered: tuple[WireRequest, Any] | None = None
        self._sent_as: dict[LiveCall, WireRequest] = {}  # for a filter that reads the request
        self._has_unfiltered_frame = False
        self._outer_cassette = nested.open_cassette()
        recorder.config = replace(config, is_only_user=self.test.has_own_name)
        recorder.records_all_loopback = not test.is_inner

    def open_players(self, rest: Callable[[], list[Player]]) -> list[Player]:
        recorder, players = self.recorder, list(map(self._player_of, self.test.paths))
        if own := players[0].own:  # what the old cassette used and kept stays so when the test is recorded again
            headers = {name for one in own.exchanges for name in one.response.headers} - {"set-cookie"}
            more = Options(allow_aliases=tuple(own.allowed_aliases), keep_headers=tuple(sorted(headers)))
            recorder.options = recorder.scrubber.options = recorder.options.overridden_by(more)
            recorder.config = replace(recorder.config, options=recorder.options)
        return players

    def _player_of(self, path: Path) -> Player:
        config = replace(self.recorder.config, path=our_path(path))
        is_old = any(file.path == path for file in self.old_files)
        document = read_document(config.path) if config.mode.reads and not is_old else None
        if self.test.only_adds:  # so that stale calls replay
            config = replace(config, mode=Mode.REPLAY)
        return Player(config, document, self.recorder.scrubber)

    def without_secrets(self, text: str) -> str:
        """For a report: also without the credentials that the test's requests carried, and what its suite hides."""
        wire = self._filtered[0] if self._filtered else None
        return self.recorder.scrubber.redactor.text(self.filters.hidden(text, wire) if wire else text)

    def passes(self, url: str) -> bool:
        return self.test.settings.ignores(host_and_port(url)[0])

    def prepare(self, wire: WireRequest) -> WireRequest | Plan:
        if function_in(wire):  # vcrpy never saw one, and the suite's hooks are written for HTTP
            return replace(wire, content=self.filters.hidden(wire.content, wire))
        if deed := nested.what_vcrpy_does(wire, self._outer_cassette):
            self.recorder.learn_credentials(wire)
            # What vcrpy sends is judged as if the test had no mark, so `--llm-offline` holds.
            return Instruction.LET_THROUGH if deed == "answers" else route(current_session().outside_blocks, wire)
        filtered = self.in_vcr_shape(wire)
        return let_through(self.recorder, wire) if filtered is None else self.filters.wire(filtered, wire)

    def in_vcr_shape(self, wire: WireRequest) -> Any:
        """Kept for the next stage, since a hook may count its calls."""
        with self.recorder.lock:
            if self._filtered is None or self._filtered[0] is not wire:
                self._filtered = (wire, self.filters.request(wire))
            return self._filtered[1]

    def replay(self, rest: Callable[[Asked], Answer | None], asked: Asked) -> Answer | None:
        recorder, wire = self.recorder, asked.wire
        if asked.kind is not Http:
            answer = rest(asked)
            self._filter_frames(answer, wire)
            if isinstance(answer, Playback) and function_in(wire):
                answer.chunks = self.filters.restored(answer.chunks, wire)
            return answer
        calls_before = len(recorder.ledger.calls)
        answer = self._replay_old(asked) or rest(asked)
        if answer is None and self.old_files and not recorder.mode.sends:
            return self._miss_in_old_file(asked)
        if isinstance(answer, Playback):
            replayed = [call for call in recorder.ledger.calls[calls_before:] if isinstance(call, Exchange)]
            self.asked_with.update(dict.fromkeys(replayed, self.in_vcr_shape(wire)))
            answer.headers = self.filters.restored(answer.headers, wire)
            answer.chunks = self.filters.restored(answer.chunks, wire)
        return answer

    def _replay_old(self, asked: Asked) -> Playback | None:
        recorder = self.recorder
        for file in self.old_files:
            if (place := self.choose(file, asked.request, file.matching(self.in_vcr_shape(asked.wire)))) is not None:
                file.play_counts[place] += 1
                interaction, redactor = file.interactions[place], recorder.scrubber.redactor
                old = stored_form(interaction, recorder.options, redactor)
                today = redactor.request(asked.request)
                exchange = with_key(Exchange(today, old.response, recorded=old.recorded))
                if is_another_request(old, today, recorder.player.masker):
                    exchange.stale, exchange.answered = True, old.request
                if exchange.stale and recorder.mode.sends and not self.test.only_adds:
                    return None
                self.played.append(Played(file, place, exchange))
                recorder.note(exchange)
                # The test gets all that vcrpy would have given it, and not only what we would store.
                return recorder.kind(Http).playback(replace(exchange, response=interaction.response), asked.wire)
        return None

    def _miss_in_old_file(self, asked: Asked) -> Playback:
        """Under vcrpy this was an exception that the test might expect or swallow, so it alone fails nothing."""
        recorder, file = self.recorder, self.old_files[0]
        exchange = with_key(Exchange(recorder.scrubber.redactor.request(asked.request), NO_ANSWER))
        self.played.append(Played(file, None, exchange))
        where, rules = recorder.config.shown(file.path), ", ".join(self.test.settings.match_on)
        error = printable(f"{where} has no recording of {describe_request(exchange.request)}, matched on {rules}.")
        return recorder.kind(Http).playback(replace(exchange, response=replace(NO_ANSWER, error=error)), asked.wire)

    def send(self, rest: Callable[[Asked], Answer], asked: Asked) -> Answer:
        recorder, settings = self.recorder, self.test.settings
        if recorder.mode.writes and not settings.may_store:
            return recorder.refuse(CassetteError(f"Nothing was sent. {', '.join(settings.not_honoured())}."))
        answer = rest(asked)
        if isinstance(answer, Capture) and isinstance(call := recorder.ledger.calls[-1], LiveCall):
            self._sent_as[call] = asked.wire
        self._filter_frames(answer, asked.wire)
        return answer

    def _filter_frames(self, answer: Answer | None, wire: WireRequest) -> None:
        if isinstance(answer, Socket):
            answer.hide = partial(self._filtered_frame, self.filters.sent_frame, wire)
            answer.restore = lambda frame: frame._replace(data=self.filters.restored(frame.data, wire))
        if isinstance(answer, LiveSocket):
            answer.hide_received = partial(self._filtered_frame, self.filters.received_frame, wire)

    def _filtered_frame(self, through_hooks: Callable[..., bytes | None], wire: WireRequest, frame: Frame) -> Frame:
        if frame.opcode == TEXT and frame.data:
            with suppress(Exception):  # a hook is written for HTTP
                if filtered := through_hooks(frame.data, wire):
                    return frame._replace(data=filtered)
            self._has_unfiltered_frame = True  # a conversation cannot do without one of its frames
        return frame._replace(data=self.filters.hidden(frame.data, wire))

    def filter_response(self, call: LiveCall, response: Response) -> Response:
        wire = self._sent_as.get(call) or WireRequest(call.request.method, call.request.url, dict(call.sent_headers))
        if function_in(wire):
            return replace(response, body=self.filters.hidden(response.body, wire))
        filtered = self.filters.response(response, wire)
        too_late = self.filters.learned_too_late(response, wire)
        if too_late and not call.is_filtered_out:
            self.recorder.problems.append(
                CassetteConfigError(
                    f"This call was not stored. Its request holds the value of {printable(too_late[0])}, which "
                    "filter_sensitive_data reads from the response. Give the value itself, or read it from the request."
                )
            )
        if filtered is None or too_late:
            call.is_filtered_out = True
        call.sent_headers = self.filters.hidden(wire.headers, wire)  # or an echo of a hidden value would not be seen
        return filtered or replace(response, body=None)

    def explain(self, miss: CassetteError, request: Request) -> CassetteError:
        has_no_mode = not self.test.settings.get("record_mode")  # pytest-recording always sets one
        if has_no_mode and not (self.test.is_inner or self.old_files or self.recorder.config.path.exists()):
            miss.add_note(
                "pytest-vcr would have recorded this test, since its default mode is `once`. Here recording never "
                "starts by itself. Run pytest --vcr-record=once, or set record_mode in vcr_config."
            )
        return miss

    def complete(self, recording: Recording) -> None:
        if self.test.only_adds:
            recording.exchanges += self.recorder.player.unused()
        replayed = [one.exchange for one in self.played]
        recording.allowed_aliases = sorted({*recording.allowed_aliases, *aliases_in(replayed)})

    def conclude(
        self, rest: Callable[[BlockReport, str | None], None], report: BlockReport, failure: str | None
    ) -> None:
        # `prune` must hear of the cassettes that the marks add, or it would take their recordings for unused.
        added = self.recorder.players[1:]
        current_session().publish(
            [BlockReport(one.config, [], [], one.borrowed_from, ended_well=True) for one in added]
        )
        if self._has_unfiltered_frame and report.sent and self.recorder.mode.writes:
            report.warnings.append(
                "A before_record hook failed on a frame of a WebSocket, or dropped it, so it is stored as it came. "
                "Hide values in such a frame with filter_sensitive_data or redact."
            )
        if report.sent or not self.test.only_adds:
            rest(report, failure)
