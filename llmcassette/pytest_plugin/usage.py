"""Tells `llmcassette prune` and `llmcassette record` what a run did.

Each process writes one JSON file, which `commands/runs.py` reads, so xdist needs nothing more.
"""

import json
import os
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from llmcassette.base.modes import Mode
from llmcassette.pytest_plugin.owners import cassette_id, name_of
from llmcassette.pytest_plugin.selection import filters_of, paths_given
from llmcassette.recorder.session import current_session

if TYPE_CHECKING:
    from llmcassette.recorder.config import Report


def pytest_configure(config: pytest.Config) -> None:
    usage = _Usage(config)
    current_session().on_report.append(usage.add)
    config.pluginmanager.register(usage, "llmcassette-usage")
    if config.option.llm_replay_only:
        current_session().forced_mode = Mode.REPLAY


class _Usage:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._tests: dict[str, dict[str, Any]] = {}
        self._blocks: list[dict[str, Any]] = []
        self._running: str | None = None
        self._filters = filters_of(config)
        # pytest 7.0 does not say where its arguments came from.
        source = getattr(config, "args_source", None)
        if (source.name == "ARGS" if source else paths_given(config)) and not hasattr(config, "workerinput"):
            self._filters.append("a path")

    def add(self, report: "Report") -> None:
        config = report.config
        is_exact = report.ended_well and config.mode is Mode.REPLAY and config.options.on_unused != "ignore"
        self._blocks.append(
            {
                "path": os.path.realpath(config.path),
                "test": config.test,
                "node": self._running,
                "mode": config.mode,
                "has_recorded": bool(report.sent or report.wrote),
                "borrowed_from": sorted(report.borrowed_from),
                "variant": report.fitting_variant,
                "keys": [exchange.key for exchange in report.replayed] if is_exact else None,
            }
        )

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._tests[name_of(item)] = {
            "id": cassette_id(item),
            "file": os.path.realpath(item.path),
            "fixtures": list(getattr(item, "fixturenames", ())),
            # An eval is left out of every ordinary run, which makes that run no less complete.
            "outcome": "skipped" if item.get_closest_marker("llm_eval") else "not run",
        }

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if listed := self._config.option.llm_replay_only:
            wanted = set(json.loads(listed.read_bytes()))
            self._config.hook.pytest_deselected(items=[item for item in items if name_of(item) not in wanted])
            items[:] = [item for item in items if name_of(item) in wanted]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._running = name_of(item)
        if self._running not in self._tests:  # a plugin made it up after collection
            self.pytest_itemcollected(item)
        self._tests[self._running]["outcome"] = "not run"
        try:
            return (yield)
        finally:
            self._running = None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._running and (report.when == "call" or not report.passed):
            test = self._tests[self._running]
            if test["outcome"] in ("not run", "passed", "rerun") or report.failed:
                test["outcome"] = report.outcome

    def pytest_unconfigure(self) -> None:
        data = {"filters": self._filters, "tests": self._tests, "blocks": self._blocks}
        (self._config.option.llm_usage_folder / f"{os.getpid()}.json").write_text(json.dumps(data), encoding="ascii")
