"""`llmcassette diagnose`: several live runs of one test, and the verdict on them with its evidence."""

import math
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from llmcassette.base.errors import CassetteError
from llmcassette.base.paths import format_path
from llmcassette.base.text import count, dollars, printable
from llmcassette.comparison.differences import describe, differences
from llmcassette.evals import Rate, spending
from llmcassette.evals.evidence import first_few
from llmcassette.evals.observation import Observation, SeenCall

if TYPE_CHECKING:
    from llmcassette.evals.observation import Observation


def report(runs: list[Observation]) -> Iterator[str]:
    rate = Rate(sum(run.failure is None for run in runs), len(runs))
    verdict, advice = _verdict(runs, rate)
    yield f"Verdict: {verdict}. It passed {rate}."
    yield advice
    if failures := [run.failure for run in runs if run.failure]:
        yield "\nFailures:"
        for mode, times in Counter(failure.mode for failure in failures).most_common():
            yield f"  {times} x {mode}"
            example = next(failure.example for failure in failures if failure.mode == mode)
            yield from (f"      {line}" for line in example.splitlines() if line not in mode)
    yield "\nSeen:"
    yield from (f"  {printable(line)}" for line in _evidence(runs))


def _verdict(runs: list[Observation], rate: Rate) -> tuple[str, str]:
    failed = [run for run in runs if run.failure]
    if not failed:
        return "never fails", (
            f"So few runs cannot rule out a failure rate of up to {1 - rate.low:.0%}. If it fails on replay, record it "
            "again; if it fails only in CI, compare the two environments."
        )
    verdict = "sometimes fails" if rate.passed else "always fails"
    if all(any(call.error for call in run.calls) for run in failed):
        return verdict, "Every failed run had a call that got no answer. Look at the provider, the key or the request."
    if not any(run.calls for run in runs):
        return verdict, "No model call was seen, so look for the cause in the test or the application."
    if rate.passed:
        return verdict, (
            "One sample cannot decide this test. Use a rate: move its body into pass_rate(trial, n=20) in an llm_eval "
            "test, or assert a property that every acceptable answer has."
        )
    if any(run.is_assertion for run in failed):
        return verdict, (
            "This is not flakiness. The assertion asks for what the model does not give: fix it, or the prompt."
        )
    return verdict, "This is not flakiness: the test raises an error before its assertions are reached."


def _evidence(runs: list[Observation]) -> Iterator[str]:
    calls = [call for run in runs for call in run.calls]
    yield spending.describe(run.spending for run in runs)
    for error, times in Counter(call.error for call in calls if call.error).most_common():
        yield f"no answer: {count(times, 'call')} ended in {error}"
    for name, snapshot in {name: snapshot for call in calls for name, snapshot in call.aliases.items()}.items():
        yield f"alias: the provider can point {name} at another model; pin {snapshot or 'a snapshot'}"
    temperatures = {call.temperature for call in calls if call.is_sampled}
    if above_zero := sorted(filter(None, temperatures)):
        yield f"sampling: temperature {', '.join(f'{one:g}' for one in above_zero)}, so answers are meant to vary"
    if None in temperatures:
        yield "sampling: no temperature is set, so the provider's default applies, which usually samples"
    changes = (list(_changes(runs[0].calls, run.calls)) for run in runs[1:])
    yield from next(filter(None, changes), [])
    if len(runs) > 1 and any(call.is_sampled for call in calls):
        distinct = len({tuple(sorted(call.answer for call in run.calls)) for run in runs})
        yield f"answers: {'the same in every run' if distinct == 1 else f'{distinct} different in {len(runs)} runs'}"


def _changes(first: list[SeenCall], later: list[SeenCall]) -> Iterator[str]:
    """How the first request that is not in both runs differs, unless another answer before it explains that."""
    answers = {(call.key, call.answer) for call in first}
    first_keys, later_keys = {call.key for call in first}, {call.key for call in later}
    old = next((call for call in first if call.key not in later_keys), None)
    for number, new in enumerate(later, 1):
        if old and new.key not in first_keys:
            yield f"changing request: call {number} differs between runs, so a recording of it may not replay"
            found = differences(old.request, new.request)
            yield from first_few([f"  {format_path(one.path)}: {describe(one)}" for one in found])
            return
        if (new.key, new.answer) not in answers:
            return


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
    from llmcassette.commands.runs import run_pytest, writing_only_to
    from llmcassette.evals.evidence import without_secrets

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
