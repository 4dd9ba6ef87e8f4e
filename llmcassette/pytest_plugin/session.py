"""The flags, and the start of a run: its session, and the parts of the plugin that only some runs need.

Those parts are imported where they are needed, since they bring in the rest of the library.
"""

import argparse
import math
import os
import re
from collections.abc import Generator
from contextlib import ExitStack
from pathlib import Path

import pytest

from llmcassette.base.errors import CassetteConfigError
from llmcassette.base.modes import MODE_VARIABLE, Mode, parse_mode
from llmcassette.pytest_plugin.this_run import THIS_RUN, ThisRun
from llmcassette.recorder.session import new_session


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("llmcassette").addoption
    add("--llm-mode", metavar="MODE", help=f"{', '.join(Mode)}; beats {MODE_VARIABLE} (default: replay)")
    add("--llm-offline", action="store_true", help="forbid every mode that sends, and every live model call")
    add("--llm-renew", action="store_true", help="when recording, set the date even if the answers are the same")
    add("--llm-confirm", metavar="N", type=_runs, default=0, help="in verify, run a test that differs N more times")
    add("--llm-keep", action="store_true", help="in verify, save the live answers to .new files")
    add(
        "--llm-tier",
        type=str.lower,
        choices=("pr", "eval", "all"),
        default="pr",
        help="pr leaves out the llm_eval tests (default); eval runs only them, live; all runs both",
    )
    add("--llm-budget", metavar="USD", type=_dollars, help="refuse live model calls once this much is spent")
    add("--llm-job", type=Path, help=argparse.SUPPRESS)  # how a command drives a run: see driver.py


def _runs(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a number of runs, such as 3, not {text!r}")
    return int(text)


def _dollars(text: str) -> float:
    try:
        amount = float(text)
    except ValueError:
        amount = math.nan
    if not 0 <= amount < math.inf:
        raise argparse.ArgumentTypeError(f"expected US dollars, such as 2.50, not {text!r}")
    return amount


# Before any conftest is imported, since that may be where a client is built.
@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    _start(early_config, early_config.known_args_namespace)


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, int, int]:
    if config.option.llm_job:
        _start(config, config.option)
        vars(config.option).update(config.stash[THIS_RUN].job_options)
    return (yield)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "llm_cassette(name=None, *, mode=None, **options): record or replay the test and its fixtures"
    )
    flags, manager = config.option, config.pluginmanager
    _start(config, flags)  # for when this plugin is itself loaded by a conftest
    if flags.llm_tier != "pr" or config.stash[THIS_RUN].is_all_live:
        from llmcassette.pytest_plugin.live import LiveTests

        manager.register(LiveTests(), "llmcassette-live")
    if flags.llm_budget is not None:
        from llmcassette.pytest_plugin.live import SharedBudget

        manager.register(SharedBudget(config), "llmcassette-budget")


def _start(config: pytest.Config, flags: object) -> None:
    if THIS_RUN in config.stash:
        return
    this_run = config.stash[THIS_RUN] = ThisRun()
    undo = ExitStack()
    config.add_cleanup(undo.close)
    session = undo.enter_context(new_session())
    has_offline_flag = bool(getattr(flags, "llm_offline", False))
    session.offline |= has_offline_flag
    session.renews = bool(getattr(flags, "llm_renew", False))
    session.keeps = bool(getattr(flags, "llm_keep", False))
    session.confirmations = getattr(flags, "llm_confirm", 0)
    files = (folder / "pyproject.toml" for folder in (config.rootpath, *config.rootpath.parents))
    pyproject = next(filter(os.path.isfile, files), None)
    try:
        session.mode = parse_mode(getattr(flags, "llm_mode", None), "--llm-mode")
        mode = session.mode or os.environ.get(MODE_VARIABLE, "").strip().lower() or Mode.REPLAY
        if mode in (Mode.REPLAY, Mode.MISSING):
            _fill_placeholders(config, pyproject, Mode(mode))
        this_run.vcr_plugin = _vcr_plugin_in(pyproject)
        if folder := getattr(flags, "llm_job", None):
            from llmcassette.pytest_plugin.driven import Driven

            Driven(folder).start(config)
        if this_run.vcr_plugin:
            from llmcassette.pytest_plugin import vcr

            vcr.take_over(config, this_run.vcr_plugin)
        if has_offline_flag:  # in a child of such a run, other traffic stays live
            from llmcassette.pytest_plugin import offline

            offline.start(config)
    except CassetteConfigError as error:
        raise pytest.UsageError(str(error)) from None


def _vcr_plugin_in(pyproject: Path | None) -> str | None:
    # Parsing the options takes longer than all the rest of the start-up, so first look whether it may be needed.
    if pyproject is None or not re.search(rb"\bvcr.?\s*=\s*true", pyproject.read_bytes()):
        return None
    from llmcassette.base.project import project_options

    options = project_options(pyproject.parent)
    return options.vcr_plugin if options.vcr else None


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
