"""Runs an eval test live, whatever its cassette says, and sees its calls even if it has none."""

from collections.abc import Generator
from contextlib import ExitStack
from typing import Any

import pytest

from llmcassette.api.block import Block
from llmcassette.api.spec import Spec
from llmcassette.base.modes import Mode
from llmcassette.pytest_plugin.tiers.properties import DATASET, SENT
from llmcassette.pytest_plugin.tiers.selection import dataset_of, is_live
from llmcassette.recorder.open_blocks import current_blocks
from llmcassette.recorder.session import Owner, current_session

_UNDO = pytest.StashKey[ExitStack]()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    __tracebackhide__ = True
    if not is_live(item):
        return
    item.stash[DATASET] = dataset_of(item)
    run = current_session()
    undo = item.session.stash[_UNDO] = ExitStack()
    undo.callback(setattr, run, "forced_mode", run.forced_mode)
    run.forced_mode = Mode.LIVE
    sent = item.stash[SENT] = []
    run.after_receiving.append(sent.append)
    undo.callback(run.after_receiving.remove, sent.append)
    # A module's fixture may have a cassette open, whose options should go on applying.
    if not any(block.mode is Mode.LIVE for block in current_blocks()):
        # Opened before any fixture, so that their calls are seen too. A cassette of the test's own nests inside.
        owner = Owner(item.path, item.name, lambda: "pytest", spans_tests=True)
        undo.callback(Block(Spec.parse(item.path, None, None, {}), owner).close, None)


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_teardown(item: pytest.Item, nextitem: pytest.Item | None) -> Generator[None, None, None]:
    __tracebackhide__ = True
    with ExitStack() as afterwards:
        afterwards.callback(_end_live_test, item.session)
        if nextitem is not None and is_live(item) != is_live(nextitem):
            # The tiers share no fixture: one would hand replayed answers to an eval, or let a replayed test go live.
            runner: Any = item.config.pluginmanager.get_plugin("runner")
            afterwards.callback(runner.pytest_runtest_teardown, item, None)
        yield


@pytest.hookimpl(trylast=True)
def pytest_sessionfinish(session: pytest.Session) -> None:
    _end_live_test(session)  # Ctrl-C skips the teardown


def _end_live_test(session: pytest.Session) -> None:
    __tracebackhide__ = True
    if undo := session.stash.get(_UNDO, None):
        undo.close()
