"""All that an upgrade found, and how it is said."""

import re
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from statistics import median
from typing import Any

from llmcassette.base.text import count, dollars
from llmcassette.commands.upgrade.order import Cause
from llmcassette.commands.upgrade.significance import Tally
from llmcassette.commands.upgrade.swapping import Swap
from llmcassette.comparison.changes import Kind
from llmcassette.reports.changes import as_edit, change_as_json, comparisons, rewording_note
from llmcassette.reports.model import Count, Report, Row, Section, Table, Tone
from llmcassette.reports.review import Review
from llmcassette.reports.totals import Totals

_MOST_NAMED = 3

_Figure = tuple[str, str, str, str]  # its name, before, after, and the change


@dataclass(slots=True)
class Upgrade:
    swap: Swap
    tests: list[str]  # whose cassettes use the old model
    samples: int
    review: Review  # of the behaviour that differs
    is_dry_run: bool = False
    untried: list[str] = field(default_factory=list)  # `@recorded` functions that call the old model, and only replay
    fail_on_replay: set[str] = field(default_factory=set)
    failures: dict[str, str] = field(default_factory=dict)
    differing: dict[str, str] = field(default_factory=dict)  # how each test fails, or else behaves differently
    reworded: int = 0
    unchanged: int = 0
    causes: dict[Cause, list[str]] = field(default_factory=dict)
    tallies: list[Tally] = field(default_factory=list)
    cut_short: list[Tally] = field(default_factory=list)  # the samples so far, of tests that did not get them all
    before: Totals = field(default_factory=Totals)
    after: Totals = field(default_factory=Totals)  # an estimate, in a dry run
    least: Totals = field(default_factory=Totals)  # that a dry run expects the whole command to pay for
    most: Totals = field(default_factory=Totals)
    reused: int = 0  # answers from an earlier upgrade
    waiting: int = 0  # recordings in `.new` files
    spending: str = ""  # of the budget
    was_interrupted: bool = False

    def blame(self, cause: Cause, tests: list[str]) -> None:
        """Messages that differ only in a number or an id have one cause."""
        alike = (known for known in self.causes if _gist(known) == _gist(cause))
        if tests:
            self.causes.setdefault(next(alike, cause), []).extend(tests)

    @property
    def regressions(self) -> list[Tally]:
        return [one for one in self.tallies if one.is_regression]

    @property
    def unstable(self) -> list[Tally]:
        return [one for one in self.tallies if not one.is_regression]

    @property
    def rejected(self) -> list[str]:
        return [test for cause, tests in self.causes.items() if cause.is_rejection for test in tests]

    @property
    def unjudged(self) -> list[str]:
        return [test for cause, tests in self.causes.items() if not cause.is_rejection for test in tests]

    @property
    def is_worse(self) -> bool:
        return bool(self.rejected or (self.regressions if self.samples else self.differing))


def _gist(cause: Cause) -> Cause:
    return replace(cause, message=re.sub(r"[\w.,]*\d\w*", "#", cause.message))


def report_of(result: Upgrade) -> Report:
    figures = _figures(result)
    return Report(
        "Model upgrade",
        _verdict(result),
        _tone(result),
        compared=(result.swap.old, result.swap.new),
        counts=_counts(result),
        sections=_sections(result),
        tables=[Table(("", "before", "after", ""), figures, least_widths=(16, 9, 9, 6))] if figures else [],
        advice=list(_advice(result)),
        data=partial(_data, result),
        comparisons=partial(comparisons, result.review),
    )


def _verdict(result: Upgrade) -> str:
    """It names no model, so it holds none of the user's text."""
    tests = count(len(result.tests), "test")
    if result.is_dry_run:
        return f"Dry run: {tests} would make {_estimate(result.least, result.most)}. Nothing was sent."
    if result.unjudged:
        return f"No verdict: {len(result.unjudged):,} of {tests} could not be judged."
    if result.rejected:
        return f"Not yet: the new model rejects the requests of {len(result.rejected):,} of {tests}."
    if result.regressions:
        return f"Not yet: the new model is significantly worse in {len(result.regressions):,} of {tests}."
    if _failures(result):
        return f"Not yet: the new model fails {len(result.failures):,} of {tests}."
    if result.unstable:
        found = f"No regression found in {tests}, but {len(result.unstable):,} unstable."
    elif result.differing:
        found = f"Look first: every test passes, but behaviour differs in {len(result.differing):,} of {tests}."
    elif result.review.reworded or result.untried:
        found = f"Every test passes, and no change of behaviour was found in {tests}."
    else:
        found = f"Ready: the new model passes with the recorded behaviour, in {tests}."
    if result.untried:
        found += f" The calls inside {count(len(result.untried), 'recorded function')} were not tried."
    return f"{found} {rewording_note(result.review.reworded)}".rstrip()


def _estimate(least: Totals, most: Totals) -> str:
    calls = (
        count(most.calls, "call") if least.calls == most.calls else f"{least.calls:,} to {count(most.calls, 'call')}"
    )
    if not most.has_price:
        return f"{calls}, with no price known"
    is_one_figure = least.calls == most.calls
    highest = most.shown_cost
    if not most.unpriced_calls:
        highest = f"about {highest}" if is_one_figure else f"at most {highest}"
    if is_one_figure:
        return f"{calls}, {highest}"
    return f"{calls}: at least {dollars(least.cost)}, and {highest} if every test differs"


def _tone(result: Upgrade) -> Tone:
    if result.unjudged or result.is_dry_run:
        return "doubtful"
    if result.rejected or result.regressions or _failures(result):
        return "bad"
    return "doubtful" if result.differing or result.review.reworded or result.untried else "good"


def _counts(result: Upgrade) -> list[Count]:
    """Each test is in one of these."""
    sampled = {one.test for one in result.tallies}
    found: list[tuple[int, str, Tone]] = [
        (len(result.rejected), "rejected", "bad"),
        (len(result.regressions), "worse", "bad"),
        (len(_failures(result).keys() - set(result.unjudged)), "failing", "bad"),
        (len(result.differing.keys() - {*result.failures, *sampled, *result.unjudged}), "behaving differently", "bad"),
        (len(result.unstable), "unstable", "doubtful"),
        (len(result.unjudged), "not judged", "doubtful"),
        (result.reworded, "with other wording", "doubtful"),
        (result.unchanged, "unchanged", "good"),
    ]
    return [Count(number, what, tone) for number, what, tone in found if number]


def _failures(result: Upgrade) -> dict[str, str]:
    sampled = {one.test for one in result.tallies}
    return {test: message for test, message in result.failures.items() if test not in sampled}


def _sections(result: Upgrade) -> list[Section]:
    def of_causes(*, are_rejections: bool) -> list[Row]:
        causes = ((cause, tests) for cause, tests in result.causes.items() if cause.is_rejection == are_rejections)
        return [Row(cause.message, "", _some_of(tests)) for cause, tests in causes]

    def of_tallies(tallies: list[Tally]) -> list[Row]:
        return [Row(one.test, _good_samples(one), result.differing[one.test]) for one in tallies]

    def of_test(test: str, message: str = "") -> Row:
        return Row(test, "it fails on replay too" if test in result.fail_on_replay else "", message)

    changes = result.review.for_people
    rewordings = [as_edit(entry) for entry in changes.get(Kind.WORDING, []) if entry.change.is_rewording]
    return [
        Section("Tests that would run", list(map(of_test, result.tests)) if result.is_dry_run else []),
        Section("Why tests could not be judged", of_causes(are_rejections=False), "doubtful"),
        Section("Recorded functions that call the old model, and only replay", list(map(Row, result.untried))),
        Section("What the new model rejects", of_causes(are_rejections=True), "bad"),
        Section("Regressions", of_tallies(result.regressions), "bad"),
        Section("Tests that now fail", [of_test(*failure) for failure in _failures(result).items()], "bad"),
        Section("Unstable: these samples cannot tell it from chance", of_tallies(result.unstable), "doubtful"),
        Section("Samples so far", of_tallies(result.cut_short), "doubtful"),
        Section("Behaviour changes", list(map(as_edit, changes.get(Kind.BEHAVIOUR, []))), "bad"),
        Section(
            f"Reworded answers ({result.review.reworded:,}), the most changed first",
            rewordings,
            most_in_terminal=10,
            where_the_rest_is=", which `llmcassette diff` shows",
        ),
    ]


def _some_of(tests: list[str]) -> str:
    more = f" and {len(tests) - _MOST_NAMED:,} more" if len(tests) > _MOST_NAMED else ""
    return f"{count(len(tests), 'test')}: {', '.join(tests[:_MOST_NAMED])}{more}"


def _good_samples(tally: Tally) -> str:
    return f"good in {tally.old} of {tally.n} samples before, {tally.new} of {tally.n} after (p = {tally.p_value:.2g})"


def _figures(result: Upgrade) -> list[_Figure]:
    old, new = result.before, result.after
    if not old.calls:
        return []
    cost = _figure("cost", old.cost, new.cost, dollars)
    if old.unpriced_calls or new.unpriced_calls:
        before, after = (one.shown_cost if one.has_price else "unknown" for one in (old, new))
        cost = ("cost", before, after, "")
    if result.is_dry_run:
        return [cost]
    return [
        _figure("calls", old.calls, new.calls),
        _figure("input tokens", old.input_tokens or None, new.input_tokens or None),
        _figure("output tokens", old.output_tokens or None, new.output_tokens or None),
        cost,
        _figure("median latency", _median_seconds(old), _median_seconds(new), "{:.3g} s".format),
    ]


def _median_seconds(totals: Totals) -> float | None:
    return median(totals.latencies) if totals.latencies else None


def _figure(name: str, old: Any, new: Any, spell: Callable[[Any], str] = "{:,}".format) -> _Figure:
    before, after = ("unknown" if value is None else spell(value) for value in (old, new))
    return name, before, after, f"{new / old - 1:+.0%}" if old and new is not None and new != old else ""


def _advice(result: Upgrade) -> Iterator[str]:
    if result.is_dry_run:
        yield "The estimate is the recorded tokens at each model's price."
    if result.reused:
        answers = count(result.reused, "answer")
        yield f"It reuses {answers} that an earlier upgrade paid for. To ask afresh, run `llmcassette reject` first."
    if result.differing and not result.samples:
        yield "One run cannot tell a worse model from chance. `--samples 20` can."
    if result.spending:
        yield f"This run {result.spending}."
    if result.waiting:
        yield (
            f"The cassettes are unchanged, and .new files hold {count(result.waiting, 'new recording')}. To move, edit "
            "the model's name and run `llmcassette accept`. To stay, run `llmcassette reject`."
        )


def _data(result: Upgrade) -> dict[str, Any]:
    return {
        "old": result.swap.old,
        "new": result.swap.new,
        "dry_run": result.is_dry_run,
        "tests": result.tests,
        "untried_functions": result.untried,
        "causes": [
            {"message": cause.message, "rejected": cause.is_rejection, "tests": tests}
            for cause, tests in result.causes.items()
        ],
        "failures": [
            {"test": test, "message": message, "fails_on_replay": test in result.fail_on_replay}
            for test, message in result.failures.items()
        ],
        "regressions": list(map(asdict, result.regressions)),
        "unstable": list(map(asdict, result.unstable)),
        "cut_short": list(map(asdict, result.cut_short)),
        "changes": _entries(result, Kind.BEHAVIOUR),
        "rewordings": _entries(result, Kind.WORDING),
        "reworded_answers": result.review.reworded,
        "reworded": result.reworded,
        "unchanged": result.unchanged,
        "reused": result.reused,
        "totals": {"old": _totals(result.before), "new": _totals(result.after)},
        "estimate": {"least": result.least.as_json(), "most": result.most.as_json()} if result.is_dry_run else None,
    }


def _entries(result: Upgrade, kind: Kind) -> list[Any]:
    return [change_as_json(entry) for entry in result.review.entries if entry.change.kind is kind]


def _totals(totals: Totals) -> dict[str, Any]:
    return totals.as_json() | {"median_seconds": _median_seconds(totals)}
