"""The recorded connections that a test may replay, and which of them are in use."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from llmcassette.base.exchange import Exchange, Recording, Request, Response, WireRequest
from llmcassette.base.options import Options
from llmcassette.matching.canonical import request_key
from llmcassette.matching.finder import Finder
from llmcassette.matching.frames import Audio, connections_in, with_frames
from llmcassette.matching.masks import Masker
from llmcassette.recorder.player import Player
from llmcassette.recorder.sockets.conversation import Conversation
from llmcassette.redaction.scrubber import Scrubber

_FAILED_RUN = "the failed run"  # stands beside the ids of the variants


class Alike:
    """The recorded connections that one handshake matches. A test may open thousands, so none is searched for."""

    def __init__(self, conversations: list[Conversation], is_taken: Callable[[Conversation], bool], masker: Masker):
        self.conversations = conversations
        self.accepted = [one for one in conversations if one.turns[0].response.status == 101]
        self.taken_before = 0  # all the conversations before this index are in use
        self._is_taken, self._masker = is_taken, masker
        self._by_opening: dict[int, dict[str, list[Conversation]]] = {}  # by the number of frames, and their key

    def first_free(self) -> Conversation | None:
        while self.taken_before < len(self.conversations):
            if not self._is_taken(conversation := self.conversations[self.taken_before]):
                return conversation
            self.taken_before += 1
        return None

    def likeliest_first(self, sent: list[Any]) -> Iterator[Conversation]:
        """The accepted connections, starting with those in which the client began with `sent`."""
        frames = [frame for frame in sent if not isinstance(frame, Audio)]
        if len(frames) == len(sent):
            yield from sorted(self._openings(len(frames)).get(self._key(frames), ()), key=self._is_taken)
        yield from sorted(self.accepted, key=self._is_taken)

    def _openings(self, length: int) -> dict[str, list[Conversation]]:
        if length not in self._by_opening:
            self._by_opening[length] = defaultdict(list)
            for one in self.accepted:
                self._by_opening[length][self._key([frame.value for frame in one.expected[:length]])].append(one)
        return self._by_opening[length]

    def _key(self, frames: list[Any]) -> str:
        return self._masker.request_key(with_frames(self.accepted[0].handshake, frames))


class RecordedConnections:
    def __init__(self, player: Player, options: Options, scrubber: Scrubber, failed_run: Finder | None) -> None:
        """`failed_run` has what an earlier run paid for. It serves where the cassette does not."""
        self.player = player
        self._options, self._scrubber = options, scrubber
        self._variants = player.finders()
        self._finders = self._variants | ({_FAILED_RUN: failed_run} if failed_run else {})
        self._has_redactions = any(finder.has_redactions for finder in self._finders.values())
        self._masks = [mask for recording in player.sources.values() for mask in recording.masks]
        self._variant_of = {
            Conversation(finder.pool.exchanges[places.start : places.stop], places, finder.masker, scrubber): variant
            for variant, finder in self._finders.items()
            for places in connections_in(finder.pool.exchanges)
        }
        self.conversations = list(self._variant_of)
        self._handshake_keys = {one: request_key(one.handshake) for one in self.conversations}
        self._opened: dict[str, Alike] = {}

    def opened_by(self, request: Request, wire: WireRequest) -> Alike | None:
        """The recordings whose handshake matches. Those with exactly this URL come first."""
        if (name := repr(asked := with_frames(request, []))) not in self._opened:
            distinct = {key: one.handshake for one, key in self._handshake_keys.items()}
            fitting = {key for key, handshake in distinct.items() if self._is_same(handshake, asked, wire)}
            found = [one for one, key in self._handshake_keys.items() if key in fitting]
            if not found:
                return None
            found.sort(key=lambda one: one.handshake.url != request.url)
            self._opened[name] = Alike(found, self.is_unavailable, self.player.masker)
        return self._opened[name]

    def frame_matches(self, request: Request, wire: WireRequest, recorded: Any, sent: Any) -> bool:
        """`request` is the handshake, which has been matched already."""
        stored = with_frames(self._scrubber.redactor.request(request), [recorded])
        content = ascii(sent).encode()  # the finder only looks in it for redactions
        return self._is_same(stored, with_frames(request, [sent]), replace(wire, content=content))

    def _is_same(self, stored: Request, asked: Request, wire: WireRequest) -> bool:
        recording = Recording([Exchange(stored, Response(101))], masks=self._masks)
        finder = Finder([recording], self._options, self._scrubber, has_redactions=self._has_redactions)
        return finder.take(asked, wire) is not None

    def _used_beside(self, conversation: Conversation) -> set[int]:
        return self._finders[self._variant_of[conversation]].pool.used

    def is_taken(self, conversation: Conversation) -> bool:
        return conversation.places.start in self._used_beside(conversation)

    def is_unavailable(self, conversation: Conversation) -> bool:
        return self.is_taken(conversation) or self.would_mix_variants(conversation)

    def would_mix_variants(self, conversation: Conversation, leaving: Conversation | None = None) -> bool:
        """A block replays one variant, whole. `leaving` is the connection that would be put back."""
        own = self._variant_of[conversation]
        for variant, finder in self._variants.items():
            left = len(leaving.places) if leaving and self._variant_of[leaving] == variant else 0
            if own not in (variant, _FAILED_RUN) and len(finder.pool.used) > left:
                return True
        return False

    def take(self, conversation: Conversation) -> None:
        self._used_beside(conversation).update(conversation.places)
        if (variant := self._variant_of[conversation]) == _FAILED_RUN:
            return
        self.player.prefer(variant)
        if not self.player.own:
            self.player.borrowed_from.add(self.player.owners[conversation.places.start])

    def put_back(self, conversation: Conversation) -> None:
        self._used_beside(conversation).difference_update(conversation.places)
        for alike in self._opened.values():
            alike.taken_before = 0
