"""`llmcassette diagnose`: several live runs of one test, and the verdict on them with its evidence."""

import hashlib
import json
import math
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, Annotated, Any

import typer

from llmcassette import providers
from llmcassette.base.calls import Call
from llmcassette.base.errors import CassetteConfigError, CassetteError
from llmcassette.base.exchange import Exchange
from llmcassette.base.paths import format_path
from llmcassette.base.text import count, dollars, first_of, printable
from llmcassette.comparison.differences import describe, differences
from llmcassette.evals import Rate, spending
from llmcassette.evals.evidence import Failure, failure_of, is_failed_assertion, without_secrets
from llmcassette.matching.canonical import canonical
from llmcassette.providers.fields import temperatures_in
from llmcassette.pytest_plugin.driver import Job, Outcome, run_pytest
from llmcassette.recorder.config import BlockReport
from llmcassette.recorder.session import current_session

if TYPE_CHECKING:
    import pytest

_MOST_LINES = 20
_MOST_NAMED = 10


@dataclass(frozen=True, slots=True)
class SeenCall:
    key: str
    request: Any
    answer: str
    error: str | None
    aliases: dict[str, str | None]  # each with its snapshot, where one is known
    is_sampled: bool  # False for embeddings and the like, which have no temperature
    temperature: float | None


@dataclass(frozen=True, slots=True)
class Observation:
    """What one live run of the test did."""

    failure: Failure | None
    is_assertion: bool
    obstacle: str | None  # why this run says nothing about the test
    calls: list[SeenCall]
    spent: spending.Spending


def observe(
    error: BaseException | None, obstacle: str | None, sent: list[Exchange], blocks: Sequence[BlockReport] = ()
) -> Observation:
    def safe_to_show(text: str) -> str:
        for block in blocks:  # each knows the credentials that its calls carried, and its own `redact`
            text = block.safe_to_show(text)
        return without_secrets(text)

    if isinstance(error, CassetteError):
        obstacle = "llmcassette stopped the test"
    calls = {exchange: call for exchange in sent if (call := providers.read_call(exchange))}
    return Observation(
        failure=failure_of(error, safe_to_show) if error else None,
        is_assertion=error is not None and is_failed_assertion(error),
        obstacle=obstacle and safe_to_show(f"{obstacle}. {type(error).__name__}: {error}"),
        # An attempt that the SDK repeated is the same request, and had no say in the outcome.
        calls=[_seen(exchange, call) for exchange, call in calls.items() if not exchange.retried],
        spent=spending.spending_of(list(calls.values())),
    )


def _seen(exchange: Exchange, call: Call) -> SeenCall:
    request, response = exchange.request, exchange.response
    verdicts = {name: providers.judge(request, name) for _, name in providers.named_models(request)}
    aliases = {name: verdict.snapshot for name, verdict in verdicts.items() if verdict.kind == "alias"}
    if call.model and (served := providers.revealed_alias(exchange)):
        aliases[call.model] = served
    temperatures = temperatures_in(request.body)
    form = canonical(request)
    fields = form.target | (form.body if isinstance(form.body, dict) else {"body": form.body})
    return SeenCall(
        key=exchange.key,
        request=json.loads(json.dumps(fields, default=_digest)),
        answer=json.dumps([call.text, *([tool.name, tool.arguments] for tool in call.tool_calls)]),
        error=None if response.ok else f"HTTP {response.status}" if response.status else response.ending,
        aliases=aliases,
        is_sampled=bool(call.text or call.tool_calls),
        temperature=temperatures[0] if temperatures else None,
    )


def _digest(content: bytes) -> str:
    """An upload is not redacted, so it must not reach the job's files."""
    return f"<bytes {hashlib.sha256(content).hexdigest()[:12]}>"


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
    yield spending.describe(run.spent for run in runs)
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
            yield from first_of([f"  {format_path(one.path)}: {describe(one)}" for one in found])
            return
        if (new.key, new.answer) not in answers:
            return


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


def _runs(arguments: list[str], runs: int, budget: float | None) -> Iterator[Observation]:
    """Each in a new process, since what is fixed at import, such as a set's order, may be the very cause."""
    spent = 0.0
    for done in range(runs):
        if budget is not None and spent >= budget:
            raise CassetteError(f"No verdict: the budget of {dollars(budget)} ran out after {done} of {runs} runs.")
        run = _run_once(arguments, [] if budget is None else [f"--llm-budget={budget - spent}"])
        yield run
        spent += run.spent["dollars"]


def _run_once(arguments: list[str], limit: list[str]) -> Observation:
    with tempfile.TemporaryFile() as output:
        run = run_pytest(
            _Diagnosis(),
            ["-qq", "--color=no", "--tb=short", *arguments],
            overrides=limit,
            leaves_no_trace=True,
            prints_to=output.fileno(),
            errors_to=output.fileno(),
        )
        if observations := run.notes(Observation):
            return observations[0]
        output.seek(0)
        lines = without_secrets(output.read().decode(errors="replace")).splitlines()
    typer.echo("\n".join([printable(line) for line in lines if line.strip()][-_MOST_LINES:]), err=True)
    raise CassetteError(f"No verdict: pytest did not run the test (exit code {run.exit_code}).")


class _Diagnosis(Job):
    """Tells how the test ended and what it sent. Its methods run inside pytest, which this module must load without."""

    is_all_live = True
    # One process, one attempt, no excuse and no report file.
    options = MappingProxyType({"numprocesses": 0, "reruns": 0, "runxfail": True, "xmlpath": None})

    def __init__(self) -> None:
        super().__init__()
        self._error: BaseException | None = None
        self._obstacle: str | None = None
        self._sent: list[Exchange] = []
        self._blocks: list[BlockReport] = []

    def start(self, config: "pytest.Config") -> None:
        if current_session().offline:
            raise CassetteConfigError("diagnose sends requests, which --llm-offline forbids.")

    def block_has_ended(self, report: BlockReport) -> None:
        self._blocks.append(report)

    def pytest_collection_finish(self, session: "pytest.Session") -> None:
        import pytest

        if len(session.items) > 1:
            names = "".join(f"\n  {printable(item.nodeid)}" for item in session.items[:_MOST_NAMED])
            raise pytest.UsageError(f"diagnose takes one test, but this names {len(session.items)}, such as:{names}")
        current_session().after_receiving.append(self._sent.append)

    def pytest_runtest_makereport(self, call: "pytest.CallInfo[None]") -> None:
        import pytest

        if call.excinfo and self._error is None:
            self._error = call.excinfo.value
            if isinstance(self._error, pytest.skip.Exception):
                self._obstacle = "the test was skipped"
            elif call.when == "setup":
                self._obstacle = "the test's setup failed"

    def has_ended(self, outcome: Outcome) -> None:
        self.tell(observe(self._error, self._obstacle, self._sent, self._blocks))
