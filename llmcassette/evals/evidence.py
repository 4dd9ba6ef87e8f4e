"""What every check shares: how it vets its arguments, reads a call and shows a failure.

A mistake in an argument is never an AssertionError, which a rate would count as a sample.
"""

import inspect
import json
import math
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any, SupportsFloat, TypeVar

from llmcassette import providers
from llmcassette.base.calls import Call
from llmcassette.base.errors import CassetteConfigError
from llmcassette.base.exchange import CALLERS_DOING
from llmcassette.base.project import project_options, project_root
from llmcassette.base.text import first_of, printable
from llmcassette.comparison.differences import shorten, show
from llmcassette.redaction.scrubber import safe_to_show

_CONTEXT = 40
_LONGEST_ANSWER = 400
_MOST_EXAMPLE_LINES = 6
_Item = TypeVar("_Item")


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


class Found(list[_Item]):
    """What a check found as it passed. A trial that returns this has not failed, even if it is empty."""


def failure(claim: str, *evidence: str) -> AssertionError:
    """`claim` holds nothing that varies between answers, since a rate groups its failures by it."""
    return AssertionError("\n  ".join([printable(claim), *map(printable, evidence)]))


def require_answer(call: Call) -> None:
    """An error holds no leak and invents nothing, but must not pass for a good answer."""
    __tracebackhide__ = True
    if not isinstance(call, Call):
        raise CassetteConfigError(f"Pass one call, such as cassette.calls[-1], not a {type(call).__name__}.")
    response = call.response
    if not response.ok:
        cause = f"HTTP {response.status}" if response.status else str(response.ending)
        raise failure(f"The call got no answer ({cause}).", response.error or show(response.body))
    if error := providers.read_details(call).error:
        raise failure("The call got no answer (an error in the response).", shorten(error, _LONGEST_ANSWER))
    # A caller may stop reading when it likes, and a server may leave a finished stream open.
    if response.ending not in (None, *CALLERS_DOING) and not call.finish_reason:
        raise failure(f"The call got no whole answer ({response.ending}).", *describe_answer(call))
    if isinstance(response.body, str) and not (call.text or call.finish_reason or call.usage):
        raise failure("The call got no answer (the response is not the API's).", show(response.body))


def describe_answer(call: Call) -> list[str]:
    lines = [f'text: "{shorten(call.text, _LONGEST_ANSWER)}"'] if call.text or not call.tool_calls else []
    lines += first_of([f"tool call: {tool.name}({show(tool.arguments)})" for tool in call.tool_calls])
    if call.refusal:
        lines.append(f"refusal: {show(call.refusal)}")
    if call.finish_reason not in (None, "stop", "tool_calls"):
        lines.append(f"finish reason: {call.finish_reason}")
    if call.response.ending:
        lines.append(f"the response was cut short: {call.response.ending}")
    return lines


def written(call: Call) -> Iterator[tuple[str, Any]]:
    """Each value that the model wrote, after where it stands."""
    extras = providers.read_details(call)
    for number, choice in enumerate([call, *extras.further_choices], 1):
        of_choice = f" of choice {number}" if number > 1 else ""
        yield f"the text{of_choice}", choice.text
        yield f"the refusal{of_choice}", choice.refusal
        yield from ((f"the arguments of {tool.name}{of_choice}", tool.arguments) for tool in choice.tool_calls)
    yield from ((f"the arguments of {tool.name}", tool.arguments) for tool in extras.hosted_calls)


def outputs(call: Call) -> Iterator[tuple[str, str]]:
    return ((place, text) for place, value in written(call) for text in texts_in(value))


def texts_in(value: Any) -> Iterator[str]:
    """The keys, strings and numbers in a value. Text that is JSON is opened, since an escape can hide a match."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[", '"')):
        try:
            value = json.loads(value, object_pairs_hook=list, parse_int=str, parse_float=str)
        except (ValueError, RecursionError):
            yield value
        else:
            yield from texts_in(value)
    elif isinstance(value, dict | list | tuple):
        for child in value.items() if isinstance(value, dict) else value:
            yield from texts_in(child)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def excerpt(text: str, start: int, end: int) -> str:
    low, high = max(start - _CONTEXT, 0), end + _CONTEXT
    return f'"{"..." if low else ""}{shorten(text[low:high], _LONGEST_ANSWER)}{"..." if high < len(text) else ""}"'


def without_secrets(text: str) -> str:
    """For the application's own values and messages, which no cassette has redacted."""
    return safe_to_show(text, project_options(project_root(Path.cwd())))


@dataclass(frozen=True, slots=True)
class Failure:
    mode: str  # the same for like failures, which a rate counts together
    example: str


def is_failed_assertion(error: BaseException) -> bool:
    pytest = sys.modules.get("pytest")
    # `pytest.fail` and `pytest.raises` do not raise AssertionError, and `pytest.xfail` raises a subclass of theirs.
    return isinstance(error, AssertionError) or (pytest is not None and type(error) is pytest.fail.Exception)


def failure_of(error: BaseException, safe_to_show: Callable[[str], str] = without_secrets) -> Failure:
    lines = safe_to_show(str(error)).strip().splitlines()
    mode = lines[0] if lines else ""
    if not is_failed_assertion(error):
        mode = f"{type(error).__name__}: {mode}"
    elif not mode or mode.startswith("assert "):
        # With no message, pytest's text quotes the answer, which differs every time; the source line does not.
        frame = traceback.extract_tb(error.__traceback__)[-1]
        mode = safe_to_show(frame.line or "an assertion")
        if mode.endswith("("):
            mode += f"...) on line {frame.lineno}"
    example = "\n".join(
        printable(shorten(line, _LONGEST_ANSWER)) for line in lines[:_MOST_EXAMPLE_LINES] if line.strip()
    )
    return Failure(printable(shorten(mode)), example)
