"""The report of `mutate`: the tests that noticed nothing, the answers that passed, and what was not damaged."""

from collections import defaultdict
from typing import Any

from llmcassette.base.text import count
from llmcassette.commands.mutate.results import Accepted, Result
from llmcassette.reports.model import Quoted, Report, Row, Section

_MOST_SECTIONS = 25  # a comment has no room for more headings
_ADVICE = (
    "A test passed with each made-up answer that is shown under it. Assert what a good answer must hold, or name in "
    "`varies` a value that is free."
)


def score_of(results: list[Result]) -> float:
    """The share of the damages that were noticed. It is 100 only if all were."""
    noticed, tried = sum(one.noticed for one in results), sum(one.tried for one in results)
    return 100 if noticed == tried else min(round(100 * noticed / tried, 1), 99.9)


def has_failed(results: list[Result], min_score: float | None) -> bool:
    return any(one.noticed_nothing for one in results) if min_score is None else score_of(results) < min_score


def report_of(results: list[Result], min_score: float | None) -> Report:
    results = sorted(results, key=lambda one: one.test)
    # The weakest first.
    tests = sorted((one for one in results if one.tried), key=lambda one: one.noticed / one.tried)
    blind = [Row(one.test, f"passed with {count(one.tried, 'damaged answer')}") for one in tests if one.noticed_nothing]
    weak = [one for one in tests if one.accepted]
    noticed, tried, score = sum(one.noticed for one in tests), sum(one.tried for one in tests), score_of(tests)
    facts = f"Score {score:g}%: {count(len(tests), 'test')} noticed {noticed:,} of {count(tried, 'damage')}"
    if min_score is not None and score < min_score:
        facts += f", and `--min-score` asks for {min_score:g}%"
    others = [_row(accepted, f"{one.test}, ") for one in weak[_MOST_SECTIONS:] for accepted in one.accepted]
    return Report(
        "Would the tests notice?",
        _verdict(len(blind), len(weak), len(tests)),
        "bad" if has_failed(tests, min_score) else "doubtful" if weak else "good",
        facts=f"{facts}.",
        sections=[
            Section("Tests that noticed nothing", blind, "bad", is_counted=True),
            *map(_accepted_by, weak[:_MOST_SECTIONS]),
            Section("Answers that other tests accepted", others, "doubtful", is_counted=True),
            *_left_out(results),
        ],
        advice=[_ADVICE] if weak else [],
        data=lambda: {"score": score, "tests": list(map(_data, tests)), "left_out": _left_out_data(results)},
        topic="llmcassette mutate",
    )


def _verdict(blind: int, weak: int, tests: int) -> str:
    if blind:
        return f"{blind:,} of {count(tests, 'test')} noticed no damage at all."
    return f"{weak:,} of {count(tests, 'test')} let some damage pass." if weak else "The tests noticed every damage."


def _accepted_by(result: Result) -> Section:
    note = f"noticed {result.noticed:,} of {result.tried:,}, and passed with"
    return Section(
        [Quoted(result.test)], list(map(_row, result.accepted)), "doubtful" if result.noticed else "bad", note
    )


def _row(accepted: Accepted, test: str = "") -> Row:
    name = f"{test}call {accepted.call}, {accepted.damage}" + (f" at {accepted.place}" if accepted.place else "")
    remark = f"in all {accepted.samples:,} samples" if accepted.samples > 1 else ""
    return Row(name, remark, accepted.answer if accepted.answer.strip() else "(no text)")


def _left_out(results: list[Result]) -> list[Section]:
    calls: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        for call, reason in result.left_out:
            calls[reason][result.test].append(call)
    return [
        Section(
            "Left out of the score",
            [Row(test, _calls(numbers)) for test, numbers in tests.items()],
            note=reason,
            is_minor=True,
        )
        for reason, tests in calls.items()
    ]


def _calls(numbers: list[int]) -> str:
    return f"{'calls' if numbers[1:] else 'call'} {', '.join(map(str, numbers))}" if any(numbers) else ""


def _data(result: Result) -> dict[str, Any]:
    return {
        "test": result.test,
        "tried": result.tried,
        "noticed": result.noticed,
        "unnoticed": [{"call": one.call, "damage": one.damage} for one in result.accepted],
        "accepted": [{"place": one.place, "answer": one.answer} for one in result.accepted],
    }


def _left_out_data(results: list[Result]) -> list[dict[str, Any]]:
    return [
        {"test": one.test, "call": call or None, "reason": reason} for one in results for call, reason in one.left_out
    ]
