"""The recorded connections that a test may replay, which of them are in use, and how far a client has followed one."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from llmcassette import providers
from llmcassette.base.exchange import Exchange, Recording, Request, Response, WireRequest
from llmcassette.base.options import Options
from llmcassette.base.paths import leaves
from llmcassette.base.streams import Stream
from llmcassette.base.websockets import Closing, Frame, Position, Turn, in_order_of_arrival
from llmcassette.matching.canonical import canonical, request_key
from llmcassette.matching.finder import Finder
from llmcassette.matching.frames import Audio, advanced, connections_in, cuts_audio, frames_of, whole_frame, with_frames
from llmcassette.matching.masks import Masker
from llmcassette.providers.json_lookup import object_at, parse_json
from llmcassette.recorder.player import Player
from llmcassette.redaction.scrubber import Scrubber


class Reply(NamedTuple):
    """A frame of the server."""

    text: str
    media: bytes | None
    is_binary: bool
    after: Position
    turn: int  # from 0
    at: int  # its place in that turn

    def frame(self, rewrite: Callable[[str], str]) -> Frame:
        return whole_frame(rewrite(self.text), self.media, is_binary=self.is_binary)


class Expected(NamedTuple):
    """A frame of the client that is not audio."""

    value: Any
    audio_before: int
    is_cut: bool  # it ends a run of audio, as a commit does, so it must follow exactly `audio_before` bytes
    turn: int


def turn_of(exchange: Exchange) -> Turn:
    assert exchange.response.turn is not None
    return exchange.response.turn


class Conversation:
    def __init__(self, turns: list[Exchange], places: range, masker: Masker, scrubber: Scrubber) -> None:
        """`places` are those of the turns in the pool."""
        self.turns, self.places, self._scrubber = turns, places, scrubber
        self.handshake: Request = with_frames(turns[0].request, [])
        self.endpoint = providers.socket_at(self.handshake.url)
        self.closing = turn_of(turns[-1]).closing or Closing("client")
        self.expected: list[Expected] = []
        self.envelopes: list[Any] = []  # for each run of audio, the frame that carries it, without the audio
        self.run_ends: list[int] = []
        runs: list[bytes] = []
        size = 0
        for number, turn in enumerate(turns):
            for frame in frames_of(turn.request):
                if isinstance(frame, Audio):
                    runs.append(frame.content)
                    self.envelopes.append(frame.envelope)
                    self.run_ends.append(size := size + len(frame.content))
                else:
                    self.expected.append(Expected(frame, size, cuts_audio(frame, self.endpoint), number))
        self.audio = b"".join(runs)
        # `most_audio[n]` is how many bytes of audio the client may have sent while it has sent only n other frames.
        self.most_audio = [size]
        for one in reversed(self.expected):
            self.most_audio.append(one.audio_before if one.is_cut else self.most_audio[-1])
        self.most_audio.reverse()
        kept = masker.apply(canonical(with_frames(self.handshake, self.envelopes))).body
        self.ignores_audio = bool(self.envelopes) and not any(isinstance(leaf, bytes) for _, leaf in leaves(kept))

    @cached_property
    def replies(self) -> list[Reply]:
        by_turn = [list(_replies(self._scrubber.as_replayed(turn), number)) for number, turn in enumerate(self.turns)]
        return [by_turn[number][at] for number, at in in_order_of_arrival(list(map(turn_of, self.turns)))]

    def is_greeting(self, reply: Reply) -> bool:
        return self.endpoint is not None and self.endpoint.is_greeting(object_at(parse_json(reply.text)))

    def starts_like(self, other: "Conversation", replies: int) -> bool:
        """Whether the first `replies` server frames are the same in both, so that a client can switch unnoticed."""
        return len(self.replies) >= replies and all(
            mine[:3] == theirs[:3] or (self.is_greeting(mine) and other.is_greeting(theirs))
            for mine, theirs in zip(self.replies[:replies], other.replies, strict=False)
        )

    def next_frame(self, position: Position) -> Expected | None:
        return self.expected[position.frames] if position.frames < len(self.expected) else None

    def envelope_at(self, position: Position) -> Any:
        run = bisect_right(self.run_ends, position.audio)
        return self.envelopes[run] if run < len(self.envelopes) else None

    def is_misplaced(self, frame: Expected, position: Position) -> bool:
        return frame.is_cut and frame.audio_before != position.audio and not self.ignores_audio

    def follow(self, position: Position, frame: Any, matches: Callable[[Any, Any], bool]) -> Position | None:
        """The position after the client's next frame, or None if that was not recorded here."""
        after = advanced(position, frame)
        if isinstance(frame, Audio) and self.ignores_audio:
            return position
        if isinstance(frame, Audio):
            fits = not frame.content or (
                after.audio <= self.most_audio[position.frames]
                and (frame.envelope == (envelope := self.envelope_at(position)) or matches(envelope, frame.envelope))
                and self.audio.startswith(frame.content, position.audio)
            )
            # A frame with a secret is stored whole, and with a dummy key it looks like audio. So is each chunk in a
            # recording from before its API was known.
            return after if fits else self.follow(position, frame.as_plain_frame(), matches)
        expected = self.next_frame(position)
        if expected is None or self.is_misplaced(expected, position):
            return None
        return after if matches(expected.value, frame) else None


def _replies(exchange: Exchange, number: int) -> Iterator[Reply]:
    turn, body = turn_of(exchange), exchange.response.body
    for at, (text, after) in enumerate(zip(body.events if isinstance(body, Stream) else (), turn.after, strict=False)):
        yield Reply(text, turn.media.get(at), at in turn.binary, after, number, at)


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
