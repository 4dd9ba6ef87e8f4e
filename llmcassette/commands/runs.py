"""Runs pytest in a new process, and reads what `pytest_plugin/usage.py` noted there."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from llmcassette.base.errors import CassetteError
from llmcassette.commands.lifeline import Lifeline

# What a test that is still running gets, and after how many seconds. Ctrl-C may have reached pytest already.
_PATIENCE = [(signal.SIGTERM, 10)] if sys.platform == "win32" else [(signal.SIGINT, 2), (signal.SIGTERM, 15)]


@dataclass(slots=True)
class Collected:
    id: str  # as a cassette spells it
    file: str
    fixtures: list[str]
    outcome: str  # passed, failed, skipped, or "not run"


@dataclass(slots=True)
class Opened:
    """One test's use of one cassette."""

    path: str
    test: str
    node: str | None  # the test that was running, which differs for a fixture
    mode: str
    borrowed_from: list[str]
    variant: str  # the id of the recording that fitted, if a merge left the test several
    keys: list[str] | None  # of the calls replayed; None if that says nothing about the others
    has_recorded: bool = False  # it sent a call, or changed a file


@dataclass(slots=True)
class PytestRun:
    exit_code: int
    filters: list[str] = field(default_factory=list)
    tests: dict[str, Collected] = field(default_factory=dict)  # by the name that pytest takes on its command line
    blocks: list[Opened] = field(default_factory=list)

    def with_outcome(self, outcome: str) -> list[str]:
        return [name for name, test in self.tests.items() if test.outcome == outcome]


def writing_only_to(folder: Path) -> tuple[list[str], dict[str, str]]:
    """The flags and variables that keep pytest, Python and the usual plugins from writing to the project."""
    variables = {
        "PYTHONDONTWRITEBYTECODE": "1",
        "HYPOTHESIS_STORAGE_DIRECTORY": str(folder / "hypothesis"),
        "COVERAGE_FILE": str(folder / "coverage"),
    }
    return ["-o", f"cache_dir={folder / 'cache'}"], variables


def run_pytest(
    arguments: list[str],
    *,
    folder: Path | None = None,
    variables: Mapping[str, str] | None = None,
    replay_only: list[str] | None = None,
    prints_to: int | None = None,
    errors_to: int | None = None,
    temporary: Path | None = None,
) -> PytestRun:
    """`temporary` is the command's own temporary folder, which pytest removes if the command is killed."""
    if find_spec("pytest") is None:
        raise CassetteError(f"pytest is not installed for {sys.executable}. Install llmcassette beside your tests.")
    with tempfile.TemporaryDirectory(prefix="llmcassette-", dir=temporary) as scratch:
        flags = [f"--llm-usage-folder={scratch}"]
        if replay_only is not None:
            listed = Path(scratch, "tests")
            listed.write_text(json.dumps(replay_only), encoding="ascii")
            flags.append(f"--llm-replay-only={listed}")
        command = [sys.executable, "-m", "pytest", *flags, *arguments]
        sys.stdout.flush()
        lifeline = Lifeline(Path(scratch))
        with lifeline.held(temporary or Path(scratch)):
            process = subprocess.Popen(
                command,
                cwd=folder,
                env={**os.environ, **(variables or {})},
                stdin=None if prints_to is None else subprocess.DEVNULL,  # nobody would see a debugger's prompt
                stdout=prints_to,
                stderr=errors_to,
            )
            try:
                process.wait()
            except KeyboardInterrupt:
                _stop(process, lifeline)
                raise
        run = PytestRun(process.returncode)
        for file in sorted(Path(scratch).glob("*.json")):
            _add(run, file)
        return run


def _stop(process: "subprocess.Popen[bytes]", lifeline: Lifeline) -> None:
    """No call starts from now on. pytest gets time to save what was paid for, unless a second signal comes."""
    try:
        lifeline.cut()
        for number, seconds in _PATIENCE:
            with suppress(subprocess.TimeoutExpired):
                process.wait(seconds)
            if not lifeline.is_ending:
                process.send_signal(number)
        process.wait()
    finally:
        process.kill()
        process.wait()


def _add(run: PytestRun, file: Path) -> None:
    try:
        noted = json.loads(file.read_bytes())
    except ValueError:  # the process was killed as it wrote, so its tests count as not run
        return
    run.filters += [name for name in noted["filters"] if name not in run.filters]
    run.blocks += [Opened(**block) for block in noted["blocks"]]
    for name, test in noted["tests"].items():
        # Every xdist worker collects every test, and one of them runs it.
        if name not in run.tests or run.tests[name].outcome == "not run" or test["outcome"] in ("passed", "failed"):
            run.tests[name] = Collected(**test)
