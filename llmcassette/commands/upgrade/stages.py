"""Runs pytest for each stage, and gathers what its processes noted."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from llmcassette.base.errors import CassetteError
from llmcassette.base.text import count, first_of
from llmcassette.commands.runs import run_pytest
from llmcassette.commands.upgrade import causes
from llmcassette.commands.upgrade.job import (
    Cause,
    Job,
    Looked,
    Ran,
    Sampled,
    Stage,
    Tried,
    Uncollected,
    Used,
    difference_in,
)
from llmcassette.commands.upgrade.result import Upgrade
from llmcassette.commands.upgrade.significance import Tally, judged, least_samples, runs_to_be_fine
from llmcassette.commands.upgrade.survey import blocks_by_test, estimate, fixture_of
from llmcassette.commands.upgrade.swapping import Swap
from llmcassette.comparison.changes import Kind, Pair
from llmcassette.evals.spending import Budget
from llmcassette.files import finding
from llmcassette.reports.review import ChangedTest, Review, with_entries
from llmcassette.reports.sources import Place

_USUAL_EXITS = (0, 1, 5)  # all passed, some failed, there were none


def upgrade(
    swap: Swap,
    arguments: list[str],
    *,
    samples: int,
    budget: float | None,
    is_dry_run: bool,
    say: Callable[[str], None],
) -> Upgrade:
    with tempfile.TemporaryDirectory(prefix="llmcassette-") as folder:
        job = Job(Path(folder), swap, budget, samples, is_dry_run)
        stages = _Stages(job, arguments, say)
        result = stages.survey()
        if not is_dry_run:
            stages.try_once(result)
            if samples:
                stages.sample(result)
            stages.review(result)
            result.spending = "" if budget is None else Budget(budget, job.folder).summary()
        return result


class _Stages:
    def __init__(self, job: Job, arguments: list[str], say: Callable[[str], None]) -> None:
        self._job = job
        self._arguments = arguments
        self._say = say
        self._tried: dict[str, list[Tried]] = {}

    def _run_pytest(self, *flags: str) -> str:
        """Why it did not get through its tests, if it did not."""
        self._job.save()
        at = self._arguments.index("--") if "--" in self._arguments else len(self._arguments)
        ours = [f"--llm-upgrade-job={self._job.folder}", *flags, "-q", "--no-header", "--no-summary", "--tb=line"]
        # The report says what failed, so pytest's own output is only for someone who watches its progress.
        progress = sys.stderr.fileno() if sys.stderr.isatty() else subprocess.DEVNULL
        arguments = [*self._arguments[:at], *ours, *self._arguments[at:]]
        run = run_pytest(arguments, prints_to=progress, temporary=self._job.folder)
        if uncollected := next(self._job.notes(Uncollected), None):
            return f"pytest could not collect {uncollected.message}"
        return "" if run.exit_code in _USUAL_EXITS else f"pytest exited with {run.exit_code}."

    def _run_live(self, result: Upgrade) -> Cause:
        """What to say of the tests that it leaves without a result."""
        try:
            trouble = self._run_pytest("--llm-mode=missing")
        except KeyboardInterrupt:
            result.was_interrupted = True
            return Cause("Stopped by Ctrl-C or a signal.")
        final = (cause for cause in self._causes() if cause.is_final)
        trouble = self._too_few_samples(self._job.count_differing()) or trouble
        return next(final, Cause(trouble or "pytest skipped the test, or did not run it."))

    def _causes(self) -> list[Cause]:
        job = self._job
        notes: list[Tried | Looked | Sampled | Ran]
        notes = [*job.notes(Tried), *job.notes(Looked), *job.notes(Sampled), *job.notes(Ran)]
        return [note.cause for note in notes if note.cause]

    def _too_few_samples(self, differing: int) -> str:
        """Why the samples could never flag one of so many tests. Empty if they could."""
        samples, tests = self._job.samples, len(self._job.tests)
        if not differing or not 0 < samples < (least := least_samples(differing)):
            return ""
        what = f"one of {differing:,} tests that differ" if differing > 1 else "a regression"
        more = f", and {enough} if all {tests:,} tests differ" if (enough := least_samples(tests)) > least else ""
        return f"--samples {samples} is too few ever to flag {what}. The least is {least}{more}."

    def survey(self) -> Upgrade:
        job, swap = self._job, self._job.swap
        self._say(f"replaying offline, to find the tests that use {swap.old}")
        if trouble := self._run_pytest("--llm-mode=replay", "--llm-offline"):
            raise CassetteError(f"{trouble.rstrip('.')}. Nothing was sent.")
        ran, blocks = {one.test: one for one in job.notes(Ran)}, list(job.notes(Used))
        using = [block for block in blocks if block.uses_old]
        by_test = blocks_by_test(using, ran)
        if not by_test:
            models = ", ".join(first_of(sorted({model for block in blocks for model in block.models})))
            others = f"They use {models}." if models else "None of them replayed a model call."
            raise CassetteError(f"Of the {count(len(ran), 'test')} that ran, none uses {swap.old}. {others}")
        if alias := next((block.alias for block in using if block.alias), ""):
            raise CassetteError(alias)
        job.tests = set(by_test)
        if too_few := self._too_few_samples(1):
            raise CassetteError(f"{too_few} Nothing was sent.")
        if 0 < job.samples < (enough := least_samples(len(by_test))):
            self._say(
                f"--samples {job.samples} may be too few: if all {len(by_test):,} tests differ, it takes {enough}"
            )
        job.share_calls = {test for test, own in by_test.items() if any(map(fixture_of, own))}
        result = Upgrade(swap, sorted(by_test), job.samples, Review(swap.old, swap.new), job.is_dry_run)
        result.fail_on_replay = {test for test in by_test if test in ran and ran[test].failure}
        if job.is_dry_run:
            result.before.calls = [block.recorded for block in using]
            result.after.calls = [block.repriced for block in using]
            result.reused = sum(block.repriced.calls - block.unpaid.calls for block in using)
            result.least, result.most = estimate(by_test, job.samples)
        return result

    def try_once(self, result: Upgrade) -> None:
        job = self._job
        job.stage = Stage.TRIAL
        self._say(f"running {count(len(job.tests), 'test')} on {job.swap.new}")
        left_out = self._run_live(result)
        ran, blocks = {one.test: one for one in job.notes(Ran)}, list(job.notes(Tried))
        self._tried = blocks_by_test(blocks, ran)
        counted: dict[int, Tried] = {}  # a fixture's block serves many tests
        for test in result.tests:
            own = self._tried.get(test, [])
            if cause := _why_unjudged(ran.get(test), own, left_out):
                result.blame(cause, [test])
                continue
            counted |= {id(block): block for block in own}
            if ran[test].failure:
                result.failures[test] = ran[test].failure
            if difference := difference_in(ran[test].failure, own):
                result.differing[test] = difference
        for block in counted.values():
            result.before.add(block.before)
            result.after.add(block.after)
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
        job = self._job
        tests = sorted(set(result.tests) - {*result.rejected, *result.unjudged})
        if too_few := self._too_few_samples(len(result.differing)):
            result.blame(Cause(too_few), tests)
        elif result.was_interrupted or job.is_stopped:
            result.blame(Cause("The run stopped before the samples were taken."), tests)
        elif tests:
            job.stage, job.tests = Stage.SAMPLES, set(tests)
            job.in_doubt, job.have_failed = set(result.differing), set(result.failures)
            runs = f"{runs_to_be_fine(job.samples)} good runs, or up to {job.samples} on each model"
            self._say(f"sampling {count(len(tests), 'test')}: {runs}")
            self._judge_samples(result, self._run_live(result))

    def _judge_samples(self, result: Upgrade, left_out: Cause) -> None:
        job = self._job
        looks = {look.test: look for look in job.notes(Looked)}
        for test in sorted(job.tests - job.in_doubt):
            look = looks.get(test, Looked(test, cause=left_out))
            if look.cause:
                result.blame(look.cause, [test])
            elif look.difference:
                result.differing[test], self._tried[test] = look.difference, look.blocks
        tallies = {test: Tally(test) for test in sorted(result.differing)}
        stopped_by = {}
        for sample in job.notes(Sampled):
            if sample.cause:
                stopped_by[sample.test] = sample.cause
            else:
                tallies[sample.test].add(sample.old_is_good, sample.new_is_good)
        for tally in judged(list(tallies.values())):
            if tally.is_enough(job.samples):
                result.tallies.append(tally)
            else:
                result.blame(stopped_by.get(tally.test, left_out), [tally.test])
                result.cut_short += [tally] if tally.n else []


def _why_unjudged(ran: Ran | None, blocks: list[Tried], left_out: Cause) -> Cause | None:
    if ran is None or ran.was_skipped:
        return left_out
    if cause := next((block.cause for block in blocks if block.cause), ran.cause):
        return cause
    if not ran.failure and not any(block.after for block in blocks):
        return causes.NEVER_ASKED
    return None


def _changed(block: Tried, kinds: list[Kind]) -> ChangedTest:
    pairs = [Pair(one.old, one.new, [ch for ch in one.changes if ch.kind in kinds]) for one in block.pairs]
    return ChangedTest(Place(finding.shown(block.path), block.owner), pairs, [], block.is_saved, "")
