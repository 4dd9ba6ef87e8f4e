"""A sample of scores: its mean, and its floor."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import NoReturn

from llmcassette.base.distributions import student_t
from llmcassette.base.errors import CassetteConfigError
from llmcassette.evals.arguments import confidence_level, finite_number
from llmcassette.evals.evidence import failure, first_few


@dataclass(frozen=True, repr=False)
class Scores:
    """`values`, with Student's t interval for their mean from `low` to `high`. One value leaves it unbounded."""

    values: Sequence[float]
    _: KW_ONLY
    confidence: float = 0.95

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", tuple(finite_number("A score", value) for value in self.values))
        if not self.values:
            raise CassetteConfigError("There are no scores.")
        confidence_level(self.confidence)

    @property
    def n(self) -> int:
        return len(self.values)

    @cached_property
    def mean(self) -> float:
        return statistics.mean(self.values)  # exact, so that ten scores of 0.7 reach a gate of 0.7

    @property
    def low(self) -> float:
        return self.mean - self._margin

    @property
    def high(self) -> float:
        return self.mean + self._margin

    @cached_property
    def _margin(self) -> float:
        if self.n == 1:
            return math.inf
        return student_t(self.n - 1, self.confidence) * statistics.stdev(self.values) / math.sqrt(self.n)

    @property
    def minimum(self) -> float:
        return min(self.values)

    def percentile(self, percent: float) -> float:
        """From 0 for the minimum to 100 for the maximum, interpolating between scores."""
        if not 0 <= finite_number("percent", percent) <= 100:
            raise CassetteConfigError(f"percent must be from 0 to 100, not {percent!r}.")
        ordered = sorted(self.values)
        place = (self.n - 1) * percent / 100
        below, above = ordered[math.floor(place)], ordered[math.ceil(place)]
        return below + (above - below) * (place % 1)

    def assert_at_least(
        self, mean: float | None = None, *, floor: float | None = None, lower_bound: bool = False
    ) -> None:
        """The mean (with `lower_bound`, the low end of its interval) reaches `mean`, and each score reaches `floor`."""
        __tracebackhide__ = True
        if mean is None and floor is None:
            raise CassetteConfigError("Give a mean, a floor or both, as in scores.assert_at_least(0.8, floor=0.5).")
        faults = []
        if mean is not None and (self.low if lower_bound else self.mean) < finite_number("mean", mean):
            faults.append(f"The {'lower bound of the ' if lower_bound else ''}mean is below {mean:g}.")
        if floor is not None and self.minimum < finite_number("floor", floor):
            faults.append(f"A score is below the floor of {floor:g}.")
        if faults:
            lowest = first_few([f"{value:g}" for value in sorted(self.values)])
            raise failure(" ".join(faults), repr(self), f"lowest first: {', '.join(lowest)}")

    def __repr__(self) -> str:
        interval = f"{self.confidence * 100:g}% interval {self.low:.4g} to {self.high:.4g}"
        return (
            f"mean {self.mean:.4g} of {self.n} ({interval}), minimum {self.minimum:.4g}, "
            f"10th percentile {self.percentile(10):.4g}, median {self.percentile(50):.4g}"
        )

    def __bool__(self) -> NoReturn:
        raise CassetteConfigError("Scores are neither true nor false. Gate on them, as in scores.assert_at_least(0.8).")
