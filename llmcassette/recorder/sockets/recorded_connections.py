"""The recorded connections that a test may replay, and which of them are in use."""

from dataclasses import replace
from typing import Any

from llmcassette.base.exchange import Exchange, Recording, Request, Response, WireRequest
from llmcassette.base.options import Options
from llmcassette.matching.client_frames import with_frames
from llmcassette.matching.connections import connections_in
from llmcassette.matching.finder import Finder
from llmcassette.recorder.player import Player
from llmcassette.recorder.sockets.conversation import Conversation
from llmcassette.redaction.scrubber import Scrubber


class RecordedConnections:
    def __init__(self, player: Player, options: Options, scrubber: Scrubber) -> None:
        self.player = player
        self._options, self._scrubber = options, scrubber
        self._finders = player.finders()
        self._masks = [mask for recording in player.sources.values() for mask in recording.masks]
        self._variant_of = {
            Conversation(finder.pool.exchanges[places.start : places.stop], places, finder.masker): variant
            for variant, finder in self._finders.items()
            for places in connections_in(finder.pool.exchanges)
        }
        self.conversations = list(self._variant_of)

    def opened_by(self, request: Request, wire: WireRequest) -> list[Conversation]:
        """The recordings whose handshake matches. Those with exactly this URL come first."""
        asked = with_frames(request, [])
        alike = [one for one in self.conversations if self._is_same(one.handshake, asked, wire)]
        return sorted(alike, key=lambda one: one.handshake.url != request.url)

    def frame_matches(self, request: Request, wire: WireRequest, recorded: Any, sent: Any) -> bool:
        """`request` is the handshake, which has been matched already."""
        stored = with_frames(self._scrubber.redactor.request(request), [recorded])
        content = ascii(sent).encode()  # the finder only looks in it for redactions
        return self._is_same(stored, with_frames(request, [sent]), replace(wire, content=content))

    def _is_same(self, stored: Request, asked: Request, wire: WireRequest) -> bool:
        recording = Recording([Exchange(stored, Response(101))], masks=self._masks)
        finder = Finder([recording], self._options, self._scrubber, has_redactions=self.player.finder.has_redactions)
        return finder.take(asked, wire) is not None

    def _used_beside(self, conversation: Conversation) -> set[int]:
        return self._finders[self._variant_of[conversation]].pool.used

    def is_taken(self, conversation: Conversation) -> bool:
        return conversation.places.start in self._used_beside(conversation)

    def take(self, conversation: Conversation) -> None:
        self._used_beside(conversation).update(conversation.places)
        self.player.prefer(self._variant_of[conversation])
        if not self.player.own:
            self.player.borrowed_from.add(self.player.owners[conversation.places.start])

    def put_back(self, conversation: Conversation) -> None:
        self._used_beside(conversation).difference_update(conversation.places)
