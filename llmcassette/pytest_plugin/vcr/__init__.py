"""With `vcr = true`, these serve the marks, fixtures and flags of pytest-recording or pytest-vcr in its place.

Each fixture keeps the old one's name and scope, so that a suite's own overrides work as before.
"""

from importlib import import_module
from typing import Any

import pytest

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
    manager, parser = config.pluginmanager, config._parser
    if manager.has_plugin("vcr"):
        plugin = "pytest-vcr"
    for name in _OLD_PLUGINS:
        manager.set_blocked(name)
    # An old plugin that is installed has added its flags and hooks already, and they stay.
    taken = {name for group in parser._groups for option in group.options for name in option.names()}
    for flag in _FLAGS.keys() - taken:
        parser.getgroup("llmcassette").addoption(flag, **_FLAGS[flag])
    if not getattr(getattr(manager.hook, "pytest_recording_configure", None), "spec", None):
        manager.add_hookspecs(_Hooks)
    for mark in _MARKS:
        config.addinivalue_line("markers", mark)
    # Fixtures of a plugin that is registered later win over those of the same name.
    for part in ("shared", plugin.replace("-", "_") + "_fixtures"):
        manager.register(import_module(f"{__name__}.{part}"), f"llmcassette-vcr-{part}")
