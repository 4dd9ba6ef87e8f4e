"""Calls and changes as text, in pieces that each format marks up in its own way."""

import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from llmcassette.base.calls import Message, ToolCall
from llmcassette.base.streams import Stream
from llmcassette.base.text import printable
from llmcassette.matching.changes.model import Change, Side
from llmcassette.matching.changes.sequences import Gap, gaps
from llmcassette.matching.differences import ABSENT, shorten
from llmcassette.matching.secrets import is_base64

_TOKEN = re.compile(r"\s+|[^\W\u3040-\u30ff\u3400-\u9fff]{1,60}|.", re.DOTALL)
_BACK_IN_STEP = 10  # tokens, where a space is one
_CONTEXT = 50  # characters on each side of an edit
_LONGEST_EDIT = 400
_MOST_EDITS = 12
_REWRITTEN = 0.7  # the share of tokens that changed
_LONGEST_GIST = 100
_MARKS = {"same": "{}", "removed": "[-{}-]", "added": "{{+{}+}}", "omitted": "{}"}


class Piece(NamedTuple):
    op: Literal["same", "removed", "added", "omitted"]
    text: str

    def marked(self) -> str:
        """On one line, in the notation of `git diff --word-diff`."""
        return _MARKS[self.op].format(printable(self.text))


def plain(value: Any) -> Any:
    """A JSON value, with a description in place of each binary payload."""
    if isinstance(value, dict):
        return {name: plain(child) for name, child in value.items()}
    if isinstance(value, list):
        return list(map(plain, value))
    if isinstance(value, bytes) or (isinstance(value, str) and _is_payload(value)):
        content = value if isinstance(value, bytes) else value.encode(errors="replace")
        what = "bytes" if isinstance(value, bytes) else "characters of base64"
        return f"<{len(content):,} {what}, sha256 {hashlib.sha256(content).hexdigest()[:8]}>"
    return value


def _is_payload(text: str) -> bool:
    """One very long word passes for base64 too, but has fewer different letters."""
    return is_base64(text) and (text.startswith("data:") or len(set(text[:2000])) > 26 or len(text) > 20_000)


def value_text(value: Any) -> str:
    return json.dumps(plain(value), ensure_ascii=False, default=str)


def tool_call_text(call: ToolCall) -> str:
    if not isinstance(call.arguments, dict):
        return f"{call.name}({value_text(call.arguments)})"
    return f"{call.name}({', '.join(f'{name}={value_text(call.arguments[name])}' for name in sorted(call.arguments))})"


def message_text(message: Message) -> str:
    return "\n".join(filter(None, [message["content"], *map(tool_call_text, message.get("tool_calls", []))]))


def answer_text(side: Side) -> str:
    call, response = side.call, side.exchange.response
    said = [call.text, call.refusal, *map(tool_call_text, call.tool_calls)] if call else []
    if any(said) or response.body is None:
        return "\n".join(filter(None, said)) or response.error
    body = "".join(response.body.events) if isinstance(response.body, Stream) else response.body
    return shorten(body if isinstance(body, str) else value_text(body), 2000)


def address(side: Side) -> str:
    request = side.exchange.request
    return (side.call and side.call.model) or f"{request.method} {shorten(request.url)}"


def gist(side: Side) -> str:
    """A call in one line: what was asked, and what came back."""
    asked = message_text(side.call.messages[-1]) if side.call and side.call.messages else address(side)
    answered = answer_text(side) if side.call and side.exchange.response.ok else side.exchange.response.status
    return " -> ".join(shorten(" ".join(str(text).split()), _LONGEST_GIST) for text in (asked, answered) if text)


def word_diff(old: str, new: str) -> list[Piece]:
    """All of both texts: without the added pieces it is `old`, and without the removed ones `new`."""
    if old == new:
        return [Piece("same", old)]
    was, now = _TOKEN.findall(old), _TOKEN.findall(new)
    pieces, at = [], 0
    for gap in _joined(gaps(was, now, run=_BACK_IN_STEP), was):
        pieces += [
            Piece("same", "".join(was[at : gap.old_start])),
            Piece("removed", "".join(was[gap.old_start : gap.old_end])),
            Piece("added", "".join(now[gap.new_start : gap.new_end])),
        ]
        at = gap.old_end
    return [piece for piece in [*pieces, Piece("same", "".join(was[at:]))] if piece.text]


def _joined(found: Iterator[Gap], tokens: list[str]) -> list[Gap]:
    """Edits with only a space or a little word between them read better as one."""
    joined: list[Gap] = []
    for gap in found:
        between = tokens[joined[-1].old_end : gap.old_start] if joined else None
        if between is not None and len(between) <= 3 and len("".join(between).strip()) <= 2:
            joined[-1] = joined[-1]._replace(old_end=gap.old_end, new_end=gap.new_end)
        else:
            joined.append(gap)
    if len(joined) > 2:
        whole = joined[0]._replace(old_end=joined[-1].old_end, new_end=joined[-1].new_end)
        # In a passage that was written anew, the words in common are chance and would only chop it up.
        if sum(map(_size, joined)) > _REWRITTEN * _size(whole):
            return [whole]
    return joined


def _size(gap: Gap) -> int:
    return gap.old_end - gap.old_start + gap.new_end - gap.new_start


def pieces_of(change: Change) -> list[Piece]:
    """A change in full. Prose is compared word by word, and any other value is replaced whole."""
    old, new = plain(change.old), plain(change.new)
    texts = [value for value in (old, new) if isinstance(value, str)]
    if len(texts) == 2 and (old, new) == (change.old, change.new) and any(map(_is_prose, texts)):
        return word_diff(old, new)
    # Quotes tell "1" from 1, and are only in the way where nothing else could be meant.
    needs_quotes = not all(value is ABSENT or (isinstance(value, str) and value.strip()) for value in (old, new))
    was, now = (value_text(value) if needs_quotes else value for value in (old, new))
    return [
        *([] if old is ABSENT else [Piece("removed", was)]),
        *([] if new is ABSENT else [Piece("added", now)]),
    ]


def _is_prose(text: str) -> bool:
    return len(text) > 40 or len(text.split()) > 2


def centred(pieces: list[Piece], longest: int = _LONGEST_EDIT) -> list[Piece]:
    """The edits with a little of the text around each."""
    result: list[Piece] = []
    edits = 0
    for index, piece in enumerate(pieces):
        if piece.op != "same":
            edits += 1
            result.append(piece._replace(text=_cut_between_words(piece.text, longest)))
        elif edits >= 2 * _MOST_EDITS and index < len(pieces) - 1:
            return [*result, Piece("omitted", " ... and more edits")]
        else:
            result += _trimmed(piece.text, keeps_start=index > 0, keeps_end=index < len(pieces) - 1)
    return result


def _cut_between_words(text: str, longest: int) -> str:
    if len(text) <= longest * 5 // 4:
        return text
    return f"{text[: longest * 2 // 3].rsplit(' ', 1)[0]} ... {text[-longest // 3 :].split(' ', 1)[-1]}"


def _trimmed(text: str, *, keeps_start: bool, keeps_end: bool) -> list[Piece]:
    if len(text) <= _CONTEXT * (keeps_start + keeps_end) + 20:
        return [Piece("same", text)]
    start = text[:_CONTEXT].rsplit(" ", 1)[0] if keeps_start else ""
    end = text[-_CONTEXT:].split(" ", 1)[-1] if keeps_end else ""
    dots = f"{' ' * keeps_start}...{' ' * keeps_end}"
    return [piece for piece in (Piece("same", start), Piece("omitted", dots), Piece("same", end)) if piece.text]


def one_line(change: Change) -> str:
    return f"{printable(change.subject)}: {''.join(piece.marked() for piece in centred(pieces_of(change)))}"
