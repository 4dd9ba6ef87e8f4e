"""Streamed bodies as lists of events: server-sent events, JSON lines, AWS event streams, WebSocket frames."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any, Literal

from llmcassette.base import aws_frames
from llmcassette.base.event_groups import Group, group_events

Framing = Literal["sse", "lines", "aws", "websocket"]

_SSE_DATA = re.compile(r"(?:^|(?<=[\r\n\ufeff]))data: ?([^\r\n]*)")
_SSE_BREAK = re.compile(r"(?>\r\n|\r|\n){2}")


def sse_separator(text: str) -> str:
    """A line may end in CRLF, CR or LF. A stream that mixes them is still read right, in fewer, longer pieces."""
    return "\r\n\r\n" if "\r\n\r\n" in text else "\r\r" if "\r\r" in text else "\n\n"


@dataclass(slots=True)
class Stream:
    """The events of a stream as text, each with the separator that ended it."""

    framing: Framing
    events: list[str]  # never changed in place
    _groups: list[Group] | None = field(default=None, init=False, repr=False, compare=False)
    _frames: list[bytes] | None = field(default=None, init=False, repr=False, compare=False)

    @classmethod
    def split(cls, framing: Framing, content: bytes) -> "Stream | None":
        """Cut `content` into events, or return None if it would not join back to the same bytes."""
        if framing == "aws":
            frames = aws_frames.decode(content)
            return None if frames is None else cls(framing, frames)
        # A connection can be cut inside a character.
        text = content.decode("utf-8", "surrogateescape")
        separator = "\n" if framing == "lines" else sse_separator(text)
        *whole, rest = text.split(separator)
        events = [event + separator for event in whole]
        return cls(framing, [*events, rest] if rest else events)

    def groups(self) -> list[Group]:
        """Worked out once, for both the search for secrets and the folding."""
        if self._groups is None:
            self._groups = group_events(self.events)
        return self._groups

    def chunks(self) -> list[bytes]:
        """The bytes of each event, as the server sent them."""
        if self.framing == "aws":
            if self._frames is None:  # kept, because reading a file encodes them too, to validate them
                self._frames = list(map(aws_frames.encode, self.events))
            return self._frames
        return list(map(str.encode, self.events, repeat("utf-8"), repeat("surrogateescape")))

    def payloads(self) -> Iterator[Any]:
        """The JSON value of each event that has one. An AWS frame reads as `{event type: payload}`."""
        for event in self.events:
            for text in self._payload_texts(event):
                try:
                    yield json.loads(text)
                except (ValueError, RecursionError):
                    continue

    def _payload_texts(self, event: str) -> list[str]:
        if self.framing == "sse":
            blocks = _SSE_BREAK.split(event) if "\r" in event else event.split("\n\n")
            return ["\n".join(_SSE_DATA.findall(block)) for block in blocks if block]
        return [aws_frames.as_json(event) if self.framing == "aws" else event]
