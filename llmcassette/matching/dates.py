"""Finding dates and times in text, in the spellings that programs put into prompts."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import cache

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_WEEKDAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?)(?![a-z])\.?"
)
_WEEKDAY = r"(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\.?"
_YEAR = r"(?:19|20)\d\d"
_DAY = r"(?:3[01]|[12]\d|0?[1-9])"
_MONTH_NUMBER = r"(?:1[0-2]|0?[1-9])"
_NTH = r"(?:st|nd|rd|th)?"
_GAP = r"(?: [-/.] |,?[ \xa0\u202f]{1,2}|\. |\\/|%2F|%20|[-/._,:|\\\u2010-\u2013])"
_ZONE = r"(?: ?(?:Z|(?-i:[A-Z]{2,4}T|UTC))(?![a-z]))?(?: ?[+-]\d\d:?\d\d(?!\d))?"
_SAYS_NOW = r"(?P<cue>\b(?:today|date|time|now|currently|it)(?: is(?: now)?|'s|:)? )"

# Every pattern names its parts alike; `a` and `b` are a day and a month in either order.
_DATE_SPELLINGS = [
    rf"(?P<y>{_YEAR})(?P<gap>{_GAP})(?P<m>{_MONTH_NUMBER})(?P=gap)(?P<d>{_DAY})(?!\d)",
    rf"(?P<y>{_YEAR}) ?[年년] ?(?P<m>{_MONTH_NUMBER}) ?[月월] ?(?P<d>{_DAY}) ?[日일]",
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
    rf"{_SAYS_NOW}(?P<H>[0-2]?\d):(?P<M>[0-5]\d)(?![\d:])(?: ?(?P<half>[ap])m\b)?{_ZONE}",
    r"(?<!\d\.)(?P<epoch>[1-3]\d{9})(?:(?P<f>\d{3}|\d{6}|\d{9})|\.(?P<decimals>\d+))?(?![\da-z])",
    rf"(?<!:)(?P<H>[0-2]?\d):(?P<M>[0-5]\d):(?P<S>[0-5]\d)(?:\.(?P<f>\d+))?(?![\d:])(?: ?[ap]m\b)?{_ZONE}",
]
_TIME_AFTER_DATE = (
    r"(?:(?:T|_|,? at |,? ?-? ?)(?P<H>[0-2]?\d)(?P<gap>[:._-]|, )(?P<M>[0-5]\d|\d(?<=, \d))"
    r"(?:(?P=gap)(?P<S>[0-5]\d|\d(?<=, \d))(?:(?:[.,]|(?P=gap))(?P<f>\d{1,9}))?)?(?!\d)"
    rf"(?: ?(?P<half>[ap])\.?m\b\.?)?{_ZONE}"
    r"|, tm_hour=\d+, tm_min=\d+, tm_sec=\d+, tm_wday=\d, tm_yday=\d+)"
)
_WEEKDAY_BEFORE = rf"(?<![a-z]){_WEEKDAY},? (?:the )?$"
_TIME_BEFORE = r"(?<![\d:])[0-2]?\d:[0-5]\d(?::[0-5]\d)?(?: ?[ap]m)?(?:,| on)? $"
# Each spelling has a digit within a weekday and a month of its start, so only those neighbourhoods are searched.
_NEIGHBOURHOOD = re.compile(r"\d(?:\D{0,16}\d)*")
_REACH = 24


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


def find_readings(text: str, this_year: int, near: str = "") -> Iterator[Reading]:
    """Every reading in `text`, in order; with `near`, at least those whose digits match that pattern."""
    done = 0
    for digits in _NEIGHBOURHOOD.finditer(text):
        start, end = max(done, digits.start() - _REACH), min(len(text), digits.end() + _REACH)
        if near and not re.compile(near).search(text, start, end):
            continue
        matches = [found for pattern in _patterns() for found in pattern.finditer(text, start, end)]
        # Where a spelling with a year starts in or just after one without ("Friday, 3 May 2024"), it wins.
        dated = [found.start() for found in matches if "y" in found.re.groupindex]
        matches = [
            found
            for found in matches
            if found.re.groupindex.keys().isdisjoint(("weekday", "cue"))
            or not any(found.start() <= low <= found.end() + len(" on ") for low in dated)
        ]
        for found in sorted(matches, key=lambda found: (found.start(), -found.end())):
            # One that starts past these digits may be cut short here; it is found with its own.
            if done <= found.start() < digits.end() and (reading := _read(found, text, this_year, done)):
                done = reading.end
                yield reading


@cache
def _patterns() -> list[re.Pattern[str]]:
    return [re.compile(rf"(?<!\d){spelling}", re.IGNORECASE | re.ASCII) for spelling in _DATE_SPELLINGS]


def _read(found: re.Match[str], text: str, this_year: int, not_before: int) -> Reading | None:
    parts = {name: value for name, value in found.groupdict().items() if value}
    start, end = found.start() + len(parts.get("cue", "")), found.end()
    if "epoch" in parts:
        fraction = parts.get("f") or parts.get("decimals", "")
        return reading_of_epoch(float(f"{parts['epoch']}.{fraction}0"), start, end, fraction)
    dates = _dates(parts, this_year)
    if not dates and parts.keys() & {"d", "a"}:
        return None
    if dates:
        if "H" not in parts and (time := re.compile(_TIME_AFTER_DATE, re.IGNORECASE).match(text, end)):
            parts |= {name: value for name, value in time.groupdict().items() if value}
            end = time.end()
        for lead in (_WEEKDAY_BEFORE, _TIME_BEFORE):
            if before := re.compile(lead, re.IGNORECASE).search(text, max(not_before, start - _REACH), start):
                start = before.start()
    if "M" not in parts:
        return Reading(start, end, dates)
    hour = int(parts["H"]) % 12 + 12 * (parts["half"].lower() == "p") if "half" in parts else int(parts["H"])
    seconds = hour * 3600 + int(parts["M"]) * 60 + int(parts.get("S", 0))
    # A datetime's repr drops the leading zeros of its microseconds.
    fraction = parts.get("f", "").zfill(6 if "f" in parts and parts.get("gap") == ", " else 0)
    return Reading(start, end, dates, seconds, "S" in parts, fraction)


def _dates(parts: dict[str, str], this_year: int) -> tuple[date, ...]:
    year = int(parts["y"].lstrip("'")) if "y" in parts else this_year
    if "a" in parts:
        orders = [(int(parts["a"]), int(parts["b"])), (int(parts["b"]), int(parts["a"]))]
    elif "d" in parts:
        orders = [
            (_MONTHS.index(parts["name"][:3].lower()) + 1 if "name" in parts else int(parts["m"]), int(parts["d"]))
        ]
    else:
        return ()
    dates = []
    for month, day in orders:
        with suppress(ValueError):
            dates.append(date(year if year > 99 else 2000 + year, month, day))
    if "weekday" in parts:  # with no year, only the weekday tells today from an anniversary
        named = _WEEKDAYS.index(parts["weekday"][:3].lower())
        nearby = [day + timedelta(days=days) for day in dates for days in (0, -366, -365, 365, 366)]
        fitting = [day for day in nearby if day.weekday() == named and day.day == dates[0].day]
        return tuple(fitting or [day.replace(year=2000) for day in dates])
    if len(parts.get("y", "")) == 2 and "a" in parts:
        with suppress(ValueError):
            dates.append(date(2000 + int(parts["a"]), int(parts["b"]), int(parts["y"])))
    return tuple(dates)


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
