"""Naming the way in which a trial or a test failed, so that like failures are counted together."""

import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass

from llmcassette.base.text import printable
from llmcassette.comparison.differences import shorten
from llmcassette.evals.evidence import without_secrets

_MOST_LINES = 6


@dataclass(frozen=True, slots=True)
class Failure:
    mode: str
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
        mode += f"...) on line {frame.lineno}" if mode.endswith("(") else ""
    example = "\n".join(printable(shorten(line, 400)) for line in lines[:_MOST_LINES] if line.strip())
    return Failure(printable(shorten(mode)), example)
