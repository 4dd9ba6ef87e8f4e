"""The pytest plugin. It loads in every run, so its modules import nothing heavy until a cassette is opened.

PYTEST_DONT_REWRITE
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

# Not `pytest_plugins`: for each name there, pytest reads the entry points of every installed package.
# `flags` comes before `session`, so that its hooks run after the run has started.
_PARTS = (
    "flags",
    "session",
    "lifecycle",
    "notes",
    "summary",
    "tiers.selection",
    "tiers.properties",
    "tiers.summary",
    "tiers.quarantine",
)


class _PlainImports:
    """Pytest recompiles all of a plugin's package to rewrite its asserts, on every run where it may not cache."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path) if name.startswith("llmcassette.") else None


def pytest_addoption(pluginmanager: Any) -> None:
    if _PlainImports in sys.meta_path:
        sys.meta_path.remove(_PlainImports)
    sys.meta_path.insert(0, _PlainImports)
    for part in _PARTS if _is_pytest_new_enough() else ["too_old"]:
        register_part(pluginmanager, part)


def _is_pytest_new_enough() -> bool:
    import pluggy
    import pytest

    return hasattr(pytest, "StashKey") and "wrapper" in pluggy.HookimplMarker.__call__.__code__.co_varnames


def register_part(pluginmanager: Any, part: str) -> None:
    module = import_module(f"{__name__}.{part}")
    # Only the hooks, since pytest inspects every attribute of a plugin, twice.
    hooks = ModuleType(module.__name__)
    vars(hooks).update({name: hook for name, hook in vars(module).items() if name.startswith("pytest_")})
    pluginmanager.register(hooks, module.__name__)
