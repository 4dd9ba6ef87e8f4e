"""The WebSockets that one block has opened: starts each as live or replayed, and ends them with the block."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Exchange, Request, WireRequest
from llmcassette.matching.finder import Finder
from llmcassette.recorder.config import RecorderConfig
from llmcassette.recorder.live import LiveCall
from llmcassette.recorder.plans import Playback, playback_of
from llmcassette.recorder.player import Player
from llmcassette.recorder.scope import Scope
from llmcassette.recorder.sender import Sender
from llmcassette.recorder.sockets import misses
from llmcassette.recorder.sockets.conversation import Conversation
from llmcassette.recorder.sockets.live import LiveSocket
from llmcassette.recorder.sockets.recorded_connections import RecordedConnections
from llmcassette.recorder.sockets.replayed import ReplayedSocket
from llmcassette.redaction.scrubber import Scrubber


class BlockSockets:
    def __init__(
        self,
        scope: Scope,
        config: RecorderConfig,
        player: Player,
        scrubber: Scrubber,
        note: Callable[[Exchange | LiveCall], None],
        failed_run: Finder | None,
    ) -> None:
        self._failed_run = failed_run
        self._scope, self._config, self._player, self._scrubber, self._note = scope, config, player, scrubber, note
        self._live: list[LiveSocket] = []
        self._unsettled: list[LiveSocket] = []
        self._replayed: list[ReplayedSocket] = []
        self._holders: dict[Conversation, ReplayedSocket] = {}

    @cached_property
    def _recorded(self) -> RecordedConnections:
        return RecordedConnections(self._player, self._config.options, self._scrubber, self._failed_run)

    @property
    def has_missed(self) -> bool:
        return any(socket.has_missed for socket in self._replayed)

    def replay(self, request: Request, wire: WireRequest) -> ReplayedSocket | Playback | None:
        recorded = self._recorded
        if (alike := recorded.opened_by(request, wire)) is None:
            return None
        chosen = alike.first_free()
        if chosen is None and self._config.options.repeat:
            chosen = next(filter(recorded.is_taken, alike.conversations), None)
        if chosen is None:
            return None
        if (first := chosen.turns[0]).response.status != 101:
            recorded.take(chosen)
            self._note(first)
            return playback_of(self._scrubber.as_replayed(first), wire, lambda: None, pace=0)
        socket = ReplayedSocket(
            self._scope, request, wire, chosen, alike, recorded, self._holders, self._config, self._scrubber, self._note
        )
        self._replayed.append(socket)
        return socket

    def send(self, request: Request, wire: WireRequest, sender: Sender) -> LiveSocket | Playback:
        if isinstance(admitted := sender.admit(request, wire), CassetteError):
            return self._scope.refuse(admitted)
        live = LiveSocket(self._scope, request, wire, admitted.capture, sender, self._scrubber, self._note)
        self._live.append(live)
        self._unsettled.append(live)
        return live

    def explain_miss(self, request: Request, wire: WireRequest) -> CassetteError:
        recorded, redacted = self._recorded, self._scrubber.redactor.request(request)
        if self._player.document is None:
            return self._scope.explain_miss(request)
        alike = recorded.opened_by(request, wire)
        used_up = len(alike.conversations) if alike else 0
        return misses.unknown_connection(redacted, recorded.conversations, used_up, self._player.masker, self._config)

    def settle(self, *, even_unfinished: bool) -> None:
        for live in self._unsettled:
            live.settle()
        self._unsettled = [live for live in self._unsettled if not live.is_settled]
        for socket in (*self._live, *self._replayed) if even_unfinished else ():
            socket.end()

    def together(self, calls: Iterable[Exchange | LiveCall]) -> Iterator[Exchange | LiveCall]:
        """`calls` as they are stored: all the turns of a connection stand where its first one does."""
        sockets: list[LiveSocket | ReplayedSocket] = [*self._live, *self._replayed]
        socket_of = {call: socket for socket in sockets for call in socket.calls}
        for one in dict.fromkeys(socket_of.get(call, call) for call in calls):
            yield from [one] if isinstance(one, Exchange | LiveCall) else one.to_store()
