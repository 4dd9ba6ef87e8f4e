"""Runs pytest for each stage, and gathers what its processes noted."""

import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import TypeVar

from llmcassette import providers
from llmcassette.base.errors import CassetteError
from llmcassette.base.ids import RecordingId
from llmcassette.base.text import count, first_of, printable
from llmcassette.commands.output import announce
from llmcassette.commands.upgrade.jobs import FirstTrial, Samples, Survey
from llmcassette.commands.upgrade.order import (
    NEVER_ASKED,
    Cause,
    Hindered,
    Looked,
    Order,
    Sampled,
    Tried,
    Used,
    difference_in,
    fixture_of,
)
from llmcassette.commands.upgrade.report import Upgrade
from llmcassette.commands.upgrade.significance import Tally, judged, least_samples, runs_to_be_fine
from llmcassette.commands.upgrade.swapping import Swap
from llmcassette.comparison.changes import Kind, Pair
from llmcassette.evals.spending import Budget
from llmcassette.files import finding
from llmcassette.pytest_plugin.driver import Interrupted, Job, Outcome, PytestRun, run_pytest
from llmcassette.reports.review import ChangedTest, Review, with_entries
from llmcassette.reports.sources import StoredAt
from llmcassette.reports.totals import Totals

_Block = TypeVar("_Block", Used, Tried)

_USUAL_EXITS = (0, 1, 5)  # all passed, some failed, there were none


def upgrade(swap: Swap, arguments: list[str], *, samples: int, budget: float | None, is_dry_run: bool) -> Upgrade:
    with tempfile.TemporaryDirectory(prefix="llmcassette-") as folder:
        order = Order(Path(folder), swap, budget, samples, is_dry_run)
        stages = _Stages(order, arguments)
        result = stages.survey()
        if not is_dry_run:
            stages.try_once(result)
            if samples:
                stages.sample(result)
            stages.review(result)
            result.spending = "" if budget is None else Budget(budget, order.folder).summary()
        return result


class _Stages:
    def __init__(self, order: Order, arguments: list[str]) -> None:
        self._order = order
        self._arguments = arguments
        self._tried: dict[str, list[Tried]] = {}

    def _run_pytest(self, stage: Job, *flags: str) -> PytestRun:
        # The report says what failed, so pytest's own output is only for someone who watches its progress.
        return run_pytest(
            stage,
            self._arguments,
            overrides=[*flags, "-q", "--no-header", "--no-summary", "--tb=line"],
            prints_to=sys.stderr.fileno() if sys.stderr.isatty() else subprocess.DEVNULL,
            temporary=self._order.folder,
        )

    def _run_live(self, stage: Job, result: Upgrade) -> tuple[PytestRun, Cause]:
        """The run, and what to say of the tests that it leaves without a result."""
        try:
            run = self._run_pytest(stage, "--llm-mode=missing")
        except Interrupted as interrupt:
            result.was_interrupted = True
            return interrupt.run, Cause("Stopped by Ctrl-C or a signal.")
        notes: list[Tried | Looked | Sampled | Hindered]
        notes = [*run.notes(Tried), *run.notes(Looked), *run.notes(Sampled), *run.notes(Hindered)]
        final = (note.cause for note in notes if note.cause and note.cause.is_final)
        trouble = self._too_few_samples(self._order.count_differing()) or _trouble_in(run)
        return run, next(final, Cause(trouble or "pytest skipped the test, or did not run it."))

    def _too_few_samples(self, differing: int) -> str:
        """Why the samples could never flag one of so many tests. Empty if they could."""
        samples, tests = self._order.samples, len(self._order.tests)
        if not differing or not 0 < samples < (least := least_samples(differing)):
            return ""
        what = f"one of {differing:,} tests that differ" if differing > 1 else "a regression"
        more = f", and {enough} if all {tests:,} tests differ" if (enough := least_samples(tests)) > least else ""
        return f"--samples {samples} is too few ever to flag {what}. The least is {least}{more}."

    def survey(self) -> Upgrade:
        order, swap = self._order, self._order.swap
        announce(f"replaying offline, to find the tests that use {swap.old}")
        run = self._run_pytest(Survey(order), "--llm-mode=replay", "--llm-offline")
        if trouble := _trouble_in(run):
            raise CassetteError(f"{trouble.rstrip('.')}. Nothing was sent.")
        ran, blocks = _tests_that_ran(run), run.notes(Used)
        using = [block for block in blocks if block.uses_old]
        by_test = _blocks_by_test(using, ran)
        untried = sorted({name for block in blocks for name in block.untried})
        if untried and not by_test:
            names = printable(", ".join(first_of(untried)))
            raise CassetteError(f"Only recorded functions call {swap.old}, and an upgrade replays those: {names}.")
        if not by_test:
            models = ", ".join(first_of(sorted({model for block in blocks for model in block.models})))
            others = f"They use {models}." if models else "None of them replayed a model call."
            raise CassetteError(f"Of the {count(len(ran), 'test')} that ran, none uses {swap.old}. {others}")
        if alias := next((block.alias for block in using if block.alias), ""):
            raise CassetteError(alias)
        order.tests = set(by_test)
        if too_few := self._too_few_samples(1):
            raise CassetteError(f"{too_few} Nothing was sent.")
        if 0 < order.samples < (enough := least_samples(len(by_test))):
            announce(
                f"--samples {order.samples} may be too few: if all {len(by_test):,} tests differ, it takes {enough}"
            )
        order.share_calls = {test for test, own in by_test.items() if any(map(fixture_of, own))}
        result = Upgrade(swap, sorted(by_test), order.samples, Review(swap.old, swap.new), order.is_dry_run)
        result.untried = untried
        result.fail_on_replay = {test for test in by_test if test in ran and ran[test].failure}
        if order.is_dry_run:
            result.before.add(*(block.recorded for block in using))
            result.after.add(*(block.repriced for block in using))
            result.reused = sum(block.repriced.calls - block.unpaid.calls for block in using)
            result.least, result.most = _estimate(by_test, order.samples)
        return result

    def try_once(self, result: Upgrade) -> None:
        order = self._order
        announce(f"running {count(len(order.tests), 'test')} on {order.swap.new}")
        run, left_out = self._run_live(FirstTrial(order), result)
        hindered = {one.test: one.cause for one in run.notes(Hindered)}
        ran, blocks = _tests_that_ran(run), run.notes(Tried)
        self._tried = _blocks_by_test(blocks, ran)
        counted: dict[int, Tried] = {}  # a fixture's block serves many tests
        for test in result.tests:
            own = self._tried.get(test, [])
            if cause := _why_unjudged(ran.get(test), hindered.get(test), own, left_out):
                result.blame(cause, [test])
                continue
            counted |= {id(block): block for block in own}
            if ran[test].failure:
                result.failures[test] = ran[test].failure
            if difference := difference_in(ran[test].failure, own):
                result.differing[test] = difference
        for block in counted.values():
            for totals, exchanges in ((result.before, block.before), (result.after, block.after)):
                totals.add(*(Totals.of(call) for call in map(providers.read_call, exchanges) if call))
        result.reused = sum(block.reused for block in blocks)
        result.waiting = sum(block.is_saved for block in blocks)

    def review(self, result: Upgrade) -> None:
        """What an unstable test did in one run is no change of behaviour."""
        left_out = {*result.rejected, *result.unjudged} - result.differing.keys()
        judged_tests = [test for test in result.tests if test not in left_out]
        for test in judged_tests:
            if test not in result.differing:
                is_reworded = any(block.changes(Kind.WORDING) for block in self._tried.get(test, []))
                result.reworded += is_reworded
                result.unchanged += not is_reworded
        unstable = {one.test for one in result.unstable}
        blocks = {
            id(block): _changed(block, [Kind.WORDING] if test in unstable else [Kind.BEHAVIOUR, Kind.WORDING])
            for test in judged_tests
            for block in self._tried.get(test, [])
        }
        result.review.tests = [changed for changed in blocks.values() if changed.kinds]
        with_entries(result.review)

    def sample(self, result: Upgrade) -> None:
        order = self._order
        tests = sorted(set(result.tests) - {*result.rejected, *result.unjudged})
        if too_few := self._too_few_samples(len(result.differing)):
            result.blame(Cause(too_few), tests)
        elif result.was_interrupted or order.is_stopped:
            result.blame(Cause("The run stopped before the samples were taken."), tests)
        elif tests:
            order.tests = set(tests)
            order.in_doubt, order.have_failed = set(result.differing), set(result.failures)
            runs = f"{runs_to_be_fine(order.samples)} good runs, or up to {order.samples} on each model"
            announce(f"sampling {count(len(tests), 'test')}: {runs}")
            self._judge_samples(result, *self._run_live(Samples(order), result))

    def _judge_samples(self, result: Upgrade, run: PytestRun, left_out: Cause) -> None:
        order = self._order
        looks = {look.test: look for look in run.notes(Looked)}
        for test in sorted(order.tests - order.in_doubt):
            look = looks.get(test, Looked(test, cause=left_out))
            if look.cause:
                result.blame(look.cause, [test])
            elif look.difference:
                result.differing[test], self._tried[test] = look.difference, look.blocks
        tallies = {test: Tally(test) for test in sorted(result.differing)}
        stopped_by = {}
        for sample in run.notes(Sampled):
            if sample.cause:
                stopped_by[sample.test] = sample.cause
            else:
                tallies[sample.test].add(sample.old_is_good, sample.new_is_good)
        for tally in judged(list(tallies.values())):
            if tally.is_enough(order.samples):
                result.tallies.append(tally)
            else:
                result.blame(stopped_by.get(tally.test, left_out), [tally.test])
                if tally.n:
                    result.cut_short.append(tally)


def _blocks_by_test(blocks: Iterable[_Block], tests: dict[str, Outcome]) -> dict[str, list[_Block]]:
    """The block of a fixture that outlives tests belongs to each test that asks for the fixture."""
    found: dict[str, list[_Block]] = defaultdict(list)
    files = {name: RecordingId.parse(test.id).file for name, test in tests.items()}
    test_files = set(files.values())
    for block in blocks:
        if block.test is not None and not fixture_of(block):
            found[block.test].append(block)
            continue
        file, fixture = RecordingId.parse(block.owner).file, fixture_of(block)
        for name, test in tests.items():
            if (files[name] == file or file not in test_files) and (not fixture or fixture in test.fixtures):
                found[name].append(block)
    return found


def _estimate(by_test: dict[str, list[Used]], samples: int) -> tuple[Totals, Totals]:
    """The least that is sent, if every test is fine, and the most, if none is and every judge is asked again."""
    least, most = Totals(), Totals()
    # The first run sets a shared fixture up once. Each sample of each test does so again.
    for block in {id(block): block for blocks in by_test.values() for block in blocks}.values():
        if block.unpaid.calls:
            least.add(block.unpaid)
            most.add(block.unpaid, block.others)
    looks = runs_to_be_fine(samples) - 1 if samples else 0
    for block in chain.from_iterable(by_test.values()):
        least.add(block.repriced, times=looks)
        most.add(block.repriced, block.others, times=looks + samples)
        most.add(block.recorded, block.others, times=samples)
    return least, most


def _trouble_in(run: PytestRun) -> str:
    """Why pytest did not get through its tests, if it did not."""
    if uncollected := [f"{module}: {error}" for module, error in run.uncollected.items()]:
        return f"pytest could not collect {uncollected[0]}"
    return "" if run.exit_code in _USUAL_EXITS else f"pytest exited with {run.exit_code}."


def _tests_that_ran(run: PytestRun) -> dict[str, Outcome]:
    return {name: test for name, test in run.tests.items() if test.has_run}


def _why_unjudged(ran: Outcome | None, hindrance: Cause | None, blocks: list[Tried], left_out: Cause) -> Cause | None:
    if ran is None or ran.was_skipped:
        return left_out
    if cause := next((block.cause for block in blocks if block.cause), hindrance):
        return cause
    if not ran.failure and not any(block.after for block in blocks):
        return NEVER_ASKED
    return None


def _changed(block: Tried, kinds: list[Kind]) -> ChangedTest:
    pairs = [Pair(one.old, one.new, [ch for ch in one.changes if ch.kind in kinds]) for one in block.pairs]
    return ChangedTest(StoredAt(finding.shown(block.path), block.owner), pairs, [], block.is_saved, "")
