"""Replacing a library's function with one that calls it."""

import gc
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import wraps
from types import FunctionType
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
