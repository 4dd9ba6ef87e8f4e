"""Whether a test does worse on the new model by more than chance, and when more samples would be wasted.

Every test gets a few runs on the new model. One that has a bad run among them is in doubt, and is compared on both.
"""

from dataclasses import dataclass
from itertools import count
from math import isqrt

from llmcassette.base.distributions import fisher_fall, holm

_LEVEL = 0.05
_LEAST_STRETCH = 6


def runs_to_be_fine(samples: int) -> int:
    """So many good runs in a row, the first one included, clear a test. Twice the samples halve what slips through."""
    return max(2, samples.bit_length() - 2)


@dataclass(slots=True)
class Tally:
    """The good samples of one test. The runs that put it in doubt are not among them, as they would bias them."""

    test: str
    n: int = 0
    old: int = 0
    new: int = 0
    p_value: float = 1.0  # corrected for the number of tests

    def add(self, old_is_good: bool, new_is_good: bool) -> None:
        self.n += 1
        self.old += old_is_good
        self.new += new_is_good

    def is_enough(self, samples: int) -> bool:
        """It stops early if the new model is level after one stretch, at most one behind after two, and so on.

        It never stops early on a gap that is significant, so stopping adds no false alarm.
        """
        stretches = self.n // max(_LEAST_STRETCH, isqrt(samples))
        keeps_up = stretches > 0 and self.old - self.new < stretches
        return self.n >= samples or (keeps_up and fisher_fall(self.old, self.n, self.new, self.n) >= _LEVEL)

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
