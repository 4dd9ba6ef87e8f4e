"""Ends a run when the `llmcassette` command that started it is stopped or killed."""

import atexit

import pytest

from llmcassette.base.errors import CassetteError
from llmcassette.commands.lifeline import Lifeline
from llmcassette.recorder.session import current_session

_STOPPED = "The llmcassette command was stopped"


def pytest_configure(config: pytest.Config) -> None:
    lifeline = Lifeline(config.option.llm_usage_folder)
    # A test's threads and retries carry on after an interrupt, so each call asks for itself.
    current_session().before_sending.append(
        lambda request: CassetteError(f"{_STOPPED}, so this call was not sent.") if lifeline.is_cut else None
    )
    config.pluginmanager.register(_Stopping(lifeline), "llmcassette-stopping")
    if not hasattr(config, "workerinput"):
        atexit.register(lifeline.clean_up_if_orphaned)


class _Stopping:
    def __init__(self, lifeline: Lifeline) -> None:
        self._lifeline = lifeline

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if self._lifeline.is_cut:
            item.session.shouldstop = _STOPPED
            pytest.skip(_STOPPED)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not hasattr(session.config, "workerinput"):
            self._lifeline.note_ending()
