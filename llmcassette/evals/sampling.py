"""Sampling a trial for a rate or for scores."""

import re
from collections import Counter
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from llmcassette.base.errors import CassetteConfigError
from llmcassette.evals import findings
from llmcassette.evals.arguments import confidence_level, finite_number
from llmcassette.evals.evidence import Failure, Found, failure_of, is_failed_assertion
from llmcassette.evals.rates import Rate
from llmcassette.evals.scores import Scores
from llmcassette.evals.trials import Trials

_Result = TypeVar("_Result", Rate, Scores)
_score = partial(finite_number, "The score that a trial returns")


def pass_rate(
    trial: Callable[[], object], n: int = 20, concurrency: int = 1, *, confidence: float = 0.95, name: str | None = None
) -> Rate:
    """Call `trial` `n` times, in up to `concurrency` threads. It fails by returning False or failing an assertion.

    A miss, a guard or any other exception is raised, not counted. `name` labels the rate in pytest's reports.
    """
    __tracebackhide__ = True
    confidence_level(confidence)
    trials = Trials(trial, n, concurrency, _of_result, _of_error)
    return _noted(_rate(trials.run("async_pass_rate"), confidence), name, trials)


async def async_pass_rate(
    trial: Callable[[], Awaitable[object]],
    n: int = 20,
    concurrency: int = 1,
    *,
    confidence: float = 0.95,
    name: str | None = None,
) -> Rate:
    """`pass_rate` for an async trial, in up to `concurrency` asyncio tasks."""
    __tracebackhide__ = True
    confidence_level(confidence)
    trials = Trials(trial, n, concurrency, _of_result, _of_error)
    return _noted(_rate(await trials.run_async(), confidence), name, trials)


def sample_scores(
    trial: Callable[[], float], n: int = 20, concurrency: int = 1, *, confidence: float = 0.95, name: str | None = None
) -> Scores:
    """Call `trial` `n` times, in up to `concurrency` threads, and gather the number that it returns."""
    __tracebackhide__ = True
    confidence_level(confidence)
    trials = Trials(trial, n, concurrency, _score)
    return _noted(Scores(trials.run("async_sample_scores"), confidence=confidence), name, trials)


async def async_sample_scores(
    trial: Callable[[], Awaitable[float]],
    n: int = 20,
    concurrency: int = 1,
    *,
    confidence: float = 0.95,
    name: str | None = None,
) -> Scores:
    """`sample_scores` for an async trial, in up to `concurrency` asyncio tasks."""
    __tracebackhide__ = True
    confidence_level(confidence)
    trials = Trials(trial, n, concurrency, _score)
    return _noted(Scores(await trials.run_async(), confidence=confidence), name, trials)


@dataclass(frozen=True, slots=True)
class _Outcome:
    failure: Failure | None = None


def _of_result(result: Any) -> _Outcome:
    if isinstance(result, Generator | AsyncGenerator):
        raise CassetteConfigError("The trial returned a generator, which has not run. Read it inside the trial.")
    if isinstance(result, re.Match):
        raise CassetteConfigError(
            "The trial returned a regular expression's match. No match is None, which counts as a pass, "
            "so return bool(...) of it."
        )
    has_passed = result is None or isinstance(result, Found) or result
    return _Outcome(None if has_passed else Failure(f"returned {result!r}", ""))


def _of_error(error: BaseException) -> _Outcome | None:
    return _Outcome(failure_of(error)) if is_failed_assertion(error) else None


def _rate(outcomes: list[_Outcome], confidence: float) -> Rate:
    failed = [outcome.failure for outcome in outcomes if outcome.failure]
    counts = dict(Counter(one.mode for one in failed).most_common())
    first = {one.mode: one.example for one in reversed(failed)}
    examples = {mode: first[mode] for mode in counts if first[mode]}
    return Rate(len(outcomes) - len(failed), len(outcomes), confidence=confidence, failures=counts, examples=examples)


def _noted(result: _Result, name: str | None, trials: Trials[Any]) -> _Result:
    findings.note(findings.Measurement(name, result, trials.mode))
    if isinstance(result, Rate):
        trials.store_rate(f"pass rate {name}" if name else "pass rate", result.passed)
    return result
