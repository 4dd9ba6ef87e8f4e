"""What the fixtures of both old plugins have in common."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from llmcassette.api import naming
from llmcassette.base.project import project_options
from llmcassette.base.text import count, first_of, printable
from llmcassette.pytest_plugin import owners
from llmcassette.pytest_plugin.notes import note, noted
from llmcassette.recorder.session import SPEC_ATTRIBUTE
from llmcassette.vcr.cassette_view import CassetteView
from llmcassette.vcr.opening import opened
from llmcassette.vcr.recorder import VcrTest
from llmcassette.vcr.settings import Settings

VIEW = pytest.StashKey[CassetteView | None]()  # of the test's cassette, once that is open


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
    item, owner = request.node, request.node.stash[owners.OWNER]
    own, files = owners.spec_of(item), list(map(Path, paths))
    function = getattr(item, "function", None)
    if owners.is_marked(item) or hasattr(function, SPEC_ATTRIBUTE):
        # The two make one cassette, which also replays what `llm_cassette` had recorded by itself.
        root = naming.root_of(own.file)
        file = naming.cassette_path(own.name, root / project_options(root).overridden_by(own.options).dir, owner)
        files = [file, *files] if own.name else [*files, *filter(Path.exists, [file])]
        owner.covered = function and inspect.unwrap(function)
    test = VcrTest(settings, list(dict.fromkeys(files)), has_own_name and not own.name)
    note("not honoured", *(line for line in settings.not_honoured() if line not in noted("not honoured")))
    with opened(test, own) as view:
        item.stash[VIEW] = view
        note("old files", *view.old_paths)
        note("vcr tests that send", *[True] * view.llmcassette.mode.sends)
        yield view


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    item.stash[VIEW] = None
    is_vcr_test = item.get_closest_marker("vcr") or "vcr_cassette" in getattr(item, "fixturenames", ())
    if is_vcr_test and not flag(item.config, "--disable-recording", "--disable-vcr"):
        item.stash[owners.JOINS_VCR] = True


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    """A suite's own fixture may have turned the vcr cassette off, and the test must not go live for that."""
    __tracebackhide__ = True
    if owners.JOINS_VCR in item.stash and item.stash[VIEW] is None and owners.is_marked(item):
        owners.open_cassette(item, item.stash[owners.OWNER])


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
