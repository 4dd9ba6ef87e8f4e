"""Runs pytest for each stage, and gathers what its processes noted."""

import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from llmcassette.base.errors import CassetteError
from llmcassette.base.text import count, first_of
from llmcassette.comparison.changes import Kind, Pair
from llmcassette.comparison.showing import one_line
from llmcassette.evals.spending import Budget
from llmcassette.review import finding
from llmcassette.review.diff import ChangedTest, Review, with_entries
from llmcassette.review.runs import run_pytest
from llmcassette.review.sources import Place
from llmcassette.upgrade.job import Cause, Job, Ran, Sampled, Stage, Tried, Uncollected, Used
from llmcassette.upgrade.result import Upgrade
from llmcassette.upgrade.significance import Tally, judged, least_samples
from llmcassette.upgrade.survey import blocks_by_test, fixture_of
from llmcassette.upgrade.swapping import Swap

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
            if samples and result.differing:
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
        return next(final, Cause(trouble or "pytest skipped the test, or did not run it."))

    def _causes(self) -> list[Cause]:
        job = self._job
        notes: list[Ran | Tried | Sampled] = [*job.notes(Tried), *job.notes(Sampled), *job.notes(Ran)]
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
        return result

    def try_once(self, result: Upgrade) -> None:
        job = self._job
        job.stage = Stage.TRIAL
        self._say(f"running {count(len(job.tests), 'test')} on {job.swap.new}")
        left_out = self._run_live(result)
        if too_few := self._too_few_samples(job.count_differing()):
            left_out = Cause(f"{too_few} No samples were taken.")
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
            changes = [change for block in own for change in block.changes(Kind.BEHAVIOUR)]
            if ran[test].failure or changes:
                result.differing[test] = ran[test].failure or one_line(min(changes, key=lambda one: one.aspect))
            elif any(block.changes(Kind.WORDING) for block in own):
                result.reworded += 1
            else:
                result.unchanged += 1
        for block in counted.values():
            result.before.add(block.before)
            result.after.add(block.after)
        result.waiting = sum(block.is_saved for block in blocks)

    def review(self, result: Upgrade) -> None:
        """What an unstable test did in one run is no change of behaviour."""
        tests = result.differing.keys() - {one.test for one in result.unstable}
        blocks = {id(block): block for test in sorted(tests) for block in self._tried.get(test, [])}
        result.review.tests = [_changed(block) for block in blocks.values() if block.changes(Kind.BEHAVIOUR)]
        with_entries(result.review)

    def sample(self, result: Upgrade) -> None:
        job, tests = self._job, sorted(result.differing)
        if too_few := self._too_few_samples(len(tests)):
            return result.blame(Cause(f"{too_few} No samples were taken."), tests)
        if result.was_interrupted or job.is_stopped:
            return result.blame(Cause("The run stopped before the samples were taken."), tests)
        job.stage, job.tests, job.have_failed = Stage.SAMPLES, set(tests), set(result.failures)
        self._say(f"running {count(len(tests), 'test')} {job.samples} times on each model")
        left_out = self._run_live(result)
        samples = defaultdict(list)
        for sample in job.notes(Sampled):
            samples[sample.test].append(sample)
        tallies = []
        for test in tests:
            taken = [one for one in samples[test] if not one.cause]
            old, new = sum(one.old_is_good for one in taken), sum(one.new_is_good for one in taken)
            tallies.append(Tally(test, len(taken), old, new))
            if len(taken) < job.samples:
                result.blame(next((one.cause for one in samples[test] if one.cause), left_out), [test])
        result.tallies = [one for one in judged(tallies) if one.n == job.samples]
        result.cut_short = [one for one in tallies if 0 < one.n < job.samples]
        return None


def _why_unjudged(ran: Ran | None, blocks: list[Tried], left_out: Cause) -> Cause | None:
    if ran is None or ran.was_skipped:
        return left_out
    if cause := next((block.cause for block in blocks if block.cause), ran.cause):
        return cause
    if not ran.failure and not any(block.after for block in blocks):
        return Cause("The test passed without a call to the new model. Perhaps the application caches its answers.")
    return None


def _changed(block: Tried) -> ChangedTest:
    """Wording is only counted."""
    pairs = [Pair(one.old, one.new, [ch for ch in one.changes if ch.kind is Kind.BEHAVIOUR]) for one in block.pairs]
    return ChangedTest(Place(finding.shown(block.path), block.owner), pairs, [], block.is_saved, "")
