"""Size, diff noise, speed and memory, against cassetter and vcrpy."""

import argparse
import difflib
import operator
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path

TOOLS = ("llmcassette", "cassetter", "vcrpy", "floor")
ROUNDS = int(os.environ.get("ROUNDS", "5"))
IMAGE_BYTES = 20_000_000


def run(tool, action, workload, folder, quantity="time"):
    print(f"\r\033[K{tool}: {action} {workload[:40]}" if sys.stderr.isatty() else "", end="", file=sys.stderr)
    command = [sys.executable, "-m", "benchmarks.worker", tool, action, workload, str(folder), quantity]
    return float(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def record_afresh(tool, workload, folder, quantity="time"):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return run(tool, "record", workload, folder, quantity)


def row(*cells):
    print("\r\033[K" if sys.stderr.isatty() else "", end="", file=sys.stderr, flush=True)
    print(f"| {' | '.join(cells)} |", flush=True)


def table(*headings):
    print()
    row(*headings)
    row(*["---"] * len(headings))


def verdict(value, most):
    return f"{value:,.2f}".removesuffix(".00") + f" ({'met' if value <= most else 'MISSED'}: at most {most:,g})"


def sizes(scratch):
    table("bytes", "llmcassette", "cassetter", "vcrpy", "of vcrpy's")
    for label, workload in (("30-turn agent", "agent"), ("500-event stream", "stream")):
        for tool in TOOLS[:3]:
            record_afresh(tool, workload, scratch / tool)
        size = [(scratch / tool / "0.yaml").stat().st_size for tool in TOOLS[:3]]
        row(label, *(f"{one:,}" for one in size), verdict(size[0] / size[2], 0.15))


def changed_lines(tool, before, after, folder):
    record_afresh(tool, before, folder)
    old = (folder / "0.yaml").read_text().splitlines()
    if tool != "llmcassette":  # they would append
        (folder / "0.yaml").unlink()
    run(tool, "record", after, folder)
    diff = difflib.unified_diff(old, (folder / "0.yaml").read_text().splitlines(), n=0)
    return sum(line[0] in "+-" for line in list(diff)[2:])


def noise(scratch):
    table("lines added and removed by a re-record", "llmcassette", "cassetter", "vcrpy")
    for label, before, after, most in (
        ("agent, same answers", "agent:0", "agent:1", 0),
        ("stream, same answers", "stream:0", "stream:1", 0),
        ("agent, one word of the system prompt edited", "agent:0", 'agent:1,"Assist"', 2 + 5 * 30),
    ):
        lines = [changed_lines(tool, before, after, scratch / tool) for tool in TOOLS[:3]]
        row(label, verdict(lines[0], most), *(f"{count:,}" for count in lines[1:]))


def most_against_cassetter(action, label):
    return {("replay", "real traffic"): 0.6, ("replay", "500-event stream"): 0.9}.get((action, label), 1)


def speed(scratch, traffic):
    table("milliseconds", *TOOLS, "of cassetter's", "of vcrpy's")
    workloads = [("30-turn agent", "agent"), ("500-event stream", "stream")]
    for label, workload in [*([("real traffic", f"traffic:{traffic}")] if traffic else []), *workloads]:
        samples = {(action, tool): [] for action in ("replay", "record") for tool in TOOLS}
        # In turns, and the best of each, since a busy machine only adds time. Short work needs more rounds.
        for _ in range(ROUNDS * 4 if workload == "stream" else ROUNDS):
            for tool in TOOLS:
                samples["record", tool].append(record_afresh(tool, workload, scratch / tool))
                samples["replay", tool].append(run(tool, "replay", workload, scratch / tool))
        for action in ("replay", "record"):
            ours, cassetter, vcrpy, _ = times = [min(samples[action, tool]) for tool in TOOLS]
            most = most_against_cassetter(action, label)
            against = verdict(ours / cassetter, most), f"{ours / vcrpy:.2f}"
            row(f"{action}, {label}", *(f"{seconds * 1000:,.1f}" for seconds in times), *against)


def scale(scratch):
    table("ten times the work", "small", "large", "time ratio", "peak memory ratio")
    folder = scratch / "llmcassette"
    for label, name, small in (
        ("1,000 then 10,000 calls", "calls", 1000),
        ("the same, asked in another order", "shuffled", 1000),
        ("50 then 500 cases in one file", "cases", 50),
    ):
        times, peaks = {"record": [], "replay": []}, {"record": [], "replay": []}
        for results, quantity, rounds in ((times, "time", ROUNDS), (peaks, "memory", 1)):
            # Small and large in turns, so that a slow spell of the machine falls on both.
            for workload in (f"{name}:{small}", f"{name}:{small * 10}") * rounds:
                results["record"].append(record_afresh("llmcassette", workload, folder, quantity))
                results["replay"].append(run("llmcassette", "replay", workload, folder, quantity))
        for action in ("replay",) if name == "shuffled" else ("replay", "record"):
            short, long = (statistics.median(times[action][first::2]) for first in (0, 1))
            low, high = peaks[action]
            row(
                f"{action}, {label}",
                f"{short * 1000:,.0f} ms",
                f"{long * 1000:,.0f} ms",
                verdict(long / short, 11),
                f"{high / low:.1f}",
            )


def image(scratch):
    table("a 20 MB image in a request", "result")
    folder, workload = scratch / "llmcassette", f"image:{IMAGE_BYTES}"
    row(
        "peak memory while recording, in image sizes",
        verdict(record_afresh("llmcassette", workload, folder, "memory") / IMAGE_BYTES, 6),
    )
    row(
        "peak memory while replaying, in image sizes",
        verdict(run("llmcassette", "replay", workload, folder, "memory") / IMAGE_BYTES, 6),
    )
    row("bytes of YAML", verdict((folder / "0.yaml").stat().st_size, 20_000))


def milliseconds(commands, folder, rounds):
    """The processor times of each command, run in turns."""
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
    samples = [[] for _ in commands]
    for _ in range(rounds):
        for command, times in zip(commands, samples, strict=True):
            before = resource.getrusage(resource.RUSAGE_CHILDREN)
            ran = subprocess.run(command, cwd=folder, env=environment, capture_output=True)
            assert ran.returncode in (0, 1) and not ran.stderr, ran.stderr
            after = resource.getrusage(resource.RUSAGE_CHILDREN)
            times.append((after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) * 1000)
    return samples


def start_up(scratch):
    table("pytest with one empty test", "without the plugin", "with it", "milliseconds added")
    project = scratch / "project"
    project.mkdir()
    (project / "test_nothing.py").write_text("def test_nothing():\n    pass\n")
    plugins = entry_points(group="pytest11").names
    runs = [
        [sys.executable, "-m", "pytest", "-q", *(f"-pno:{name}" for name in blocked)]
        for blocked in (plugins, plugins - {"llmcassette"})
    ]
    without, with_it = milliseconds(runs, project, ROUNDS * 12)
    # The best times of two identical commands differ by more than the plugin adds. Neighbouring runs are more alike.
    added = statistics.median(map(operator.sub, with_it, without))
    row("start to exit", *(f"{statistics.median(times):.0f} ms" for times in (without, with_it)), verdict(added, 20))


def commands(scratch):
    table("a command on one small file", "milliseconds", "times `import pydantic, yaml`")
    for name, workload in (("old", "calls:2"), ("new", "calls:2,1")):
        record_afresh("llmcassette", workload, scratch / name)
    program = Path(sys.executable).with_name("llmcassette")
    lines = {
        "check": [program, "check", "new/0.yaml"],
        "diff, no change": [program, "diff", "old/0.yaml", "old/0.yaml"],
        "diff, a change and its cost": [program, "diff", "old/0.yaml", "new/0.yaml"],
    }
    imports, *times = map(
        min, milliseconds([[sys.executable, "-c", "import pydantic, yaml"], *lines.values()], scratch, ROUNDS * 6)
    )
    for label, taken in zip(lines, times, strict=True):
        row(label, f"{taken:.0f}", verdict(taken / imports, 3))


def merge_driver(scratch):
    table("git merges 50 files that both sides recorded again", "seconds")
    project = scratch / "merged"
    project.mkdir()

    def git(*arguments):
        return ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *arguments]

    steps = [git("init", "-b", "main"), [Path(sys.executable).with_name("llmcassette"), "init"]]
    for first, switch in enumerate([steps, [git("switch", "-c", "theirs")], [git("switch", "main")]]):
        record_afresh("llmcassette", f"calls:2,{first}", scratch / "side")
        for step in switch:
            subprocess.run(step, cwd=project, capture_output=True, check=True)
        (project / "cassettes").mkdir(exist_ok=True)
        for number in range(50):
            shutil.copy(scratch / "side/0.yaml", project / f"cassettes/{number}.yaml")
        for step in (git("add", "."), git("commit", "-m", "Record")):
            subprocess.run(step, cwd=project, capture_output=True, check=True)
    [[taken]] = milliseconds([git("merge", "--no-edit", "theirs")], project, 1)
    assert b"(variant 2)" in (project / "cassettes/49.yaml").read_bytes()
    row("with the driver", verdict(taken / 1000, 5))


def main():
    parts = {part.__name__: part for part in (sizes, noise, speed, scale, image, start_up, commands, merge_driver)}
    modules = ("review", "hard_cases")
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("traffic", nargs="?", type=Path, help="real conversations, as gzipped JSON lines")
    parser.add_argument("--only", action="append", choices=[*parts, *modules], help="may be given more than once")
    arguments = parser.parse_args()
    parts["speed"] = partial(speed, traffic=arguments.traffic and arguments.traffic.absolute())
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.only or [*parts, *modules]:
            if name in parts:
                parts[name](Path(folder))
            else:
                print(flush=True)
                subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)


if __name__ == "__main__":
    main()
