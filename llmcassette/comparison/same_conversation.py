"""A WebSocket connection as one exchange, to judge sameness. Which turn a frame falls into can be chance."""

from dataclasses import replace
from typing import Any

from llmcassette import providers
from llmcassette.base.exchange import Exchange
from llmcassette.base.streams import Stream
from llmcassette.base.turns import Position, Turn
from llmcassette.matching.client_frames import Audio, cuts_audio, frames_of, joined, with_frames
from llmcassette.providers.json_lookup import object_at, parse_json

# How many of these there are depends on how the server cut its answer.
_PIECES = ('"delta"', 'Transcription"', '"modelTurn"', '"serverContent":{}')
_PAUSE_BY_CHANCE = 3.0


def as_one(turns: list[Exchange]) -> Exchange:
    """Its `Turn` has all the audio as one piece, and positions only for the frames that are no pieces."""
    first, last = turns[0], turns[-1].response
    if first.response.status != 101:
        return first
    endpoint = providers.socket_at(first.request.url)
    whole, events = Turn(closing=last.turn.closing if last.turn else None), []
    whole.pause = first.response.turn.pause if first.response.turn else 0.0
    for exchange in turns:
        turn, body = exchange.response.turn or Turn(), exchange.response.body
        whole.media |= {len(whole.media) + at: piece for at, piece in enumerate(turn.media.values())}
        for at, text in enumerate(body.events if isinstance(body, Stream) else ()):
            if endpoint and endpoint.is_chatter(object_at(parse_json(text))):
                continue
            events.append(text)
            if not (endpoint and any(piece in text for piece in _PIECES)):
                whole.after += turn.after[at : at + 1]
                whole.read_after += turn.read_after[at : at + 1]
    whole.media = {0: b"".join(whole.media.values())} if endpoint else whole.media
    tokens = {name: token for exchange in turns for name, token in exchange.response.tokens.items()}
    response = replace(
        last, headers=first.response.headers, body=Stream("websocket", events), turn=whole, tokens=tokens
    )
    return replace(first, request=with_frames(first.request, _client_frames(turns)), response=response)


def _client_frames(turns: list[Exchange]) -> list[Any]:
    """With each stretch of audio moved to just before the frame that cuts it."""
    endpoint = providers.socket_at(turns[0].request.url)
    frames: list[Any] = []
    audio: list[Audio] = []
    for frame in (frame for turn in turns for frame in frames_of(turn.request)):
        if isinstance(frame, Audio):
            audio.append(frame)
        elif cuts_audio(frame, endpoint):
            frames, audio = [*frames, *audio, frame], []
        else:
            frames.append(frame)
    return joined(frames + audio)


def serves_as_well(old: Turn, new: Turn) -> bool:
    """Whether the old connection has the same audio and end, and holds back no frame that the test waited for."""
    if new.pause > 1.5 * old.pause + _PAUSE_BY_CHANCE:  # replay would not wait for so slow a client
        return False
    ends = [turn.closing and replace(turn.closing, after=Position()) for turn in (old, new)]
    return (old.media, ends[0], len(old.after)) == (new.media, ends[1], len(new.after)) and all(
        needed.frames <= sent.frames for needed, sent in zip(old.after, new.read_after or new.after, strict=False)
    )
