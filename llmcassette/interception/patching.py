"""Replacing a library's function with one that calls it."""

from collections.abc import Callable
from functools import wraps
from typing import Any

_ours: set[Any] = set()


def is_ours(function: Any) -> bool:
    return function in _ours


def wrap(owner: Any, name: str, around: Callable[[Any], Any]) -> None:
    """Set `owner.name` to `around(original)`, unless that is done already."""
    original = getattr(owner, name)
    if original not in _ours:
        patched = wraps(original)(around(original))
        _ours.add(patched)
        setattr(owner, name, patched)
