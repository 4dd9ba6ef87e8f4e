"""The parts of the plugin for live runs: eval tests, and `--llm-budget`."""

import tempfile
from collections.abc import Generator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from llmcassette.api.block import Block
from llmcassette.api.spec import Spec
from llmcassette.base.modes import Mode
from llmcassette.evals.spending import Budget
from llmcassette.pytest_plugin import private
from llmcassette.pytest_plugin.tiers import DATASET, SENT, dataset_of, is_live
from llmcassette.recorder.open_blocks import current_blocks
from llmcassette.recorder.session import Owner, current_session

_WORKER_INPUT = "llmcassette_budget"


class LiveTests:
    """Runs an eval test live, whatever its cassette says, and sees its calls even if it has none."""

    def __init__(self) -> None:
        self._undo = ExitStack()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        __tracebackhide__ = True
        if not is_live(item):
            return
        item.stash[DATASET] = dataset_of(item)
        session = current_session()
        self._undo.callback(setattr, session, "forced_mode", session.forced_mode)
        session.forced_mode = Mode.LIVE
        sent = item.stash[SENT] = []
        session.after_receiving.append(sent.append)
        self._undo.callback(session.after_receiving.remove, sent.append)
        # A module's fixture may have a cassette open, whose options should go on applying.
        if not any(block.mode is Mode.LIVE for block in current_blocks()):
            # Opened before any fixture, so that their calls are seen too. A cassette of the test's own nests inside.
            owner = Owner(item.path, item.name, lambda: "pytest", spans_tests=True)
            self._undo.callback(Block(Spec.parse(item.path, None, None, {}), owner).close, None)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item, nextitem: pytest.Item | None) -> Generator[None, None, None]:
        __tracebackhide__ = True
        with ExitStack() as afterwards:
            afterwards.callback(self._undo.close)
            if nextitem is not None and is_live(item) != is_live(nextitem):
                # The tiers share no fixture: one would give an eval replayed answers, or let a replayed test go live.
                afterwards.callback(private.tear_down_as_last_test, item)
            yield

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        self._undo.close()  # Ctrl-C skips the teardown


class SharedBudget:
    """Stops live model calls once that much is spent, in all of a run's processes together."""

    def __init__(self, config: pytest.Config) -> None:
        folder = getattr(config, "workerinput", {}).get(_WORKER_INPUT)
        if folder is None:
            temporary = tempfile.TemporaryDirectory(prefix="llmcassette-")
            config.add_cleanup(temporary.cleanup)
            folder = temporary.name
        elif not Path(folder).is_dir():
            raise pytest.UsageError("--llm-budget cannot be shared with a worker on another machine.")
        self._budget = Budget(config.option.llm_budget, Path(folder))
        current_session().before_sending.append(self._budget.refusal)
        current_session().after_receiving.append(self._budget.charge)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_WORKER_INPUT] = str(self._budget.folder)

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.write_line(f"llmcassette: {self._budget.summary()}")
