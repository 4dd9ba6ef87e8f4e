"""The order of a JSON Schema's `properties`. A model writes its fields in that order, so it is part of the key."""

from collections.abc import Iterator
from typing import Any

from llmcassette.base.paths import JsonPath


def property_orders(node: Any, path: JsonPath = ()) -> Iterator[tuple[JsonPath, list[str]]]:
    """The names in each `properties` of a body. They come in one order, however the rest of the body is ordered."""
    if isinstance(node, dict):
        properties = node.get("properties")
        if type(properties) is dict and len(properties) > 1 and all(map(_is_schema, properties.values())):
            yield (*path, "properties"), list(properties)
        steps: Any = sorted(node)
    else:
        steps = range(len(node)) if type(node) is list else ()
    for step in steps:
        if type(node[step]) in (dict, list):
            yield from property_orders(node[step], (*path, step))


def _is_schema(value: Any) -> bool:
    return type(value) in (dict, bool)


def has_sorted_keys(node: Any) -> bool:
    """Whether every object in a body is in alphabetical order, as some recorders store them."""
    if isinstance(node, dict):
        return list(node) == sorted(node) and all(map(has_sorted_keys, node.values()))
    return type(node) is not list or all(map(has_sorted_keys, node))
