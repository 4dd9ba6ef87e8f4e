"""WebSocket frames in the shape that is matched and stored, and the connections that they make up.

A client's frame is JSON, text or bytes. A chunk of its audio is a frame with bytes inside, so that a run of them can be
joined. A server's frame is kept as its text, with any audio taken out and kept beside it.
"""

import base64
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any, NamedTuple

from llmcassette.base.bodies import decode_request_body
from llmcassette.base.exchange import Exchange, Request
from llmcassette.base.paths import JsonPath, changed_at, leaves, value_at_path
from llmcassette.base.websockets import BINARY, FRAMES, TEXT, Frame, Position
from llmcassette.providers.endpoint import SocketEndpoint
from llmcassette.providers.fields import AUDIO_FIELD, holds_audio
from llmcassette.redaction.redactor import Redactor

_BASE64 = re.compile(r"[A-Za-z0-9+/_-]*={0,2}")
_BINARY = {"binary": b""}  # the envelope of a binary frame that is not JSON


class Audio(NamedTuple):
    envelope: Any  # the frame, with empty bytes where the audio belongs
    content: bytes

    def as_plain_frame(self) -> Any:
        """How the chunk is stored where it was not taken for audio."""
        if self.envelope == _BINARY or not (place := _place_of_bytes(self.envelope)):
            return self.content
        return _with(self.envelope, place[0], base64.b64encode(self.content).decode())


def decode_frame(frame: Frame, endpoint: SocketEndpoint | None, redactor: Redactor) -> Any:
    """A client frame's value, not redacted yet, or its `Audio`."""
    value = decode_request_body("", frame.data)
    if not isinstance(value, dict | list):
        if frame.opcode == TEXT:
            return frame.data.decode(errors="replace")
        # An empty frame is a signal. One with a secret is stored otherwise than it is sent, so it cannot be joined.
        is_audio = frame.data and redactor.value(frame.data) == frame.data
        return Audio(_BINARY, frame.data) if is_audio else frame.data
    if endpoint and isinstance(value, dict) and (path := endpoint.audio_path(value)):
        try:
            text = value_at_path(value, path)
        except LookupError:
            return value
        if isinstance(text, str) and _is_base64(text) and not _is_a_secret(text, redactor):
            bare = {name: child for name, child in value.items() if name not in endpoint.echoed_fields}
            return Audio(_with(bare, path, b""), base64.urlsafe_b64decode(text + "=="))
    return value


def joined(frames: Iterable[Any]) -> list[Any]:
    """Decoded frames as they are stored: each run of audio is one frame."""
    stored: list[Any] = []
    for envelope, run in groupby(frames, lambda frame: frame.envelope if isinstance(frame, Audio) else None):
        if place := _place_of_bytes(envelope):
            stored.append(_with(envelope, place[0], b"".join(chunk.content for chunk in run)))
        else:
            stored += run
    return stored


def frames_of(request: Request) -> Iterator[Any]:
    """The frames of a stored turn, as `decode_frame` would give them."""
    for value in request.body.get(FRAMES, ()) if isinstance(request.body, dict) else ():
        place = _place_of_bytes(value)
        yield Audio(_with(value, place[0], b""), place[1]) if place else value


def with_frames(request: Request, frames: list[Any]) -> Request:
    return Request(request.method, request.url, request.headers, {FRAMES: frames})


def advanced(position: Position, frame: Any) -> Position:
    if isinstance(frame, Audio):
        return Position(position.frames, position.audio + len(frame.content))
    return Position(position.frames + 1, position.audio)


def cuts_audio(frame: Any, endpoint: SocketEndpoint | None) -> bool:
    """Whether the frame must come at its recorded place in the audio. Others may come from another task."""
    return endpoint is None or not isinstance(frame, dict) or endpoint.cuts_audio(frame)


def split_frame(frame: Frame, redactor: Redactor) -> tuple[str, bytes | None]:
    """A server frame's text and the bytes that were taken out of it. A binary frame has text only if it is JSON."""
    try:
        if frame.opcode == BINARY and not frame.data.lstrip().startswith((b"{", b"[")):
            return "", frame.data
        text = frame.data.decode()
    except UnicodeDecodeError:
        return "", frame.data
    if (field := AUDIO_FIELD.search(text)) and (end := text.find('"', field.end())) > field.end():
        rest, encoded = text[: field.end()] + text[end:], text[field.end() : end]
        if holds_audio(field[1], rest) and not _is_a_secret(encoded, redactor):
            with suppress(ValueError):
                if base64.b64encode(audio := base64.b64decode(encoded)).decode() == encoded:
                    return rest, audio
    return text, None


def whole_frame(text: str, media: bytes | None, *, is_binary: bool) -> Frame:
    """Undoes `split_frame`."""
    if media is not None and (field := AUDIO_FIELD.search(text)):
        text = text[: field.end()] + base64.b64encode(media).decode() + text[field.end() :]
    return Frame(BINARY if is_binary else TEXT, text.encode(errors="replace") or media or b"")


def connections_in(exchanges: list[Exchange]) -> Iterator[range]:
    """The indexes of each complete connection. One that lacks a turn is left out, since its answers built on it."""
    start = None
    for place, exchange in enumerate(exchanges):
        turn = exchange.response.turn
        if turn and turn.number == 1:
            start = place
        if turn is None or start is None or turn.number != place - start + 1:
            start = None
        elif turn.closing:
            yield range(start, place + 1)
            start = None


def without_unfit(exchanges: list[Exchange], is_unfit: Callable[[Exchange], bool]) -> list[Exchange]:
    """A connection goes whole with any of its turns, or what is left of two could pass for one."""
    unfit = {at for at, exchange in enumerate(exchanges) if is_unfit(exchange)}
    unfit.update(*[places for places in connections_in(exchanges) if not unfit.isdisjoint(places)])
    return [exchange for at, exchange in enumerate(exchanges) if at not in unfit]


def _is_a_secret(encoded: str, redactor: Redactor) -> bool:
    """A key can pass for audio in base64, and once decoded no search would find it. A short match is only chance."""
    return 2 * sum(end - start for start, end, _ in redactor.spans(encoded)) > len(encoded)


def _is_base64(text: str) -> bool:
    return bool(_BASE64.fullmatch(text)) and len(text.rstrip("=")) % 4 != 1


def _with(value: Any, path: JsonPath, content: bytes | str) -> Any:
    return changed_at(value, path, lambda _: content)


def _place_of_bytes(value: Any) -> tuple[JsonPath, bytes] | None:
    return next(((path, leaf) for path, leaf in leaves(value) if path and isinstance(leaf, bytes)), None)
