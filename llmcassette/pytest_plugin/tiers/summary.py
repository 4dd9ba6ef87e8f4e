"""The closing lines of a run with rates or eval tests."""

from typing import Any

import pytest

from llmcassette.base.text import count
from llmcassette.pytest_plugin.notes import noted
from llmcassette.pytest_plugin.tiers.properties import FINDINGS
from llmcassette.pytest_plugin.tiers.selection import LEFT_OUT


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(_Summary(), "llmcassette-tiers-summary")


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

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._tests:
            from llmcassette.evals import findings

            terminalreporter.section("llmcassette evals")
            for line in findings.summary(self._tests):
                terminalreporter.write_line(line)
        if left_out := max(noted(LEFT_OUT), default=0):  # each of xdist's workers collects the same tests
            terminalreporter.write_line(
                f"llmcassette: {count(left_out, 'eval test')} left out; --llm-tier eval runs that tier live"
            )
