"""Which results have fallen by more than chance.

Half of the 5% goes to the latest run, and half to slides. Each half is divided among the series that could be flagged,
and that for slides among the stretches of runs that are tried too.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

from llmcassette.base.distributions import fisher_fall, student_tail
from llmcassette.commands.trend.history import OUTCOME, History, Point, Series

_LEVEL = 0.05
_BASELINE_RUNS = 30  # at least. With more, a low level of long ago would hide a fall from today's.


class Pooled(NamedTuple):
    """The samples of some runs together."""

    runs: int
    n: int
    total: float
    squares: float

    @property
    def mean(self) -> float:
        return self.total / self.n

    @property
    def spread(self) -> float:
        """The sum of the squared distances from the mean."""
        return max(0.0, self.squares - self.total**2 / self.n)


@dataclass(slots=True)
class Fall:
    series: Series
    before: Pooled
    after: Pooled
    p_value: float  # corrected

    @property
    def is_slide(self) -> bool:
        return self.after.runs > 1

    @property
    def first(self) -> Point:
        return self.series.points[-self.after.runs]

    @property
    def model_change(self) -> tuple[Point, Point] | None:
        """The change of served model that is nearest to the fall's start. A slide may have begun well before that."""
        points = self.series.points
        start = len(points) - self.after.runs
        known = [(at, point) for at, point in enumerate(points) if point.case.served]
        changes = [
            (abs(at - start), was, now)
            for (_, was), (at, now) in pairwise(known)
            if was.case.served != now.case.served and at >= start - self.after.runs * self.is_slide
        ]
        return min(changes, key=lambda change: change[0])[1:] if changes else None


def find_falls(history: History) -> list[Fall]:
    """Among the series that the latest run has, the surest first."""
    latest = len(history.runs) - 1
    judged = [one for one in history.series if one.points[-1].run == latest and _could_fall(one)]
    falls = [fall for series in judged if (fall := _Stretches(series, len(judged)).fall())]
    return sorted(falls, key=lambda fall: fall.p_value)


def _could_fall(series: Series) -> bool:
    """A plain test that has always had one outcome does not count, or a large suite would drown out its evals."""
    points = series.points
    return len({point.sample for point in points}) > 1 if series.measure == OUTCOME else len(points) > 1


class _Stretches:
    def __init__(self, series: Series, rivals: int) -> None:
        self._series = series
        self._rivals = rivals
        self._length = len(series.points)
        samples = [point.sample for point in reversed(series.points)]
        # Running sums from the latest run back.
        self._n = [0, *accumulate(one.n for one in samples)]
        self._total = [0, *accumulate(one.n * one.mean for one in samples)]
        self._squares = [0, *accumulate(one.n * one.mean**2 + (one.n - 1) * one.deviation**2 for one in samples)]

    def _pooled(self, near: int, far: int) -> Pooled:
        """Counted back from the latest run."""
        far = min(far, self._length)
        sums = (self._total[far] - self._total[near], self._squares[far] - self._squares[near])
        return Pooled(far - near, self._n[far] - self._n[near], *sums)

    def _compared(self, runs: int, tries: int) -> Fall:
        before, after = self._pooled(runs, runs + max(runs, _BASELINE_RUNS)), self._pooled(0, runs)
        p_value = 1.0
        if after.mean < before.mean - abs(before.mean) * 1e-9:
            p_value = (_p_of_scores if self._series.is_of_scores else _p_of_rate)(before, after)
        return Fall(self._series, before, after, p_value * 2 * self._rivals * tries)

    def _lasts(self, fall: Fall) -> bool:
        """A dip that is over is no slide."""
        lately = self._pooled(0, max(1, fall.after.runs // 4))
        return lately.mean <= (fall.before.mean + fall.after.mean) / 2

    def _slides(self, lengths: set[int], tries: int) -> Iterator[Fall]:
        falls = (self._compared(runs, tries) for runs in sorted(lengths))
        return (fall for fall in falls if fall.p_value < _LEVEL and self._lasts(fall))

    def fall(self) -> Fall | None:
        lengths = {self._length // 2, *(2**power for power in range(1, 20))} & set(range(2, self._length))
        found = list(self._slides(lengths, len(lengths)))
        if found:  # only now is every length tried, to say when it began
            found += self._slides(set(range(2, self._length)), len(lengths))
        if (latest := self._compared(1, 1)).p_value < _LEVEL:
            found.insert(0, latest)
        return min(found, key=lambda fall: fall.p_value, default=None)


def _p_of_rate(before: Pooled, after: Pooled) -> float:
    return fisher_fall(round(before.total), before.n, round(after.total), after.n)


def _p_of_scores(before: Pooled, after: Pooled) -> float:
    """Skewed scores mislead Student's test one way and Welch's the other, so both must agree."""
    gap, degrees = before.mean - after.mean, before.n + after.n - 2
    # No test can be surer than one that ranks the scores.
    p_values = [fisher_fall(before.n, before.n, 0, after.n)]
    if spread := degrees and before.spread + after.spread:
        p_values.append(student_tail(gap / math.sqrt(spread / degrees * (1 / before.n + 1 / after.n)), degrees))
    if spread and before.n > 1 and after.n > 1:
        was, now = (side.spread / (side.n - 1) / side.n for side in (before, after))
        shares = (was / (was + now)) ** 2 / (before.n - 1) + (now / (was + now)) ** 2 / (after.n - 1)
        p_values.append(student_tail(gap / math.sqrt(was + now), 1 / shares))
    return max(p_values)
