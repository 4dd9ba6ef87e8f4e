"""The closing lines of a run with rates or eval tests."""

from typing import Any

import pytest

from llmcassette.base.text import count
from llmcassette.pytest_plugin.tiers.properties import FINDINGS
from llmcassette.pytest_plugin.tiers.selection import LEFT_OUT

_WORKER_OUTPUT = "llmcassette_left_out"


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(_Summary(), "llmcassette-tiers-summary")


def pytest_sessionfinish(session: pytest.Session) -> None:
    if (output := getattr(session.config, "workeroutput", None)) is not None:
        output[_WORKER_OUTPUT] = session.config.stash.get(LEFT_OUT, 0)


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    if left_out := getattr(node, "workeroutput", {}).get(_WORKER_OUTPUT):  # every worker collects the same tests
        node.config.stash[LEFT_OUT] = left_out


class _Summary:
    def __init__(self) -> None:
        self._not_passed: dict[str, str] = {}
        self._tests: list[tuple[str, str, Any]] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not report.passed:
            is_excused = report.skipped and hasattr(report, "wasxfail")
            self._not_passed.setdefault(report.nodeid, "xfailed" if is_excused else report.outcome)
        if report.when == "teardown":
            outcome = self._not_passed.pop(report.nodeid, "passed")
            if found := getattr(report, FINDINGS, None):
                self._tests.append((report.nodeid, outcome, found))

    def pytest_terminal_summary(self, terminalreporter: Any, config: pytest.Config) -> None:
        if self._tests:
            from llmcassette.evals import findings

            terminalreporter.section("llmcassette evals")
            for line in findings.summary(self._tests):
                terminalreporter.write_line(line)
        if left_out := config.stash.get(LEFT_OUT, 0):
            terminalreporter.write_line(
                f"llmcassette: {count(left_out, 'eval test')} left out; --llm-tier eval runs that tier live"
            )
