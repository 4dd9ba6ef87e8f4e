"""A short cut for files that are laid out as `yaml_writer` leaves them, which is nearly all of them.

Even libyaml's bare event stream costs a third of a replay. This reads the writer's small subset of YAML line by line,
with any comments, CRLF or BOM. It gives up at anything else, such as other indentation or damage. PyYAML then reads
the file, and it alone reports errors.
"""

import re
from codecs import BOM_UTF8
from functools import lru_cache
from typing import Any

from pydantic_core import from_json, to_json

from llmcassette.files.format.limits import MAX_DEPTH

# Only what YAML 1.1 and 1.2 agree on is not text, so `no`, `1e3` and dates stay text whoever dropped their quotes.
_WORDS = {
    spelling: value
    for word, value in {"true": True, "false": False, "null": None, "~": None, "": None}.items()
    for spelling in (word, word.title(), word.upper())
}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,4000})(\.[0-9]+(?:[eE][-+][0-9]+)?)?")
_PLAIN_ASCII = bytes([9, 10, *range(32, 127)])
_SPECIAL_IN_YAML = re.compile("[\x00-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_QUOTED_KEY = re.compile(r"""("(?:[^"\\]|\\.)*+"|'(?:[^']|'')*+'):(?: |$)""")
_CANNOT_START_PLAIN = frozenset("?:,[]{}#&*!|>'\"%@` ")
_LONGEST_KEY = 1000
_LONGEST_CACHED_LINE = 200
_DEEPEST = MAX_DEPTH - 2  # nearer the limit than this, the full reader decides

# What a line's value may be, besides a finished scalar.
_BLOCK, _LITERAL, _OPEN_QUOTE = range(1, 4)

_Head = tuple[int, int, str | None]


class _UnusualLayout(ValueError):
    pass


def read_own_layout(content: bytes) -> tuple[dict[str, Any], bool]:
    """The data, and whether the file has comments. Raises ValueError if it needs a full YAML parser.

    Equal lines share their value, so never change it.
    """
    content = content.removeprefix(BOM_UTF8)
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n")
    unusual = content.translate(None, _PLAIN_ASCII)
    _require(content.endswith(b"\n") and not _SPECIAL_IN_YAML.search(unusual.decode()))
    lines = content.decode().removeprefix("---\n").split("\n")
    has_comments = False
    root: dict[str, Any] = {}
    stack: list[Any] = [root]  # the open collection at each level of indentation
    node: Any = root  # the last of them
    unopened = None  # the key whose collection starts on this line
    at, end, open_level = 0, len(lines) - 1, 0
    while at < end:
        line = lines[at]
        at += 1
        try:
            level, dashes, key, form, value = _known_line(line) if len(line) <= _LONGEST_CACHED_LINE else _line(line)
        except ValueError:  # as at any comment or empty line
            has_comments |= "#" in line
            if not line or line.lstrip(" ").startswith("#"):
                continue
            level, dashes, key, form, value = _line(line[: line.index(" #")].rstrip(" "))
            _require(form != _OPEN_QUOTE)
        if unopened is not None:
            if level != open_level + 1:
                raise _UnusualLayout
            node = stack[-1][unopened] = [] if dashes else {}
            stack.append(node)
            unopened = None
        elif level < open_level:
            del stack[level + 1 :]
            node = stack[level]
        elif level > open_level:
            raise _UnusualLayout
        open_level = level
        if (type(node) is list) != (dashes > 0):
            raise _UnusualLayout
        if dashes:
            for dash in range(dashes - (key is None)):
                node.append([] if dash < dashes - 1 else {})
                node = node[-1]
                stack.append(node)
                open_level += 1
        if form == _BLOCK:
            unopened = key
        elif form:
            read = _literal if form == _LITERAL else _quoted_lines
            value, at = read(value, lines, at, "  " * len(stack))
        if key is None:
            node.append(value)
        elif key in node:
            raise _UnusualLayout
        else:
            node[key] = value
    if unopened is not None or not root:
        raise _UnusualLayout
    return root, has_comments


def plain_value(text: str) -> Any:
    """What an unquoted scalar stands for, in this reader and in the full ones."""
    if text in _WORDS:
        return _WORDS[text]
    number = _NUMBER.fullmatch(text)
    return text if not number else float(text) if number[1] else int(text)


def _line(line: str) -> tuple[int, int, str | None, int, Any]:
    """The level of indentation, the number of list dashes, the key, and the value's form and text."""
    # Far fewer lines differ before their value than in it.
    start, _, rest = line.partition(": ")
    head = _known_head(start) if rest and len(start) < _LONGEST_CACHED_LINE else None
    if head is None:
        head, rest = _head(line)
    if not rest:
        return *head, _BLOCK, None
    first = rest[0]
    if first in "[{":
        if head[0] + head[1] + rest.count("{") + rest.count("[") >= _DEEPEST or "\t" in rest:
            raise _UnusualLayout
        return *head, 0, _one_line_json(rest)
    if first == "|":
        _require(rest in ("|", "|-"))
        return *head, _LITERAL, rest
    if first not in "\"'":
        return *head, 0, plain_value(_plain(rest))
    if first == '"' and rest.endswith("\\n\\"):
        return *head, _OPEN_QUOTE, rest
    return *head, 0, _quoted(rest)


def _head(line: str) -> tuple[_Head, str]:
    """What comes before the value, and the value's text."""
    rest = line.lstrip(" ")
    level, odd = divmod(len(line) - len(rest), 2)
    dashes = 0
    while rest.startswith("- ") and dashes < MAX_DEPTH:
        rest, dashes = rest[2:], dashes + 1
    if odd or not rest or level + dashes >= _DEEPEST:
        raise _UnusualLayout
    key = None
    if rest[0] in "\"'":
        if quoted := _QUOTED_KEY.match(rest):
            key, rest = _quoted(quoted[1]), rest[quoted.end() :]
            _require(quoted.end() < _LONGEST_KEY)
    elif rest[0] not in "[{|":
        name, separator, after = rest.partition(": ")
        if separator or rest[-1] == ":":
            key, rest = _plain(name if separator else rest[:-1]), after
            _require(len(key) < _LONGEST_KEY)
    _require(key is not None or dashes > 0)
    return (level, dashes, key), rest


@lru_cache(maxsize=4096)
def _known_head(start: str) -> _Head | None:
    """`start` is all of a line before its first colon and space. None unless it ends with a plain key."""
    return _head(start + ": ")[0] if _CANNOT_START_PLAIN.isdisjoint(start.lstrip(" -")[:1]) else None


_known_line = lru_cache(maxsize=4096)(_line)


def _one_line_json(text: str) -> Any:
    value = from_json(text, allow_inf_nan=False)
    # This parser keeps only the last of two equal keys. Then what it read has fewer keys than the text.
    _require('" :' not in text and to_json(value).count(b'":') == text.count('":'))
    return value


def _require(condition: bool) -> None:
    if not condition:
        raise _UnusualLayout


def _plain(text: str) -> str:
    if (
        not text
        or text[0] in _CANNOT_START_PLAIN
        or (text[0] in "-." and not text[1:2].isdigit())
        or text[-1] in " :"
        or ": " in text
        or " #" in text
        or "\t" in text
    ):
        raise _UnusualLayout
    return text


def _quoted(text: str) -> str:
    if len(text) < 2 or text[-1] != text[0]:
        raise _UnusualLayout
    inside = text[1:-1]
    if text[0] == '"':
        return str(from_json(text)) if "\\" in inside or '"' in inside else inside
    _require("'" not in inside.replace("''", ""))
    return inside.replace("''", "'")


def _literal(header: str, lines: list[str], start: int, indent: str) -> tuple[str, int]:
    width = len(indent)
    _require(lines[start].startswith(indent) and lines[start][width : width + 1] not in ("", " ", "\t"))
    end, last = start, len(lines) - 1
    while end < last and (lines[end].startswith(indent) or not lines[end]):
        end += 1
    while not lines[end - 1]:
        end -= 1
    _require(len(lines[end - 1]) > width)
    text = "\n".join([line[width:] for line in lines[start:end]])
    return text + "\n" if header == "|" else text, end


def _quoted_lines(first: str, lines: list[str], at: int, indent: str) -> tuple[str, int]:
    pieces = [first]
    while pieces[-1].endswith("\\n\\"):
        line = lines[at][len(indent) :]
        _require(lines[at].startswith(indent) and line[:1] not in ("", " ", "\t"))
        pieces[-1] = pieces[-1][:-1]
        pieces.append(line[1:] if line.startswith("\\ ") else line)
        at += 1
    return _quoted("".join(pieces)), at
