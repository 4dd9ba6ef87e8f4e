"""The inside of one run of `llmcassette migrate`. It sends nothing, and writes only to its own folder."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pytest

from llmcassette.api import naming
from llmcassette.base import api_keys, project
from llmcassette.base.api_keys import KEY_VARIABLES
from llmcassette.base.modes import Mode
from llmcassette.base.options import DEFAULT_OPTIONS, Options
from llmcassette.base.urls import host_and_port, is_this_machine
from llmcassette.commands.migrate import direct_calls
from llmcassette.commands.migrate.recorders import take_part_in
from llmcassette.commands.migrate.steps import Findings, Step
from llmcassette.interception import installing
from llmcassette.pytest_plugin.notes import noted
from llmcassette.pytest_plugin.owners import node_names
from llmcassette.pytest_plugin.vcr import shared
from llmcassette.recorder.barriers import NoCassette
from llmcassette.recorder.session import Owner, current_session
from llmcassette.redaction.scrubber import safe_to_show


def start(config: pytest.Config, file: Path, plugin: str | None) -> str | None:
    """Gives the old plugin whose place to take, or None to leave the suite to it."""
    step, findings = Step.load(file), Findings(pytest_root=config.rootpath)
    manager = config.pluginmanager
    installed = (
        "pytest-vcr" if manager.has_plugin("vcr") else "pytest-recording" if manager.has_plugin("recording") else ""
    )
    findings.plugin = plugin or installed or step.plugin
    if step.root:
        project.planned_roots.add(step.root)
    current_session().forced_mode = Mode.REPLAY
    config.known_args_namespace.no_cov = True  # pytest-cov would slow each run, and write its reports to the project
    undo = ExitStack()
    config.add_cleanup(undo.close)
    undo.enter_context(_only_this_machine(project.project_options(step.root) if step.root else DEFAULT_OPTIONS))
    direct_calls.watch_and_keep_read_only(findings.direct_calls)
    manager.register(_Observer(step, findings, config.rootpath), "llmcassette-migration")
    if step.name == "before":
        manager.register(_Keys(), "llmcassette-migration-keys")
    if step.name in ("before", "keyless"):
        return plugin if plugin or installed else findings.plugin
    take_part_in(current_session(), step, findings)
    return findings.plugin


class _Offline(NoCassette):
    def passes(self, url: str) -> bool:
        return super().passes(url) or is_this_machine(host_and_port(url)[0])


@contextmanager
def _only_this_machine(options: Options) -> Iterator[None]:
    """For code with no cassette. Unlike under `--llm-offline`, a refusal alone fails no test."""
    installing.install()
    outer = current_session().outside_blocks
    current_session().outside_blocks = outer or _Offline(options)
    try:
        yield
    finally:
        current_session().outside_blocks = outer


class _Keys:
    """Without a key most tests would fail in the first run, and none of those could then be seen to break."""

    @pytest.fixture(autouse=True)
    def _llmcassette_placeholder_keys(self, request: pytest.FixtureRequest) -> Iterator[None]:
        is_marked = request.node.get_closest_marker("vcr") or "vcr_cassette" in request.fixturenames
        filled = api_keys.fill(KEY_VARIABLES.values() if is_marked else ())
        yield
        api_keys.release(filled)


class _Observer:
    def __init__(self, step: Step, findings: Findings, root: Path) -> None:
        self._step = step
        self._root = root
        self._findings = findings

    def _note_files(self, item: pytest.Item) -> None:
        marks = [*item.iter_markers("vcr"), *item.iter_markers("default_cassette")]
        if marks or "vcr_cassette" in getattr(item, "fixturenames", ()):
            paths = [Path(str(name)) for mark in marks for name in mark.args]
            self._findings.named_files[_id_of(item)] = {name for path in paths for name in (path.name, path.stem)}

    def _safe(self, error: str, item: pytest.Item) -> str:
        """A test's error may quote what its requests carried, or a match of its own `redact`."""
        if view := item.stash.get(shared.VIEW, None):
            error = view.without_secrets(error)
        return safe_to_show(error, _options_at(item.path))

    def pytest_deselected(self, items: list[pytest.Item]) -> None:
        for item in items:
            self._note_files(item)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        report = yield
        self._note_files(item)  # not at collection, since hooks and fixtures add marks later
        if self._step.name in ("before", "keyless"):  # only the outcomes count, and the old plugin hides nothing
            return report
        if report.failed and call.excinfo:
            crash = getattr(report.longrepr, "reprcrash", None)
            error = crash.message if crash else call.excinfo.exconly()
            self._findings.errors.setdefault(_id_of(item), self._safe(error, item))
        elif report.skipped and hasattr(report, "wasxfail"):
            self._findings.errors.setdefault(_id_of(item), "it is expected to fail")
        return report

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            error = safe_to_show(report.longreprtext, _options_at(self._root / report.fspath))
            self._findings.uncollected[report.nodeid] = error.strip().rpartition("\n")[2]

    def pytest_sessionfinish(self) -> None:
        self._findings.not_honoured = set(noted("not honoured"))

    def pytest_unconfigure(self) -> None:
        self._step.save(self._findings)


def _options_at(file: Path) -> Options:
    return project.project_options(naming.root_of(file))


def _id_of(item: pytest.Item) -> str:
    return naming.test_id(Owner(item.path, "::".join(node_names(item)), str))
