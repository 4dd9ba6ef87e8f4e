"""Showing text, counts and money in messages."""

import re
from typing import SupportsFloat

# Not compiled here, which would cost every pytest run a millisecond.
_UNPRINTABLE = r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"


def printable(text: str) -> str:
    """`text` on one line, with no character that a terminal would act on."""
    return re.sub(_UNPRINTABLE, lambda found: found[0].encode("unicode_escape").decode(), text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def first_of(lines: list[str], most: int = 10) -> list[str]:
    return lines if len(lines) <= most + 1 else [*lines[:most], f"and {len(lines) - most:,} more"]


def dollars(amount: SupportsFloat) -> str:
    """To the cent from a dollar up. Below that, with up to six places, since one call often costs less than a cent."""
    value = float(amount)
    places = 2 if abs(value) >= 1 else 6 if abs(value) < 0.001 else 4
    whole, _, fraction = f"{abs(value):,.{places}f}".partition(".")
    sign = "-" if value < 0 else ""
    return f"{sign}${whole}.{fraction.rstrip('0').ljust(2, '0')}"
