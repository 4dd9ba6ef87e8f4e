import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from llmcassette import CassetteConfigError
from llmcassette.evals import Rate, Scores, calibrate, cohen_kappa, compare_rates, samples_needed

counts = st.one_of(st.integers(1, 40), st.integers(1, 20_000)).flatmap(
    lambda n: st.tuples(st.integers(0, n), st.just(n))
)
confidences = st.sampled_from([0.5, 0.9, 0.95, 0.999])


def test_seventeen_of_twenty():
    assert repr(Rate(17, 20)) == "17 of 20 = 0.85 (95% interval 0.62 to 0.97)"
    assert (Rate(0, 5).low, Rate(5, 5).high) == (0, 1)


@given(counts, confidences)
def test_the_interval_is_scipys(count, confidence):
    rate = Rate(*count, confidence=confidence)
    expected = stats.binomtest(*count).proportion_ci(confidence, method="exact")
    assert (rate.low, rate.high) == pytest.approx(tuple(expected), abs=1e-9)


@settings(max_examples=60)
@given(counts, counts)
def test_the_comparison_is_scipys(a, b):
    expected = stats.fisher_exact([[a[0], a[1] - a[0]], [b[0], b[1] - b[0]]]).pvalue
    assert compare_rates(Rate(*a), Rate(*b)).p_value == pytest.approx(expected, rel=1e-6, abs=1e-200)


def test_a_comparison_says_what_is_noise():
    noise, drop = compare_rates(Rate(19, 20), Rate(16, 20)), compare_rates(Rate(190, 200), Rate(160, 200))
    assert repr(noise) == "19 of 20 to 16 of 20: -0.15, could be noise (p = 0.34)"
    assert (noise.significant, noise.worse, drop.significant, drop.worse) == (False, False, True, True)
    assert not compare_rates(drop.after, drop.before).worse


@given(st.lists(st.integers(-1000, 1000).map(lambda n: n / 100), min_size=2, max_size=200), confidences)
def test_scores_are_scipys(values, confidence):
    scores = Scores(values, confidence=confidence)
    margin = stats.t.ppf((1 + confidence) / 2, len(values) - 1) * np.std(values, ddof=1) / math.sqrt(len(values))
    assert (scores.low, scores.high) == pytest.approx((np.mean(values) - margin, np.mean(values) + margin), abs=1e-7)
    percents = [0, 10, 37.5, 50, 100]
    assert list(map(scores.percentile, percents)) == pytest.approx(np.percentile(values, percents), abs=1e-9)


@pytest.mark.parametrize(("target", "failures"), [(0.9, 0), (0.9, 1), (0.8, 3), (0.99, 0), (0.5, 10), (0.01, 0)])
def test_samples_needed_is_the_fewest(target, failures):
    def low(n):
        return stats.binomtest(n - failures, n).proportion_ci(method="exact").low if n else 0

    n = samples_needed(target, failures)
    assert low(n - 1) < target <= low(n)


def test_gates_on_a_rate():
    rate = Rate(17, 20, failures={"wrong topic": 3})
    rate.assert_at_least(0.85)
    rate.assert_at_least(0.6, lower_bound=True)
    with pytest.raises(AssertionError, match=r"below 0.9: 17 of 20 .*\n  3 x wrong topic"):
        rate.assert_at_least(0.9)
    with pytest.raises(AssertionError, match="needs 17 samples if none fails, and 41 with 3 failures"):
        rate.assert_at_least(0.8, lower_bound=True)
    with pytest.raises(AssertionError, match="No number of samples"):
        Rate(20, 20).assert_at_least(1, lower_bound=True)


def test_gates_on_scores():
    Scores([0.7] * 10).assert_at_least(0.7, floor=0.7, lower_bound=True)
    scores = Scores([1] * 9 + [0])
    scores.assert_at_least(0.9)
    with pytest.raises(AssertionError, match=r"below the floor of 0.5.\n.*\n  lowest first: 0, 1"):
        scores.assert_at_least(0.9, floor=0.5)
    with pytest.raises(AssertionError, match="lower bound of the mean"):
        scores.assert_at_least(0.9, lower_bound=True)
    assert (Scores([3]).low, Scores([3]).high, Scores([3]).percentile(10)) == (-math.inf, math.inf, 3)


def test_calibration():
    calibration = calibrate(np.array([1, 1, 0, 1, 0, 0, 0]) == 1, [1, 1, 1, 0, 0, 0, 0])
    assert (calibration.true_positive_rate, calibration.false_positive_rate) == (Rate(2, 3), Rate(1, 4))


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("abd")), max_size=50))
def test_kappa_follows_from_scipys_tables(pairs):
    a, b = zip(*pairs, ("a", "b"), strict=True)
    table = stats.contingency.crosstab(a, b, levels=(list("abcd"),) * 2).count / len(a)
    chance = np.trace(stats.contingency.expected_freq(table))
    assert cohen_kappa(a, b) == pytest.approx((np.trace(table) - chance) / (1 - chance), abs=1e-12)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: Rate(0, 0), "n must be"),
        (lambda: Rate(3, 2), "more than n"),
        (lambda: Rate(0.85, 20), "whole number"),
        (lambda: Rate(1, 2, confidence=95), "as in 0.95"),
        (lambda: Rate(1, 2).assert_at_least(90), "0.9 for 90%"),
        (lambda: Rate(1, 2).assert_at_least(math.nan), "finite"),
        (lambda: bool(Rate(0, 2)), "assert_at_least"),
        (lambda: bool(Scores([0])), "assert_at_least"),
        (lambda: bool(compare_rates(Rate(1, 2), Rate(1, 2))), "significant"),
        (lambda: compare_rates(0.8, 0.9), "two rates"),
        (lambda: samples_needed(1), "No practical number"),
        (lambda: Scores([]), "no scores"),
        (lambda: Scores([1, math.nan]), "finite"),
        (lambda: Scores([1]).percentile(101), "0 to 100"),
        (lambda: Scores([1]).assert_at_least(), "a mean, a floor"),
        (lambda: calibrate([True], [True, False]), "hold 1 and 2"),
        (lambda: calibrate([True, False], [True, True]), "false-positive rate is undefined"),
        (lambda: calibrate(["pass", "fail"], ["pass", "fail"]), "True and False"),
        (lambda: calibrate([], []), "no labels"),
        (lambda: cohen_kappa([1, math.nan], [1, 0]), "index 1 is missing"),
        (lambda: cohen_kappa(["a", "a"], ["a", "a"]), "undefined"),
        (lambda: cohen_kappa({"x": 1, "y": 0}, {"x": 0, "y": 1}), "two lists"),
    ],
)
def test_bad_input_names_its_cause(misuse, message):
    with pytest.raises(CassetteConfigError, match=message):
        misuse()
