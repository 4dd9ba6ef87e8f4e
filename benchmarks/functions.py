"""What `@recorded` costs in production, and in a block: `python -m benchmarks.functions`."""

import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from benchmarks.__main__ import ROUNDS, row, table
from llmcassette import llm_cassette, recorded

CALLS = 1_000

# In a process of its own, which has never opened a cassette.
PRODUCTION = """
import dataclasses, time, timeit, typing
started = time.process_time()
from llmcassette import recorded
print(time.process_time() - started)
def plain(sku): return sku
decorated = recorded(plain)
clock = {"globals": globals(), "timer": time.process_time}
print(timeit.timeit("recorded(plain)", number=10**4, **clock) / 10**4)
print((timeit.timeit("decorated(1)", **clock) - timeit.timeit("plain(1)", **clock)) / 10**6)
"""


@dataclass
class Stock:
    left: int
    due: date


@recorded
def stock(sku: int) -> Stock:
    return Stock(sku, date(2024, 3, 1))


def in_production():
    return list(map(float, subprocess.check_output([sys.executable, "-c", PRODUCTION]).split()))


def in_blocks():
    with tempfile.TemporaryDirectory() as folder:
        for mode in ("record", "replay"):
            started = time.process_time()
            with llm_cassette(Path(folder, "stock.yaml"), mode=mode):
                for sku in range(CALLS):
                    stock(sku)
            yield (time.process_time() - started) / CALLS


def main():
    table("`@recorded`", "processor time, µs")
    names = ("importing it", "decorating a function", "a call in production", "recording a call", "replaying a call")
    rounds = [[*in_production(), *in_blocks()] for _ in range(ROUNDS)]
    for name, seconds in zip(names, zip(*rounds, strict=True), strict=True):
        row(name, f"{min(seconds) * 10**6:,.1f}")


if __name__ == "__main__":
    main()
