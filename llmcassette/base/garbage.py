"""Pausing the garbage collector."""

import gc
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def without_collecting(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """For work that makes many objects and no cycles. The collector would search them again and again as they grow."""

    @wraps(function)
    def paused(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        if not gc.isenabled():  # the application's choice, or another thread's pause
            return function(*args, **kwargs)
        gc.disable()
        try:
            return function(*args, **kwargs)
        finally:
            gc.enable()

    return paused
