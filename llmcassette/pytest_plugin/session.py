"""Flags, the marker, and what holds for a whole run."""

import os
import re
from contextlib import ExitStack
from pathlib import Path

import pytest

from llmcassette.base.errors import CassetteConfigError
from llmcassette.base.modes import MODE_VARIABLE, Mode, parse_mode
from llmcassette.recorder.session import new_session


# Before any conftest is imported, since that may be where a client is built.
@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    _start_run(early_config, early_config.known_args_namespace)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "llm_cassette(name=None, *, mode=None, **options): record or replay the test and its fixtures"
    )
    _start_run(config, config.option)  # for when this plugin is itself loaded by a conftest


_STARTED = pytest.StashKey[bool]()


def _start_run(config: pytest.Config, flags: object) -> None:
    if config.stash.get(_STARTED, False):
        return
    config.stash[_STARTED] = True
    undo = ExitStack()
    config.add_cleanup(undo.close)
    run = undo.enter_context(new_session())
    run.offline = bool(getattr(flags, "llm_offline", False))
    run.renews = bool(getattr(flags, "llm_renew", False))
    run.keeps = bool(getattr(flags, "llm_keep", False))
    run.confirmations = getattr(flags, "llm_confirm", 0)
    files = (folder / "pyproject.toml" for folder in (config.rootpath, *config.rootpath.parents))
    pyproject = next(filter(os.path.isfile, files), None)
    try:
        run.mode = parse_mode(getattr(flags, "llm_mode", None), "--llm-mode")
        mode = run.mode or os.environ.get(MODE_VARIABLE, "").strip().lower() or Mode.REPLAY
        if mode in (Mode.REPLAY, Mode.MISSING):
            _fill_placeholders(config, pyproject, Mode(mode))
        _serve_vcr_suite(config, flags, pyproject)
    except CassetteConfigError as error:
        raise pytest.UsageError(str(error)) from None


def _serve_vcr_suite(config: pytest.Config, flags: object, pyproject: Path | None) -> None:
    plugin: str | None = None
    # Parsing the options takes longer than all the rest of the start-up, so first look whether it may be needed.
    if pyproject and re.search(rb"\bvcr.?\s*=\s*true", pyproject.read_bytes()):
        from llmcassette.base.project import project_options

        options = project_options(pyproject.parent)
        plugin = options.vcr_plugin if options.vcr else None
    if step := getattr(flags, "llm_migration_step", None):
        from llmcassette.pytest_plugin.vcr import migrating

        plugin = migrating.start(config, step, plugin)
    if plugin:
        from llmcassette.pytest_plugin import vcr

        vcr.take_over(config, plugin)


def _fill_placeholders(config: pytest.Config, pyproject: Path | None, mode: Mode) -> None:
    if pyproject is None or b"placeholder_env" not in pyproject.read_bytes():
        return
    from llmcassette.base import api_keys
    from llmcassette.base.project import project_options
    from llmcassette.interception import installing

    groups: list[tuple[str, ...]] = [(name,) for name in project_options(pyproject.parent).placeholder_env]
    filled = api_keys.fill(api_keys.not_in_dotenv(groups, pyproject.parent) if mode.sends else groups)
    config.add_cleanup(lambda: api_keys.release(filled))
    installing.install()  # so that a placeholder is never sent, even before the first block
