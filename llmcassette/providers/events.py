"""An event of a stream, taken apart so that its values can be changed."""

import json
import re
from itertools import chain
from typing import Any

# A Bedrock agent answers in plain text, and so does many a server of one's own.
_PLAIN_TEXT = re.compile(
    r'(.*"bytes":base64\()(?!\{)(.*)(\).*)|((?:[^\r\n]*[\r\n]+)?data: ?+)([^{\r\n]*)([\r\n]*)', re.DOTALL
)
_decode = json.JSONDecoder().raw_decode
# In ASCII, since some clients also end a line at Unicode's line separators.
_encode = json.JSONEncoder(separators=(",", ":")).encode


class Event:
    """`values` are its JSON objects, or else its plain text. Its string has the recorded bytes until they change."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._frames: list[str] = []  # the texts around the values
        self.values: list[Any] = []
        if plain := _PLAIN_TEXT.fullmatch(text):
            before, value, after = (part for part in plain.groups() if part is not None)
            self._frames, self.values = [before, after], [value]
        else:
            self._find_objects(text)
        self._as_recorded = _encode(self.values)

    def _find_objects(self, text: str) -> None:
        done, start = 0, text.find("{")
        while start >= 0:
            value, end = json_at(text, start)
            if end:
                self._frames.append(text[done:start])
                self.values.append(value)
                done = end
            start = text.find("{", end or start + 1)
        self._frames.append(text[done:])

    def __str__(self) -> str:
        if _encode(self.values) == self._as_recorded:
            return self._text
        spelled = [value if isinstance(value, str) else _encode(value) for value in self.values]
        return "".join(chain(*zip(self._frames, [*spelled, ""], strict=True)))


def json_at(text: str, start: int) -> tuple[Any, int]:
    """The value that starts there, and where it ends; 0 if none does."""
    try:
        return _decode(text, start)
    except (ValueError, RecursionError):
        return None, 0
