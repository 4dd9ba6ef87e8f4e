"""YAML to JSON values, straight from the parser's events: several times faster than a loader, and it runs no tags.

Our own files have no tags or aliases. Other recorders' files have both, and there a tag is read as plain data.
"""

import base64
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import yaml
from yaml import MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent, SequenceStartEvent

from llmcassette.files.format.limits import MAX_DEPTH, MAX_FILE_BYTES, MAX_NODES, Damage
from llmcassette.files.format.own_layout import plain_value

_Parser: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)

_MAY_NOT_BE_TEXT = frozenset([*"tfnTFN~-0123456789", ""])
_YAML_1_2_FLOAT = re.compile(r"-?\d+(?:\.\d+)?[eE][-+]?\d+")


def read_yaml(content: bytes) -> Any:
    return _parse_events(content, _build)


def _parse_events(content: bytes, build: Callable[[Iterator[Any]], Any]) -> Any:
    try:
        return build(islice(iter(_Parser(content).get_event, None), MAX_NODES))
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        raise Damage(f"it is not valid YAML ({error.problem})", line=mark.line + 1 if mark else 1) from None
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise Damage(f"it is not UTF-8 text ({error.reason})", line=line) from None


def _build(events: Iterator[Any]) -> Any:
    # One flat loop, since its cost for each node is most of a replay's time.
    documents: list[Any] = []
    node: Any = documents
    in_mapping = False
    key = None
    outer: list[tuple[Any, bool]] = []
    event: Any = None
    for event in events:
        kind = type(event)
        if kind is ScalarEvent:
            value = event.value
            if event.tag:
                raise _tagged(event)
            if in_mapping and key is None:
                if value in node:
                    raise _fault(event, f"the key {value!r} appears twice, as a bad merge leaves it")
                key = value
                continue
            if value[:1] in _MAY_NOT_BE_TEXT and not event.style:
                value = plain_value(value)
            if in_mapping:
                node[key] = value
                key = None
            else:
                node.append(value)
        elif kind is MappingEndEvent or kind is SequenceEndEvent:
            node, in_mapping = outer.pop()
        elif kind is MappingStartEvent or kind is SequenceStartEvent:
            if event.tag:
                raise _tagged(event)
            value = {} if kind is MappingStartEvent else []
            if not in_mapping:
                node.append(value)
            elif key is None:
                raise _fault(event, "a key is not text")
            else:
                node[key] = value
                key = None
            outer.append((node, in_mapping))
            if len(outer) > MAX_DEPTH:
                raise _fault(event, f"it is nested more than {MAX_DEPTH} levels deep")
            node = value
            in_mapping = kind is MappingStartEvent
        elif kind is yaml.AliasEvent:
            raise _fault(
                event, "it uses a YAML alias, which cassettes never do, since aliases can expand without limit"
            )
        elif kind is yaml.DocumentStartEvent and documents:
            raise _fault(event, "it holds more than one YAML document")
        elif kind is yaml.StreamEndEvent:
            return documents[0] if documents else None
    raise _fault(event, f"it has more than {MAX_NODES:,} YAML nodes")


def _fault(event: Any, cause: str) -> Damage:
    return Damage(cause, line=event.start_mark.line + 1)


def _tagged(event: Any) -> Damage:
    tag = event.tag.replace("tag:yaml.org,2002:", "!!")
    return _fault(event, f"it has the YAML tag {tag!r}; a cassette is plain data, and no tag is ever run")


def line_of(content: bytes, path: tuple[str | int, ...]) -> int:
    """The line of the deepest node along `path` in a YAML or JSON document."""
    try:
        node = yaml.compose(content, _Parser)
    except yaml.YAMLError:  # JSON that is not also YAML
        return 1
    line = 0
    for step in path:
        if isinstance(node, yaml.MappingNode):
            entry = next(((key, child) for key, child in node.value if key.value == step), None)
            if entry:  # pydantic also puts the names of union members in a path
                line, node = entry[0].start_mark.line, entry[1]
        elif isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
            node = node.value[step]
            line = node.start_mark.line
    return line + 1


def read_foreign_yaml(content: bytes, *, is_yaml_1_2: bool) -> Any:
    return _parse_events(content, lambda events: _ForeignBuilder(events, is_yaml_1_2).document())


def _upload(tag: str, pickled: Any) -> Any:
    """vcrpy pickles the file or the iterator that a request's body came from. Anything else is given back as it is."""
    match tag.rpartition(":")[2], pickled:
        case "_io.BytesIO", {"state": [bytes(content), *_]}:
            return content
        case "builtins.iter", {"args": [list(chunks)]} | [list(chunks)]:
            return b"".join(chunk if isinstance(chunk, bytes) else str(chunk).encode() for chunk in chunks)
    return pickled


class _ForeignBuilder:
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
                raise _fault(event, "a YAML alias refers to nothing before it")
            value, more_nodes, more_characters, height = self._anchors[event.anchor]
            self._nodes += more_nodes
            self._characters += more_characters
            self._deepest += height
        self._nodes += 1
        if self._nodes > MAX_NODES - 10 or self._characters > MAX_FILE_BYTES:
            raise _fault(event, f"with its YAML aliases written out, it is past the limit of {MAX_NODES:,} nodes")
        if self._deepest > MAX_DEPTH:
            raise _fault(event, f"it is nested more than {MAX_DEPTH} levels deep")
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
                raise _fault(event, "a !!binary value is not base64") from None
        if event.style or event.tag:
            return event.value
        if self._is_yaml_1_2 and _YAML_1_2_FLOAT.fullmatch(event.value):
            return float(event.value)
        return plain_value(event.value)
