"""`llmcassette mutate`."""

import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from llmcassette.base.errors import CassetteError
from llmcassette.base.modes import MODE_VARIABLE, Mode
from llmcassette.base.text import count, first_of, printable
from llmcassette.commands.mutate.report import has_failed, report_of
from llmcassette.commands.mutate.results import FIRST_RUN, Due, Hung, Result, Started
from llmcassette.commands.output import Format, FormatOption, Output, emit, refuse_cassette
from llmcassette.pytest_plugin.driver import OFFLINE, PytestRun, Status, require_pytest, run_pytest
from llmcassette.redaction.scrubber import safe_to_show

CONTEXT_SETTINGS = {"ignore_unknown_options": True}

_NO_TESTS = 5
_MOST_NAMED = 3
_A_DAY = 86_400  # seconds
_CLEAR_LINE = "\r\x1b[K"


def command(
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="PYTEST_ARGS", help="Arguments for pytest, after --, such as -n auto.")
    ] = None,
    min_score: Annotated[
        float | None,
        typer.Option(min=0, max=100, metavar="PERCENT", help="Exit 1 only if fewer of the damages are noticed."),
    ] = None,
    timeout: Annotated[
        float | None,
        typer.Option(
            min=1,
            max=_A_DAY,
            metavar="SECONDS",
            help="Stop a test after so long. By default a minute, and with a damage a few times its usual time.",
        ),
    ] = None,
    output_format: FormatOption = Format.TEXT,
    output: Output = None,
) -> None:
    """Show which tests would not notice a bad answer.

    Each test runs again with one recorded answer damaged at a time. No model is called, and no cassette is written.
    Exits 1 if a test noticed nothing, and 2 if the suite fails or has no answer to damage.
    """
    if output is not None:  # now, and not after a long run
        refuse_cassette(output)
        if not output.absolute().parent.is_dir():
            raise CassetteError(f"The folder of {output} does not exist.")
    results = _results(arguments or [], timeout)
    if not results:
        raise CassetteError("No test that passes replays a recorded model call, so there is no answer to damage.")
    if not any(result.tried for result in results):
        reasons = [f"{one.test}: {reason}" for one in results for _, reason in one.left_out]
        found = "; ".join(first_of(sorted(set(reasons)), _MOST_NAMED)) or "Every recorded model call is an error"
        raise CassetteError(f"No answer can be damaged. {found}.")
    emit(report_of(results, min_score), output_format, output)
    raise typer.Exit(int(has_failed(results, min_score)))


def _results(arguments: Sequence[str], timeout: float | None) -> list[Result]:
    """pytest starts once, unless a damage hangs a test beyond an interrupt, or crashes the process."""
    results: dict[str, Result] = {}
    fatal: set[Started] = set()
    with _Progress() as progress:
        while True:
            run = _run_pytest(arguments, list(results), fatal, timeout, progress)
            results |= {one.test: one for one in run.notes(Result)}
            if not (last_runs := _fatal_runs(run)):
                return list(results.values())
            fatal.update(last_runs)


def _fatal_runs(run: PytestRun) -> list[Started]:
    """Those with a damage that took a process with them."""
    done = {one.test for one in run.notes(Result)}
    latest = {one.test: one for one in run.notes(Started) if one.run != FIRST_RUN}
    return [one for test, one in latest.items() if test not in done]


def _run_pytest(
    arguments: Sequence[str], done: list[str], fatal: set[Started], timeout: float | None, progress: "_Progress"
) -> PytestRun:
    require_pytest()
    from llmcassette.commands.mutate.job import Mutating  # it imports pytest, which is optional

    with tempfile.TemporaryDirectory(prefix="llmcassette-") as folder, tempfile.TemporaryFile() as printed:
        run = run_pytest(
            Mutating(done, fatal, timeout, Path(folder)),
            arguments,
            overrides=[*OFFLINE, "--color=no"],
            # A child may read the mode from there. One seed gives one order to every set.
            variables={MODE_VARIABLE: Mode.REPLAY, "PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED") or "0"},
            temporary=Path(folder),
            leaves_no_trace=True,
            prints_to=printed.fileno(),
            errors_to=printed.fileno(),
            on_note=progress.note,
        )
        printed.seek(0)
        _require_green(run, printed.read().decode(errors="replace"))
    return run


def _require_green(run: PytestRun, printed: str) -> None:
    if hung := min(run.notes(Hung), default=None):
        raise CassetteError(
            f"The suite must pass first, but {hung.test} was stopped after {hung.seconds:g} s with no damage. "
            "If it is only slow, raise --timeout."
        )
    if failed := sorted(run.with_status(Status.FAILED)):
        raise CassetteError(
            f"The suite must pass first, but {count(len(failed), 'test')} failed with no damage: "
            f"{', '.join(first_of(failed, _MOST_NAMED))}. `pytest --llm-mode=replay --llm-offline` shows why."
        )
    if run.uncollected:
        module, error = min(run.uncollected.items())
        raise CassetteError(f"The suite must pass first, but pytest cannot collect {module}: {error}")
    if run.exit_code == _NO_TESTS:
        raise CassetteError("pytest found no test to run.")
    ended = {name for name, test in run.tests.items() if test.has_run}
    if lost := {one.test for one in run.notes(Started) if one.run == FIRST_RUN} - ended:
        raise CassetteError(
            f"The suite must pass first, but pytest ended during {min(lost)}, which crashes or hangs with no damage."
        )
    is_unfinished = len(run.notes(Result)) < len(run.notes(Due))
    if (run.exit_code or is_unfinished) and not _fatal_runs(run):
        lines = [line.strip() for line in printed.splitlines() if line.strip()]
        errors = [line for line in lines if line.startswith("E ") or "error" in line.lower()]
        last = safe_to_show((errors or lines or ["It printed nothing."])[-1])
        raise CassetteError(f"No verdict: pytest exited with {run.exit_code}. {last}")


class _Progress:
    """On stderr: one line that is rewritten in a terminal, and a line for each test in a log."""

    def __init__(self) -> None:
        self._due: set[str] = set()
        self._done = 0
        self._is_terminal = sys.stderr.isatty()

    def __enter__(self) -> "_Progress":
        self._rewrite("Running the tests with no damage")
        return self

    def __exit__(self, *error: object) -> None:
        self._rewrite("")

    def note(self, note: object) -> None:
        if isinstance(note, Due):
            self._due.add(note.test)
        elif isinstance(note, Result):
            self._done += 1
            if note.tried and not self._is_terminal:
                outcome = f"noticed {note.noticed} of {note.tried}"
                typer.echo(printable(f"[{self._done}/{len(self._due)}] {note.test}: {outcome}"), err=True)
        else:
            return
        self._rewrite(f"Damaging answers: {self._done:,} of {count(len(self._due), 'test')} done")

    def _rewrite(self, line: str) -> None:
        if self._is_terminal:
            typer.echo(_CLEAR_LINE + line, err=True, nl=False)
