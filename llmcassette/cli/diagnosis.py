"""The verdict on several live runs of one test, with its evidence."""

from collections import Counter
from collections.abc import Iterator

from llmcassette.base.paths import format_path
from llmcassette.base.text import count, printable
from llmcassette.comparison.differences import describe, differences
from llmcassette.evals import Rate, spending
from llmcassette.evals.evidence import first_few
from llmcassette.evals.observation import Observation, SeenCall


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
