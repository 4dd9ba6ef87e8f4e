"""The pytest plugin. It loads in every run, so its modules import nothing heavy until a cassette is opened.

The commands import `driver.py`, and so this file, where pytest may be missing.

PYTEST_DONT_REWRITE
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

# Not `pytest_plugins`: for each name there, pytest reads the entry points of every installed package.
_PARTS = ("session", "lifecycle", "summary", "tiers", "quarantine")


class _PlainImports:
    """Pytest recompiles all of a plugin's package to rewrite its asserts, on every run where it may not cache."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path) if name.startswith("llmcassette.") else None


class _TooOld:
    """All of the plugin under an old pytest. Tests that use no cassette run as if it were not there."""

    def pytest_runtest_setup(self, item: Any) -> None:
        import pytest

        # Ignoring the mark would let the test go live.
        if any(map(item.get_closest_marker, ("llm_cassette", "llm_eval", "llm_quarantine"))):
            advice = "Run `pip install --upgrade pytest`."
            pytest.fail(f"llmcassette's marks need pytest 8.3 or later. {advice}", pytrace=False)


def pytest_addoption(pluginmanager: Any) -> None:
    import pytest

    if getattr(pytest, "version_tuple", ())[:2] < (8, 3):
        pluginmanager.register(_TooOld())
        return
    if _PlainImports in sys.meta_path:
        sys.meta_path.remove(_PlainImports)
    sys.meta_path.insert(0, _PlainImports)
    for part in _PARTS:
        pluginmanager.register(import_module(f"{__name__}.{part}"))
