"""Running one trial many times, and stopping at whatever is not a sample: a miss, a guard or an error."""

import asyncio
import inspect
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any, Generic, TypeVar

from llmcassette.base.errors import CassetteConfigError, CassetteError, CassetteWarning
from llmcassette.base.exchange import Exchange
from llmcassette.base.modes import Mode
from llmcassette.base.text import printable
from llmcassette.evals.arguments import not_awaitable, whole_number
from llmcassette.recorder.config import Report
from llmcassette.recorder.open_blocks import current_blocks
from llmcassette.recorder.recorder import trial as current_trial
from llmcassette.recorder.session import current_session

_Sample = TypeVar("_Sample")


class _Refusals:
    """Marks one trial, and lists the cassettes opened inside it that refused a request."""

    def __init__(self) -> None:
        self.paths: list[str] = []


def _note_refusal(report: Report) -> None:
    if report.refused and isinstance(refusals := current_trial.get(), _Refusals):
        refusals.paths.append(printable(report.config.shown_path))


class Trials(Generic[_Sample]):
    """`of_result` and `of_error` turn how a trial ended into a sample, or raise if it is not one."""

    def __init__(
        self,
        trial: Callable[[], Any],
        n: int,
        concurrency: int,
        of_result: Callable[[Any], _Sample],
        of_error: Callable[[BaseException], _Sample | None] = lambda _: None,
    ) -> None:
        if not callable(trial):
            not_awaitable(trial, "Pass the function itself, without calling it.")
            raise CassetteConfigError(f"A trial is a function that takes no arguments, not {trial!r}.")
        self._trial, self._of_result, self._of_error = trial, of_result, of_error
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
        own_cassettes = _Refusals()
        token = current_trial.set(own_cassettes)
        try:
            yield
        except (KeyboardInterrupt, asyncio.CancelledError):
            self._waiting = iter(())
            raise
        except BaseException as error:
            cause = _cassette_error_behind(error)
            if cause is None and (sample := self._of_error(error)) is not None:
                self._samples[number] = sample
            else:
                if cause is None:
                    error.add_note(f"Trial {number + 1} of {self._n} raised this, which is not counted as a sample.")
                self._errors.append(cause or error)
        finally:
            current_trial.reset(token)
        if own_cassettes.paths:
            self._errors.append(
                CassetteError(
                    f"Trial {number + 1} of {self._n} is no sample: {own_cassettes.paths[0]} refused a request in it, "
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
