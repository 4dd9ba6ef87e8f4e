"""How often `upgrade --samples` and `trend` raise a false alarm, what they can see, and how long `trend` takes.

Run it with `python -m benchmarks.alarms`. All but the times are seeded.
"""

import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from random import Random

from llmcassette.commands.trend.history import OUTCOME
from tests.support import junit
from tests.support.simulations import of_rate, of_scores, passes, series, simulated_upgrade, steady, trend_flags

TESTS = 200


def upgrades(repeats=1000):
    print(f"upgrade, {TESTS} tests, {repeats} upgrades in each cell: flagged, and runs for each test")
    print("columns are --samples 10, 20 and 40")
    cases = {f"no change, all good {rate:.0%} of the time": [(rate, rate)] * TESTS for rate in (1, 0.95, 0.8, 0.5)}
    cases |= {
        f"one falls from 95% to {new:.0%}": [(0.95, new), *[(0.95, 0.95)] * (TESTS - 1)] for new in (0, 0.2, 0.5, 0.7)
    }
    for name, rates in cases.items():
        random = Random(name)
        cells = []
        for samples in (10, 20, 40):
            flags, runs = zip(*(simulated_upgrade(random, rates, samples) for _ in range(repeats)), strict=True)
            flagged = sum(bool(one) if "no change" in name else 0 in one for one in flags)
            cells.append(f"{flagged / repeats:8.1%} {sum(runs) / repeats / TESTS:5.1f}")
        print(f"  {name:<40}", *cells)


def false_alarms(histories=25, nights=41):
    print(f"trend, {TESTS} tests, no change: flagged of {histories * (nights - 1)} nights")
    for kind in ("rate", "plain", "scores", "mostly high", "mostly low"):
        random, flagged = Random(kind), 0
        for _ in range(histories):
            tests = [steady(random, kind, nights) for _ in range(TESTS)]
            flagged += sum(bool(trend_flags(tests, night)) for night in range(2, nights + 1))
        print(f"  {kind:<40} {flagged / histories / (nights - 1):6.1%}")


def falls(repeats=200):
    print(f"trend, one of {TESTS} tests falls after 30 steady nights: flagged of {repeats} histories")
    random = Random("falls")

    def rates(levels, n=40, measure="rate"):
        return lambda: series("fallen", measure, [of_rate(random, level, n) for level in levels])

    def scores(means):
        return lambda: series("fallen", "scores", [of_scores([random.gauss(m, 0.1) for _ in range(20)]) for m in means])

    cases = {f"rate of 40, 95% to {new:.0%} for one night": rates([0.95] * 30 + [new]) for new in (0.8, 0.7, 0.6)}
    cases["rate of 40, 95% to 85% for four nights"] = rates([0.95] * 30 + [0.85] * 4)
    for end in (0.9, 0.85):
        slide = [0.95 + (end - 0.95) * night / 30 for night in range(1, 31)]
        cases[f"rate of 40, 95% to {end:.0%} over 30 nights"] = rates([0.95] * 30 + slide)
    cases |= {f"20 scores (sd 0.1), 0.8 to {new} for one night": scores([0.8] * 30 + [new]) for new in (0.7, 0.65)}
    cases |= {f"plain test fails {k} nights running": rates([1] * 30 + [0] * k, 1, OUTCOME) for k in (5, 6)}
    others = [steady(random, "rate", 60) for _ in range(TESTS - 1)]
    for name, make in cases.items():
        fallen = (make() for _ in range(repeats))
        seen = sum("fallen" in trend_flags([one, *others], len(one.points)) for one in fallen)
        print(f"  {name:<48} {seen / repeats:6.1%}")


def speed(runs=365, tests=500):
    random, case = Random("speed"), cache(junit.case)
    for evals in (50, tests):
        with tempfile.TemporaryDirectory() as folder:
            for night in range(runs):
                results = [
                    (passes(random, 40, 0.9), 40) if at < evals else random.random() < 0.99 for at in range(tests)
                ]
                cases = [case("NAME", result).replace("NAME", f"test_{at}") for at, result in enumerate(results)]
                junit.write_run(Path(folder, f"{night}.xml"), night, cases)
            size = sum(file.stat().st_size for file in Path(folder).iterdir()) / 1e6
            for form in ("text", "html"):
                started = os.times()
                command = [sys.executable, "-m", "llmcassette.cli", "trend", folder, "--format", form]
                assert subprocess.run(command, stdout=subprocess.DEVNULL).returncode in (0, 1)
                took = sum(os.times()[2:4]) - sum(started[2:4])
                print(f"trend, {runs} runs of {tests} tests, {evals} rates, {size:.0f} MB, {form}: {took:.1f} s of CPU")


if __name__ == "__main__":
    for part in (upgrades, false_alarms, falls, speed):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
