"""The facts in a sentence: numbers, amounts, dates, ids, addresses and URLs, whatever their spelling."""

import re
from collections.abc import Callable, Hashable, Iterator
from fractions import Fraction
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple

from llmcassette.comparison.languages import LETTER, Lexicon, folded, whole
from llmcassette.matching import date_words
from llmcassette.matching.dates import find_readings

_CURRENCIES = """
    dollar euro pound yen yuan rupee rouble won lira zloty dong real rupiah taka franc canadian_dollar australian_dollar
    riyal dirham peso cent
""".split()
# Units that are a multiple of another, so that "2 weeks" is "14 days".
_MULTIPLES: dict[str, tuple[Fraction | int, str]] = {
    "millisecond": (Fraction(1, 1000), "second"),
    "minute": (60, "second"),
    "hour": (3600, "second"),
    "day": (86_400, "second"),
    "week": (7 * 86_400, "second"),
    "30 days": (30 * 86_400, "second"),
    "year": (12, "month"),
    "microgram": (Fraction(1, 10**6), "gram"),
    "milligram": (Fraction(1, 1000), "gram"),
    "kilogram": (1000, "gram"),
    "millilitre": (Fraction(1, 1000), "litre"),
    "millimetre": (Fraction(1, 1000), "metre"),
    "centimetre": (Fraction(1, 100), "metre"),
    "kilometre": (1000, "metre"),
    "cent": (Fraction(1, 100), "dollar"),
}
_SHORT_MULTIPLES = {"m": 10**6, "b": 10**9}  # as in $2M
_LONGEST_READ = 5000  # characters
_QUANTITIES = ("number", "amount", "id")

_IN_URL = r"[a-z0-9\-._~:/?#@!$&+,;=%]*[a-z0-9/=_]"
_DOMAIN = r"(?<![a-z0-9.-])(?:[a-z0-9-]+\.)+(?:com|org|net|io|gov|edu|info|dev|app|ai|co|uk|de|fr|example)(?![a-z0-9])"
_URL = re.compile(rf"(?:https?://|www\.){_IN_URL}|{_DOMAIN}(?:/{_IN_URL})?")
_ADDRESS = re.compile(
    r"(?<![a-z0-9._+-])[a-z0-9._+-]+@[a-z0-9-]+(?:\.[a-z0-9-]+)+|(?<![\d.])\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)"
)
_MAY_HAVE_YEAR = re.compile(r"(?:19|20)\d\d|\d[-/.]\d\d?[-/.]\d|[年년]")
_DAY = r"(?<![\d.,])(?P<day>3[01]|[12]\d|0?[1-9])(?![.,]?\d)"
_MONTH = rf"(?<!{LETTER})(?P<name>{date_words.MONTH})"
_DAYS_OF_A_MONTH = [
    re.compile(rf"{_DAY}(?:st|nd|rd|th)?(?: of)?{date_words.AFTER_DAY} {_MONTH}"),
    re.compile(rf"{_MONTH}\.? (?:the )?{_DAY}(?:st|nd|rd|th)?"),
    re.compile(rf"(?P<month>\d\d?) ?[月월] ?{_DAY} ?[日号일]"),
    re.compile(rf"{_DAY} tháng (?P<month>\d\d?)"),
]
_TIME = re.compile(
    r"(?<![\d:.,])(?P<hour>[0-2]?\d)(?:(?:[:h](?P<minute>[0-5]\d))(?::00)?(?![\d:])|(?= ?(?:[ap]\.?m|uhr|o'clock)\b))"
    r"(?: ?(?P<half>[ap])\.?m\b)?"
)
_ZONE = re.compile(r"(?<=\0 )\(?(?:(?P<american>[ecmp])[sd]?t|utc|gmt|ces?t|bst|ist|jst)\b")  # after a time
_PHONE = re.compile(
    r"(?<![\w.,-])(?:\+\d{1,3}[ .-]?|1[ .-])?(?:\(\d{2,4}\) ?|\d{2,4}[.-])\d{3,4}[ .-]\d{4}(?!\d)|\+\d[\d -]{6,16}\d"
)
_VERSION = re.compile(r"(?<![\w.])v?(\d+(?:\.\d{1,2}(?!\d)){2,}|(?:(?<=v)|(?<=version )|(?<=python ))\d+(?:\.\d+)?)")
# Letters and digits together, but not a number with a unit or an ending, such as "5mg", "30-day" or "3rd".
_ID = re.compile(r"(?<![a-z0-9_-])(?=[a-z_-]*\d)(?!\d+(?:-\d+)?-?[a-z-]*(?![a-z0-9_-]))[a-z0-9]+(?:[_-][a-z0-9]+)*")
_DIGITS = r"\d{1,3}(?:[ '’]\d{3})+(?!\d)(?:[.,]\d+)?|\d+/[1-9]\d?(?!\d)|\d+(?:[.,]\d+)*|(?<![\w.])\.\d+"
_END_OF_AN_ID = re.compile(r"(?!(?:st|nd|rd|th|er?|ste|de|s|x|o)$)[a-z]{1,3}")  # seat 12A, but not 12th
_FRACTION = re.compile(r"\d/\d")
# By themselves, "may", "sat" and "sun" are other words.
_SHORT_NAME = (
    r"(?:(?<=\b(?:in|on|by|of) )|(?<=until ))"
    r"(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun)\b"
)
_DAY_OR_MONTH_NAME = re.compile(
    rf"(?:星期|礼拜|[周週])[一二三四五六日天]|.曜日?|.요일|{LETTER}{{4,}}(?:-feira)?|{_SHORT_NAME}"
)


class Fact(NamedTuple):
    kind: str  # number, amount, date, day, time, id, address or URL
    start: int
    end: int
    values: frozenset[Any]  # more than one if the spelling is ambiguous, as 3/4/2025 is
    in_short: frozenset[Hashable] = frozenset()  # what is left of it without its unit, its year or its country's code
    unit: str = ""
    spelling: str = ""
    numbers: frozenset[Fraction] = frozenset()  # of a quantity, in its own unit

    @property
    def has_digits(self) -> bool:
        return any(map(str.isdigit, self.spelling))

    @property
    def measure(self) -> str:
        """The same for hours and for days."""
        return _in_base_unit(Fraction(1), self.unit)[1]

    def is_same_as(self, other: "Fact") -> bool:
        return not self.values.isdisjoint(other.values)

    def agrees_with(self, other: "Fact") -> bool:
        """One may also say less than the other: "March 3" agrees with "March 3, 2025" too."""
        return bool(self.values & (other.values | other.in_short) or other.values & self.in_short)

    def could_replace(self, other: "Fact") -> bool:
        return self.kind == other.kind or (self.kind in _QUANTITIES and other.kind in _QUANTITIES)


def reason_for(old: Fact, new: Fact) -> str:
    if old.unit and new.unit and old.in_short & new.in_short:
        return "unit"
    if old.kind == "day":
        return "date"
    return "amount" if "amount" in (old.kind, new.kind) else old.kind


def facts_in(sentence: str, lexicon: Lexicon) -> list[Fact]:
    """Those of a folded sentence, in order. What one finder has taken is blanked for the next."""
    facts: list[Fact] = []
    reader = _reader(lexicon)
    with_digits = (_dates, _days_of_a_month, _times, _zones, _ids) if re.search(r"\d", sentence) else ()
    for finder in (
        _addresses,
        _urls,
        reader.streets,
        *with_digits,
        reader.named_days,
        reader.ordinals,
        reader.quantities,
    ):
        for fact in list(finder(sentence)):
            facts.append(fact._replace(spelling=sentence[fact.start : fact.end]))
            sentence = sentence[: fact.start] + "\0" * (fact.end - fact.start) + sentence[fact.end :]
    return _with_parts_added(sorted(facts, key=lambda fact: fact.start), sentence)


def _with_parts_added(facts: list[Fact], sentence: str) -> list[Fact]:
    """1 hour 30 minutes is one fact, and so are 5 dollars and 50 cents, and 1 1/2 cups."""
    added: list[Fact] = []
    for fact in facts:
        last = added[-1] if added else fact
        is_part = last.unit != fact.unit and last.measure == fact.measure
        between = sentence[last.end : fact.start]
        if (
            last.kind == "number"
            and between == " "
            and _FRACTION.match(fact.spelling)
            and not (last.unit and fact.unit)
        ):
            numbers = {one + other for one in last.numbers for other in fact.numbers}
            whole_fact = _quantity(last.start, fact.end, numbers, [last.unit or fact.unit])
            added[-1] = whole_fact._replace(spelling=f"{last.spelling} {fact.spelling}")
        elif is_part and between in (" ", " and "):
            values = {(one + other, fact.measure) for one, _ in last.values for other, _ in fact.values}
            added[-1] = last._replace(end=fact.end, values=frozenset(values), in_short=frozenset())
        else:
            added.append(fact)
    return added


_facts_in_passage = lru_cache(maxsize=256)(facts_in)  # an edited prompt is the same in many tests


class Passage:
    """Sentences in which to look for a fact. Reading facts is slow, so a long one is searched for the same spelling."""

    def __init__(self, sentences: list[str], lexicon: Lexicon) -> None:
        self._sentences, self._lexicon = sentences, lexicon

    @cached_property
    def _text(self) -> str:
        return folded("\n".join(self._sentences))

    @cached_property
    def _facts(self) -> list[Fact]:
        lines = self._lexicon.respelled(self._text).split("\n")
        return [fact for line in lines for fact in _facts_in_passage(line, self._lexicon)]

    def mentions(self, fact: Fact, matches: Callable[[Fact, Fact], bool] = Fact.agrees_with) -> int:
        if len(self._text) <= _LONGEST_READ:
            return sum(matches(fact, one) for one in self._facts)
        digits = re.search(r"\d(?:.*\d)?", fact.spelling) if fact.kind in ("number", "amount") else None
        spelling = re.escape(digits[0] if digits else fact.spelling)
        return len(re.findall(rf"{spelling}(?<!\d{spelling})(?!\d)", self._text))


def _fact(kind: str, found: re.Match[str], value: Hashable) -> Fact:
    return Fact(kind, *found.span(), frozenset({value}))


def _addresses(text: str) -> Iterator[Fact]:
    return (_fact("address", found, found[0]) for found in _ADDRESS.finditer(text))


def _urls(text: str) -> Iterator[Fact]:
    for found in _URL.finditer(text):
        yield _fact("URL", found, re.sub(r"^(?:https?://)?(?:www\.)?|/$", "", found[0]))


def _dates(text: str) -> Iterator[Fact]:
    for reading in find_readings(text, 2000) if _MAY_HAVE_YEAR.search(text) else ():
        if reading.dates and reading.epoch is None:
            in_short = frozenset(part for day in reading.dates for part in ((day.month, day.day), ("month", day.month)))
            yield Fact("date", reading.start, reading.end, frozenset(reading.dates), in_short)
            if reading.seconds is not None:
                yield Fact("time", reading.start, reading.end, frozenset({f"{reading.seconds // 60} past midnight"}))
            else:
                yield from (one for one in _times(text) if reading.start <= one.start < reading.end)


def _days_of_a_month(text: str) -> Iterator[Fact]:
    for pattern in _DAYS_OF_A_MONTH:
        for found in pattern.finditer(text):
            month = date_words.month_number(found["name"]) if "name" in pattern.groupindex else int(found["month"])
            if month:
                yield Fact(
                    "date", *found.span(), frozenset({(month, int(found["day"]))}), frozenset({("month", month)})
                )


def _times(text: str) -> Iterator[Fact]:
    for found in _TIME.finditer(text):
        hour, minute = int(found["hour"]), int(found["minute"] or 0)
        if found["half"]:
            hours = [hour % 12 + (12 if found["half"] == "p" else 0)]
        else:
            hours = [hour, hour + 12] if hour < 12 else [hour]
        yield Fact("time", *found.span(), frozenset(f"{60 * one + minute} past midnight" for one in hours))


def _zones(text: str) -> Iterator[Fact]:
    for found in _ZONE.finditer(text):
        yield _fact("time", found, found["american"] or found[0].lstrip("(").replace("gmt", "utc"))


def _ids(text: str) -> Iterator[Fact]:
    for found in _PHONE.finditer(text):
        digits = re.sub(r"\D", "", found[0])
        without_code = frozenset((int(digits[length:]), "") for length in (1, 2, 3))
        yield Fact("number", *found.span(), frozenset({(int(digits), "")}), without_code)
    yield from (_fact("id", found, re.sub(r"(?:\.0)+$", "", found[1])) for found in _VERSION.finditer(text))
    for found in _ID.finditer(_VERSION.sub(_blank, _PHONE.sub(_blank, text))):
        yield _fact("id", found, found[0].replace("_", "").replace("-", ""))


def _quantity(start: int, end: int, numbers: set[Fraction], units: list[str]) -> Fact:
    """Several numbers or units are the ways to read one spelling."""
    units = [*units, "30 days"] if units == ["month"] else units
    values = frozenset(_in_base_unit(number, unit) for number in numbers for unit in units)
    kind = "amount" if units[0] in _CURRENCIES else "number"
    bare = frozenset((number, "") for number in numbers)
    return Fact(kind, start, end, values, bare, units[0], numbers=frozenset(numbers))


def _blank(found: re.Match[str]) -> str:
    return "\0" * len(found[0])


class _Reader:
    """Finds the facts that are spelled in a language's own words."""

    def __init__(self, lexicon: Lexicon) -> None:
        self._lexicon = lexicon
        self._numbers, self._ordinals, self._days = map(lexicon.counted, ("numbers", "ordinals", "days"))
        self._units = lexicon.table("units")
        self._street = re.compile(whole(lexicon.pattern("streets")))
        self._day = re.compile(whole(self._days.pattern()))
        word, large = self._numbers.pattern(), self._numbers.pattern(lambda number: number >= 20)
        unit, sign = self._units.pattern(), self._units.pattern(lambda name: name in (*_CURRENCIES, "percent"))
        self._ordinal = re.compile(whole(f"(?:(?P<tens>{large})-)?(?P<ordinal>{self._ordinals.pattern()})"))
        plus = lexicon.pattern("plus")
        self._part = re.compile(f"(?P<digits>{_DIGITS})|{word}")
        # "Two and five" is two numbers. "Two hundred and five" and "fünfundzwanzig" are one.
        in_words = rf"(?:{large}[ -]{plus}[ -]|{word}(?:{plus}|[ -])?){{0,8}}{word}"
        in_digits = rf"(?:{_DIGITS})(?: ?{large}){{0,2}}"
        self._quantity = re.compile(
            whole(
                rf"(?:(?P<minus>(?<![\w)%])-(?=\S))?(?:(?P<before>{sign})\.? ?(?=\d))?"
                rf"(?P<number>{in_digits}|{in_words})|{lexicon.pattern('each')}(?= ?{whole(unit)}))"
                rf"(?:[ -]?(?P<after>{unit})[가-힣]*|(?<=\d)(?P<ending>{LETTER}+)|(?<=\d{{3}})-(?P<code>[a-z]{{1,3}}))?"
            )
        )

    def streets(self, text: str) -> Iterator[Fact]:
        for found in self._street.finditer(text):
            words = self._lexicon.words(found[0])
            if not words[0][0].isdigit():
                yield _fact("address", found, re.sub(r"\W|a(?:ß|ss)e$", "", found[0]))
            elif not any(self._lexicon.term(word).is_common for word in words):  # as in "2 blocks down the road"
                yield _fact("address", found, (*words[:-1], words[-1][0]))  # "St" is "Street"

    def named_days(self, text: str) -> Iterator[Fact]:
        yield from (_fact("day", found, ("day", self._days.get(found[0]))) for found in self._day.finditer(text))
        for found in _DAY_OR_MONTH_NAME.finditer(text):
            if self._numbers.get(found[0]) is None and self._units.get(found[0]) is None:
                if weekday := date_words.weekday_number(found[0]):
                    yield _fact("day", found, ("weekday", weekday))
                elif month := date_words.month_number(found[0]):
                    yield _fact("date", found, ("month", month))

    def ordinals(self, text: str) -> Iterator[Fact]:
        for found in self._ordinal.finditer(text):
            word, previous = found["ordinal"], self._lexicon.words(text[: found.start()])[-1:]
            # "Second, restart it" and "the second step" number a list. "Wait a second" has a unit.
            is_unit = self._units.get(word) and (found["tens"] or not self._is_article("".join(previous)))
            if previous and not is_unit and not text.startswith(" step", found.end()):
                number = (self._numbers.get(found["tens"] or "") or 0) + (self._ordinals.get(word) or 0)
                yield _quantity(*found.span(), {Fraction(number)}, [""])

    def _is_article(self, word: str) -> bool:
        is_number = self._numbers.get(word) is not None or re.fullmatch(self._lexicon.pattern("each"), word)
        return self._lexicon.term(word).is_common and not is_number

    def quantities(self, text: str) -> Iterator[Fact]:
        for found in self._quantity.finditer(text):
            multiple = _SHORT_MULTIPLES.get(found["after"] or found["ending"])
            if _END_OF_AN_ID.fullmatch(found["ending"] or found["code"] or "") and not (multiple and found["before"]):
                yield _fact("id", found, found[0].replace("-", ""))
                continue
            numbers = self._values(found["number"]) if found["number"] else {Fraction(1)}
            numbers = {-number for number in numbers} if found["minus"] else numbers
            units = (self._units.get(found["before"] or found["after"] or "") or "").split("/")
            multiplied = {number * multiple for number in numbers} if multiple else set()
            fact = _quantity(*found.span(), multiplied if multiplied and found["before"] else numbers, units)
            if multiplied and not found["before"]:  # 2M is two metres, or two million of something
                fact = fact._replace(values=fact.values | {(number, "") for number in multiplied})
            yield fact

    def _values(self, spelled: str) -> set[Fraction]:
        """What "1.5 million" or "two hundred and five" may mean."""
        first, *rest = self._part.finditer(spelled)
        starts = self._readings(first[0]) if first["digits"] else {Fraction(self._numbers.get(first[0]) or 0)}
        return {_total([start, *(Fraction(self._numbers.get(part[0]) or 0) for part in rest)]) for start in starts}

    def _readings(self, digits: str) -> set[Fraction]:
        """1,000 is a thousand in English and one in German. 1,5 and 1.000,50 can be read in one way only."""
        digits = re.sub("[ '’]", "", digits)
        *groups, last = re.split("[.,]", digits)
        signs = re.findall("[.,]", digits)
        if not signs:
            return {Fraction(digits)}
        whole_number, with_fraction = Fraction("".join(groups) + last), Fraction(f"{''.join(groups) or 0}.{last}")
        if len(last) != 3 or len(set(signs)) > 1 or not groups[0].strip("0") or len(groups[0]) > 3:
            return {with_fraction}
        if len(signs) > 1 or signs[0] not in self._lexicon.decimal_signs:
            return {whole_number}
        return {with_fraction} if len(set(self._lexicon.decimal_signs)) == 1 else {with_fraction, whole_number}


_reader = cache(_Reader)


def _total(parts: list[Fraction]) -> Fraction:
    """A power of ten multiplies the smaller parts before it, and all else adds up."""
    sums: list[Fraction] = []
    for part in parts:
        smaller = Fraction(0)
        while re.fullmatch("10+", str(part)) and sums and sums[-1] < part:
            smaller += sums.pop()
        sums.append(part * (smaller or 1))
    return sum(sums, Fraction(0))


def _in_base_unit(number: Fraction, unit: str) -> tuple[Fraction, str]:
    factor, base = _MULTIPLES.get(unit, (1, unit))
    return number * factor, base
