"""The inside of one run of `llmcassette migrate`. It sends nothing, and writes only to its own folder."""

import sys
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import FrameType
from typing import Any

import pytest

from llmcassette.base import api_keys
from llmcassette.base.api_keys import KEY_VARIABLES
from llmcassette.base.options import DEFAULT_OPTIONS
from llmcassette.base.project import project_options
from llmcassette.base.urls import host_and_port, is_this_machine
from llmcassette.commands.carry.staging import StagedJob
from llmcassette.commands.migrate.phases import Findings, Phase
from llmcassette.commands.migrate.recorders import take_part_in
from llmcassette.interception import installing
from llmcassette.interception.patching import wrap
from llmcassette.pytest_plugin.driver import Outcome
from llmcassette.pytest_plugin.owners import cassette_id
from llmcassette.pytest_plugin.this_run import THIS_RUN, notes_of
from llmcassette.pytest_plugin.vcr import VIEW
from llmcassette.recorder.scope import NoCassette
from llmcassette.recorder.session import current_session

_NOT_THE_SUITE = ("vcr", "pytest_recording", "pytest_vcr", "llmcassette", "wrapt", "contextlib")


class MigrationJob(StagedJob):
    def __init__(self, phase: Phase, only: list[str] | None) -> None:
        super().__init__(only=only)
        self.phase = phase
        self._findings = Findings()
        self._leaves_suite_as_it_is = phase.name in ("before", "keyless")

    def start(self, config: pytest.Config) -> None:
        super().start(config)
        phase, findings, session = self.phase, self._findings, current_session()
        this_run, installed = config.stash[THIS_RUN], _installed_plugin(config)
        findings.pytest_root, findings.plugin = config.rootpath, this_run.vcr_plugin or installed or phase.plugin
        session.planned_root = phase.root
        installing.install()
        options = project_options(phase.root) if phase.root else DEFAULT_OPTIONS
        session.outside_blocks = session.outside_blocks or _OnlyThisMachine(options)
        _watch_vcrpy_and_keep_it_read_only(findings.direct_calls)
        if phase.name == "before":
            config.pluginmanager.register(_Keys(), "llmcassette-migration-keys")
        if not self._leaves_suite_as_it_is:
            take_part_in(session, phase, findings)
        if not (self._leaves_suite_as_it_is and installed):
            this_run.vcr_plugin = findings.plugin

    def quote(self, error: str, node: pytest.Item | pytest.Collector) -> str:
        """A test's error may quote what its requests carried, or a match of its own `redact`."""
        if isinstance(node, pytest.Item) and self._leaves_suite_as_it_is:
            return ""  # only the outcomes count, and the old plugin hides nothing
        if view := node.stash.get(VIEW, None):
            error = view.without_secrets(error)
        return super().quote(error, node)

    def _note_files(self, item: pytest.Item) -> None:
        marks = [*item.iter_markers("vcr"), *item.iter_markers("default_cassette")]
        if marks or "vcr_cassette" in getattr(item, "fixturenames", ()):
            paths = [Path(str(name)) for mark in marks for name in mark.args]
            self._findings.named_files[cassette_id(item)] = {name for one in paths for name in (one.name, one.stem)}

    def pytest_deselected(self, items: list[pytest.Item]) -> None:
        for item in items:
            self._note_files(item)

    def pytest_runtest_makereport(self, item: pytest.Item) -> None:
        self._note_files(item)  # not at collection, since hooks and fixtures add marks later

    def has_ended(self, outcome: Outcome) -> None:
        """If the process dies later, this test counts as passed, so the command must know which files it uses."""
        self._tell_findings()

    def pytest_unconfigure(self, config: pytest.Config) -> None:
        self._findings.not_honoured.update(notes_of(config)["not honoured"])
        self._tell_findings()

    def _tell_findings(self) -> None:
        new = Findings()
        new.take_from(self._findings)
        self.tell(new)


def _installed_plugin(config: pytest.Config) -> str:
    if config.pluginmanager.has_plugin("vcr"):
        return "pytest-vcr"
    return "pytest-recording" if config.pluginmanager.has_plugin("recording") else ""


class _OnlyThisMachine(NoCassette):
    """For code with no cassette. Unlike under `--llm-offline`, a refusal alone fails no test."""

    def passes(self, url: str) -> bool:
        return super().passes(url) or is_this_machine(host_and_port(url)[0])


class _Keys:
    """Without a key most tests would fail in the first run, and none of those could then be seen to break."""

    @pytest.fixture(autouse=True)
    def _llmcassette_placeholder_keys(self, request: pytest.FixtureRequest) -> Iterator[None]:
        is_marked = request.node.get_closest_marker("vcr") or "vcr_cassette" in request.fixturenames
        filled = api_keys.fill(KEY_VARIABLES.values() if is_marked else ())
        yield
        api_keys.release(filled)


def _watch_vcrpy_and_keep_it_read_only(found: dict[tuple[Path, int], set[Path]]) -> None:
    """vcrpy itself must neither record nor delete, and its direct uses are noted."""
    if find_spec("vcr") is None:
        return

    def noting(original: Any) -> Any:
        def use_cassette(vcr: Any, *args: Any, **kwargs: Any) -> Any:
            if place := _caller_in_suite():
                files = found.setdefault(place, set())
                if path := kwargs.get("path"):  # with none, vcrpy names the file after the function
                    files.add(Path((vcr.get_merged_config(**kwargs)["path_transformer"] or str)(path)).absolute())
            return original(vcr, *args, **kwargs)

        return use_cassette

    def replaying(original: Any) -> Any:
        def load(cassette: Any) -> None:
            cassette.record_mode, cassette.drop_unused_requests = import_module("vcr").mode.NONE, False
            original(cassette)

        return load

    wrap(import_module("vcr.config").VCR, "_use_cassette", noting)
    wrap(import_module("vcr.cassette").Cassette, "_load", replaying)
    wrap(import_module("vcr.cassette").Cassette, "_save", lambda original: lambda *args, **kwargs: None)
    if find_spec("pytest_recording"):  # its mode `rewrite` deletes the file first
        wrap(
            import_module("pytest_recording._vcr"),
            "merge_kwargs",
            lambda merge: lambda *args: merge(*args) | {"record_mode": "none"},
        )


def _caller_in_suite() -> tuple[Path, int] | None:
    frame: FrameType | None = sys._getframe()
    while frame and (package := frame.f_globals.get("__name__", "").partition(".")[0]) in _NOT_THE_SUITE:
        if package.startswith("pytest_"):  # a mark, which is no direct call
            return None
        frame = frame.f_back
    return (Path(frame.f_code.co_filename), frame.f_lineno) if frame else None
