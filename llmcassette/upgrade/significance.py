"""Whether a test does worse on the new model by more than chance."""

from dataclasses import dataclass
from itertools import count

from llmcassette.base.distributions import fisher_fall, holm

_LEVEL = 0.05


@dataclass(slots=True)
class Tally:
    """The good samples of one test. The run that picked it for sampling is not among them, as it would bias them."""

    test: str
    n: int
    old: int
    new: int
    p_value: float = 1.0  # corrected for the number of tests

    @property
    def is_regression(self) -> bool:
        return self.p_value < _LEVEL


def judged(tallies: list[Tally]) -> list[Tally]:
    """With their p-values, the surest regression first."""
    p_values = holm([fisher_fall(one.old, one.n, one.new, one.n) for one in tallies])
    for tally, p_value in zip(tallies, p_values, strict=True):
        tally.p_value = p_value
    return sorted(tallies, key=lambda one: (one.p_value, one.new - one.old, one.test))


def least_samples(tests: int) -> int:
    """The fewest with which one of this many tests is flagged, if it goes from always good to never."""
    return next(n for n in count(1) if holm([fisher_fall(n, n, 0, n)] * tests)[0] < _LEVEL)
