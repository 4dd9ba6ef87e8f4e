"""The few distributions that the intervals need. SciPy has them, but is larger than all else that is installed."""

import math
from collections.abc import Callable
from functools import lru_cache
from itertools import count

_TINY = 1e-300


def beta_cdf(x: float, a: float, b: float) -> float:
    """The regularized incomplete beta function, from its continued fraction by Lentz's method."""
    if x <= 0 or x >= 1:
        return float(x >= 1)
    if x > (a + 1) / (a + b + 2):  # the fraction converges quickly only below this
        return 1 - _beta_fraction(1 - x, b, a)
    return _beta_fraction(x, a, b)


def _beta_fraction(x: float, a: float, b: float) -> float:
    fraction, upper, lower = 1.0, 1.0, 0.0
    for step in count(1):
        m = step // 2
        term = (-(a + m) * (a + b + m) if step % 2 else m * (b - m)) * x / ((a + step - 1) * (a + step))
        upper = 1 + term / upper or _TINY
        lower = 1 / (1 + term * lower or _TINY)
        fraction *= upper * lower
        if abs(upper * lower - 1) < 1e-14:
            break
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta) / (a * fraction)


def _where(rising: Callable[[float], float], reaches: float) -> float:
    low, high = 0.0, 1.0
    while low < (middle := (low + high) / 2) < high:
        low, high = (middle, high) if rising(middle) < reaches else (low, middle)
    return high


def clopper_pearson_low(passed: int, n: int, confidence: float) -> float:
    """The lower end of the exact two-sided interval. The upper end is 1 less this for the failures."""
    return _where(lambda rate: beta_cdf(rate, passed, n - passed + 1), (1 - confidence) / 2) if passed else 0.0


@lru_cache(maxsize=1024)
def student_t(degrees: int, confidence: float) -> float:
    """How many standard errors a two-sided interval reaches to each side."""
    x = _where(lambda x: beta_cdf(x, degrees / 2, 0.5), 1 - confidence)
    return math.sqrt(degrees * (1 - x) / x)


def fisher_exact(passed_a: int, n_a: int, passed_b: int, n_b: int) -> float:
    """Two-sided: the chance of a split of the passes that is no likelier than this one, if the rates are equal."""
    passed = passed_a + passed_b

    def log_chance(in_a: int) -> float:
        return _log_choose(n_a, in_a) + _log_choose(n_b, passed - in_a) - _log_choose(n_a + n_b, passed)

    seen = log_chance(passed_a) + 1e-8  # so that rounding does not break a tie
    chances = map(log_chance, range(max(0, passed - n_b), min(n_a, passed) + 1))
    return min(1.0, math.fsum(math.exp(chance) for chance in chances if chance <= seen))


def fisher_fall(passed_a: int, n_a: int, passed_b: int, n_b: int) -> float:
    """One-sided: the chance that b gets this few of the passes or fewer, if the rates are equal."""
    passed = passed_a + passed_b
    total = 0.0
    for in_b in range(passed_b, max(0, passed - n_a) - 1, -1):
        chance = math.exp(_log_choose(n_b, in_b) + _log_choose(n_a, passed - in_b) - _log_choose(n_a + n_b, passed))
        total += chance
        if chance < total * 1e-12:  # past the peak, the rest adds nothing
            break
    return min(1.0, total)


def student_tail(t: float, degrees: float) -> float:
    """The chance of `t` or more."""
    tail = beta_cdf(degrees / (degrees + t * t), degrees / 2, 0.5) / 2
    return tail if t > 0 else 1 - tail


def holm(p_values: list[float]) -> list[float]:
    """Each corrected for the number of them, so that the chance of any false finding is at most the level."""
    corrected, highest = list(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        # Rounded, so that exactly 1 in 20 does not pass for less.
        corrected[index] = highest = max(highest, min(1.0, float(f"{p_values[index] * (len(p_values) - rank):.9g}")))
    return corrected


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
