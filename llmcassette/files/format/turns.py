"""The server's side of a WebSocket turn, to and from the plain data that stands for it in a file."""

import json
import re
from itertools import accumulate, groupby, pairwise
from typing import Any

from llmcassette import providers
from llmcassette.base.exchange import Exchange, Response
from llmcassette.base.streams import Stream
from llmcassette.base.websockets import FRAMES, SETTINGS, Closing, Position, Turn
from llmcassette.files.format.directives import Packer, Unpacker, present
from llmcassette.providers.json_lookup import object_at, parse_json

# A turn with this much audio has so many frames that they would bury what was said.
_LONG_AUDIO = 2**15
_LONGEST_LISTING = 500
# The fields that have a value for each server frame, and the form of that value.
_VALUES = {"after": r"\d+(?:\+\d+)?", "binary": "[01]", "cuts": r"\d+|-", "overtaken": r"\d+"}


def pack_turn(exchange: Exchange, packer: Packer) -> tuple[dict[str, Any], Any]:
    """The turn's own fields, and the body that is left to store as that of any response."""
    turn, body = exchange.response.turn, exchange.response.body
    assert turn is not None
    audio = b"".join(turn.media.values())
    frames = range(len(turn.after))
    listing: dict[str, Any] = {
        "after": _runs([f"{position.frames}+{position.audio}".removesuffix("+0") for position in turn.after]),
        "binary": _runs([str(int(at in turn.binary)) for at in frames]) if turn.binary else "",
        "cuts": _runs([str(len(turn.media[at])) if at in turn.media else "-" for at in frames]) if turn.media else "",
        "overtaken": _runs(list(map(str, turn.overtaken))),
    }
    if isinstance(body, Stream) and len(audio) >= _LONG_AUDIO:
        listing["unlisted"] = unlisted = _not_worth_reading(exchange, body.events, turn)
        readable = [text for at, text in enumerate(body.events) if str(at) not in unlisted]
        body = Stream("websocket", readable) if readable else None
    listing = present(**listing)
    if len(text := json.dumps(listing)) > _LONGEST_LISTING or "unlisted" in listing:
        listing = {"listing": packer.blob(text.encode())}
    stored = {"number": turn.number, "served_model": packer.pack(turn.served_model), **listing}
    stored["audio"] = audio and packer.pack(audio)
    if closing := turn.closing:
        after = list(closing.after) if any(closing.after) else None
        stored["closed"] = present(by=closing.by, code=closing.code, after=after, pings=closing.pings)
    return present(**stored), body


def _not_worth_reading(exchange: Exchange, events: list[str], turn: Turn) -> dict[str, str]:
    endpoint = providers.socket_at(exchange.request.url)
    # Only the frame that ends a turn repeats all that was said.
    is_whole = not exchange.response.ending
    return {
        str(at): text
        for at, text in enumerate(events)
        if at in turn.media or (endpoint and is_whole and not endpoint.is_readable(object_at(parse_json(text))))
    }


def _runs(values: list[str]) -> str:
    runs = ((value, len(list(run))) for value, run in groupby(values))
    return " ".join(value if times == 1 else f"{value}x{times}" for value, times in runs)


def _each(listing: dict[str, Any], name: str, frames: int) -> list[str]:
    runs = [re.fullmatch(rf"({_VALUES[name]})(?:x(\d+))?", run) for run in str(listing.get(name, "")).split()]
    counted = [(run[1], int(run[2] or 1)) for run in runs if run]
    if len(counted) != len(runs) or sum(times for _, times in counted) != frames:
        raise ValueError(f"a turn's `{name}` does not have a valid value for each of its {frames} frames")
    return [value for value, times in counted for _ in range(times)]


def unpack_turn(stored: dict[str, Any], pause: float, response: Response, unpacker: Unpacker) -> None:
    """Complete `response`, which has only what any response has."""
    _check_client_frames(unpacker.request)
    listing = _listing(stored, unpacker)
    events = _server_frames(response, listing.get("unlisted", {}))
    after = (value.partition("+") for value in _each(listing, "after", len(events)))
    turn = response.turn = Turn(stored["number"], [Position(int(sent), int(audio or 0)) for sent, _, audio in after])
    turn.served_model, turn.pause = str(unpacker.unpack(stored.get("served_model", ""))), pause
    if listing.get("binary"):
        turn.binary = frozenset(at for at, flag in enumerate(_each(listing, "binary", len(events))) if flag == "1")
    if listing.get("overtaken"):
        turn.overtaken = list(map(int, _each(listing, "overtaken", len(events))))
    if listing.get("cuts") or stored.get("audio"):
        sizes = {at: int(size) for at, size in enumerate(_each(listing, "cuts", len(events))) if size != "-"}
        audio = unpacker.unpack(stored["audio"]) if stored.get("audio") else b""
        if not isinstance(audio, bytes) or sum(sizes.values()) != len(audio):
            raise ValueError("a turn's `cuts` do not add up to its `audio`")
        spans = pairwise(accumulate(sizes.values(), initial=0))
        turn.media = {at: audio[start:end] for at, (start, end) in zip(sizes, spans, strict=True)}
    if closed := stored.get("closed"):
        position = Position(*closed.get("after", ()))
        if min(position) < 0:
            raise ValueError("a turn's `closed` has a negative count in `after`")
        turn.closing = Closing(closed["by"], closed.get("code"), position, closed.get("pings", 0))


def _check_client_frames(body: Any) -> None:
    if not isinstance(body, dict) or FRAMES not in body or not body.keys() <= {FRAMES, SETTINGS}:
        raise ValueError(f"a turn's request has `json` with `{FRAMES}`, and beside it only `{SETTINGS}`")
    for name, frames in body.items():
        if not isinstance(frames, list) or not all(isinstance(one, dict | list | str | bytes) for one in frames):
            raise ValueError(f"a turn's `{name}` is not a list of frames")


def _listing(stored: dict[str, Any], unpacker: Unpacker) -> dict[str, Any]:
    if not stored.get("listing"):
        return stored
    text = unpacker.unpack(stored["listing"])
    if not isinstance(text, bytes) or not (listing := object_at(parse_json(text.decode(errors="replace")))):
        raise ValueError("a turn's `listing` is not a payload with a JSON object")
    return listing


def _server_frames(response: Response, unlisted: Any) -> list[str]:
    """Puts the `unlisted` frames back into the response's stream."""
    body = response.body
    if response.status != 101:
        return []
    if body is not None and not (isinstance(body, Stream) and body.framing == "websocket"):
        raise ValueError("a turn's response has its frames in a `stream` with `framing: websocket`")
    events = list(body.events) if body else []
    if unlisted:
        places = list(map(str, range(len(events) + len(object_at(unlisted)))))
        if not isinstance(unlisted, dict) or not unlisted.keys() <= set(places):
            raise ValueError("a turn's `stream` lacks frames that its `listing` counts on")
        readable = iter(events)
        events = [str(unlisted[place]) if place in unlisted else next(readable) for place in places]
        response.body = Stream("websocket", events)
    return events
