from random import Random

import pytest
from scipy import stats

from llmcassette.base.distributions import fisher_fall, holm, student_tail
from llmcassette.commands.upgrade.significance import Tally, judged, least_samples
from tests.support.simulations import simulated_upgrade


@pytest.mark.parametrize(
    "table", [(5, 5, 0, 5), (78, 80, 34, 40), (0, 9, 0, 9), (3, 9, 9, 9), (1100, 1200, 1020, 1200)]
)
def test_fishers_test_agrees_with_scipy(table):
    a, n_a, b, n_b = table
    assert fisher_fall(*table) == pytest.approx(stats.fisher_exact([[a, n_a - a], [b, n_b - b]], "greater").pvalue)


@pytest.mark.parametrize(("t", "degrees"), [(0.5, 1), (4.2, 19.5), (-1, 7), (6, 600)])
def test_students_tail_agrees_with_scipy(t, degrees):
    assert student_tail(t, degrees) == pytest.approx(stats.t.sf(t, degrees))


def test_the_correction():
    assert holm([0.04, 0.01, 0.03, 0.9]) == [0.09, 0.04, 0.09, 0.9]
    assert [least_samples(tests) for tests in (1, 3, 4, 50, 200)] == [4, 4, 5, 7, 8]


def test_few_false_alarms_in_200_tests_and_a_fall_to_half_is_seen_cheaply():
    random = Random(1)
    assert sum(bool(simulated_upgrade(random, [(0.8, 0.8)] * 200, 20)[0]) for _ in range(100)) <= 5
    upgrades = [simulated_upgrade(random, [(0.95, 0.5), *[(0.95, 0.95)] * 199], 40) for _ in range(300)]
    assert sum(0 in flagged for flagged, _ in upgrades) >= 0.8 * 300
    assert sum(runs for _, runs in upgrades) / 300 < 7.5 * 200


@pytest.mark.parametrize("samples", [7, 20, 40])
def test_a_tally_that_stops_early_is_never_a_regression(samples):
    tallies = (Tally("t", n, old, new) for n in range(samples) for old in range(n + 1) for new in range(old + 1))
    early = [one for one in tallies if one.is_enough(samples)]
    assert early and not any(judged([one])[0].is_regression for one in early)
