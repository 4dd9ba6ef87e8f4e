"""Checks on what callers pass. A mistake here is never an AssertionError, which a rate would count as a sample."""

import inspect
import math
import re
from numbers import Integral
from typing import Any, SupportsFloat

from llmcassette.base.errors import CassetteConfigError


def whole_number(name: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise CassetteConfigError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def finite_number(name: str, value: object) -> float:
    if not isinstance(value, SupportsFloat) or not math.isfinite(value):
        raise CassetteConfigError(f"{name} must be a finite number, not {value!r}.")
    return float(value)


def proportion(name: str, value: object) -> float:
    number = finite_number(name, value)
    if not 0 <= number <= 1:
        raise CassetteConfigError(f"{name} must be from 0 to 1, as in 0.9 for 90%, not {value!r}.")
    return number


def confidence_level(value: object) -> float:
    number = finite_number("confidence", value)
    if not 0 < number < 1:
        raise CassetteConfigError(f"confidence must be above 0 and below 1, as in 0.95, not {value!r}.")
    return number


def compiled(pattern: object) -> re.Pattern[str]:
    if isinstance(pattern, re.Pattern) and isinstance(pattern.pattern, str):
        return pattern
    if not isinstance(pattern, str) or not pattern.removeprefix("re:"):
        raise CassetteConfigError(f'A pattern is a regular expression such as r"AB-\\d+", not {pattern!r}.')
    try:
        return re.compile(pattern.removeprefix("re:"))
    except re.error as error:
        raise CassetteConfigError(f"{pattern!r} is not a regular expression: {error}.") from None


def not_awaitable(result: Any, advice: str) -> Any:
    """A coroutine that nobody awaits would pass every check without calling the model."""
    if inspect.isawaitable(result):
        if inspect.iscoroutine(result):
            result.close()
        raise CassetteConfigError(f"The function returned something to await. {advice}")
    return result
