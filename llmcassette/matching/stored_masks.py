"""Masks that are stored with a recording. Each hides one value at one place, and all the rest still counts."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from llmcassette.base.exchange import StoredMask
from llmcassette.base.paths import JsonPath, parse_path
from llmcassette.matching.canonical import Canonical
from llmcassette.matching.volatile import NAMED, matches_of
from llmcassette.redaction.stream_text import splice

WHOLE_VALUE = "value"


def as_tree(form: Canonical) -> dict[str, Any]:
    """What a stored mask's path starts from: `body.messages[0].content`, or `url`."""
    return {**form.target, "body": form.body}


def from_tree(tree: dict[str, Any], like: Canonical) -> Canonical:
    return replace(like, target={name: one for name, one in tree.items() if name != "body"}, body=tree["body"])


def apply_masks(form: Canonical, masks: Sequence[StoredMask]) -> Canonical:
    tree = as_tree(form)
    for mask in masks:
        tree = changed_at(tree, parse_path(mask["path"]), partial(masked, mask))
    return from_tree(tree, form)


def masked(mask: StoredMask, value: Any) -> Any:
    if mask["mask"] == WHOLE_VALUE:
        return f"<{type(value).__name__}>"
    if not isinstance(value, str):
        return value
    after, name = mask["after"], mask["mask"]
    if name in NAMED:
        spans = [span for span in NAMED[name](value) if value.endswith(after, 0, span[0]) and (after or not span[0])]
    else:
        start = f"(?<={re.escape(after)})" if after else r"\A"
        spans = list(matches_of(re.compile(start + name.removeprefix("re:")), "<masked>")(value))
    return splice(value, spans)


def changed_at(node: Any, path: JsonPath, change: Callable[[Any], Any]) -> Any:
    if not path:
        return change(node)
    step = path[0]
    if isinstance(node, dict) and step in node:
        return {**node, step: changed_at(node[step], path[1:], change)}
    if isinstance(node, list) and isinstance(step, int) and step < len(node):
        return [*node[:step], changed_at(node[step], path[1:], change), *node[step + 1 :]]
    return node


def validate_masks(masks: list[StoredMask]) -> None:
    for mask in masks:
        parse_path(mask["path"])
        try:
            masked(mask, "")
        except re.error as error:
            raise ValueError(f"the mask {mask['mask']!r} is not a regular expression: {error}") from None
