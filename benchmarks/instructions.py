"""The speed comparison in instructions, which a busy machine does not change. It needs valgrind.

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


def main(traffic=None):
    if not shutil.which("valgrind"):
        print("Install valgrind to count instructions too.")
        return
    table("millions of instructions", "llmcassette", "cassetter", "of cassetter's")
    workloads = {"real traffic": f"traffic:{traffic}"} if traffic else {}
    for label, workload in {**workloads, "500-event stream": "stream"}.items():
        with ThreadPoolExecutor() as pool:
            ours, theirs = pool.map(partial(millions, workload), ("llmcassette", "cassetter"))
        for action in ("replay", "record"):
            ratio = verdict(ours[action] / theirs[action], most_against_cassetter(action, label))
            row(f"{action}, {label}", f"{ours[action]:,.1f}", f"{theirs[action]:,.1f}", ratio)


if __name__ == "__main__":
    main(*sys.argv[1:])
