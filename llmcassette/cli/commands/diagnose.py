"""`llmcassette diagnose`: is a test wrong, fine or flaky?"""

import math
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from llmcassette.base.errors import CassetteError
from llmcassette.base.text import dollars, printable

if TYPE_CHECKING:
    from llmcassette.evals.observation import Observation

_MOST_LINES = 20


def command(
    test_id: Annotated[
        str, typer.Argument(metavar="TEST_ID", help="One test, as pytest names it: tests/test_app.py::test_refund.")
    ],
    pytest_args: Annotated[
        list[str] | None, typer.Argument(metavar="PYTEST_ARGS", help="More arguments for pytest, after --.")
    ] = None,
    runs: Annotated[int, typer.Option(min=2, help="How many times to run it.")] = 10,
    budget: Annotated[
        float | None, typer.Option(min=0, metavar="USD", help="Stop once this much is spent in all the runs.")
    ] = None,
) -> None:
    """Say whether a test always, never or sometimes fails.

    It runs the test live several times, and writes nothing. Exits 0 if it never fails, 1 if it does, and 2 if there is
    no verdict.
    """
    from llmcassette.cli.diagnosis import report

    if budget is not None and not math.isfinite(budget):
        raise CassetteError(f"--budget takes US dollars, such as 2.50, not {budget}.")
    seen: list[Observation] = []
    for number, run in enumerate(_runs([test_id, *(pytest_args or [])], runs, budget), 1):
        if run.obstacle:
            raise CassetteError(f"No verdict: in run {number} of {runs}, {printable(run.obstacle)}")
        typer.echo(f"run {number} of {runs}: {'failed' if run.failure else 'passed'}", err=True)
        seen.append(run)
    typer.echo("\n".join(report(seen)))
    raise typer.Exit(int(any(run.failure for run in seen)))


def _runs(arguments: list[str], runs: int, budget: float | None) -> Iterator["Observation"]:
    """Each in a new process, since what is fixed at import, such as a set's order, may be the very cause."""
    from llmcassette.evals.observation import Observation

    spent = 0.0
    for done in range(runs):
        if budget is not None and spent >= budget:
            raise CassetteError(f"No verdict: the budget of {dollars(budget)} ran out after {done} of {runs} runs.")
        with tempfile.TemporaryDirectory(prefix="llmcassette-") as folder:
            file = Path(folder, "observation.json")
            limit = [] if budget is None else [f"--llm-budget={budget - spent}"]
            _run_pytest([*arguments, *limit], file)
            run = Observation.from_json(file.read_text(encoding="utf-8"))
        yield run
        spent += run.spending["dollars"]


def _run_pytest(arguments: list[str], file: Path) -> None:
    from llmcassette.evals.evidence import without_secrets
    from llmcassette.review.runs import run_pytest, writing_only_to

    flags, variables = writing_only_to(file.parent)
    own = [f"--llm-diagnose={file}", *flags, "-qq", "--color=no", "--tb=short"]
    log = file.with_name("output")
    with log.open("wb") as output:
        to = output.fileno()
        run = run_pytest([*own, *arguments], variables=variables, prints_to=to, errors_to=to, temporary=file.parent)
    if not file.exists():
        lines = without_secrets(log.read_text(encoding="utf-8", errors="replace")).splitlines()
        typer.echo("\n".join([printable(line) for line in lines if line.strip()][-_MOST_LINES:]), err=True)
        raise CassetteError(f"No verdict: pytest did not run the test (exit code {run.exit_code}).")
