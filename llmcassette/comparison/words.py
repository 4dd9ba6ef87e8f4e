"""A change in text, word by word, in pieces that each output format marks up in its own way."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import Literal, NamedTuple

from llmcassette.base.text import printable
from llmcassette.comparison.sequences import Gap, gaps

MORE_EDITS = " ... and more edits"

_TOKEN = re.compile(r"\s+|[^\W\u3040-\u30ff\u3400-\u9fff]{1,60}|.", re.DOTALL)
_BACK_IN_STEP = 10  # tokens, where a space is one
_CONTEXT = 50  # characters on each side of an edit
_LONGEST_EDIT = 400
_MOST_EDITS = 12
_REWRITTEN = 0.7  # the share of tokens that changed
_LONGEST_COMPARED = 100_000  # characters, where someone waits for a message
_LONGEST_STRETCH = 20_000
_MARGIN = 200
_MARKS = {"same": "{}", "removed": "[-{}-]", "added": "{{+{}+}}", "omitted": "{}"}


class Piece(NamedTuple):
    op: Literal["same", "removed", "added", "omitted"]
    text: str

    def marked(self) -> str:
        """On one line, in the notation of `git diff --word-diff`."""
        return _MARKS[self.op].format(printable(self.text))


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


def first_edits(old: str, new: str) -> tuple[str, str, bool]:
    """Of two very long texts, the stretches that hold their first edits, and whether more edits follow."""
    if max(len(old), len(new)) <= _LONGEST_COMPARED:
        return old, new, False
    start = max(0, _equal_length(old, new) - _MARGIN)
    old, new = old[start:], new[start:]
    end = max(0, _equal_length(old[::-1], new[::-1]) - _MARGIN)
    old, new = old[: len(old) - end], new[: len(new) - end]
    if max(len(old), len(new)) <= _LONGEST_COMPARED:
        return old, new, False
    pieces = word_diff(old[:_LONGEST_STRETCH], new[:_LONGEST_STRETCH])
    while pieces[3:] and (pieces[-1].op != "same" or len(pieces[-1].text) < _CONTEXT):  # the cut made these
        pieces.pop()
    was, now = ("".join(piece.text for piece in pieces if piece.op != other) for other in ("added", "removed"))
    return was, now, True


def _equal_length(one: str, other: str) -> int:
    return bisect_left(range(min(len(one), len(other))), True, key=lambda at: not other.startswith(one[: at + 1]))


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


def centred(pieces: list[Piece], longest: int = _LONGEST_EDIT) -> list[Piece]:
    """The edits with a little of the text around each."""
    result: list[Piece] = []
    edits = 0
    for index, piece in enumerate(pieces):
        if piece.op != "same":
            edits += 1
            result.append(piece._replace(text=_cut_between_words(piece.text, longest)))
        elif edits >= 2 * _MOST_EDITS and index < len(pieces) - 1:
            return [*result, Piece("omitted", MORE_EDITS)]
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
    dots = f"{' ' if keeps_start else ''}...{' ' if keeps_end else ''}"
    return [piece for piece in (Piece("same", start), Piece("omitted", dots), Piece("same", end)) if piece.text]


def marked_line(pieces: list[Piece]) -> str:
    """The edits and a little text around each, as `... be [-brief-]{+thorough+} and ...`."""
    return "".join(piece.marked() for piece in centred(pieces))
