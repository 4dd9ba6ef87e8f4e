"""JSON values to YAML laid out for a reviewer.

PyYAML's emitter is not used: it escapes a whole prompt for one trailing space or emoji, and is the slower part of a
save. No line written here ends in a space, so whitespace fixers leave the file alone.
"""

import re
from functools import cached_property, lru_cache
from math import inf
from typing import Any

from llmcassette.base.quick_search import quick_search
from llmcassette.files.format.schema import FORMAT_VERSION
from llmcassette.providers.fields import ROLE_FIELD, USAGE_FIELDS

_ONE_LINE_WIDTH = 110
_USAGE_WIDTH = 500  # token counts change together, so they share a line
_ESCAPED = r"\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ufeff\ufffe\uffff"
_needs_quotes = quick_search(rf"[{_ESCAPED}]|[^\S\n]\n")  # a block can show neither these nor a space at a line's end
_has_control = quick_search(r"[\x00-\x1f\x7f]")
_TO_ESCAPE = re.compile(f'[{_ESCAPED}"\\\\\t\n]')
_SHORT_ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\\t", '"': '\\"', "\\": "\\\\"}
_USAGE = tuple(USAGE_FIELDS)  # a list's item is looked up too, and a set would need its hash
_KEYWORDS = frozenset(["true", "false", "null", "yes", "no", "on", "off", "y", "n"])
_LINES = re.compile(r"[^\n]*\n|[^\n]+")


class _OneLine(dict[str, Any]):
    """A mapping that is written on one line, however long."""


class CallToWrite(dict[str, Any]):
    """A packed call. It is laid out once, however often its recording is saved."""

    @cached_property
    def text(self) -> str:
        lines: list[str] = []
        call = self | {"meta": _OneLine(self["meta"])} if type(self.get("meta")) is dict else self
        _write_block(call, "      - ", "        ", lines)
        return "\n".join(lines)


def write_test(test: str, stored: Any) -> bytes:
    """One test's part of a file."""
    calls = stored.get("calls") if isinstance(stored, dict) else None
    if isinstance(calls, list):
        stored = {**stored, "calls": [CallToWrite(call) if call and type(call) is dict else call for call in calls]}
    lines: list[str] = []
    _write_block({test: stored}, "  ", "  ", lines)
    lines.append("")
    return "\n".join(lines).encode()


def write_file(tests: list[bytes]) -> bytes:
    """From what `write_test` gave."""
    head = f"llmcassette: {FORMAT_VERSION}\ntests:{'' if tests else ' {}'}\n".encode()
    return b"".join([head, *tests, b"end: true\n"])


def _write_block(node: Any, first_indent: str, indent: str, lines: list[str]) -> None:
    """Write a dict or list. Its first line starts with `first_indent`, which may hold the dash of an outer list."""
    inner = indent + "  "
    is_list = type(node) is list
    for item in node:
        value = item if is_list else node[item]
        head = first_indent + ("-" if is_list else _key(item))
        first_indent = indent
        kind = type(value)
        if kind is str:
            text = _short_text(value) if len(value) < 60 and "\n" not in value else _text(value, inner)
            lines.append(f"{head} {text}")
        elif kind is CallToWrite:
            lines.append(value.text)
        elif kind is not dict and kind is not list and kind is not _OneLine:
            lines.append(f"{head} {_constant(value)}")
        elif flow := _flow(value, inf if kind is _OneLine else _USAGE_WIDTH if item in _USAGE else _ONE_LINE_WIDTH):
            lines.append(f"{head} {flow}")
        elif is_list:
            _write_block(value, head + " ", inner, lines)
        else:
            lines.append(head)
            _write_block(value, inner, inner, lines)


def _flow(value: Any, width: float) -> str | None:
    """A dict or list as one line of JSON, or None if it reads better as a block, as turns and stream text do."""
    is_list = type(value) is list
    if len(value) > 24 if is_list else ROLE_FIELD in value or "cuts" in value:
        return None
    parts = []
    for item in value:
        child = item if is_list else value[item]
        kind = type(child)
        part: str | None
        if kind is str:
            if len(child) > width or (width <= _USAGE_WIDTH and ('"' in child or "\n" in child or "\\" in child)):
                return None
            part = _flow_text(child)
        elif kind is int:
            part = repr(child)
        elif kind is CallToWrite:
            return None
        elif kind is not dict and kind is not list:
            part = _constant(child)
        elif (part := _flow(child, width)) is None:
            return None
        if not is_list:
            part = f"{_flow_text(item)}: {part}"
        width -= len(part) + 2
        if width < 0:
            return None
        parts.append(part)
    return f"[{', '.join(parts)}]" if is_list else f"{{{', '.join(parts)}}}"


def _constant(value: Any) -> str:
    if value is None:
        return "null"
    if type(value) is bool:
        return "true" if value else "false"
    text = repr(value)
    return text.replace("e", ".0e") if "e" in text and "." not in text else text  # YAML 1.1 needs the point


@lru_cache(maxsize=4096)
def _key(text: str) -> str:
    return (_quoted(text) if "\n" in text else _text(text, "")) + ":"


@lru_cache(maxsize=4096)
def _short_text(text: str) -> str:
    return _text(text, "")


@lru_cache(maxsize=4096)
def _flow_text(text: str) -> str:
    is_plain = text.isprintable() and '"' not in text and "\\" not in text
    return f'"{text if is_plain else _escape(text)}"'


def _text(text: str, indent: str) -> str:
    if "\n" in text:
        return _multiline(text, indent)
    is_plain = (
        (text[:1].isalpha() or text[:1] in ("$", "/", "_"))
        and text[-1] not in " :"
        and ": " not in text
        and " #" not in text
        and _is_printable(text)
        and (len(text) > 5 or text.lower() not in _KEYWORDS)
    )
    return text if is_plain else _quoted(text)


def _quoted(text: str) -> str:
    if _is_printable(text):
        if '"' not in text and "\\" not in text:
            return f'"{text}"'
        return "'" + text.replace("'", "''") + "'"
    return f'"{_escape(text)}"'


def _is_printable(text: str) -> bool:
    return not _has_control(text) if len(text) > 200 and text.isascii() else text.isprintable()


def _escape(text: str) -> str:
    return _TO_ESCAPE.sub(lambda found: _SHORT_ESCAPES.get(found[0]) or f"\\u{ord(found[0]):04x}", text)


def _multiline(text: str, indent: str) -> str:
    body = text.removesuffix("\n")
    if body and not (body[0].isspace() or body[-1].isspace() or _needs_quotes(body)):
        block = "\n".join([indent + line if line else "" for line in body.split("\n")])
        return f"|{'' if len(body) < len(text) else '-'}\n{block}"
    # Quoted, but still one line of the file for each line of the text. A backslash keeps a line's leading space.
    first, *rest = (_escape(line) for line in _LINES.findall(text))
    if text.isspace():
        return f'"{first}{"".join(rest)}"'
    return '"' + f"\\\n{indent}".join([first, *("\\" + line if line[0] == " " else line for line in rest)]) + '"'
