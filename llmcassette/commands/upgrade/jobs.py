"""The stages of `llmcassette upgrade`, inside pytest: a survey offline, one run on the new model, and the samples."""

from collections.abc import Callable, Generator
from dataclasses import replace
from types import MappingProxyType
from typing import NamedTuple

import pytest

from llmcassette import providers
from llmcassette.base.errors import CassetteConfigError
from llmcassette.base.exchange import Exchange
from llmcassette.base.functions import MODELS, function_in
from llmcassette.base.modes import Mode
from llmcassette.commands.upgrade import swapping
from llmcassette.commands.upgrade.order import (
    NEVER_ASKED,
    Cause,
    Hindered,
    Looked,
    Order,
    Sampled,
    Tried,
    Used,
    cause_of_failure,
    difference_in,
    fixture_of,
)
from llmcassette.commands.upgrade.recorder import Trial, earlier_recording
from llmcassette.commands.upgrade.significance import Tally, judged, least_samples, runs_to_be_fine
from llmcassette.commands.upgrade.swapping import Swap, models_of
from llmcassette.evals.evidence import without_secrets
from llmcassette.evals.spending import Budget
from llmcassette.files.storage import read_document
from llmcassette.guards.guards import Guards
from llmcassette.matching.masks import Masker
from llmcassette.providers.json_lookup import items_at
from llmcassette.pytest_plugin.driven import first_line
from llmcassette.pytest_plugin.driver import Job, Outcome
from llmcassette.pytest_plugin.owners import name_of
from llmcassette.pytest_plugin.second_runs import end_attempt, run_again
from llmcassette.recorder.config import BlockReport, RecorderConfig
from llmcassette.recorder.session import Attempt, current_session
from llmcassette.reports.totals import Totals


class _Stage(Job):
    options = MappingProxyType({"reruns": 0, "maxfail": 0})  # each test gets one verdict, whatever the others got


class Survey(_Stage):
    """Replays offline, to see which tests use the old model."""

    def __init__(self, order: Order) -> None:
        super().__init__(mode=Mode.REPLAY)
        self._order = order

    def block_has_ended(self, report: BlockReport) -> None:
        self.tell(_used_by(report, self.running.name if self.running else None, self._order))

    def quote(self, error: str, node: pytest.Item | pytest.Collector) -> str:
        """No block's secrets are known in this stage, so a test's message stays out of the notes."""
        return "" if isinstance(node, pytest.Item) else without_secrets(error)


def _used_by(report: BlockReport, test: str | None, order: Order) -> Used:
    swap, exchanges = order.swap, _recorded(report)
    old = [one for one in exchanges if swap.applies_to(one.request)]
    used = Used(test, report.config.test, {name for one in exchanges for name in models_of(one.request)}, bool(old))
    for one in exchanges:
        inside = items_at(one.response.body, MODELS) if function_in(one.request) else []
        if any(swap.in_name(name) != name for name in inside):
            used.untried.add(function_in(one.request))
    guards = Guards(report.config.options, list)
    for exchange in old:
        request = swap.in_request(exchange.request)
        if guards.unpinned_model(request) and (verdict := providers.judge(request, swap.new)).kind == "alias":
            used.alias = (
                f"{swap.new} is an alias: the provider can point it at another model while the recordings stay the "
                f"same. Name a snapshot{f', such as {verdict.snapshot}' if verdict.snapshot else ''}, or add it to "
                "allow_aliases. Nothing was sent."
            )
    if order.is_dry_run:
        _price(used, exchanges, report.config, swap)
    return used


def _price(used: Used, exchanges: list[Exchange], config: RecorderConfig, swap: Swap) -> None:
    answered = _answered_earlier(exchanges, config, swap)
    for call in filter(None, map(providers.read_call, exchanges)):
        if not swap.applies_to(call.request):
            used.others.add(Totals.of(call))
            continue
        used.recorded.add(Totals.of(call))
        used.repriced.add(repriced := Totals.of(replace(call, model=swap.in_name(call.model or ""), served_model=None)))
        if used.repriced.calls > answered:
            used.unpaid.add(repriced)


def _answered_earlier(exchanges: list[Exchange], config: RecorderConfig, swap: Swap) -> int:
    """A later request holds the new model's answers, so one request in common has to show that the test is the same."""
    earlier = earlier_recording(config, swap, exchanges)
    if earlier is None:
        return 0
    key = Masker(config.options, earlier.masks).request_key
    answered = [
        key(swap.back.in_request(one.request)) for one in earlier.exchanges if swap.back.applies_to(one.request)
    ]
    return len(answered) if any(key(one.request) in answered for one in exchanges) else 0


def _recorded(report: BlockReport) -> list[Exchange]:
    """A test that fails may have stopped before it reached the old model."""
    document = None if report.ended_well else read_document(report.config.path)
    recording = document and document.recording(report.config.test)
    return recording.exchanges if recording else report.replayed


class _Live(_Stage):
    def __init__(self, order: Order) -> None:
        super().__init__(only=order.tests, mode=Mode.MISSING)
        self._order = order
        self._cause: Cause | None = None  # of the running test

    def pytest_configure(self) -> None:
        session, order = current_session(), self._order
        self._trial = Trial(order.swap)
        self._trial.take_part_in(session)
        swapping.watch_botocore()
        if order.budget is not None:
            budget = Budget(order.budget, order.folder)
            session.before_sending.append(budget.refusal)
            session.after_receiving.append(budget.charge)

    def quote(self, error: str, node: object = None) -> str:
        for redact in (*self._trial.redactions, without_secrets):
            error = redact(error)
        return error

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._trial.test = name_of(item)
        if self._order.is_stopped:
            pytest.skip("the upgrade has stopped")

    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        if call.excinfo:
            self._cause = self._cause or self._stopping_for(self._cause_of(call.excinfo.value))

    def has_ended(self, outcome: Outcome) -> None:
        if self._cause:
            self.tell(Hindered(outcome.name, self._cause))
        self._cause = self._trial.test = None
        self._trial.redactions.clear()

    def _cause_of(self, error: BaseException | None) -> Cause | None:
        if isinstance(error, CassetteConfigError):
            return Cause(first_line(self.quote(str(error))))
        if isinstance(error, Exception) and not isinstance(error, AssertionError):
            return cause_of_failure(error)
        return None

    def _stopping_for(self, cause: Cause | None) -> Cause | None:
        if cause and cause.is_final:
            self._order.stop()
        return cause

    def _count_as_differing(self) -> None:
        """Once more tests differ than the samples could judge, nothing more is paid for."""
        if self._order.samples and self._order.samples < least_samples(self._order.count_differing(1)):
            self._order.stop()


class FirstTrial(_Live):
    """Runs each test once on the new model."""

    def pytest_configure(self) -> None:
        super().pytest_configure()
        self._trial.model, self._trial.on_tried = self._order.swap.new, self._on_tried
        self._trial.is_first_run = True
        self._own: list[Tried] = []  # of the running test

    def has_ended(self, outcome: Outcome) -> None:
        own, self._own = self._own, []
        is_judged = not (outcome.was_skipped or self._cause or any(tried.cause for tried in own))
        if is_judged and difference_in(outcome.failure, own):
            self._count_as_differing()
        super().has_ended(outcome)

    def _on_tried(self, tried: Tried, save: Callable[[], None]) -> None:
        save()
        self._stopping_for(tried.cause)
        self.tell(tried)
        if tried.test and not fixture_of(tried):
            self._own.append(tried)


class _Sample(NamedTuple):
    failure: str
    blocks: list[Tried]
    saves: list[Callable[[], None]]  # each writes a block's calls to its `.new` file
    cause: Cause | None  # why it does not count

    @property
    def difference(self) -> str:
        return difference_in(self.failure, self.blocks)


class Samples(_Live):
    """Runs each test a few more times, and each that differs many times on both models.

    pytest's own run of each test is a replay, which costs nothing. The samples follow it.
    """

    def pytest_configure(self) -> None:
        super().pytest_configure()
        self._blocks: list[tuple[Tried, Callable[[], None]]] = []
        self._trial.on_tried = lambda tried, save: self._blocks.append((tried, save))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        error = None
        try:
            yield
        except (Exception, pytest.fail.Exception) as raised:
            error = raised
        end_attempt(item, error, every_scope=name_of(item) in self._order.share_calls)
        if name_of(item) in self._order.in_doubt or self._differs_on_another_look(item):
            self._compare(item)

    def _differs_on_another_look(self, item: pytest.Item) -> bool:
        order = self._order
        for _ in range(runs_to_be_fine(order.samples) - 1):
            sample = self._sample(item, order.swap.new)
            if sample.cause:
                self.tell(Looked(name_of(item), cause=sample.cause))
                return False
            if difference := sample.difference:
                self.tell(Looked(name_of(item), difference, sample.blocks))
                self._count_as_differing()
                return True
        self.tell(Looked(name_of(item)))
        return False

    def _compare(self, item: pytest.Item) -> None:
        """The models take turns, so that a bad minute hits both."""
        order, tally = self._order, Tally(name_of(item))
        passed = None
        while not (tally.is_enough(order.samples) or order.is_stopped):
            old = self._sample(item, order.swap.old)
            new = old if old.cause else self._sample(item, order.swap.new)
            self.tell(Sampled(tally.test, not old.difference, not new.difference, new.cause))
            if new.cause:
                return
            tally.add(not old.difference, not new.difference)
            passed = passed or (None if new.failure else new)
        # The next upgrade reuses the `.new` file, so a test that may be worse must not leave a lucky pass there.
        if passed and tally.test in order.have_failed and not judged([tally])[0].is_regression:
            for save in passed.saves:
                save()

    def _sample(self, item: pytest.Item, model: str) -> _Sample:
        assert self.running
        self._blocks, self.running.failure, self._trial.model = [], "", model
        error = run_again(item, Attempt(), every_scope=name_of(item) in self._order.share_calls).error
        self._trial.model = None
        blocks, saves = [tried for tried, _ in self._blocks], [save for _, save in self._blocks]
        # A subtest fails without an exception.
        failure = first_line(self.quote(f"{type(error).__name__}: {error}")) if error else self.running.failure
        cause = next((tried.cause for tried in blocks if tried.cause), None) or self._cause_of(error)
        if cause and cause.is_rejection:
            # The new model's rejection is a bad sample. Nothing can be worse than an old model that is gone.
            is_new = model == self._order.swap.new
            failure, cause = (failure or cause.message, None) if is_new else ("", replace(cause, is_rejection=False))
        elif not (cause or failure or any(tried.after for tried in blocks)):
            cause = NEVER_ASKED
        return _Sample(failure, blocks, saves, self._stopping_for(cause))
