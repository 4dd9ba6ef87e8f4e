"""`--llm-offline` for code that has no cassette: from the first conftest to the last test."""

from collections.abc import Generator
from typing import Any

import pytest

from llmcassette.api import naming
from llmcassette.base.project import project_options
from llmcassette.children import launching
from llmcassette.interception import installing
from llmcassette.recorder.scope import NoCassette
from llmcassette.recorder.session import current_session


def start(config: pytest.Config) -> None:
    scope = NoCassette(project_options(naming.root_of(config.rootpath / "conftest.py")))
    launching.watch()
    plugin = _Offline(scope)
    config.add_cleanup(plugin.stop)
    config.pluginmanager.register(plugin, "llmcassette-offline")


class _Offline:
    def __init__(self, scope: NoCassette) -> None:
        self._scope = scope
        self._outer, current_session().outside_blocks = current_session().outside_blocks, scope

    def stop(self) -> None:
        if current_session().outside_blocks is self._scope:
            current_session().outside_blocks = self._outer

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        if problem := self._scope.take_problem():
            raise pytest.UsageError(f"While conftest files and plugins were loading: {problem}")
        if session.config.pluginmanager.has_plugin("dsession"):  # xdist's controller runs no tests, only workers
            self.stop()

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self.stop()  # other plugins may upload their reports

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if problem := self._scope.take_problem():
            report.outcome, report.longrepr = "failed", f"{type(problem).__name__}: {problem}"
        return report

    def _phase(self) -> Generator[None, Any, Any]:
        """Fails with what was refused, whatever the application made of it."""
        __tracebackhide__ = True
        installing.renew_backstop()
        try:
            result = yield
        except KeyboardInterrupt:
            raise
        except BaseException:
            self._raise_problem()
            raise
        self._raise_problem()
        return result

    def _raise_problem(self) -> None:
        __tracebackhide__ = True
        if problem := self._scope.take_problem():
            raise problem from None

    pytest_runtest_setup = pytest_runtest_call = pytest_runtest_teardown = pytest.hookimpl(wrapper=True)(_phase)
