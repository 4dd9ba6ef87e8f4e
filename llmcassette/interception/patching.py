"""Replacing a library's function with one that calls it, once the application has imported that library."""

import gc
import sys
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial, wraps
from importlib.machinery import ModuleSpec
from types import FunctionType, ModuleType
from typing import Any

_IMMUTABLE_TYPE = 1 << 8  # among the flags of a class

_ours: set[Any] = set()


def is_ours(function: Any) -> bool:
    return function in _ours


def wrap(owner: Any, name: str, around: Callable[[Any], Any]) -> None:
    """Set `owner.name` to `around(original)`, unless that is done already."""
    original = getattr(owner, name)
    if original not in _ours:
        patched = wraps(original)(around(original))
        _ours.add(patched)
        _set(owner, name, patched)


def _set(owner: Any, name: str, value: Any) -> None:
    if not (isinstance(owner, type) and owner.__flags__ & _IMMUTABLE_TYPE):
        setattr(owner, name, value)
        return
    # A class written in C refuses `setattr`. Swapping it for a subclass would miss the objects that exist already, and
    # the modules that have imported it by name. So the dictionary behind its read-only view is changed.
    import ctypes  # slow to import, and only pycurl and uvloop need it

    [attributes] = gc.get_referents(vars(owner))
    attributes[name] = value
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))


def inside(context: Callable[[Any], AbstractContextManager[None]]) -> Callable[[Any], Any]:
    """For `wrap`: the method runs inside `context(self)`."""

    def around(original: Any) -> Any:
        def method(self: Any, *args: Any, **kwargs: Any) -> Any:
            with context(self):
                return original(self, *args, **kwargs)

        return method

    return around


def awaited_inside(context: Callable[[Any], AbstractContextManager[None]]) -> Callable[[Any], Any]:
    """The same for an async method."""

    def around(original: Any) -> Any:
        async def method(self: Any, *args: Any, **kwargs: Any) -> Any:
            with context(self):
                return await original(self, *args, **kwargs)

        return method

    return around


def wrap_in_place(function: Any, around: Callable[[Any], Any]) -> None:
    """Like `wrap`, but it changes the function itself, and so reaches those who have imported it by name already."""
    if function in _ours:
        return
    original = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, function.__closure__)
    original.__kwdefaults__, original.__annotations__ = function.__kwdefaults__, function.__annotations__

    def forward(*args: Any, _llmcassette_target: Any, **kwargs: Any) -> Any:
        return _llmcassette_target(*args, **kwargs)

    function.__code__, function.__kwdefaults__ = forward.__code__, {"_llmcassette_target": around(original)}
    function.__wrapped__ = original  # for `inspect.signature`
    _ours.add(function)


class Patches:
    """Patches by the name of their module. It is an import hook, and so imports none of them itself.

    `apply` tries a patch again if it has failed, as it may for a stub or an unknown version, or if it is `contested`.
    """

    def __init__(
        self,
        patches: Mapping[str, Callable[[ModuleType], None]],
        *,
        contested: Container[str] = (),
        on_failure: Callable[[str, ModuleType, Exception], None] = lambda name, module, error: None,
    ) -> None:
        self._patches, self._contested, self._on_failure = patches, contested, on_failure
        self._pending = set(patches)

    def apply(self) -> None:
        """Patch the modules that are imported by now, and each of the others as soon as it is."""
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        for name in self._pending & sys.modules.keys():
            if getattr(getattr(sys.modules.get(name), "__spec__", None), "_initializing", False):
                __import__(name)  # waits for another thread that is halfway through importing it
            self._patch(name)

    def _patch(self, name: str) -> None:
        if (module := sys.modules.get(name)) is None:
            return
        try:
            self._patches[name](module)
        except Exception as error:
            self._on_failure(name, module, error)
        else:
            if name not in self._contested:
                self._pending.discard(name)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self._patches:
            return None
        # Only the later finders, so that two hooks which each defer to the other cannot loop.
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                if spec.loader:
                    spec.loader = _Loader(spec, partial(self._patch, name))  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    """Stands in for the loader of `spec` until the module is run, and calls `after` then."""

    def __init__(self, spec: ModuleSpec, after: Callable[[], None]) -> None:
        self._spec, self._after = spec, after
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        self._after()
