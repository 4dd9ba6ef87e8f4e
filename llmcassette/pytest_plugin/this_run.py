"""What the plugin keeps for one run of pytest, and whether that run left tests out."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import pytest

from llmcassette.pytest_plugin import private

_FILTERS = {
    "keyword": "-k",
    "markexpr": "-m",
    "deselect": "--deselect",
    "lf": "--last-failed",
    "stepwise": "--stepwise",
    "collectonly": "--collect-only",
    "setuponly": "--setup-only",
    "setupplan": "--setup-plan",
}


class ThisRun:
    def __init__(self) -> None:
        # Plain data for the summary, by topic. Under xdist, the workers' notes are gathered in the controller.
        self.notes: defaultdict[str, list[Any]] = defaultdict(list)
        self.vcr_plugin: str | None = None  # the old plugin whose place to take. A job may change it as it starts.
        # A command's job sets these: see `driver.Job`.
        self.job_options: Mapping[str, object] = {}
        self.is_all_live = False
        self.has_summary = True


THIS_RUN = pytest.StashKey[ThisRun]()


def notes_of(config: pytest.Config) -> defaultdict[str, list[Any]]:
    return config.stash[THIS_RUN].notes


def filters_of(config: pytest.Config) -> list[str]:
    return [flag for name, flag in _FILTERS.items() if config.getoption(name, None)]


def paths_given(config: pytest.Config) -> list[str]:
    return [argument for argument in config.args if argument in config.invocation_params.args]


def is_whole_run(terminalreporter: Any) -> bool:
    """Naming the project's own folder, or its folder of tests, leaves nothing out."""
    config = terminalreporter.config
    everything = {config.rootpath / name for name in (".", "tests", "test", *config.getini("testpaths"))}
    given = {config.invocation_params.dir / path for path in paths_given(config) or ["."]}
    return given <= everything and not (private.was_cut_short(terminalreporter) or filters_of(config))
