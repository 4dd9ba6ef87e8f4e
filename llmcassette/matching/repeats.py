"""Where a text repeats a value, and how another value is written in its place.

A repeat is a token of its own, and no part of a longer one. A short value such as 12 may also be there by chance, so it
counts only after the word that names it in a request: `order 12`, `Order #12` or `"order_id": 12`.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

from llmcassette.base.spans import Span
from llmcassette.providers.json_lookup import parse_json

# Not `\w`, since Chinese and Japanese put no space around an id.
_LETTER = "0-9A-Za-z\xc0-\xd6\xd8-\xf6\xf8-\u052f"
# In JSON, the n of \n is no letter, and the digits of an escaped dash, space or Chinese character are none.
_AFTER_AN_ESCAPE = r"(?<=\\[nrt])|(?<=\\u(?:00[0abAB]|0[6-9a-fA-F]\w|[1-9a-fA-F]\w\w)\w)"
_UUID = re.compile("[0-9A-Fa-f]{32}|[0-9A-Fa-f-]{36}")
_UUID_STARTS, _UUID_ENDS = re.compile(rf"{_AFTER_AN_ESCAPE}|(?<![0-9A-Za-z])"), re.compile("(?![0-9A-Za-z])")
_STARTS = re.compile(rf"{_AFTER_AN_ESCAPE}|(?<![{_LETTER}])(?<![{_LETTER}][-_])(?!(?<=\d[.:])\d)")
# A date may go on with a time of day, but a number not with decimals.
_ENDS = re.compile(rf"(?<=-\d\d)T\d\d:|(?![-_]?[{_LETTER}])(?!(?<=\d)[.:]\d)")
_ONE_MORE_LABEL = re.compile(r"\.\w")
_MORE_DIGITS = re.compile(r",\d{1,3}(?!\d)")

_RANDOM_LETTERS = re.compile("[a-z][A-Z]|^[a-f]{8}")
_YEAR_OR_ROUND = re.compile(r"(?:19|20)\d\d|\d\d00")
_NAME = re.compile(r"""(?i)([^\W\d_]+?)(?:[ _-]?(?:id|number|no\.?))?[ \\"'`*:=#/]+\Z""")
_ANY_ID = re.compile(r"""(?:#|(?:\bid|_id|Id|ID)[ \\"'`*:=]+)\Z""")
_LOOK_BACK = 60
_NAMES_NOTHING = re.compile(r"(?!id$)..?|the|and|for|are|was|has|with|from|than|that|have|about|after|over|only|take")

_JSON_OPENING = re.compile(r'[{\[]\s*"')
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?")
_QUOTE = re.compile(r'\\.|(")')


class Repeats:
    def __init__(self) -> None:
        self._names: dict[str, set[str]] = defaultdict(set)  # of short values

    def learn_names(self, old: str, old_text: str, new: str, new_text: str) -> None:
        """Where a request has `old` and its twin has `new`, the word before both says what they are."""
        if not (is_distinctive(old) and is_distinctive(new)):
            names = _names_of(old, old_text) & _names_of(new, new_text)
            self._names[old] |= names
            self._names[new] |= names

    def held_by(self, text: str, values: Iterable[str]) -> set[str]:
        """Those of `values` that `text` repeats. There may be thousands and few are there, so a quick look is first."""
        has_escapes = "\\" in text
        return {
            value
            for value in values
            if value in text or (has_escapes and any(spelling in text for spelling in _spellings(value)))
            if any(True for spelling in _spellings(value) for _ in self._places(spelling, text))
        }

    def spans(self, news: Mapping[str, str], text: str) -> list[Span]:
        """All at once, since one pair's new value may be another's old one. Of two that overlap, the longer counts."""
        found = [span for old, new in news.items() for span in self._spans_of(old, new, text)]
        spans: list[Span] = []
        for span in sorted(found, key=lambda span: (span[0], -span[1])):
            if not spans or span[0] >= spans[-1][1]:
                spans.append(span)
        return spans

    def _spans_of(self, old: str, new: str, text: str) -> Iterator[Span]:
        """Text that is JSON, such as a tool call's arguments, stays JSON."""
        needs_quotes = _is_number(old) and not _is_number(new)
        fits_anywhere = not needs_quotes and _escaped(new) == new
        for spelling in _spellings(old):
            for start in self._places(spelling, text):
                place = "" if fits_anywhere else _json_place(text, start)
                if not (needs_quotes and place == "between strings"):
                    yield start, start + len(spelling), _escaped(new) if place == "string" else new

    def _places(self, value: str, text: str) -> Iterator[int]:
        for start in token_starts(value, text):
            if (
                is_distinctive(value)
                or _name_before(text, start) in self._names.get(value, ())
                or (len(value) >= 3 and value.isdigit() and _ANY_ID.search(text, max(start - _LOOK_BACK, 0), start))
            ):
                yield start


def is_distinctive(value: str) -> bool:
    """Whether an answer that holds `value` must have it from a request. It may say 42, 10:30 or "open" anyway."""
    digits = sum(map(str.isdigit, value))
    if value.isalpha():
        return len(value) >= 12 or (len(value) >= 6 and _RANDOM_LETTERS.search(value) is not None)
    if value.isdigit():
        return digits >= 4 and not _YEAR_OR_ROUND.fullmatch(value)
    if not any(map(str.isalpha, value)):
        return digits >= (3 if value.startswith("#") else 5)
    return len(value) >= 7 or (digits > 0 and (len(value) >= 4 or not value[0].isdigit()))


def token_starts(value: str, text: str) -> Iterator[int]:
    """Where `value` starts as a token of its own. A UUID is itself even after `ticket_`."""
    start = text.find(value)
    while start >= 0:
        end = start + len(value)
        starts, ends = (_UUID_STARTS, _UUID_ENDS) if _UUID.fullmatch(value) else (_STARTS, _ENDS)
        if starts.match(text, start) and ends.match(text, end) and not _goes_on(value, text, end):
            yield start
        start = text.find(value, end)


def unescaped(value: str, text: str) -> str:
    """What `value` stands for in `text`. A Windows path has each backslash twice in a tool's arguments."""
    is_escaped = "\\" in value and _json_place(text, text.find(value)) == "string"
    return (parse_json(f'"{value}"') or value) if is_escaped else value


def _goes_on(value: str, text: str, end: int) -> bool:
    """As a host or a version does after a dot, and a number after a comma, unless that divides a list in JSON."""
    if value.isdigit():
        return _MORE_DIGITS.match(text, end) is not None and _json_place(text, end) != "between strings"
    return "." in value and _ONE_MORE_LABEL.match(text, end) is not None


def _names_of(value: str, text: str) -> set[str]:
    names = {_name_before(text, start) for start in token_starts(value, text)}
    return {name for name in names if name and not _NAMES_NOTHING.fullmatch(name)}


def _name_before(text: str, at: int) -> str:
    found = _NAME.search(text[max(at - _LOOK_BACK, 0) : at].replace("\\n", "\n"))
    return found[1].lower() if found else ""


@lru_cache(maxsize=8192)  # each answer is searched for every value so far
def _spellings(value: str) -> frozenset[str]:
    """As it is, and as a JSON string has it, with and without its other alphabets escaped."""
    return frozenset({value, _escaped(value), json.dumps(value)[1:-1]})


def _json_place(text: str, at: int) -> str:
    """`string` or `between strings` if JSON has begun before `at`; else empty."""
    if not (opening := _JSON_OPENING.search(text, 0, at)):
        return ""
    quotes = sum(map(bool, _QUOTE.findall(text, opening.start(), at)))
    return "string" if quotes % 2 else "between strings"


def _escaped(value: str) -> str:
    return json.encoder.encode_basestring(value)[1:-1]


def _is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None
