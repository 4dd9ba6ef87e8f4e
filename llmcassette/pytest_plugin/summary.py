"""The closing lines of a run that used cassettes."""

from collections import Counter
from typing import TYPE_CHECKING, Any

import pytest

from llmcassette.api import running
from llmcassette.base.text import count, printable

if TYPE_CHECKING:
    from llmcassette.recorder.config import Report

_WORKER_OUTPUT = "llmcassette_summary"
_MOST_FILES_NAMED = 10


def pytest_configure(config: pytest.Config) -> None:
    summary = _Summary()
    running.run.on_report.append(summary.add)
    config.pluginmanager.register(summary, "llmcassette-summary")


class _Summary:
    def __init__(self) -> None:
        self._totals: Counter[str] = Counter()
        self._pending: set[str] = set()

    def add(self, report: "Report") -> None:
        from llmcassette import providers

        is_recorded = report.config.mode.writes and report.ended_well
        self._totals.update(
            {
                "blocks": 1,
                "replayed": len(report.replayed),
                "recorded" if is_recorded else "sent live": len(report.sent),
                "refused": report.refused,
                "unused": report.unused,
                "tokens": sum(usage.total_tokens for one in report.replayed if (usage := providers.usage(one))),
                "unchanged": is_recorded and bool(report.sent) and not report.wrote,
            }
        )
        if report.wrote and not report.ended_well:
            self._pending.add(f"{report.config.shown_path}.new")

    @pytest.hookimpl(trylast=True)  # after the last fixtures are torn down
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if (output := getattr(session.config, "workeroutput", None)) is not None:
            output[_WORKER_OUTPUT] = (dict(self._totals), sorted(self._pending))

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        totals, pending = getattr(node, "workeroutput", {}).get(_WORKER_OUTPUT, ({}, []))
        self._totals.update(totals)
        self._pending.update(pending)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        totals = self._totals
        if not totals["blocks"]:
            return
        parts = [
            f"{totals[name]:,} {name}"
            for name in ("replayed", "recorded", "sent live", "refused", "unused")
            if totals[name]
        ]
        if totals["tokens"]:
            parts.append(f"{count(totals['tokens'], 'token')} saved")
        if totals["unchanged"]:
            parts.append(f"{count(totals['unchanged'], 'test')} got the same answers as before")
        terminalreporter.write_line(f"llmcassette: {', '.join(parts) or 'no calls'}")
        if self._pending:
            terminalreporter.write_line(
                "llmcassette: failed tests left their cassettes unchanged. What they recorded is in:"
            )
            for path in sorted(self._pending)[:_MOST_FILES_NAMED]:
                terminalreporter.write_line(f"  {printable(path)}")
            if len(self._pending) > _MOST_FILES_NAMED:
                terminalreporter.write_line(f"  and {len(self._pending) - _MOST_FILES_NAMED:,} more")
            terminalreporter.write_line("See it with `llmcassette diff`, and keep it with `llmcassette accept`.")
