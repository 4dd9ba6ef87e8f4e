"""Finding dates and times in text, in the spellings that programs put into prompts."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from functools import cache
from urllib.parse import unquote

from llmcassette.base.quick_search import quick_search
from llmcassette.base.spans import TracedText
from llmcassette.matching import date_words as words

# Text is first brought to a plain form. A link inside a link is encoded twice, which turns each % into %25.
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


# A space in any pattern stands for all of these. A URL writes a space as +.
_SPACE = r"[\x20+\xa0\u202f\u3000]"
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?)(?![a-z])\.?"
)
_WEEKDAY = r"(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\.?"
_YEAR = r"(?:19|20)\d\d"
_DAY = r"(?:3[01]|[12]\d|0?[1-9])"
_MONTH_NUMBER = r"(?:1[0-2]|0?[1-9])"
_NTH = r"(?:st|nd|rd|th)?"
_GAP = r"(?: [-/.] |,? {1,2}|\. |\\/|[-/._,:|\\\u2010-\u2013])"
_ZONE = r"(?: ?(?:Z|(?-i:[A-Z]{2,4}T|UTC|MES?Z))(?![a-z]))?(?: ?[+-]\d\d:?\d\d(?!\d))?"
_SAYS_NOW = r"(?P<cue>\b(?:today|date|time|now|currently|it)(?: is(?: now)?|'s|:)? )"

# The groups are named as in strftime. `a` and `b` are a day and a month in either order, `name` is a month's name,
# `f` is a fraction of a second, and `cue` is words such as "today is", which are no part of the reading.
_DATE_SPELLINGS = [
    rf"(?P<y>{_YEAR})(?P<gap>{_GAP})(?P<m>{_MONTH_NUMBER})(?P=gap)(?P<d>{_DAY})(?!\d)",
    rf"(?P<y>{_YEAR}),? ?(?:tm_mon|month)=(?P<m>\d\d?), ?(?:tm_mday|day)=(?P<d>\d\d?)",
    rf"(?P<y>{_YEAR}){_GAP}?(?P<name>{_MONTH}){_GAP}?(?P<d>{_DAY})(?!\d)",
    rf"(?P<a>{_DAY})(?P<gap>{_GAP})(?P<b>{_DAY})(?P=gap)(?P<y>{_YEAR})(?!\d)",
    rf"(?<![.:/-])(?P<a>{_DAY})(?P<gap>[-/.])(?P<b>{_DAY})(?P=gap)(?P<y>\d\d)(?!\d|[-/.]\d)",
    r"(?<![.:/-])(?P<y>\d\d)(?P<gap>[-/.])(?P<m>\d\d)(?P=gap)(?P<d>\d\d)(?!\d|[-/.]\d)",
    rf"(?P<name>{_MONTH}) {{1,2}}(?P<d>{_DAY}) (?P<H>\d\d):(?P<M>\d\d):(?P<S>\d\d){_ZONE} (?P<y>{_YEAR})(?!\d)",
    rf"(?P<d>{_DAY}){_NTH}\.?(?: day)?(?: of)?{_GAP}?(?P<name>{_MONTH}){_GAP}?(?P<y>{_YEAR}|\d\d(?!:))(?!\d)",
    rf"(?P<name>{_MONTH}){_GAP}?(?:the )?(?P<d>{_DAY}){_NTH}{_GAP}(?P<y>{_YEAR}|'\d\d)(?!\d)",
    rf"(?<!\d\.)(?P<y>{_YEAR})(?P<m>0[1-9]|1[0-2])(?P<d>[0-3]\d)(?:[T_-]?(?P<H>[0-2]\d)"
    r"(?:(?P<M>[0-5]\d)(?:(?P<S>[0-5]\d)(?:[._-]?(?P<f>\d{3}|\d{6}))?)?)?Z?)?(?!\d)",
    r"(?<!\d\.)(?P<y>\d\d)(?P<m>0[1-9]|1[0-2])(?P<d>[0-3]\d)[T_-](?P<H>[0-2]\d)(?P<M>[0-5]\d)(?P<S>[0-5]\d)?(?!\d)",
    rf"(?<!\d\.)(?P<a>[0-3]\d)(?P<b>[0-3]\d)(?P<y>{_YEAR})(?:[T_-]?(?P<H>[0-2]\d)(?P<M>[0-5]\d)(?P<S>[0-5]\d)?)?(?!\d)",
    rf"(?P<weekday>{_WEEKDAY}),? (?P<name>{_MONTH}) (?P<d>{_DAY}){_NTH}(?!\d)",
    rf"(?P<weekday>{_WEEKDAY}),? (?P<d>{_DAY}){_NTH}(?: of)? (?P<name>{_MONTH})",
    # A day with no year, or an hour and a minute, is as likely a birthday or a meeting, unless the text says otherwise.
    rf"{_SAYS_NOW}(?P<name>{_MONTH}) (?P<d>{_DAY}){_NTH}(?!\d)",
    rf"{_SAYS_NOW}(?P<d>{_DAY}){_NTH}(?: of)? (?P<name>{_MONTH})",
    rf"{_SAYS_NOW}(?P<H>[0-2]?\d):(?P<M>[0-5]\d)(?![\d:])(?: ?(?:(?P<am>am)|(?P<pm>pm))\b)?{_ZONE}",
    r"(?<!\d\.)(?P<epoch>[1-3]\d{9})(?:(?P<f>\d{3}|\d{6}|\d{9})|\.(?P<decimals>\d+))?(?![\da-z])",
    rf"(?<!:)(?P<H>[0-2]?\d):(?P<M>[0-5]\d):(?P<S>[0-5]\d)(?:\.(?P<f>\d+))?(?![\d:])(?: ?[ap]m\b)?{_ZONE}",
]
_ANY_MONTH = rf"(?<!{words.LETTER})(?P<name>{words.MONTH})"
_DAY_AND_MONTH = rf"(?P<d>{_DAY}){words.AFTER_DAY}{_GAP}?(?P<name>{words.MONTH})"
_VIETNAMESE = rf"(?P<d>{_DAY}) (?:tháng|thg) ?(?P<m>{_MONTH_NUMBER})(?!\d)"
_EAST_ASIAN = rf"(?P<m>{_MONTH_NUMBER}) ?[月월] ?(?P<d>{_DAY}) ?[日号일]"
_ERA = r"(?P<era>令和|平成|昭和|\b(?-i:R)) ?(?P<y>\d\d?)"
# These abbreviations of months are everyday words too, as in "3 out 10".
_NO_EVERYDAY_WORD = r"(?!(?:set|out|ago|gen|des|sie) )"
_WORLD_SPELLINGS = [
    rf"{_DAY_AND_MONTH}{words.BEFORE_YEAR}{_GAP}?(?P<y>{_YEAR})(?!\d)",
    rf"(?P<d>{_DAY})\.?{_GAP}{_NO_EVERYDAY_WORD}{_ANY_MONTH}\.?{_GAP}(?P<y>\d\d)(?![\d:])",
    rf"{_ANY_MONTH}\.? (?P<d>{_DAY}), (?P<y>{_YEAR})(?!\d)",
    rf"{_ANY_MONTH}\.? {{1,2}}(?P<d>{_DAY}) (?P<H>\d\d):(?P<M>\d\d):(?P<S>\d\d){_ZONE} (?P<y>{_YEAR})(?!\d)",
    rf"(?P<y>{_YEAR}){_GAP}{_NO_EVERYDAY_WORD}{_ANY_MONTH}\.?{_GAP}(?P<d>{_DAY})(?!\d)",
    rf"{_VIETNAMESE},?(?: năm)? (?P<y>{_YEAR})(?!\d)",
    rf"(?P<y>{_YEAR}) ?[年년] ?{_EAST_ASIAN}",
    rf"{_ERA} ?年 ?{_EAST_ASIAN}",
    rf"{_ERA}(?P<gap>[-/.])(?P<m>{_MONTH_NUMBER})(?P=gap)(?P<d>{_DAY})(?!\.?\d)",
    # With no year, these count only beside a weekday or after a word for "today".
    *(rf"(?P<yearless>{spelling})" for spelling in (_DAY_AND_MONTH, _VIETNAMESE, _EAST_ASIAN)),
]

# What may stand beside a date and belongs to the same reading.
_HALF_OF_DAY = rf"(?:(?P<am>{words.AM})|(?P<pm>{words.PM}))"
_CLOSING = rf"(?:{words.AFTER_YEAR}|\.(?= (?:[(오월화수목금토일]|\d\d?:)))?"  # a Korean date ends in a dot
_UP_TO_TIME = rf"(?:T|_|{_CLOSING}[,،，]? ?(?:{words.BEFORE_TIME} |- ?)?)"
_TIMES_AFTER = [
    rf"{_UP_TO_TIME}{_HALF_OF_DAY}? ?(?P<H>[0-2]?\d) ?(?:[時时点시h]|giờ) ?(?P<M>[0-5]?\d)(?!\d)(?:[分분]| phút)?"
    r"(?: ?(?P<S>[0-5]?\d)[秒초])?",
    rf"{_UP_TO_TIME}{_HALF_OF_DAY} ?(?P<H>[01]?\d):(?P<M>[0-5]\d)(?::(?P<S>[0-5]\d))?(?!\d)",
    rf"{_UP_TO_TIME}(?P<H>[0-2]?\d)(?P<gap>[:._-]|, )(?P<M>[0-5]\d|\d(?<=, \d))"
    r"(?:(?P=gap)(?P<S>[0-5]\d|\d(?<=, \d))(?:(?:[.,]|(?P=gap))(?P<f>\d{1,9}))?)?(?!\d)"
    rf"(?: ?{_HALF_OF_DAY})?{_ZONE}",
    r", tm_hour=\d+, tm_min=\d+, tm_sec=\d+, tm_wday=\d, tm_yday=\d+",
]
_WEEKDAY_AFTER = (
    rf"{_CLOSING},? ?(?P<bracket>[(（])?(?P<weekday>{words.WEEKDAY})(?(bracket)[)）])"
    rf"(?!\.?,? (?:{_MONTH} \d|\d\d?{_NTH}(?:,| {_MONTH}| {_YEAR})))"  # unless it starts another date
)
_WEEKDAY_BEFORE = rf"(?!{words.BEFORE_DAY} )(?P<weekday>{words.WEEKDAY})\.?[,،，]? ?(?:{words.BEFORE_DAY} )?$"
_TIME_BEFORE = r"(?<![\d:])[0-2]?\d:[0-5]\d(?::[0-5]\d)?(?: ?[ap]m)?(?:,| on)? (?:ngày )?$"
_TODAY_BEFORE = rf"{words.TODAY}(?:{words.BEFORE_DAY} )?$"

_ENDS_IN_A_WORD = r"(?i)[a-z]\d* $"
_USUAL_DATE = r"0\d\..*|.*\.0\d\..*|\d\d\.1[0-2]\.\d\d|\d{4}\..*"

# The patterns are slow, so they are tried only on each group of digits and on `_REACH` characters either side of it.
_NEIGHBOURHOOD = re.compile(r"\d(?:\D{0,21}\d)*")
_REACH = 24
_CONDITION = r"\(\?<?[=!](?:[^()]|\([^()]*\))*\)|\\b"  # a look-around, or a word's edge
_VERSION_REACH = 48


@dataclass(frozen=True, slots=True)
class Reading:
    """A date, a time of day, or both, somewhere in a text."""

    start: int
    end: int
    dates: tuple[date, ...] = ()  # more than one if the order of day and month is ambiguous
    seconds: int | None = None  # since midnight
    has_seconds: bool = False
    fraction: str = ""
    epoch: float | None = None


def find_readings(text: str, this_year: int, is_promising: Callable[[str], bool] = bool) -> Iterator[Reading]:
    """Every reading in `text`, in order. To save time, stretches of text that fail `is_promising` are skipped."""
    plain = plain_form(text)
    for reading in _find_in_plain_text(plain.text, this_year, is_promising):
        yield replace(reading, start=plain.in_original(reading.start), end=plain.in_original(reading.end))


def reading_of_epoch(epoch: float, start: int = 0, end: int = 0, fraction: str | None = None) -> Reading:
    instant = datetime.fromtimestamp(epoch, UTC)
    digits = f"{instant.microsecond:06}" if fraction is None else fraction
    return Reading(start, end, (instant.date(),), int(epoch % 86400), True, digits, epoch)


def epoch_seconds(number: object) -> float | None:
    """The instant that a JSON number stands for, if it is the size of an epoch in seconds or a finer unit."""
    if isinstance(number, int | float):
        for scale in (1, 10**3, 10**6, 10**9):
            if 10**9 * scale <= number < 4 * 10**9 * scale:
                return number / scale
    return None


def plain_form(text: str) -> TracedText:
    """Without percent-escapes and native digits. A `+` is left as it is, since it may be the sign of a time zone."""
    plain = TracedText(text)
    if "%" in text:
        plain = plain.rewritten(re.compile(_ESCAPED_CHARACTER), lambda escape: unquote(unquote(escape)))
    if not plain.text.isascii():
        plain = plain.rewritten(re.compile(_NATIVE_NUMERAL), _in_ascii)
    return plain


def _in_ascii(numeral: str) -> str:
    if numeral in _DIRECTION_MARKS:
        return ""
    if numeral.isdecimal():
        return str(int(numeral))
    # 十 is ten: alone 10, in 十二 the 1 of 12, in 二十 the 0 of 20, and in 二十六 nothing.
    numeral = re.sub("十$", "〇", re.sub("^十", "一十", numeral)).replace("十", "")
    return unicodedata.normalize("NFKC", numeral).translate(str.maketrans(_HAN_DIGITS + "零元", "012345678901"))


def _find_in_plain_text(text: str, this_year: int, is_promising: Callable[[str], bool]) -> Iterator[Reading]:
    done = 0
    for digits in _NEIGHBOURHOOD.finditer(text):
        start, end = max(done, digits.start() - _REACH), min(len(text), digits.end() + _REACH)
        if not is_promising(stretch := text[start:end]):
            continue
        patterns = [_compiled(spelling) for spelling, may_be_in in _spellings() if may_be_in(stretch)]
        matches = [found for pattern in patterns for found in pattern.finditer(text, start, end)]
        matches = [found for found in matches if "name" not in found.re.groupindex or words.month_number(found["name"])]
        # "Friday, 3 May 2024" also matches as "Friday, 3 May". The match with the year is the one to keep.
        dated = [found.start() for found in matches if "y" in found.re.groupindex]
        matches = [
            found
            for found in matches
            if found.re.groupindex.keys().isdisjoint(("weekday", "cue"))
            or not any(found.start() <= low <= found.end() + len(" on ") for low in dated)
        ]
        for found in sorted(matches, key=lambda found: (found.start(), -found.end())):
            # A match that starts after these digits may be cut off at `end`. The next group finds all of it.
            if done <= found.start() < digits.end() and (reading := _read(found, text, this_year, done)):
                done = reading.end
                yield reading


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern.replace(" ", _SPACE), re.IGNORECASE)


@cache
def _spellings() -> list[tuple[str, Callable[[str], bool]]]:
    """Each with a quick search that finds at least as much, so that most are never run, nor even compiled."""
    # ASCII rules let an English spelling follow a Chinese word with no space between them.
    spellings = [*(f"(?a:{spelling})" for spelling in _DATE_SPELLINGS), *_WORLD_SPELLINGS]
    return [(rf"(?<!\d){spelling}", quick_search(_loosened(spelling))) for spelling in spellings]


def _loosened(spelling: str) -> str:
    """Without the conditions that the quick search lacks."""
    spelling = re.sub(_CONDITION, "", spelling).replace("(?P=gap)", _GAP).replace("(?a:", "(?:")
    return f"(?i){spelling}".replace(" ", _SPACE)


def _parts(found: re.Match[str]) -> dict[str, str]:
    return {name: value for name, value in found.groupdict().items() if value}


def _read(found: re.Match[str], text: str, this_year: int, not_before: int) -> Reading | None:
    parts = _parts(found)
    start, end = found.start() + len(parts.get("cue", "")), found.end()
    if "epoch" in parts:
        fraction = parts.get("f") or parts.get("decimals", "")
        return reading_of_epoch(float(f"{parts['epoch']}.{fraction}0"), start, end, fraction)
    dates: tuple[date, ...] = ()
    if parts.keys() & {"d", "a"}:
        start, end, beside = _widen(text, start, end, not_before, has_time="H" in parts)
        if "yearless" in parts:
            if "weekday" not in beside and not _before(_TODAY_BEFORE, text, start, 0):
                return None
        # A weekday before the numbers, or a time after them, shows that they are a date.
        elif start == found.start() and ":" not in text[found.end() : end] and _is_other_number(found):
            return None
        parts |= beside
        if not (dates := _dates(parts, this_year)):
            return None
    if "M" not in parts:
        return Reading(start, end, dates)
    hour = int(parts["H"])
    if "pm" in parts:
        hour = hour % 12 + 12
    elif "am" in parts:
        hour %= 12
    seconds = hour * 3600 + int(parts["M"]) * 60 + int(parts.get("S", 0))
    # A datetime's repr drops the leading zeros of its microseconds.
    fraction = parts.get("f", "").zfill(6 if "f" in parts and parts.get("gap") == ", " else 0)
    return Reading(start, end, dates, seconds, "S" in parts, fraction)


def _widen(text: str, start: int, end: int, not_before: int, *, has_time: bool) -> tuple[int, int, dict[str, str]]:
    """The span of a date together with the weekday and the time beside it, and the parts that those add."""
    parts: dict[str, str] = {}
    if (weekday := _before(_WEEKDAY_BEFORE, text, start, not_before)) and words.weekday_number(weekday["weekday"]):
        start = weekday.start()
        # Short names such as "do" and "per" are everyday words too, so they need a dot or a comma to count as proof.
        if not re.fullmatch(r"[a-zA-Z]{2,3}[ +]", weekday[0]):
            parts["weekday"] = weekday["weekday"]
    if (weekday := _compiled(_WEEKDAY_AFTER).match(text, end)) and words.weekday_number(weekday["weekday"]):
        end = weekday.end()
        if not re.fullmatch(r"[a-zA-Z]{2,3}", weekday["weekday"]):
            parts.setdefault("weekday", weekday["weekday"])
    if time := _before(_TIME_BEFORE, text, start, not_before):
        start = time.start()
    if not has_time and (time := next(filter(None, (_compiled(one).match(text, end) for one in _TIMES_AFTER)), None)):
        end = time.end()
        parts |= _parts(time)
    return start, end, parts


def _before(pattern: str, text: str, position: int, not_before: int) -> re.Match[str] | None:
    return _compiled(pattern).search(text, max(not_before, position - _REACH), position)


def _is_other_number(found: re.Match[str]) -> bool:
    """Whether three numbers that could be a date are a version, or a sum outside a URL."""
    text, (start, end) = found.string, found.span()
    if re.fullmatch(r"\d+\+\d+\+\d+", found[0]):
        return not text.endswith(("=", "+", "/"), 0, start)
    return _is_version(text, start, end)


def _is_version(text: str, start: int, end: int) -> bool:
    """Whether `text[start:end]`, three numbers that could be a date, is a version."""
    number, before = text[start:end], text[max(0, start - _VERSION_REACH) : start].replace("+", " ")
    if not re.fullmatch(r"\d+\.\d\d?\.\d\d?", number) or re.search(words.COMPARES_DATES, before):
        return False
    if re.search(words.ANNOUNCES_VERSION, before) or re.compile(words.VERSION_SUFFIX).match(text, end):
        return True
    # After an unknown word, only the usual forms are dates: 26.12.26, 02.01.26 and 2026.1.2, but not 1.2.26.
    return bool(re.search(_ENDS_IN_A_WORD, before)) and not (
        re.search(words.ANNOUNCES_DATE, before) or re.fullmatch(_USUAL_DATE, number)
    )


def _dates(parts: dict[str, str], this_year: int) -> tuple[date, ...]:
    year = int(parts["y"].lstrip("'")) + words.ERAS.get(parts.get("era", ""), 0) if "y" in parts else this_year
    if "a" in parts:
        orders = [(int(parts["a"]), int(parts["b"])), (int(parts["b"]), int(parts["a"]))]
    else:
        orders = [(words.month_number(parts.get("name", "")) or int(parts["m"]), int(parts["d"]))]
    dates = []
    for month, day in orders:
        with suppress(ValueError):
            dates.append(date(year if year > 99 else 2000 + year, month, day))
    if "weekday" in parts and "y" not in parts:
        # The year is this one, the last or the next: whichever has the date on that weekday. Else it is long ago.
        named = words.weekday_number(parts["weekday"])
        nearby = [day + timedelta(days=days) for day in dates for days in (0, -366, -365, 365, 366)]
        fitting = [day for day in nearby if day.isoweekday() == named and day.day == dates[0].day]
        return tuple(fitting or [day.replace(year=2000) for day in dates])
    if len(parts.get("y", "")) == 2 and "a" in parts:
        with suppress(ValueError):
            dates.append(date(2000 + int(parts["a"]), int(parts["b"]), int(parts["y"])))
    return tuple(dates)
