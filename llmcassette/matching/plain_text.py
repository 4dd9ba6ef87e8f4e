"""Text with its URL escapes decoded and its numerals in ASCII, so that one set of date patterns reads it all."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable
from urllib.parse import unquote

# A link inside a link is encoded twice, which turns each % into %25.
_PERCENT = r"%(?:25)?"
_NEXT_BYTE = rf"{_PERCENT}[89ab][\da-f]"
# In SQL's LIKE '%2024-01-02%' the % is a wildcard.
_WILDCARD = r"""(?:(?<=['"]%)|(?=[^%]{8,32}%['"]))\d\d[^%]{6,30}%?['"]"""
_ESCAPED_CHARACTER = (
    rf"(?i)%(?!{_WILDCARD})(?:25)?(?:0[9ad]|[2-7][\da-f]|[cd][\da-f]{_NEXT_BYTE}|e[\da-f](?:{_NEXT_BYTE}){{2}})"
)
_HAN_DIGITS = "〇一二三四五六七八九"
_HAN = f"[{_HAN_DIGITS}零十元]"
_DIRECTION_MARKS = "\u200e\u200f\u061c"
# Han numerals are ordinary words too, so they count only before a unit of time, and not in a weekday's name.
_NATIVE_NUMERAL = (
    rf"[\u0660-\u0669\u06f0-\u06f9\u0966-\u096f\u09e6-\u09ef\uff0d-\uff1a{_DIRECTION_MARKS}{_HAN[1:-1]}]"
    rf"(?:(?<!{_HAN})|(?<![期周週拜].){_HAN}{{0,3}}(?= ?[年月日号時时点分秒]))"
)


class PlainText:
    """`text` is the plain form of the text given. A `+` is left as it is, since it may be the sign of a time zone."""

    def __init__(self, text: str) -> None:
        self.text = text
        # For each rewriting, the last first: where each replacement ends, in the new text and in the old.
        self._ends: list[list[tuple[int, int]]] = []
        if "%" in text:
            self._rewrite(_ESCAPED_CHARACTER, lambda escape: unquote(unquote(escape)))
        if not self.text.isascii():
            self._rewrite(_NATIVE_NUMERAL, _in_ascii)

    def original_position(self, position: int) -> int:
        for ends in self._ends:
            new, old = ends[bisect_right(ends, position, key=lambda end: end[0]) - 1]
            position += old - new
        return position

    def _rewrite(self, pattern: str, replacement_for: Callable[[str], str]) -> None:
        ends = [(0, 0)]

        def replace(found: re.Match[str]) -> str:
            replacement, (new, old) = replacement_for(found[0]), ends[-1]
            ends.append((new + found.start() - old + len(replacement), found.end()))
            return replacement

        self.text = re.sub(pattern, replace, self.text)
        self._ends.insert(0, ends)


def _in_ascii(numeral: str) -> str:
    if numeral in _DIRECTION_MARKS:
        return ""
    if numeral.isdecimal():
        return str(int(numeral))
    # 十 is ten: alone 10, in 十二 the 1 of 12, in 二十 the 0 of 20, and in 二十六 nothing.
    numeral = re.sub("十$", "〇", re.sub("^十", "一十", numeral)).replace("十", "")
    return unicodedata.normalize("NFKC", numeral).translate(str.maketrans(_HAN_DIGITS + "零元", "012345678901"))
