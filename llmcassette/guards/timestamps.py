"""Whether a request holds a reading of the real clock."""

import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import Any

from llmcassette.base.paths import JsonPath, leaves
from llmcassette.matching.date_words import month_beginnings
from llmcassette.matching.dates import Reading, epoch_seconds, find_readings, plain_form, reading_of_epoch
from llmcassette.providers.fields import VERSION_FIELDS
from llmcassette.redaction.secrets import is_base64

_HOUR = 3600
_DAY = 24 * _HOUR
_ZONE_STEP = 15 * 60  # every time zone is a whole number of quarter hours from UTC
_WEST, _EAST = -12 * _HOUR, 14 * _HOUR
_WEEKDAYS = "Mon Tue Wed Thu Fri Sat Sun".split()
_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()
_TIME_OF_DAY = re.compile(r"\d(?::|%3[Aa])\d\d")
_MOST_BARE_TIMES = 6  # a text with more is a log or a timetable, in which some line is bound to be now
_LONG_TOKEN = re.compile(r"[A-Za-z0-9+=]{32}")


@dataclass(frozen=True, slots=True)
class Leak:
    path: JsonPath
    value: str


@lru_cache(maxsize=1)
def clock_at(second: int, utc_offset: int) -> "Clock":
    return Clock(second + 1, utc_offset)


class Clock:
    """One moment, and the readings that could have been taken of it somewhere on Earth."""

    def __init__(self, now: float, utc_offset: int) -> None:
        self.now = now
        self._offsets = (0, utc_offset)
        self._days_here = {_date_at(now + offset) for offset in self._offsets}
        self._days_anywhere = {_date_at(now + offset) for offset in (_WEST, 0, _EAST)}
        self.year = _date_at(now).year
        # Searching for dates is slow, so text is first checked for pieces that a reading of this moment must have.
        days = {str(day.day) for day in self._days_anywhere}
        epochs = {str(int(now + offset))[:5] for offset in (-_EAST, 0, _EAST)}
        minutes = {time.strftime(":%M", time.gmtime(now + offset - ago)) for offset in self._offsets for ago in (0, 6)}
        years = {f"{day.year % 100:02}" for day in self._days_anywhere}
        weekdays = {_WEEKDAYS[day.weekday()] for day in self._days_anywhere}
        months = {_MONTHS[day.month - 1] for day in self._days_anywhere}
        self._numbers = sorted(days | epochs | minutes)
        self._clues = sorted(years | epochs | minutes | weekdays | months)
        names = "|".join(sorted({name for day in self._days_anywhere for name in month_beginnings(day.month)}))
        # Dates with none of those clues: one in another language with no year, and one in a Japanese era, like R8.1.2.
        self._day_clue = (
            rf"(?:{'|'.join(sorted(days))})(?:\S{{0,3}}[\s+](?:de[\s+])?(?i:{names}|thg)|[\s+]?[日号일]"
            r"|(?<=[-/.]\d[-/.]\d)|(?<=[-/.\d]\d[-/.]\d\d)|(?<=[-/.]\d\d[-/.]\d))"
        )

    def may_be_in(self, text: str) -> bool:
        """A quick check that most text fails, and that any text with a reading of this moment passes."""
        if "%" in text or not text.isascii():
            text = plain_form(text).text
        return self.may_be_in_plain(text)

    def may_be_in_plain(self, text: str) -> bool:
        has = text.__contains__
        if not any(map(has, self._numbers)):
            return False
        return any(map(has, self._clues)) or re.search(self._day_clue, text) is not None

    def shows(self, reading: Reading) -> bool:
        if reading.epoch is not None:
            # `utcnow().timestamp()` is wrong by the local zone's offset, so allow for the largest one.
            return abs(reading.epoch - self.now) <= _EAST
        if not reading.dates:
            window = 6 if reading.has_seconds else 66
            return any((self.now + offset - (reading.seconds or 0)) % _DAY <= window for offset in self._offsets)
        if not self._days_here.isdisjoint(reading.dates):
            return True
        # Yesterday or tomorrow may be today in another zone. If the reading has a time, it must be the time there.
        return any(
            reading.seconds is None or self._is_now_somewhere(day, reading.seconds)
            for day in self._days_anywhere.intersection(reading.dates)
        )

    def is_only_elsewhere(self, reading: Reading) -> bool:
        return self._days_here.isdisjoint(reading.dates)

    def _is_now_somewhere(self, day: date, seconds: int) -> bool:
        offset = (day - date(1970, 1, 1)).days * _DAY + seconds - self.now
        return _WEST - 300 <= offset <= _EAST and -offset % _ZONE_STEP <= 300

    def just_ticked(self, reading: Reading) -> bool:
        """Whether the reading's minutes and seconds are those of the last half minute, in whatever zone."""
        return reading.seconds is not None and (self.now - reading.seconds) % _ZONE_STEP <= (
            30 if reading.has_seconds else 90
        )


def _date_at(epoch: float) -> date:
    return date(1970, 1, 1) + timedelta(days=epoch // _DAY)


def find_now(value: Any, clock: Clock, clean: set[str], model: str | None) -> Iterator[tuple[Leak, Reading]]:
    """Each reading of `clock` in a JSON tree. `clean` holds the strings that were searched before, and grows."""
    for path, leaf in _suspects(value, clock, clean):
        if isinstance(leaf, str):
            if is_base64(leaf) or (path and path[-1] in VERSION_FIELDS):
                continue
            text = leaf.replace(model, " " * len(model)) if model else leaf
            found = [
                (Leak(path, text[reading.start : reading.end]), reading)
                for reading in find_readings(text, clock.year, clock.may_be_in_plain)
                if clock.shows(reading) and not _inside_long_token(text, reading)
                if reading.dates or len(_TIME_OF_DAY.findall(text)) <= _MOST_BARE_TIMES
            ]
            if not found:
                clean.add(leaf)
            yield from found
        else:
            for reading in _readings_of(leaf, clock.year):
                if clock.shows(reading):
                    yield Leak(path, repr(leaf)), reading


def _suspects(value: Any, clock: Clock, clean: set[str]) -> list[tuple[JsonPath, Any]]:
    """The strings, keys and numbers that are worth a full search."""
    found: list[tuple[JsonPath, Any]] = []
    _add_suspects([value], (), clock, clean, found)
    return [(path[1:], leaf) for path, leaf in found]


def _add_suspects(node: Any, path: JsonPath, clock: Clock, clean: set[str], found: list[tuple[JsonPath, Any]]) -> None:
    for step, child in enumerate(node) if type(node) is list else node.items():
        kind = type(child)
        if kind is str:
            if len(child) > 5 and child not in clean:
                if clock.may_be_in(child):
                    found.append(((*path, step), child))
                else:
                    clean.add(child)
        elif kind is dict or kind is list:
            _add_suspects(child, (*path, step), clock, clean, found)
        elif (kind is int or kind is float) and child > 10**7:
            found.append(((*path, step), child))
        if type(step) is str and step[:1].isdigit():  # data keyed by date
            found.append(((*path, step), step))


def _inside_long_token(text: str, reading: Reading) -> bool:
    """Whether the digits are a chance run inside a hash or some base64."""
    return _LONG_TOKEN.search(text, max(0, reading.start - 31), reading.end + 31) is not None and (
        text[reading.start : reading.end].isalnum() and text[max(0, reading.start - 1) : reading.end + 1].isalnum()
    )


def _readings_of(value: Any, year: int) -> Iterable[Reading]:
    if isinstance(value, str):
        return () if is_base64(value) else find_readings(value, year)
    if isinstance(value, datetime):
        return [
            reading_of_epoch((value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp()),
            *_readings_of(value.date(), year),
        ]
    if isinstance(value, date):
        return [Reading(0, 0, (value,))]
    if (epoch := epoch_seconds(value)) is not None:
        return [reading_of_epoch(epoch, fraction=f"{epoch % 1:.6f}"[2:].rstrip("0"))]
    return find_readings(str(value), year) if type(value) is int and value < 10**15 else ()


def readings_in(values: Iterable[Any], year: int) -> list[Reading]:
    """The readings in values that replay will supply again: remembered ones, a frozen clock, earlier responses."""
    return [reading for value in values for _, leaf in leaves(value) for reading in _readings_of(leaf, year)]


def is_explained(reading: Reading, known: list[Reading], clock: Clock) -> bool:
    """Whether `reading` may be one of the `known` ones, in another spelling or zone, not a fresh look at the clock."""
    if clock.just_ticked(reading):
        return any(_same_tick(reading, other) for other in known)
    if not reading.dates:
        return False
    days = {day for other in known for day in other.dates}
    if clock.is_only_elsewhere(reading):  # "tomorrow", worked out from a known today
        days |= {day + timedelta(days=step) for day in days for step in (-1, 1) if date.min < day < date.max}
    for other in known:
        # A known instant falls on the day before or after in some zones.
        if other.dates and other.seconds is not None and date.min < other.dates[0] < date.max:
            days |= {other.dates[0] + timedelta(days=(other.seconds + shift) // _DAY) for shift in (_WEST, _EAST)}
    return not days.isdisjoint(reading.dates)


def _same_tick(one: Reading, other: Reading) -> bool:
    """Whether two readings come from one look at the clock, whatever their zones and precision."""
    if one.seconds is None or other.seconds is None:
        return False
    unit = 1 if one.has_seconds and other.has_seconds else 60
    apart = (one.seconds // unit - other.seconds // unit) * unit % _ZONE_STEP
    digits = min(len(one.fraction), len(other.fraction), 6)
    # Equal microseconds are no accident: one time is the other plus or minus whole seconds.
    if digits == 6 and one.fraction[:6] == other.fraction[:6] != "000000":
        return True
    if not digits:
        return apart == 0 or (apart == 1 and not one.fraction and other.fraction >= "5")  # `one` was rounded up
    return apart == 0 and abs(int(one.fraction[:digits]) - int(other.fraction[:digits])) <= 1
