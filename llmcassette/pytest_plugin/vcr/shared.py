"""What the fixtures of both old plugins have in common."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from llmcassette.base.errors import CassetteConfigError
from llmcassette.base.text import count, first_of, printable
from llmcassette.pytest_plugin.notes import note, noted
from llmcassette.vcr_suites.opening import opened
from llmcassette.vcr_suites.recorder import VcrTest
from llmcassette.vcr_suites.settings import Settings


def flag(config: pytest.Config, *names: str) -> Any:
    """The value of the first of these flags that was given."""
    return next(filter(None, (config.getoption(name) for name in names)), None)


def is_named_after(name: object, test: str) -> bool:
    """A suite's fixture may put the module's name or a folder in front."""
    return str(name).removesuffix(".yaml").endswith(test)


def cassette(
    request: pytest.FixtureRequest, settings: Settings, paths: list[str], *, has_own_name: bool
) -> Iterator[Any]:
    __tracebackhide__ = True
    for mark in request.node.own_markers:
        if mark.name == "llm_cassette" and (options := ", ".join(mark.kwargs.keys() - {"name", "mode"})):
            raise CassetteConfigError(f"The vcr cassette takes this test's calls. Give {options} to the vcr mark.")
    test = VcrTest(settings, list(dict.fromkeys(map(Path, paths))), has_own_name)
    note("not honoured", *(line for line in settings.not_honoured() if line not in noted("not honoured")))
    with opened(test, request.node.path) as view:
        note("old files", *view.old_paths)
        note("vcr tests that send", *[True] * view.llmcassette.mode.sends)
        yield view


def pytest_terminal_summary(terminalreporter: Any, exitstatus: int) -> None:
    if terminalreporter.config.option.llm_migration_step:  # its own report says all this
        return
    lines = []
    if files := sorted(set(noted("old files"))):
        lines += [f"llmcassette: {count(len(files), 'cassette')} still in vcrpy's format. `llmcassette migrate` moves:"]
        lines += [f"  {file}" for file in first_of(files, 5)]
    # `migrate` has named them, and a run that replays and passes is not affected by them.
    may_matter = files or exitstatus or noted("vcr tests that send") or terminalreporter.verbosity > 0
    if may_matter and (settings := sorted(set(noted("not honoured")))):
        lines += ["llmcassette: these vcrpy settings are not honoured:", *(f"  {line}" for line in settings)]
    for line in lines:
        terminalreporter.write_line(printable(line))
