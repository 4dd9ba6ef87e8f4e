"""YAML to JSON values, straight from the parser's events: several times faster than a loader, and it runs no tags."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import yaml
from yaml import MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent, SequenceStartEvent

from llmcassette.files.format.limits import MAX_DEPTH, MAX_NODES, Damage
from llmcassette.files.format.own_layout import plain_value

_Parser: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)

_MAY_NOT_BE_TEXT = frozenset([*"tfnTFN~-0123456789", ""])


def read_yaml(content: bytes) -> Any:
    return parse_events(content, _build)


def parse_events(content: bytes, build: Callable[[Iterator[Any]], Any]) -> Any:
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
                    raise fault(event, f"the key {value!r} appears twice, as a bad merge leaves it")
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
                raise fault(event, "a key is not text")
            else:
                node[key] = value
                key = None
            outer.append((node, in_mapping))
            if len(outer) > MAX_DEPTH:
                raise fault(event, f"it is nested more than {MAX_DEPTH} levels deep")
            node = value
            in_mapping = kind is MappingStartEvent
        elif kind is yaml.AliasEvent:
            raise fault(event, "it uses a YAML alias, which cassettes never do, since aliases can expand without limit")
        elif kind is yaml.DocumentStartEvent and documents:
            raise fault(event, "it holds more than one YAML document")
        elif kind is yaml.StreamEndEvent:
            return documents[0] if documents else None
    raise fault(event, f"it has more than {MAX_NODES:,} YAML nodes")


def fault(event: Any, cause: str) -> Damage:
    return Damage(cause, line=event.start_mark.line + 1)


def _tagged(event: Any) -> Damage:
    tag = event.tag.replace("tag:yaml.org,2002:", "!!")
    return fault(event, f"it has the YAML tag {tag!r}; a cassette is plain data, and no tag is ever run")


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
