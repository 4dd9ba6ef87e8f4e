"""Other recorders' YAML, which has binary scalars, Python tags and aliases. Tags are read as plain data, never run."""

import base64
import re
from collections.abc import Iterator
from typing import Any

import yaml

from llmcassette.files.format.limits import MAX_DEPTH, MAX_FILE_BYTES, MAX_NODES
from llmcassette.files.format.own_layout import plain_value
from llmcassette.files.format.yaml_reader import fault, parse_events

_YAML_1_2_FLOAT = re.compile(r"-?\d+(?:\.\d+)?[eE][-+]?\d+")


def read_foreign_yaml(content: bytes, *, is_yaml_1_2: bool) -> Any:
    return parse_events(content, lambda events: _Builder(events, is_yaml_1_2).document())


def _upload(tag: str, pickled: Any) -> Any:
    """vcrpy pickles the file or the iterator that a request's body came from. Anything else is given back as it is."""
    match tag.rpartition(":")[2], pickled:
        case "_io.BytesIO", {"state": [bytes(content), *_]}:
            return content
        case "builtins.iter", {"args": [list(chunks)]} | [list(chunks)]:
            return b"".join(chunk if isinstance(chunk, bytes) else str(chunk).encode() for chunk in chunks)
    return pickled


class _Builder:
    def __init__(self, events: Iterator[Any], is_yaml_1_2: bool) -> None:
        self._events = events
        self._is_yaml_1_2 = is_yaml_1_2
        self._anchors: dict[str, tuple[Any, int, int, int]] = {}
        # As if every alias were written out.
        self._nodes = self._characters = self._deepest = 0

    def document(self) -> Any:
        start = next((event for event in self._events if isinstance(event, yaml.NodeEvent)), None)
        return start and self._value(start, 0)

    def _value(self, event: Any, depth: int) -> Any:
        nodes, characters, deepest = self._nodes, self._characters, self._deepest
        self._deepest = depth
        is_alias = isinstance(event, yaml.AliasEvent)
        if is_alias:
            if event.anchor not in self._anchors:
                raise fault(event, "a YAML alias refers to nothing before it")
            value, more_nodes, more_characters, height = self._anchors[event.anchor]
            self._nodes += more_nodes
            self._characters += more_characters
            self._deepest += height
        self._nodes += 1
        if self._nodes > MAX_NODES - 10 or self._characters > MAX_FILE_BYTES:
            raise fault(event, f"with its YAML aliases written out, it is past the limit of {MAX_NODES:,} nodes")
        if self._deepest > MAX_DEPTH:
            raise fault(event, f"it is nested more than {MAX_DEPTH} levels deep")
        if not is_alias:
            value = self._scalar(event) if isinstance(event, yaml.ScalarEvent) else self._collection(event, depth)
            if event.anchor:
                self._anchors[event.anchor] = (
                    value,
                    self._nodes - nodes,
                    self._characters - characters,
                    self._deepest - depth,
                )
        self._deepest = max(self._deepest, deepest)
        return value

    def _collection(self, start: Any, depth: int) -> Any:
        is_mapping = isinstance(start, yaml.MappingStartEvent)
        items: list[Any] = []
        for event in self._events:
            if isinstance(event, yaml.CollectionEndEvent):
                break
            is_key = is_mapping and len(items) % 2 == 0
            value = self._value(event, depth + 1)
            items.append(getattr(event, "value", str(value)) if is_key else value)
        collection = dict(zip(items[::2], items[1::2], strict=False)) if is_mapping else items
        return _upload(start.tag, collection) if start.tag else collection

    def _scalar(self, event: Any) -> Any:
        self._characters += len(event.value)
        if event.tag and event.tag.endswith((":binary", "/bytes")):
            try:
                return base64.b64decode(event.value)
            except ValueError:
                raise fault(event, "a !!binary value is not base64") from None
        if event.style or event.tag:
            return event.value
        if self._is_yaml_1_2 and _YAML_1_2_FLOAT.fullmatch(event.value):
            return float(event.value)
        return plain_value(event.value)
