"""How often something passed, or how it scored, and how much that says."""

import math
import statistics
from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, NoReturn

from llmcassette.base.distributions import beta_cdf, clopper_pearson_low, fisher_exact, student_t
from llmcassette.base.errors import CassetteConfigError
from llmcassette.base.text import count, first_of
from llmcassette.evals.evidence import confidence_level, failure, finite_number, proportion, whole_number

_MOST_SAMPLES = 10**7


@dataclass(frozen=True, repr=False)
class Rate:
    """`passed` of `n` trials, with an exact two-sided Clopper-Pearson interval from `low` to `high`.

    `failures` counts each way of failing, commonest first, and `examples` holds one full message for each.
    """

    passed: int
    n: int
    _: KW_ONLY
    confidence: float = 0.95
    failures: Mapping[str, int] = field(default_factory=dict, compare=False)
    examples: Mapping[str, str] = field(default_factory=dict, compare=False)

    def __post_init__(self) -> None:
        if whole_number("n", self.n, 1) < whole_number("passed", self.passed, 0):
            raise CassetteConfigError(f"passed ({self.passed}) cannot be more than n ({self.n}).")
        confidence_level(self.confidence)

    @property
    def estimate(self) -> float:
        return self.passed / self.n

    @cached_property
    def low(self) -> float:
        return clopper_pearson_low(self.passed, self.n, self.confidence)

    @cached_property
    def high(self) -> float:
        return 1 - clopper_pearson_low(self.n - self.passed, self.n, self.confidence)

    def assert_at_least(self, target: float, *, lower_bound: bool = False) -> None:
        """The estimate reaches `target`; with `lower_bound`, the low end of the interval does."""
        __tracebackhide__ = True
        if (self.low if lower_bound else self.estimate) >= proportion("target", target):
            return
        telling = [example for mode, example in self.examples.items() if example != mode]
        examples = [f"  {line}" for example in telling[:3] for line in example.splitlines()]
        lines = [self._samples_advice(target)] if lower_bound and self.estimate >= target else []
        lines += failure_lines(self)
        if examples:
            lines += ["for example:", *examples]
        raise failure(
            f"The {'lower bound of the ' if lower_bound else ''}pass rate is below {target:g}: {self}.", *lines
        )

    def _samples_advice(self, target: float) -> str:
        if target == 1:
            return "No number of samples gives a lower bound of 1."
        failed = self.n - self.passed
        advice = f"That bound needs {samples_needed(target, confidence=self.confidence):,} samples if none fails"
        if not failed:
            return f"{advice}."
        needed = samples_needed(target, failed, confidence=self.confidence)
        return f"{advice}, and {needed:,} with {count(failed, 'failure')}."

    def __repr__(self) -> str:
        interval = f"{self.confidence * 100:g}% interval {self.low:.2f} to {self.high:.2f}"
        return f"{self.passed} of {self.n} = {self.estimate:.2f} ({interval})"

    def __bool__(self) -> NoReturn:
        raise CassetteConfigError("A rate is neither true nor false. Gate on it, as in rate.assert_at_least(0.8).")


def failure_lines(rate: Rate) -> list[str]:
    return first_of([f"{times} x {mode}" for mode, times in rate.failures.items()])


def samples_needed(target: float, failures: int = 0, *, confidence: float = 0.95) -> int:
    """The fewest samples whose lower bound reaches `target` when `failures` of them fail."""
    target, failures = proportion("target", target), whole_number("failures", failures, 0)
    tail = (1 - confidence_level(confidence)) / 2
    if target == 0:
        return max(failures, 1)
    passes = range(1, _MOST_SAMPLES)
    at = bisect_left(passes, True, key=lambda passed: beta_cdf(target, passed, failures + 1) <= tail)
    if at == len(passes):
        raise CassetteConfigError(f"No practical number of samples gives a lower bound of {target}.")
    return passes[at] + failures


@dataclass(frozen=True, repr=False)
class Comparison:
    """Two rates, and the `p_value` of Fisher's exact two-sided test that they are the same."""

    before: Rate
    after: Rate
    p_value: float
    significant: bool

    @property
    def difference(self) -> float:
        return self.after.estimate - self.before.estimate

    @property
    def worse(self) -> bool:
        """Whether the rate fell by more than noise."""
        return self.significant and self.difference < 0

    def __repr__(self) -> str:
        counts = " to ".join(f"{rate.passed} of {rate.n}" for rate in (self.before, self.after))
        verdict = "more than noise" if self.significant else "could be noise"
        return f"{counts}: {self.difference:+.2f}, {verdict} (p = {self.p_value:.2g})"

    def __bool__(self) -> NoReturn:
        raise CassetteConfigError("A comparison is neither true nor false. Use its .significant or .worse.")


def compare_rates(before: Rate, after: Rate, *, confidence: float = 0.95) -> Comparison:
    """Whether two independently sampled rates differ by more than noise."""
    if not isinstance(before, Rate) or not isinstance(after, Rate):
        raise CassetteConfigError(f"Compare two rates, such as Rate(17, 20), not {before!r} and {after!r}.")
    p_value = fisher_exact(before.passed, before.n, after.passed, after.n)
    return Comparison(before, after, p_value, p_value < 1 - confidence_level(confidence))


@dataclass(frozen=True)
class Calibration:
    """How often a judge says yes: where the reference says yes too, and where the reference says no."""

    true_positive_rate: Rate
    false_positive_rate: Rate


def calibrate(
    judge_labels: Iterable[bool], reference_labels: Iterable[bool], *, confidence: float = 0.95
) -> Calibration:
    """A judge's true- and false-positive rates, from its labels and trusted ones for the same items."""
    pairs = _paired(judge_labels, reference_labels)
    for label in (label for pair in pairs for label in pair):
        if label not in (True, False):
            raise CassetteConfigError(f'calibrate takes True and False, not {label!r}. Convert as in label == "pass".')

    def said_yes(truth: bool) -> Rate:
        verdicts = [bool(judged) for judged, reference in pairs if reference == truth]
        if not verdicts:
            raise CassetteConfigError(
                f"No reference label is {truth}, so the {'true' if truth else 'false'}-positive rate is undefined. "
                "Add items of both kinds."
            )
        return Rate(sum(verdicts), len(verdicts), confidence=confidence)

    return Calibration(said_yes(True), said_yes(False))


def cohen_kappa(a: Iterable[Hashable], b: Iterable[Hashable]) -> float:
    """Two labellers' agreement on the same items: 1 is perfect, and 0 is what chance gives. Labels are of any kind."""
    pairs = _paired(a, b)
    n = len(pairs)
    counts_a, counts_b = map(Counter, zip(*pairs, strict=True))
    by_chance = sum(times * counts_b[label] for label, times in counts_a.items())
    if by_chance == n * n:
        raise CassetteConfigError(
            f"Every label is {pairs[0][0]!r}, so chance explains all agreement and kappa is undefined. "
            "Add items of another kind."
        )
    agreed = sum(bool(one == other) for one, other in pairs)
    return (agreed * n - by_chance) / (n * n - by_chance)


def _paired(a: Iterable[Any], b: Iterable[Any]) -> list[tuple[Any, Any]]:
    if any(isinstance(labels, Mapping | set | frozenset) for labels in (a, b)):
        raise CassetteConfigError("Give the labels as two lists in the same order, not as a dict or a set.")
    first, second = list(a), list(b)
    if len(first) != len(second):
        raise CassetteConfigError(f"Each item needs both labels, but the lists hold {len(first)} and {len(second)}.")
    if not first:
        raise CassetteConfigError("There are no labels.")
    pairs = list(zip(first, second, strict=True))
    for at, pair in enumerate(pairs):
        if any(label is None or label != label for label in pair):
            raise CassetteConfigError(f"A label at index {at} is missing: {pair!r}. Label that item or leave it out.")
    return pairs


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
            lowest = first_of([f"{value:g}" for value in sorted(self.values)])
            raise failure(" ".join(faults), repr(self), f"lowest first: {', '.join(lowest)}")

    def __repr__(self) -> str:
        interval = f"{self.confidence * 100:g}% interval {self.low:.4g} to {self.high:.4g}"
        return (
            f"mean {self.mean:.4g} of {self.n} ({interval}), minimum {self.minimum:.4g}, "
            f"10th percentile {self.percentile(10):.4g}, median {self.percentile(50):.4g}"
        )

    def __bool__(self) -> NoReturn:
        raise CassetteConfigError("Scores are neither true nor false. Gate on them, as in scores.assert_at_least(0.8).")
