"""The server's side of a WebSocket turn, to and from the plain data that stands for it in a file."""

import json
from itertools import accumulate, groupby, pairwise
from typing import Any

from llmcassette import providers
from llmcassette.base.exchange import Exchange, Response
from llmcassette.base.streams import Stream
from llmcassette.base.turns import Closing, Position, Turn
from llmcassette.fileformat.directives import Packer, Unpacker
from llmcassette.providers.json_lookup import object_at, parse_json

# A turn with this much audio has so many frames that they would bury what was said.
_LONG_AUDIO = 2**15
_LONGEST_LISTING = 500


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
    }
    if isinstance(body, Stream) and len(audio) >= _LONG_AUDIO:
        listing["unlisted"] = unlisted = _not_worth_reading(exchange, body.events, turn)
        readable = [text for at, text in enumerate(body.events) if str(at) not in unlisted]
        body = Stream("websocket", readable) if readable else None
    listing = {name: value for name, value in listing.items() if value}
    if len(text := json.dumps(listing)) > _LONGEST_LISTING or "unlisted" in listing:
        listing = {"listing": packer.blob(text.encode())}
    stored = {"number": turn.number, "served_model": packer.pack(turn.served_model), **listing}
    stored["audio"] = audio and packer.pack(audio)
    if closing := turn.closing:
        stored["closed"] = {"by": closing.by, **({"code": closing.code} if closing.code else {})}
        stored["closed"] |= {"after": list(closing.after)} if any(closing.after) else {}
    return {name: value for name, value in stored.items() if value}, body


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


def _each(runs: str, frames: int) -> list[str]:
    counted = [(value, int(times or 1)) for value, _, times in (run.partition("x") for run in runs.split())]
    if sum(abs(times) for _, times in counted) != frames:
        raise ValueError(f"a turn's `after`, `binary` or `cuts` does not have a value for each of its {frames} frames")
    return [value for value, times in counted for _ in range(times)]


def unpack_turn(stored: dict[str, Any], pause: float, response: Response, unpacker: Unpacker) -> None:
    """Complete `response`, which has only what any response has."""
    listing = dict(json.loads(unpacker.unpack(stored["listing"]))) if stored.get("listing") else stored
    events = list(response.body.events) if isinstance(response.body, Stream) and response.status == 101 else []
    if unlisted := dict(listing.get("unlisted", {})):
        total, readable = len(events) + len(unlisted), events[::-1]
        events = [str(unlisted[str(at)]) if str(at) in unlisted else readable.pop() for at in range(total)]
        response.body = Stream("websocket", events)
    after = (value.partition("+") for value in _each(str(listing.get("after", "")), len(events)))
    turn = response.turn = Turn(stored["number"], [Position(int(sent), int(audio or 0)) for sent, _, audio in after])
    turn.served_model, turn.pause = str(unpacker.unpack(stored.get("served_model", ""))), pause
    if listing.get("binary"):
        turn.binary = frozenset(at for at, flag in enumerate(_each(str(listing["binary"]), len(events))) if flag == "1")
    if listing.get("cuts"):
        sizes = {at: int(size) for at, size in enumerate(_each(str(listing["cuts"]), len(events))) if size != "-"}
        audio = unpacker.unpack(stored["audio"]) if stored.get("audio") else b""
        if not isinstance(audio, bytes) or sum(sizes.values()) != len(audio):
            raise ValueError("a turn's `cuts` do not add up to its `audio`")
        spans = pairwise(accumulate(sizes.values(), initial=0))
        turn.media = {at: audio[start:end] for at, (start, end) in zip(sizes, spans, strict=True)}
    if closed := stored.get("closed"):
        turn.closing = Closing(closed["by"], closed.get("code"), Position(*closed.get("after", ())))
