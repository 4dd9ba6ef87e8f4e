"""Made-up results with a known truth, for the tests and for `benchmarks.alarms`."""

import statistics

from llmcassette.commands.trend.falls import find_falls
from llmcassette.commands.trend.history import OUTCOME, Case, History, Point, Sample, Series, SuiteRun
from llmcassette.commands.upgrade.significance import Tally, judged, least_samples, runs_to_be_fine
from tests.support.junit import START


def passes(random, n, rate):
    return sum(random.random() < rate for _ in range(n))


def simulated_upgrade(random, rates, samples):
    """The indexes that are flagged, and the number of runs, from each test's rate of good runs on the two models."""
    tallies, runs = [], 0
    for index, (old, new) in enumerate(rates):
        for _ in range(runs_to_be_fine(samples)):
            runs += 1
            if random.random() >= new:
                tallies.append(tally := Tally(index))
                while not tally.is_enough(samples):
                    tally.add(random.random() < old, random.random() < new)
                runs += 2 * tally.n
                break
    assert samples >= least_samples(max(1, len(tallies)))
    return {one.test for one in judged(tallies) if one.is_regression}, runs


def of_rate(random, rate, n=40):
    return Sample(n, passes(random, n, rate) / n)


def of_scores(values):
    mean = statistics.fmean(values)
    return Sample(len(values), mean, (sum((one - mean) ** 2 for one in values) / max(1, len(values) - 1)) ** 0.5)


def series(name, measure, samples):
    return Series("", name, measure, [Point(run, sample, Case()) for run, sample in enumerate(samples)])


def steady(random, kind, nights):
    """One test that does not change."""
    if kind == "rate":
        rate = random.uniform(0.6, 0.99)
        return series("steady", "rate", [of_rate(random, rate) for _ in range(nights)])
    if kind == "plain":
        rate = random.uniform(0.7, 1)
        return series("steady", OUTCOME, [of_rate(random, rate, 1) for _ in range(nights)])
    draw = {
        "scores": lambda: random.gauss(0.8, 0.1),
        "mostly high": lambda: 1.0 if random.random() < 0.95 else 0.0,
        "mostly low": lambda: random.expovariate(5),
    }[kind]
    return series("steady", "scores", [of_scores([draw() for _ in range(20)]) for _ in range(nights)])


def trend_flags(all_series, nights):
    """The names that are flagged after that many nights."""
    cut = [Series(one.dataset, one.test, one.measure, one.points[:nights]) for one in all_series]
    return {fall.series.test for fall in find_falls(History([SuiteRun(START)] * nights, cut, {}))}
