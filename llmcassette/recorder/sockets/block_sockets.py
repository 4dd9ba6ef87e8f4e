"""The WebSockets that one block has opened: starts each as live or replayed, and ends them with the block."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Exchange, Request, WireRequest
from llmcassette.base.placeholder import placeholder_error
from llmcassette.recorder.config import RecorderConfig
from llmcassette.recorder.live import LiveCall
from llmcassette.recorder.plans import Playback, playback_of
from llmcassette.recorder.player import Player
from llmcassette.recorder.scope import Scope
from llmcassette.recorder.sender import Sender
from llmcassette.recorder.sockets import misses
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
    ) -> None:
        self._scope, self._config, self._player, self._scrubber, self._note = scope, config, player, scrubber, note
        self._live: list[LiveSocket] = []
        self._replayed: list[ReplayedSocket] = []

    @cached_property
    def _recorded(self) -> RecordedConnections:
        return RecordedConnections(self._player, self._config.options, self._scrubber)

    @property
    def has_missed(self) -> bool:
        return any(socket.has_missed for socket in self._replayed)

    def replay(self, request: Request, wire: WireRequest) -> ReplayedSocket | Playback | None:
        recorded = self._recorded
        alike = sorted(recorded.opened_by(request, wire), key=recorded.is_taken)
        if not alike or (recorded.is_taken(alike[0]) and not self._config.options.repeat):
            return None
        if (first := alike[0].turns[0]).response.status != 101:
            recorded.take(alike[0])
            self._note(first)
            return playback_of(first, wire, lambda: None, pace=0)
        accepted = [one for one in alike if one.turns[0].response.status == 101]
        socket = ReplayedSocket(
            self._scope, request, wire, accepted, recorded, self._replayed, self._config, self._scrubber, self._note
        )
        self._replayed.append(socket)
        return socket

    def send(self, request: Request, wire: WireRequest, sender: Sender) -> LiveSocket | Playback:
        problem = placeholder_error(wire.url, wire.headers.values())
        if problem := problem or sender.objection(self._scrubber.redactor.request(request)):
            return self._scope.refuse(problem)
        self._live.append(LiveSocket(self._scope, request, wire, sender, self._scrubber, self._note))
        return self._live[-1]

    def explain_miss(self, request: Request, wire: WireRequest) -> CassetteError:
        recorded, redacted = self._recorded, self._scrubber.redactor.request(request)
        if self._player.document is None:
            return self._scope.explain_miss(request)
        used_up = len(recorded.opened_by(request, wire))
        return misses.unknown_connection(redacted, recorded.conversations, used_up, self._player.masker, self._config)

    def settle(self, *, even_unfinished: bool) -> None:
        for live in self._live:
            live.settle()
        for socket in (*self._live, *self._replayed) if even_unfinished else ():
            socket.end()

    def together(self, calls: Iterable[Exchange | LiveCall]) -> Iterator[Exchange | LiveCall]:
        """`calls` as they are stored: all the turns of a connection stand where its first one does."""
        turns_with: dict[Exchange | LiveCall, list[Exchange] | list[LiveCall]] = {}
        for live in self._live:
            turns_with |= dict.fromkeys(live.calls, live.calls)
        for replayed in self._replayed:
            turns_with |= dict.fromkeys(replayed.calls, replayed.conversation.turns)
        for call in calls:
            yield from turns_with.get(call, [call])
