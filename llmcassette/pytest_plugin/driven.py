"""The side of `driver.py` inside pytest: it registers the job, tells the outcomes, and stops with the command."""

import atexit
import os
from collections.abc import Generator
from pathlib import Path

import pytest

from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Request
from llmcassette.base.modes import Mode
from llmcassette.comparison.differences import shorten
from llmcassette.pytest_plugin import private, tiers
from llmcassette.pytest_plugin.driver import Channel, Filter, Opened, Outcome, Status, Uncollected
from llmcassette.pytest_plugin.owners import cassette_id, name_of
from llmcassette.pytest_plugin.this_run import THIS_RUN, filters_of
from llmcassette.recorder.config import BlockReport
from llmcassette.recorder.session import current_session

PLUGIN_NAME = "llmcassette-driven"
_STOPPED = "The llmcassette command was stopped"
_LONGEST_ERROR = 300


class Driven:
    def __init__(self, folder: Path) -> None:
        self._channel = Channel(folder)
        self._job = self._channel.job()
        self._item: pytest.Item | None = None
        self._untold: list[object] = []  # kept until no test is running, since a test may have patched `open`

    def _tell(self, *notes: object) -> None:
        untold, self._untold = self._untold, []
        self._channel.tell([*untold, *notes])

    def start(self, config: pytest.Config) -> None:
        job, this_run = self._job, config.stash[THIS_RUN]
        this_run.job_options, this_run.is_all_live, this_run.has_summary = job.options, job.is_all_live, job.has_summary
        config.pluginmanager.register(self, PLUGIN_NAME)
        job.start(config)

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        session = current_session()
        session.forced_mode = self._job.mode or session.forced_mode
        session.on_report.append(self._note_block)
        session.before_sending.append(self._refusal)
        self._untold += map(Filter, filters_of(config))
        if not hasattr(config, "workerinput"):
            atexit.register(self._channel.clean_up_if_orphaned)
            if config.args_source is config.ArgsSource.ARGS:
                self._untold.append(Filter("a path"))
        config.pluginmanager.register(self._job, "llmcassette-job")

    def _refusal(self, request: Request) -> CassetteError | None:
        """A test's threads and retries carry on after an interrupt, so each call asks for itself."""
        return CassetteError(f"{_STOPPED}, so this call was not sent.") if self._channel.is_cut else None

    def _note_block(self, report: BlockReport) -> None:
        config, running = report.config, self._job.running
        is_exact = report.ended_well and config.mode is Mode.REPLAY and config.options.on_unused != "ignore"
        opened = Opened(
            path=os.path.realpath(config.path),
            test=config.test,
            node=running.name if running else None,
            mode=config.mode,
            borrowed_from=sorted(report.borrowed_from),
            variant=report.fitting_variant,
            keys=[exchange.key for exchange in report.replayed] if is_exact else None,
            has_recorded=bool(report.sent or report.wrote),
        )
        self._untold.append(opened)
        self._job.block_has_ended(report)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if report.failed:
            last_line = self._job.quote(report.longreprtext, collector).strip().rpartition("\n")[2]
            self._tell(Uncollected(report.nodeid, shorten(last_line.removeprefix("E ").strip(), _LONGEST_ERROR)))
        return report

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        # An eval is left out of every ordinary run, which makes that run no less complete.
        self._untold.append(_outcome_of(item, Status.SKIPPED if tiers.is_eval(item) else Status.NOT_RUN))

    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        if (only := self._job.only) is not None:
            config.hook.pytest_deselected(items=[item for item in items if name_of(item) not in only])
            items[:] = [item for item in items if name_of(item) in only]

    def pytest_collection_finish(self) -> None:
        self._tell()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        outcome = _outcome_of(item, Status.NOT_RUN)
        self._item, self._job.running = item, outcome
        try:
            result = yield
        finally:
            self._item = self._job.running = None
        outcome.has_run = True
        self._job.has_ended(outcome)
        self._tell(outcome)
        return result

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if self._channel.is_cut:
            item.session.shouldstop = _STOPPED
            pytest.skip(_STOPPED)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        outcome = self._job.running
        if outcome is None or self._item is None:  # xdist's controller hears of the workers' tests
            return
        if report.failed:
            outcome.status = Status.FAILED
            outcome.failure = outcome.failure or first_line(self._job.quote(private.message_of(report), self._item))
        elif report.skipped:
            if outcome.status is not Status.FAILED:
                outcome.status = Status.SKIPPED
            if hasattr(report, "wasxfail"):
                outcome.was_excused = True
            elif not hasattr(report, "context"):  # a subtest has one
                outcome.was_skipped = True
        elif report.passed and report.when == "call" and outcome.status is Status.NOT_RUN:
            outcome.status = Status.PASSED

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not hasattr(session.config, "workerinput"):
            self._channel.note_ending()

    def pytest_unconfigure(self) -> None:
        self._tell()


def first_line(error: str) -> str:
    """As an outcome has it."""
    return shorten(error.strip().partition("\n")[0], _LONGEST_ERROR) or "failed"


def _outcome_of(item: pytest.Item, status: Status) -> Outcome:
    fixtures = list(getattr(item, "fixturenames", ()))
    return Outcome(name_of(item), cassette_id(item), os.path.realpath(item.path), fixtures, status)
