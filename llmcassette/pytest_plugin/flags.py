"""The command-line flags, and the parts of the plugin that only a flag brings in."""

import argparse
import math
from collections.abc import Generator
from pathlib import Path

import pytest

from llmcassette.base.modes import MODE_VARIABLE, Mode
from llmcassette.pytest_plugin import register_part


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
    # These are how `llmcassette prune`, `record`, `diagnose`, `migrate` and `upgrade` drive a run.
    add("--llm-upgrade-job", type=Path, help=argparse.SUPPRESS)
    add("--llm-usage-folder", type=Path, help=argparse.SUPPRESS)
    add("--llm-replay-only", type=Path, help=argparse.SUPPRESS)
    add("--llm-migration-step", type=Path, help=argparse.SUPPRESS)
    add("--llm-diagnose", metavar="FILE", help=argparse.SUPPRESS)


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


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    _go_offline(early_config, early_config.known_args_namespace)


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, int, int]:
    if config.option.llm_diagnose:
        # Whatever the project's own options say: one process, one attempt, no excuse and no report file.
        vars(config.option).update(numprocesses=0, reruns=0, runxfail=True, xmlpath=None)
    if config.option.llm_upgrade_job:
        vars(config.option).update(reruns=0, maxfail=0)  # each test gets one verdict, whatever the others got
    return (yield)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    flags = config.option
    _go_offline(config, flags)  # for when this plugin is itself loaded by a conftest
    is_wanted = {
        "usage": flags.llm_usage_folder,
        "stopping": flags.llm_usage_folder,
        "tiers.live": flags.llm_tier != "pr" or flags.llm_diagnose,
        "tiers.budget": flags.llm_budget is not None,
        "tiers.diagnosis": flags.llm_diagnose,
        "upgrading": flags.llm_upgrade_job,
    }
    for part in filter(is_wanted.get, is_wanted):
        register_part(config.pluginmanager, part)


def _go_offline(config: pytest.Config, flags: object) -> None:
    if getattr(flags, "llm_offline", False):
        from llmcassette.pytest_plugin import offline

        offline.start(config)
