"""WebSockets, and gRPC's streams of requests, as a kind of call: each is live or replayed, and ends with its block."""

from collections.abc import Iterator
from functools import cached_property
from urllib.parse import urlsplit

from llmcassette import providers
from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Exchange, Request, WireRequest
from llmcassette.base.options import Options
from llmcassette.base.urls import host_and_port, is_this_machine
from llmcassette.matching.decoding import decode_handshake
from llmcassette.providers.model_calls import is_model_method
from llmcassette.recorder.config import BlockReport
from llmcassette.recorder.ledger import Entry
from llmcassette.recorder.live import LiveCall
from llmcassette.recorder.plans import Playback, playback_of
from llmcassette.recorder.recorder import Kind, Recorder
from llmcassette.recorder.scope import Scope, Socket
from llmcassette.recorder.sockets import misses
from llmcassette.recorder.sockets.conversation import Conversation, RecordedConnections
from llmcassette.recorder.sockets.live import LiveSocket
from llmcassette.recorder.sockets.replayed import ReplayedSocket


class WebSockets(Kind[Socket]):
    """A playback answers a handshake that opens no connection."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__(recorder)
        recorder.ledger.in_stored_order = self._together
        self._live: list[LiveSocket] = []
        self._unsettled: list[LiveSocket] = []
        self._replayed: list[ReplayedSocket] = []
        self._holders: dict[Conversation, ReplayedSocket] = {}

    @staticmethod
    def is_left_alone(scope: Scope, wire: WireRequest) -> bool:
        """One on this machine is the test's own, unless it is a model's."""
        is_a_models = providers.socket_at(wire.url) is not None or is_model_method(urlsplit(wire.url).path)
        return is_this_machine(host_and_port(wire.url)[0]) and not is_a_models

    @staticmethod
    def decode(wire: WireRequest, options: Options) -> Request:
        return decode_handshake(wire, options.match_headers)

    @cached_property
    def _recorded(self) -> RecordedConnections:
        recorder = self.recorder
        failed_run = recorder.failed_run.finder if recorder.failed_run else None
        return RecordedConnections(recorder.player, recorder.options, recorder.scrubber, failed_run)

    def replay(self, request: Request, wire: WireRequest) -> Socket | Playback | None:
        recorder = self.recorder
        if recorder.mode.sends and recorder.config.attempt.records_sockets:
            return None
        if (alike := self._recorded.opened_by(request, wire)) is None:
            return None
        chosen = alike.first_free()
        if chosen is None and recorder.options.repeat:
            chosen = next(filter(self._recorded.is_taken, alike.conversations), None)
        if chosen is None:
            return None
        if (first := chosen.turns[0]).response.status != 101:
            self._recorded.take(chosen)
            recorder.note(first)
            return playback_of(recorder.scrubber.as_replayed(first), wire, lambda: None, pace=0)
        self._replayed.append(ReplayedSocket(recorder, request, wire, chosen, alike, self._recorded, self._holders))
        return self._replayed[-1]

    def send(self, request: Request, wire: WireRequest) -> Socket | Playback:
        if isinstance(admitted := self.recorder.sender.admit(request, wire), CassetteError):
            return self.recorder.refuse(admitted)
        live = LiveSocket(self.recorder, request, wire, admitted.capture)
        self._live.append(live)
        self._unsettled.append(live)
        return live

    def explain_miss(self, request: Request, wire: WireRequest) -> CassetteError:
        recorder = self.recorder
        if recorder.player.document is None:
            return recorder.explain_miss(request)
        alike, redacted = self._recorded.opened_by(request, wire), recorder.scrubber.redactor.request(request)
        used_up = len(alike.conversations) if alike else 0
        conversations = self._recorded.conversations
        return misses.unknown_connection(redacted, conversations, used_up, recorder.player.masker, recorder.config)

    def settle(self, *, even_unfinished: bool) -> None:
        for live in self._unsettled:
            live.settle()
        self._unsettled = [live for live in self._unsettled if not live.is_settled]
        if even_unfinished:
            for socket in (*self._live, *self._replayed):
                socket.end()

    def conclude(self, report: BlockReport) -> None:
        report.has_outdated_socket = self.recorder.mode.sends and any(socket.has_missed for socket in self._replayed)

    def _together(self, calls: list[Entry]) -> Iterator[Entry]:
        """All the turns of a connection stand where its first one does."""
        sockets: list[LiveSocket | ReplayedSocket] = [*self._live, *self._replayed]
        socket_of = {call: socket for socket in sockets for call in socket.calls}
        for one in dict.fromkeys(socket_of.get(call, call) for call in calls):
            yield from [one] if isinstance(one, Exchange | LiveCall) else one.to_store()
