"""Calls back when certain modules have just been imported."""

import sys
from collections.abc import Callable, Container, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

OnImport = Callable[[str, ModuleType], None]


class _Finder:
    def __init__(self) -> None:
        self.names: Container[str] = ()
        self.on_import: OnImport = lambda name, module: None

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self.names:
            return None
        # Only the later finders, so that two hooks which each defer to the other cannot loop.
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if spec := getattr(finder, "find_spec", lambda *_: None)(name, path, target):
                if spec.loader:
                    spec.loader = _Loader(spec, self.on_import)
                return spec  # type: ignore[no-any-return]
        return None


class _Loader:
    def __init__(self, spec: ModuleSpec, on_import: OnImport) -> None:
        self._spec = spec
        self._loader: Any = spec.loader
        self._on_import = on_import

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        self._on_import(self._spec.name, sys.modules.get(self._spec.name, module))


_finder = _Finder()


def watch(names: Container[str], on_import: OnImport) -> None:
    _finder.names, _finder.on_import = names, on_import
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
