"""One stage of `llmcassette upgrade`, inside pytest."""

from collections.abc import Callable, Generator
from dataclasses import replace
from typing import Any, NamedTuple

import pytest

from llmcassette.base.errors import CassetteConfigError
from llmcassette.base.modes import Mode
from llmcassette.commands.upgrade import causes, survey, swapping
from llmcassette.commands.upgrade.job import Cause, Job, Looked, Ran, Sampled, Stage, Tried, Uncollected, difference_in
from llmcassette.commands.upgrade.recorder import Trial
from llmcassette.commands.upgrade.significance import Tally, judged, least_samples, runs_to_be_fine
from llmcassette.comparison.differences import shorten
from llmcassette.evals.evidence import without_secrets
from llmcassette.evals.spending import Budget
from llmcassette.pytest_plugin import rerunning
from llmcassette.pytest_plugin.owners import cassette_id, name_of
from llmcassette.recorder.session import Attempt, current_session

_LONGEST_FAILURE = 300


def pytest_configure(config: pytest.Config) -> None:
    job = Job.load(config.option.llm_upgrade_job)
    kind = {Stage.SURVEY: _Survey, Stage.TRIAL: _FirstTrial, Stage.SAMPLES: _Samples}[job.stage]
    config.pluginmanager.register(kind(job), "llmcassette-upgrade")


class _Stage:
    """Notes how each test ends."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._trial = Trial(job.swap)
        self._ran: Ran | None = None

    def _one_line(self, text: str) -> str:
        """An assertion's message can hold anything, such as a key."""
        for redact in (*self._trial.redactions, without_secrets):
            text = redact(text)
        return shorten(text.strip().partition("\n")[0], _LONGEST_FAILURE)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            last_line = report.longreprtext.strip().rpartition("\n")[2].removeprefix("E ")
            self._job.note(Uncollected(f"{report.nodeid}: {self._one_line(last_line)}"))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._ran = Ran(name_of(item), cassette_id(item).partition("::")[0], list(getattr(item, "fixturenames", ())))
        self._trial.test = self._ran.test
        result = yield
        self._has_ended(self._ran)
        self._ran = self._trial.test = None
        self._trial.redactions.clear()
        return result

    def _has_ended(self, ran: Ran) -> None:
        self._job.note(ran)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._ran and report.failed and not self._ran.failure:
            crash = getattr(report.longrepr, "reprcrash", None)
            self._ran.failure = self._one_line(crash.message if crash else report.longreprtext) or "failed"
        if self._ran and report.skipped and not hasattr(report, "wasxfail") and not hasattr(report, "context"):
            self._ran.was_skipped = True


class _Survey(_Stage):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        current_session().forced_mode = Mode.REPLAY
        current_session().on_report.append(lambda report: job.note(survey.used_by(report, self._trial.test, job)))

    def _has_ended(self, ran: Ran) -> None:
        """No block's secrets are known in this stage, so the message stays out of the notes."""
        super()._has_ended(replace(ran, failure=ran.failure and "failed"))


class _Live(_Stage):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        run = current_session()
        run.forced_mode = Mode.MISSING
        self._trial.take_part_in(run)
        swapping.watch_botocore()
        if job.budget is not None:
            budget = Budget(job.budget, job.folder)
            run.before_sending.append(budget.refusal)
            run.after_receiving.append(budget.charge)

    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        config.hook.pytest_deselected(items=[item for item in items if name_of(item) not in self._job.tests])
        items[:] = [item for item in items if name_of(item) in self._job.tests]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        if self._job.is_stopped:
            pytest.skip("the upgrade has stopped")

    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        if self._ran and call.excinfo:
            self._ran.cause = self._ran.cause or self._stopping_for(self._cause_of(call.excinfo.value))

    def _cause_of(self, error: BaseException | None) -> Cause | None:
        if isinstance(error, CassetteConfigError):
            return Cause(self._one_line(str(error)))
        is_from_a_client = isinstance(error, Exception) and not isinstance(error, AssertionError)
        return causes.of_failure(str(error)) if is_from_a_client else None

    def _stopping_for(self, cause: Cause | None) -> Cause | None:
        if cause and cause.is_final:
            self._job.stop()
        return cause

    def _count_as_differing(self) -> None:
        """Once more tests differ than the samples could judge, nothing more is paid for."""
        if self._job.samples and self._job.samples < least_samples(self._job.count_differing(1)):
            self._job.stop()


class _FirstTrial(_Live):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._trial.model, self._trial.on_tried = job.swap.new, self._on_tried
        self._trial.is_first_run = True
        self._own: list[Tried] = []  # of the running test

    def _has_ended(self, ran: Ran) -> None:
        super()._has_ended(ran)
        own, self._own = self._own, []
        is_judged = not (ran.was_skipped or ran.cause or any(tried.cause for tried in own))
        if is_judged and difference_in(ran.failure, own):
            self._count_as_differing()

    def _on_tried(self, tried: Tried, save: Callable[[], None]) -> None:
        save()
        self._stopping_for(tried.cause)
        self._job.note(tried)
        self._own += [tried] if tried.test and not survey.fixture_of(tried) else []


class _Sample(NamedTuple):
    failure: str
    blocks: list[Tried]
    saves: list[Callable[[], None]]  # each writes a block's calls to its `.new` file
    cause: Cause | None  # why it does not count

    @property
    def difference(self) -> str:
        return difference_in(self.failure, self.blocks)


class _Samples(_Live):
    """pytest's own run of each test is a replay, which costs nothing. The samples follow it."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._blocks: list[tuple[Tried, Callable[[], None]]] = []
        self._trial.on_tried = lambda tried, save: self._blocks.append((tried, save))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        try:
            yield
        except (Exception, pytest.fail.Exception) as error:
            self._tear_down(item, error)
        else:
            self._tear_down(item, None)
        if name_of(item) in self._job.in_doubt or self._differs_on_another_look(item):
            self._compare(item)

    def _differs_on_another_look(self, item: pytest.Item) -> bool:
        job = self._job
        for _ in range(runs_to_be_fine(job.samples) - 1):
            sample = self._sample(item, job.swap.new)
            if sample.cause:
                job.note(Looked(name_of(item), cause=sample.cause))
                return False
            if difference := sample.difference:
                job.note(Looked(name_of(item), difference, sample.blocks))
                self._count_as_differing()
                return True
        job.note(Looked(name_of(item)))
        return False

    def _compare(self, item: pytest.Item) -> None:
        """The models take turns, so that a bad minute hits both."""
        job, tally = self._job, Tally(name_of(item))
        passed = None
        while not (tally.is_enough(job.samples) or job.is_stopped):
            old = self._sample(item, job.swap.old)
            new = old if old.cause else self._sample(item, job.swap.new)
            job.note(Sampled(tally.test, not old.difference, not new.difference, new.cause))
            if new.cause:
                return
            tally.add(not old.difference, not new.difference)
            passed = passed or (None if new.failure else new)
        # The next upgrade reuses the `.new` file, so a test that may be worse must not leave a lucky pass there.
        if passed and tally.test in job.have_failed and not judged([tally])[0].is_regression:
            for save in passed.saves:
                save()

    def _sample(self, item: Any, model: str) -> _Sample:
        assert self._ran
        self._blocks, self._ran.failure, self._trial.model = [], "", model
        error = self._tear_down(item, rerunning.run_again(item, Attempt()))
        self._trial.model = None
        blocks, saves = [tried for tried, _ in self._blocks], [save for _, save in self._blocks]
        # A subtest fails without an exception.
        failure = self._one_line(f"{type(error).__name__}: {error}") if error else self._ran.failure
        cause = next((tried.cause for tried in blocks if tried.cause), None) or self._cause_of(error)
        if cause and cause.is_rejection:
            # The new model's rejection is a bad sample. Nothing can be worse than an old model that is gone.
            is_new = model == self._job.swap.new
            failure, cause = (failure or cause.message, None) if is_new else ("", replace(cause, is_rejection=False))
        elif not (cause or failure or any(tried.after for tried in blocks)):
            cause = causes.NEVER_ASKED
        return _Sample(failure, blocks, saves, self._stopping_for(cause))

    def _tear_down(self, item: pytest.Item, error: BaseException | None) -> BaseException | None:
        return rerunning.tear_down(item, error, every_scope=name_of(item) in self._job.share_calls)[0]
