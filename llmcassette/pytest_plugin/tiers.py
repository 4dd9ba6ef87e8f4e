"""The two tiers: replayed tests for a pull request, and live `llm_eval` tests for the nightly run."""

import sys
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from llmcassette.base.errors import CassetteConfigError
from llmcassette.base.text import count
from llmcassette.pytest_plugin.this_run import THIS_RUN, notes_of

if TYPE_CHECKING:
    from llmcassette.base.exchange import Exchange

SENT = pytest.StashKey[list["Exchange"]]()  # on a live test, until it is reported
DATASET = pytest.StashKey[str | None]()
_FINDINGS = "llm_findings"  # an attribute of a teardown's report
_MARKER = "llm_eval"
_LEFT_OUT = "eval tests left out"


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f'{_MARKER}(dataset="default"): run live, and only with --llm-tier eval or all')
    config.pluginmanager.register(_Summary(), "llmcassette-tiers-summary")
    if config.option.llm_tier != "pr" and config.option.llm_offline:
        raise pytest.UsageError(
            f"--llm-tier {config.option.llm_tier} sends requests, which --llm-offline forbids. Drop one of the two."
        )


def is_eval(item: pytest.Item) -> bool:
    return item.get_closest_marker(_MARKER) is not None


def is_live(item: pytest.Item) -> bool:
    return item.config.stash[THIS_RUN].is_all_live or (item.config.option.llm_tier != "pr" and is_eval(item))


def dataset_of(item: pytest.Item) -> str | None:
    """None outside the eval tier. The nearest marker that names a dataset wins."""
    markers = list(item.iter_markers(_MARKER))
    for marker in markers:
        names = [*marker.args, *marker.kwargs.values()]
        if not names:
            continue
        if len(names) > 1 or marker.kwargs.keys() - {"dataset"} or not isinstance(names[0], str) or not names[0]:
            given = ", ".join([*map(repr, marker.args), *(f"{key}={one!r}" for key, one in marker.kwargs.items())])
            raise CassetteConfigError(f'{_MARKER} takes one name, as in {_MARKER}(dataset="regression"), not {given}.')
        return names[0]
    return "default" if markers else None


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if config.stash[THIS_RUN].is_all_live:
        return
    evals, others = [item for item in items if is_eval(item)], [item for item in items if not is_eval(item)]
    tier = config.option.llm_tier
    items[:], left_out = {"pr": (others, evals), "eval": (evals, others), "all": (others + evals, [])}[tier]
    if left_out:
        config.hook.pytest_deselected(items=left_out)
    if tier == "pr":
        notes_of(config)[_LEFT_OUT].append(len(evals))
    elif config.pluginmanager.has_plugin("rerunfailures"):
        for item in evals:  # a rate that is retried until it passes measures nothing
            item.add_marker(pytest.mark.flaky(reruns=0), append=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Puts what a test measured and spent on its report, which is how it reaches JUnit and xdist's controller."""
    report = yield
    # A test that is not live can have measured something only if it imported the means to.
    if call.when != "teardown" or not (SENT in item.stash or "llmcassette.evals" in sys.modules):
        return report
    from llmcassette.evals import findings  # heavy, and most runs measure nothing

    found = findings.of_test(item.stash.get(DATASET, None), item.stash.get(SENT, []))
    item.stash.get(SENT, []).clear()
    if found["dataset"] or found["measurements"]:
        report.user_properties.extend(findings.properties(found))
        setattr(report, _FINDINGS, found)
    return report


class _Summary:
    """The closing lines of a run with rates or eval tests."""

    def __init__(self) -> None:
        self._not_passed: dict[str, str] = {}
        self._tests: list[tuple[str, str, Any]] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not report.passed:
            is_excused = report.skipped and hasattr(report, "wasxfail")
            self._not_passed.setdefault(report.nodeid, "xfailed" if is_excused else report.outcome)
        if report.when == "teardown":
            outcome = self._not_passed.pop(report.nodeid, "passed")
            if found := getattr(report, _FINDINGS, None):
                self._tests.append((report.nodeid, outcome, found))

    def pytest_terminal_summary(self, terminalreporter: Any, config: pytest.Config) -> None:
        if self._tests:
            from llmcassette.evals import findings  # heavy, and most runs measure nothing

            terminalreporter.section("llmcassette evals")
            for line in findings.summary(self._tests):
                terminalreporter.write_line(line)
        # Each of xdist's workers collects the same tests.
        if left_out := max(notes_of(config)[_LEFT_OUT], default=0):
            terminalreporter.write_line(
                f"llmcassette: {count(left_out, 'eval test')} left out; --llm-tier eval runs that tier live"
            )
