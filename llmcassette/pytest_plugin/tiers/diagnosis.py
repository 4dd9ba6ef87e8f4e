"""The inside of one run of `llmcassette diagnose`: writes down how the test ended and what it sent."""

from collections.abc import Generator
from pathlib import Path

import pytest

from llmcassette.base.text import printable
from llmcassette.evals.observation import observe
from llmcassette.pytest_plugin.tiers.properties import SENT
from llmcassette.recorder.config import Report
from llmcassette.recorder.session import current_session

_MOST_NAMED = 10


def pytest_configure(config: pytest.Config) -> None:
    if config.option.llm_offline:
        raise pytest.UsageError("diagnose sends requests, which --llm-offline forbids.")
    config.pluginmanager.register(_Observer(Path(config.option.llm_diagnose)), "llmcassette-diagnosis")


class _Observer:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._error: BaseException | None = None
        self._obstacle: str | None = None
        self._blocks: list[Report] = []
        current_session().on_report.append(self._blocks.append)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if len(session.items) > 1:
            names = "".join(f"\n  {printable(item.nodeid)}" for item in session.items[:_MOST_NAMED])
            raise pytest.UsageError(f"diagnose takes one test, but this names {len(session.items)}, such as:{names}")

    @pytest.hookimpl(wrapper=True, trylast=True)  # inside the hook that reports what was sent and lets go of it
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if call.excinfo and self._error is None:
            self._error = call.excinfo.value
            if isinstance(self._error, pytest.skip.Exception):
                self._obstacle = "the test was skipped"
            elif call.when == "setup":
                self._obstacle = "the test's setup failed"
        if call.when == "teardown":
            observation = observe(self._error, self._obstacle, item.stash.get(SENT, []), self._blocks)
            self._file.write_text(observation.to_json(), encoding="utf-8")
        return report
