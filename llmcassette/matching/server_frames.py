"""A server's WebSocket frames as text, with their audio set aside."""

import base64
import re
from contextlib import suppress

from llmcassette.base.websocket_frames import BINARY, TEXT, Frame
from llmcassette.matching.client_frames import is_a_secret
from llmcassette.redaction.redactor import Redactor

_AUDIO_FIELD = re.compile(r'"(delta|data|audio|audio_data|audio_base_?64)": ?"(?=[A-Za-z0-9+/"])')
# What the frame must say elsewhere for such a field to be audio.
_EVIDENCE = {"delta": ('audio.delta"',), "data": ('"audio/', 'audio.append"')}


def split_frame(frame: Frame, redactor: Redactor) -> tuple[str, bytes | None]:
    """The frame's text and the bytes that were taken out of it. A binary frame has text only if it is JSON."""
    try:
        if frame.opcode == BINARY and not frame.data.lstrip().startswith((b"{", b"[")):
            return "", frame.data
        text = frame.data.decode()
    except UnicodeDecodeError:
        return "", frame.data
    if (field := _AUDIO_FIELD.search(text)) and (end := text.find('"', field.end())) > field.end():
        rest, encoded = text[: field.end()] + text[end:], text[field.end() : end]
        if any(clue in rest for clue in _EVIDENCE.get(field[1], ("",))) and not is_a_secret(encoded, redactor):
            with suppress(ValueError):
                if base64.b64encode(audio := base64.b64decode(encoded)).decode() == encoded:
                    return rest, audio
    return text, None


def whole_frame(text: str, media: bytes | None, *, is_binary: bool) -> Frame:
    if media is not None and (field := _AUDIO_FIELD.search(text)):
        text = text[: field.end()] + base64.b64encode(media).decode() + text[field.end() :]
    return Frame(BINARY if is_binary else TEXT, text.encode(errors="replace") or media or b"")
