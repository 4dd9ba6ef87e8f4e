"""Puts what a test measured and spent on its report, which is how it reaches JUnit and xdist's controller."""

import sys
from collections.abc import Generator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from llmcassette.base.exchange import Exchange

SENT = pytest.StashKey[list["Exchange"]]()  # on a live test, until it is reported
DATASET = pytest.StashKey[str | None]()
FINDINGS = "llm_findings"  # an attribute of a teardown's report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    # A test that is not live can have measured something only if it imported the means to.
    if call.when != "teardown" or not (SENT in item.stash or "llmcassette.evals" in sys.modules):
        return report
    from llmcassette.evals import findings

    found = findings.of_test(item.stash.get(DATASET, None), item.stash.get(SENT, []))
    item.stash.get(SENT, []).clear()
    if found["dataset"] or found["measurements"]:
        report.user_properties.extend(findings.properties(found))
        setattr(report, FINDINGS, found)
    return report
