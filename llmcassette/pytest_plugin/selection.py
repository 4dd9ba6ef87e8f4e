"""Whether a run left tests out."""

from typing import Any

import pytest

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


def filters_of(config: pytest.Config) -> list[str]:
    return [flag for name, flag in _FILTERS.items() if config.getoption(name, None)]


def paths_given(config: pytest.Config) -> list[str]:
    return [argument for argument in config.args if argument in config.invocation_params.args]


def is_whole_run(terminalreporter: Any) -> bool:
    """Naming the project's own folder, or its folder of tests, leaves nothing out."""
    config, session = terminalreporter.config, terminalreporter._session
    everything = {config.rootpath / name for name in (".", "tests", "test", *config.getini("testpaths"))}
    given = {config.invocation_params.dir / path for path in paths_given(config) or ["."]}
    was_cut_short = session.shouldstop or session.shouldfail or session.exitstatus == pytest.ExitCode.INTERRUPTED
    return given <= everything and not (was_cut_short or filters_of(config))
