"""Speed and scale in instructions, which a busy machine does not change. It needs valgrind.

python -m benchmarks.instructions [TRAFFIC.jsonl.gz]
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.__main__ import most_against_cassetter, row, table, verdict

VALGRIND = ["valgrind", "--tool=cachegrind", "--cache-sim=no", f"--cachegrind-out-file={os.devnull}"]


def counted(*arguments):
    command = [*VALGRIND, sys.executable, "-m", "benchmarks.worker", *arguments]
    environment = {**os.environ, "PYTHONHASHSEED": "0", "PYTHONDONTWRITEBYTECODE": ""}
    report = subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stderr
    return int(re.search(r"I +refs: +([\d,]+)", report)[1].replace(",", ""))


def millions(workload, tool):
    """To record and to replay, without the imports and the warm-up."""
    with tempfile.TemporaryDirectory() as scratch:
        counts = {}
        for action in ("record", "replay"):
            set_up = counted(tool, action, workload, scratch, "set-up")
            if action == "record":  # so that both runs find no file
                Path(scratch, "warm-up.yaml").unlink()
            counts[action] = (counted(tool, action, workload, scratch, "all") - set_up) / 1e6
        return counts


def speed(traffic):
    table("millions of instructions", "llmcassette", "cassetter", "of cassetter's")
    workloads = {"real traffic": f"traffic:{traffic}"} if traffic else {}
    for label, workload in {**workloads, "500-event stream": "stream"}.items():
        with ThreadPoolExecutor() as pool:
            ours, theirs = pool.map(partial(millions, workload), ("llmcassette", "cassetter"))
        for action in ("replay", "record"):
            ratio = verdict(ours[action] / theirs[action], most_against_cassetter(action, label))
            row(f"{action}, {label}", f"{ours[action]:,.1f}", f"{theirs[action]:,.1f}", ratio)


def scale():
    table("ten times the work, in instructions", "replay", "record")
    for label, name, small in (
        ("1,000 then 10,000 calls", "calls", 1000),
        ("50 then 500 cases in one file", "cases", 50),
    ):
        with ThreadPoolExecutor() as pool:
            few, many = pool.map(partial(millions, tool="llmcassette"), (f"{name}:{small}", f"{name}:{small * 10}"))
        row(label, *(verdict(many[action] / few[action], 11) for action in ("replay", "record")))


def main(traffic=None):
    if shutil.which("valgrind"):
        speed(traffic)
        scale()
    else:
        print("Install valgrind to count instructions too.")


if __name__ == "__main__":
    main(*sys.argv[1:])
