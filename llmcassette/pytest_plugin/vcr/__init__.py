"""With `vcr = true`, these serve the marks, fixtures and flags of pytest-recording or pytest-vcr in its place.

Each fixture keeps the old one's name and scope, so that a suite's own overrides work as before.
"""

import inspect
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import pytest

from llmcassette.api import naming
from llmcassette.base.project import project_options
from llmcassette.base.text import count, first_of, printable
from llmcassette.pytest_plugin import owners, private
from llmcassette.pytest_plugin.this_run import THIS_RUN, notes_of
from llmcassette.recorder.session import SPEC_ATTRIBUTE
from llmcassette.vcr.opening import CassetteView, opened
from llmcassette.vcr.recorder import VcrTest
from llmcassette.vcr.settings import Settings

VIEW = pytest.StashKey[CassetteView | None]()  # of the test's cassette, once that is open
_OLD_PLUGINS = ("recording", "vcr")
_MODES = ("once", "new_episodes", "none", "all", "rewrite")
_FLAGS: dict[str, dict[str, Any]] = {
    "--record-mode": {"choices": _MODES, "help": "vcrpy's record mode (default: none)"},
    "--block-network": {"action": "store_true", "help": "keep tests with no cassette on this machine"},
    "--allowed-hosts": {"help": "patterns, with commas between, of the hosts that --block-network allows"},
    "--allow-private-ips": {"action": "store_true", "help": "let --block-network allow private addresses"},
    "--disable-recording": {"action": "store_true", "help": "run tests that are marked vcr with no cassette"},
    "--vcr-record": {"choices": _MODES, "help": "the same as --record-mode"},
    "--vcr-record-mode": {"choices": _MODES, "help": "the same as --record-mode"},
    "--disable-vcr": {"action": "store_true", "help": "the same as --disable-recording"},
}
_MARKS = (
    "vcr(*more_cassettes, **vcr_config): replay the test from its cassette",
    "default_cassette(name): the name of the test's cassette",
    "block_network(allowed_hosts=None): keep the test on this machine",
    "allowed_hosts: the hosts that block_network allows",
)


class _Hooks:
    @pytest.hookspec
    def pytest_recording_configure(self, config: pytest.Config, vcr: Any) -> None:
        """Called before each cassette opens, to register matchers, serializers and persisters."""


def take_over(config: pytest.Config, plugin: str) -> None:
    """Call it before the command line is parsed in full. `plugin` is the one that the suite was written for."""
    manager = config.pluginmanager
    if manager.has_plugin("vcr"):
        plugin = "pytest-vcr"
    for name in _OLD_PLUGINS:
        manager.set_blocked(name)
    # An old plugin that is installed has added its flags and hooks already, and they stay.
    for name in _FLAGS.keys() - private.flags_taken(config):
        private.add_flag(config, name, **_FLAGS[name])
    if not getattr(getattr(manager.hook, "pytest_recording_configure", None), "spec", None):
        manager.add_hookspecs(_Hooks)
    for mark in _MARKS:
        config.addinivalue_line("markers", mark)
    manager.register(import_module(__name__), "llmcassette-vcr")
    # Fixtures of a plugin that is registered later win over those of the same name.
    manager.register(import_module(f"{__name__}.{plugin.replace('-', '_')}_fixtures"), "llmcassette-vcr-fixtures")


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
    notes = notes_of(item.config)
    notes["not honoured"] += [line for line in settings.not_honoured() if line not in notes["not honoured"]]
    with opened(test, own) as view:
        item.stash[VIEW] = view
        notes["old files"] += view.old_paths
        if view.llmcassette.mode.sends:
            notes["vcr tests that send"].append(item.nodeid)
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


def pytest_terminal_summary(terminalreporter: Any, exitstatus: int, config: pytest.Config) -> None:
    if not config.stash[THIS_RUN].has_summary:
        return
    notes, lines = notes_of(config), []
    if files := sorted(set(notes["old files"])):
        lines += [f"llmcassette: {count(len(files), 'cassette')} still in vcrpy's format. `llmcassette migrate` moves:"]
        lines += [f"  {file}" for file in first_of(files, 5)]
    # `migrate` has named them, and a run that replays and passes is not affected by them.
    may_matter = files or exitstatus or notes["vcr tests that send"] or terminalreporter.verbosity > 0
    if may_matter and (settings := sorted(set(notes["not honoured"]))):
        lines += ["llmcassette: these vcrpy settings are not honoured:", *(f"  {line}" for line in settings)]
    for line in lines:
        terminalreporter.write_line(printable(line))
