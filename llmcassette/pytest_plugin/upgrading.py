"""One stage of `llmcassette upgrade`, inside pytest."""

import os
from collections.abc import Callable, Generator
from dataclasses import replace
from typing import Any

import pytest

from llmcassette.api import running
from llmcassette.api.running import Attempt
from llmcassette.base.errors import CassetteConfigError
from llmcassette.base.modes import Mode
from llmcassette.comparison.changes import Kind
from llmcassette.comparison.differences import shorten
from llmcassette.evals.spending import Budget
from llmcassette.pytest_plugin import rerunning
from llmcassette.pytest_plugin.owners import cassette_id, name_of
from llmcassette.redaction.redactor import Redactor
from llmcassette.redaction.secrets import PROVIDER_KEY_VARIABLES
from llmcassette.upgrade import causes, signing, survey
from llmcassette.upgrade.job import Cause, Job, Ran, Sampled, Stage, Tried, Uncollected
from llmcassette.upgrade.recorder import Trial
from llmcassette.upgrade.significance import least_samples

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
        redactor = Redactor()
        redactor.learn(os.environ.get(name, "") for name in PROVIDER_KEY_VARIABLES)
        for redact in (*self._trial.redactions, redactor.text):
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
        running.run.forced_mode = Mode.REPLAY
        running.run.on_report.append(lambda report: job.note(survey.used_by(report, self._trial.test, job)))


class _Live(_Stage):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        run = running.run
        run.forced_mode, run.recorder_kind = Mode.MISSING, self._trial.recorder_kind
        signing.watch_botocore()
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


class _FirstTrial(_Live):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._trial.model, self._trial.on_tried = job.swap.new, self._on_tried
        self._own: list[Tried] = []  # of the running test

    def _has_ended(self, ran: Ran) -> None:
        """Once more tests differ than the samples could judge, nothing more is paid for."""
        super()._has_ended(ran)
        job, own, self._own = self._job, self._own, []
        is_judged = not (ran.was_skipped or ran.cause or any(tried.cause for tried in own))
        differs = is_judged and (ran.failure or any(tried.changes(Kind.BEHAVIOUR) for tried in own))
        if differs and job.samples and job.samples < least_samples(job.count_differing(1)):
            job.stop()

    def _on_tried(self, tried: Tried, save: Callable[[], None]) -> None:
        save()
        self._stopping_for(tried.cause)
        self._job.note(tried)
        self._own += [tried] if tried.test and not survey.fixture_of(tried) else []


class _Samples(_Live):
    """pytest's own run of each test is a replay. The samples follow it, in turns, so a bad minute hits both models."""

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
        swap, name = self._job.swap, name_of(item)
        for _ in range(self._job.samples):
            old_is_good, cause = self._sample(item, swap.old)
            if cause:  # nothing can be worse than a model that is gone, so its samples must not count
                cause = replace(cause, is_rejection=False)
                return self._job.note(Sampled(name, False, False, cause))
            new_is_good, cause = self._sample(item, swap.new)
            cause = None if cause and cause.is_rejection else cause
            self._job.note(Sampled(name, old_is_good, new_is_good, cause))
            if cause or self._job.is_stopped:
                return None
        return None

    def _sample(self, item: Any, model: str) -> tuple[bool, Cause | None]:
        assert self._ran
        self._blocks, self._ran.failure, self._trial.model = [], "", model
        error = self._tear_down(item, rerunning.run_again(item, Attempt()))
        self._trial.model = None
        cause = next((tried.cause for tried, _ in self._blocks if tried.cause), None) or self._cause_of(error)
        has_passed = error is None and not self._ran.failure  # a subtest fails without an exception
        if has_passed and model == self._job.swap.new and name_of(item) in self._job.have_failed:
            self._job.have_failed.remove(name_of(item))
            for _, save in self._blocks:
                save()
        is_good = has_passed and not any(tried.changes(Kind.BEHAVIOUR) for tried, _ in self._blocks)
        return is_good, self._stopping_for(cause)

    def _tear_down(self, item: pytest.Item, error: BaseException | None) -> BaseException | None:
        return rerunning.tear_down(item, error, every_scope=name_of(item) in self._job.share_calls)[0]
