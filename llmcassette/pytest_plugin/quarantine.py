"""`llm_quarantine`: a test may fail for 48 hours, in plain view, and no longer."""

from collections.abc import Generator
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import pytest

from llmcassette.base.clock import real_time
from llmcassette.base.errors import CassetteConfigError
from llmcassette.base.text import printable

_MARKER = "llm_quarantine"
_USAGE = f'{_MARKER}(since="2025-01-15", reason="...")'
_LENGTH = timedelta(hours=48)
_FARTHEST_EAST = timedelta(hours=14)  # today's date there is tomorrow's in UTC
_STATUS = pytest.StashKey[str]()


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{_MARKER}(since, reason): let the test fail for 48 hours from then")
    config.pluginmanager.register(_Listing(), "llmcassette-quarantine")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    __tracebackhide__ = True
    marker = item.get_closest_marker(_MARKER)
    if marker is None:
        return
    since, reason = _read(*marker.args, **marker.kwargs)
    now = datetime.fromtimestamp(real_time(), UTC)
    if since > now + _FARTHEST_EAST:
        raise CassetteConfigError(f"{_MARKER} cannot start in the future ({since:%Y-%m-%d}). Give the day it began.")
    end = f"{since + _LENGTH:%Y-%m-%d %H:%M} UTC"
    if now < since + _LENGTH:
        item.stash[_STATUS] = f"quarantined until {end}: {reason}"
        item.add_marker(pytest.mark.xfail(reason=item.stash[_STATUS], strict=False))
    else:
        item.stash[_STATUS] = f"quarantine ended {end} and excuses nothing now: {reason}"
    item.user_properties.append(("llm.quarantine", item.stash[_STATUS]))


def _read(since: object = None, reason: object = None, *extra: object, **unknown: object) -> tuple[datetime, str]:
    if extra or unknown or since is None or not isinstance(reason, str) or not reason.strip():
        raise CassetteConfigError(f"{_MARKER} takes a start and a reason, as in {_USAGE}.")
    if isinstance(since, str):
        with suppress(ValueError):
            since = datetime.fromisoformat(since.strip())
    if not isinstance(since, date):
        raise CassetteConfigError(f"since is an ISO date or time, as in {_USAGE}, not {since!r}.")
    start = since if isinstance(since, datetime) else datetime.combine(since, time())
    return start.astimezone(UTC) if start.tzinfo else start.replace(tzinfo=UTC), printable(reason)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and _STATUS in item.stash:
        report.sections.append((_MARKER, item.stash[_STATUS]))
    return report


class _Listing:
    def __init__(self) -> None:
        self._lines: dict[str, str] = {}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        status = dict(report.user_properties).get("llm.quarantine")
        if status and (not report.passed or report.when == "call"):
            outcome = "failed" if report.skipped and hasattr(report, "wasxfail") else report.outcome
            self._lines[report.nodeid] = f"{printable(report.nodeid)} {outcome}; {status}"

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._lines:
            terminalreporter.section("llmcassette quarantine", yellow=True)
            for test in sorted(self._lines):
                terminalreporter.write_line(self._lines[test])
