"""When a test runs again: to try the variants of a merge, to record a WebSocket anew, or to confirm a drift.

It does so inside its call phase, with new fixtures. pytest and its plugins see one result.
"""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pytest

from llmcassette.base.errors import CassetteError
from llmcassette.base.text import count
from llmcassette.comparison.changes import Change, one_line
from llmcassette.comparison.varies import Sample, is_confirmed, varies_for
from llmcassette.pytest_plugin import private
from llmcassette.pytest_plugin.owners import NEXT_ATTEMPT, OWNER, outcome_of_body, run_all, start_test
from llmcassette.pytest_plugin.this_run import notes_of
from llmcassette.recorder import verify
from llmcassette.recorder.config import BlockReport
from llmcassette.recorder.session import Attempt, current_session


class Attempted(NamedTuple):
    """How one attempt at a test ended."""

    error: BaseException | None
    reports: list[BlockReport]

    @property
    def has_outdated_socket(self) -> bool:
        return self.error is not None and any(report.has_outdated_socket for report in self.reports)

    @property
    def samples(self) -> dict[tuple[Path, str], Sample]:
        verified = ((report.config, report.verified) for report in self.reports)
        return {(config.path, config.test): Sample.of(pairs) for config, pairs in verified if pairs is not None}


def end_attempt(item: pytest.Item, error: BaseException | None, *, every_scope: bool = False) -> Attempted:
    """Tears the test down ahead of pytest. Wider fixtures stay, unless asked for."""
    __tracebackhide__ = True
    owner = item.stash[OWNER]
    if caught := private.unittest_failure(item):
        error = error or caught
        private.forget_unittest_failure(item)
    owner.failure = owner.failure or (type(error).__name__ if error else None)
    try:
        try:
            private.tear_down(item, every_scope=every_scope)
        finally:
            run_all(owner.after_teardown)
    except (Exception, pytest.fail.Exception) as raised:
        error = error or raised
    reports, owner.held_reports = owner.held_reports or [], None
    return Attempted(error, reports)


def run_again(item: pytest.Item, attempt: Attempt, *, every_scope: bool = False) -> Attempted:
    """Sets up, runs and tears down a test whose last attempt has been ended."""
    __tracebackhide__ = True
    item.stash[NEXT_ATTEMPT] = attempt
    attempt.is_in_body = True
    error = None
    try:
        private.set_up_again(item)
        start_test(item)
        item.runtest()
    except (Exception, pytest.fail.Exception, pytest.skip.Exception) as raised:
        error = raised
    del item.stash[NEXT_ATTEMPT]
    return end_attempt(item, outcome_of_body(item.stash[OWNER], error), every_scope=every_scope)


def conclude(item: pytest.Item, error: BaseException | None) -> BaseException | None:
    """What the test fails with, after as many more runs as it takes to know. `error` is that of its first run."""
    __tracebackhide__ = True
    first = end_attempt(item, error)
    has_variants = any(report.variants for report in first.reports)
    if has_variants or first.has_outdated_socket:
        best = _best_variant(item, first) if has_variants else first
        best = _record_sockets(item, best) if best.has_outdated_socket else best
        current_session().publish(best.reports)
        return best.error
    current_session().publish(first.reports)
    differs = any(sample.differences for sample in first.samples.values())
    return _confirm(item, first) if differs and not isinstance(first.error, CassetteError) else first.error


def _best_variant(item: pytest.Item, first: Attempted) -> Attempted:
    """`remember` has to answer before any request shows which variant fits, so each is tried in turn."""
    __tracebackhide__ = True
    runs = [first]
    variants = max(report.variants for report in first.reports)
    while runs[-1].error or not all(report.fitting_variant for report in runs[-1].reports if report.variants):
        if len(runs) == variants:
            nearest = max(runs, key=lambda run: (not run.error, sum(len(report.replayed) for report in run.reports)))
            may_send = any(report.config.mode.sends for report in first.reports)
            return run_again(item, Attempt(runs.index(nearest), is_last=True)) if may_send else nearest
        runs.append(run_again(item, Attempt(len(runs))))
    return runs[-1]


def _record_sockets(item: pytest.Item, missed: Attempted) -> Attempted:
    """A connection cannot go live halfway, since the server never saw its start. So the test starts again."""
    __tracebackhide__ = True
    variant = missed.reports[0].config.attempt.variant
    run = run_again(item, Attempt(variant, is_last=True, records_sockets=True))
    paid = [report for report in missed.reports if report.sent]
    current_session().publish(
        [replace(one, replayed=[], refused=0, wrote=one.wrote if run.error else None) for one in paid]
    )
    return run


def _confirm(item: pytest.Item, first: Attempted) -> BaseException | None:
    __tracebackhide__ = True
    further: list[Attempted] = []
    for _ in range(current_session().confirmations):
        further.append(run := run_again(item, Attempt()))
        current_session().publish(run.reports)
        if isinstance(run.error, CassetteError):  # such as a spent budget, which leaves no verdict
            return run.error
    configs = {(report.config.path, report.config.test): report.config for report in first.reports}
    later = [run.samples for run in further]
    unstable: list[Change] = []
    for name, sample in first.samples.items():
        others = [samples.get(name, Sample({}, set())) for samples in later]
        if confirmed := [place for place in sample.differences if is_confirmed(place, sample, others)]:
            changes = [(place.call, sample.differences[place]) for place in confirmed]
            return verify.drift(changes, configs[name], f"It held in {count(len(further), 'more run')}.")
        unstable += (change for one in (sample, *others) for change in one.differences.values())
    notes = notes_of(item.config)
    notes["unstable"].append([item.nodeid, [[change.subject, one_line(change)] for change in unstable]])
    notes["varies"] += map(list, varies_for(unstable))
    # A run that failed on a chance answer does not fail the test, unless no run passed.
    return first.error if all(run.error for run in (first, *further)) else None
