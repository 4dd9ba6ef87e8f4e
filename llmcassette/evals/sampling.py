"""Sampling a trial for a rate or for scores. A miss, a guard or an error is no sample, and stops it."""

import asyncio
import inspect
import re
import threading
import warnings
from collections import Counter
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from typing import Any, Generic, TypeVar

from llmcassette.base.errors import CassetteConfigError, CassetteError, CassetteWarning
from llmcassette.base.exchange import Exchange
from llmcassette.base.modes import Mode
from llmcassette.base.text import printable
from llmcassette.evals import findings
from llmcassette.evals.evidence import (
    Failure,
    Found,
    confidence_level,
    failure_of,
    finite_number,
    is_failed_assertion,
    not_awaitable,
    whole_number,
)
from llmcassette.evals.rates import Rate, Scores
from llmcassette.recorder.config import BlockReport
from llmcassette.recorder.ledger import trial as current_trial
from llmcassette.recorder.open_blocks import current_blocks
from llmcassette.recorder.session import current_session

_Result = TypeVar("_Result", Rate, Scores)
_Sample = TypeVar("_Sample")
_score = partial(finite_number, "The score that a trial returns")


def pass_rate(
    trial: Callable[[], object], n: int = 20, concurrency: int = 1, *, confidence: float = 0.95, name: str | None = None
) -> Rate:
    """Call `trial` `n` times, in up to `concurrency` threads. It fails by returning False or failing an assertion.

    A miss, a guard or any other exception is raised, not counted. `name` labels the rate in pytest's reports.
    """
    __tracebackhide__ = True
    confidence_level(confidence)
    trials = _Trials(trial, n, concurrency, _failure_in, failure_of)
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
    trials = _Trials(trial, n, concurrency, _failure_in, failure_of)
    return _noted(_rate(await trials.run_async(), confidence), name, trials)


def sample_scores(
    trial: Callable[[], float], n: int = 20, concurrency: int = 1, *, confidence: float = 0.95, name: str | None = None
) -> Scores:
    """Call `trial` `n` times, in up to `concurrency` threads, and gather the number that it returns."""
    __tracebackhide__ = True
    confidence_level(confidence)
    trials = _Trials(trial, n, concurrency, _score)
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
    trials = _Trials(trial, n, concurrency, _score)
    return _noted(Scores(await trials.run_async(), confidence=confidence), name, trials)


def _failure_in(result: Any) -> Failure | None:
    if isinstance(result, Generator | AsyncGenerator):
        raise CassetteConfigError("The trial returned a generator, which has not run. Read it inside the trial.")
    if isinstance(result, re.Match):
        raise CassetteConfigError(
            "The trial returned a regular expression's match. No match is None, which counts as a pass, "
            "so return bool(...) of it."
        )
    has_passed = result is None or isinstance(result, Found) or result
    return None if has_passed else Failure(f"returned {result!r}", "")


def _rate(outcomes: list[Failure | None], confidence: float) -> Rate:
    failed = [outcome for outcome in outcomes if outcome]
    counts = dict(Counter(one.mode for one in failed).most_common())
    first = {one.mode: one.example for one in reversed(failed)}
    examples = {mode: first[mode] for mode in counts if first[mode]}
    return Rate(len(outcomes) - len(failed), len(outcomes), confidence=confidence, failures=counts, examples=examples)


def _noted(result: _Result, name: str | None, trials: "_Trials[Any]") -> _Result:
    findings.note(findings.Measurement(name, result, trials.mode))
    if isinstance(result, Rate):
        trials.store_rate(f"pass rate {name}" if name else "pass rate", result.passed)
    return result


class Trial:
    """Marks one trial, and lists the cassettes opened inside it that refused a request."""

    def __init__(self, sampling: object) -> None:
        self.sampling = sampling  # the same for all the trials of one rate
        self.refused_in: list[str] = []


def _note_refusal(report: BlockReport) -> None:
    if report.refused and isinstance(trial := current_trial.get(), Trial):
        trial.refused_in.append(printable(report.config.shown_path))


class _Trials(Generic[_Sample]):
    """`of_result` turns what a trial returned into a sample. A failed assertion is one only with `of_assertion`."""

    def __init__(
        self,
        trial: Callable[[], Any],
        n: int,
        concurrency: int,
        of_result: Callable[[Any], _Sample],
        of_assertion: Callable[[BaseException], _Sample] | None = None,
    ) -> None:
        if not callable(trial):
            not_awaitable(trial, "Pass the function itself, without calling it.")
            raise CassetteConfigError(f"A trial is a function that takes no arguments, not {trial!r}.")
        self._trial, self._of_result, self._of_assertion = trial, of_result, of_assertion
        self._n = whole_number("n", n, 1)
        self._workers = min(whole_number("concurrency", concurrency, 1), self._n)
        self._waiting = iter(range(self._n))
        self._lock = threading.Lock()
        self._samples: dict[int, _Sample] = {}
        self._errors: list[BaseException] = []
        self._recorders = [block.recorder() for block in current_blocks()]
        offline = [scope] if (scope := current_session().outside_blocks) else []
        self._exchanges_before = len(self._exchanges())
        self._problems_before = {one: len(one.problems) for one in [*self._recorders, *offline]}
        if _note_refusal not in current_session().on_report:
            current_session().on_report.append(_note_refusal)

    @property
    def mode(self) -> Mode | None:
        return self._recorders[0].mode if self._recorders else None

    def store_rate(self, name: str, passed: int) -> None:
        """With the recording, so that `diff` and `verify` can compare rates and not single samples."""
        if len(self._recorders) == 1:
            self._recorders[0].note_rate(name, passed, self._n, self._exchanges_before)

    def run(self, async_twin: str) -> list[_Sample]:
        __tracebackhide__ = True

        def work() -> None:
            __tracebackhide__ = True
            while (number := self._next()) is not None:
                with self._running(number):
                    result = not_awaitable(self._trial(), f"Use `await {async_twin}(...)`.")
                    self._samples[number] = self._of_result(result)

        if self._workers == 1:
            work()
            return self._conclude()
        with ThreadPoolExecutor(self._workers) as pool:
            try:
                for future in [pool.submit(copy_context().run, work) for _ in range(self._workers)]:
                    future.result()
            finally:
                self._waiting = iter(())  # after Ctrl-C, no more is paid for
        return self._conclude()

    async def run_async(self) -> list[_Sample]:
        __tracebackhide__ = True

        async def work() -> None:
            __tracebackhide__ = True
            while (number := self._next()) is not None:
                with self._running(number):
                    result = self._trial()
                    self._samples[number] = self._of_result(await result if inspect.isawaitable(result) else result)

        await (work() if self._workers == 1 else asyncio.gather(*(work() for _ in range(self._workers))))
        return self._conclude()

    def _next(self) -> int | None:
        with self._lock:
            return None if self._errors or self._refusal() else next(self._waiting, None)

    @contextmanager
    def _running(self, number: int) -> Iterator[None]:
        __tracebackhide__ = True
        trial = Trial(self)
        token = current_trial.set(trial)
        try:
            yield
        except (KeyboardInterrupt, asyncio.CancelledError):
            self._waiting = iter(())
            raise
        except BaseException as error:
            if cause := _cassette_error_behind(error):
                self._errors.append(cause)
            elif self._of_assertion and is_failed_assertion(error):
                self._samples[number] = self._of_assertion(error)
            else:
                error.add_note(f"Trial {number + 1} of {self._n} raised this, which is not counted as a sample.")
                self._errors.append(error)
        finally:
            current_trial.reset(token)
        if trial.refused_in:
            self._errors.append(
                CassetteError(
                    f"Trial {number + 1} of {self._n} is no sample: {trial.refused_in[0]} refused a request in it, "
                    "and the trial caught that error. Let it through to see the miss or the guard."
                )
            )

    def _exchanges(self) -> list[Exchange]:
        return [exchange for recorder in self._recorders for exchange in recorder.exchanges()]

    def _refusal(self) -> CassetteError | None:
        """The cassette knows of a miss or a guard, whatever the SDK or the trial made of it."""
        self._exchanges()  # lets the guard that judges responses see the latest
        return next((problem for one, old in self._problems_before.items() for problem in one.problems[old:]), None)

    def _conclude(self) -> list[_Sample]:
        __tracebackhide__ = True
        if refusal := self._refusal():
            raise refusal from None
        if self._errors:
            raise self._errors[0]
        used = self._exchanges()[self._exchanges_before :]
        if (distinct := len(set(used))) < min(len(used), self._n):
            warnings.warn(
                f"repeat=True served {self._n} trials from {distinct} recorded, so the interval is too narrow. "
                "Record the test again with this n.",
                CassetteWarning,
                stacklevel=4,
            )
        return [self._samples[number] for number in range(self._n)]


def _cassette_error_behind(error: BaseException | None) -> CassetteError | None:
    """A trial may open a cassette of its own, and turn its miss into a failed assertion."""
    seen = set()
    while error is not None and not isinstance(error, CassetteError) and id(error) not in seen:
        seen.add(id(error))
        error = error.__cause__ or error.__context__
    return error if isinstance(error, CassetteError) else None
