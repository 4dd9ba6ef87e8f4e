"""A recorded connection, and how far a client has followed it."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

from llmcassette import providers
from llmcassette.base.exchange import Exchange, Request
from llmcassette.base.paths import leaves
from llmcassette.base.streams import Stream
from llmcassette.base.turns import Closing, Position, Turn, in_order_of_arrival
from llmcassette.base.websocket_frames import Frame
from llmcassette.matching.canonical import canonical
from llmcassette.matching.frames import Audio, advanced, cuts_audio, frames_of, whole_frame, with_frames
from llmcassette.matching.masks import Masker
from llmcassette.providers.json_lookup import object_at, parse_json
from llmcassette.redaction.scrubber import Scrubber


class Reply(NamedTuple):
    """A frame of the server."""

    text: str
    media: bytes | None
    is_binary: bool
    after: Position
    turn: int  # from 0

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
        yield Reply(text, turn.media.get(at), at in turn.binary, after, number)
