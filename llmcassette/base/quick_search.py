"""Asking whether a text matches a pattern at all, with the linear-time engine that pydantic already brings.

The search for secrets asks this of every string. With `re` instead, recording real traffic takes 2.2 times the
instructions, and recording the benchmark's agent 1.5 times.
"""

from collections.abc import Callable

from pydantic_core import SchemaValidator, core_schema


def quick_search(pattern: str) -> Callable[[str], bool]:
    """`pattern` is for the Rust engine inside pydantic, which has no look-around. A lone surrogate reads as `?`."""
    matches = SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")).isinstance_python
    return lambda text: matches(text if text.isascii() else text.encode("utf-8", "replace"))
