"""The comments that people write in a cassette. Each is tied to a value, so that it finds its place in a new layout."""

import io
import json
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import yaml

from llmcassette.base.ids import RecordingId
from llmcassette.base.paths import JsonPath
from llmcassette.providers.json_lookup import value_at

_Parser: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_COMMENT = re.compile(r"#.*")


class Comment(NamedTuple):
    at: JsonPath  # the key or list item that it is about
    text: str


class _Spot(NamedTuple):
    at: JsonPath
    line_start: int
    column: int
    start: int
    end: int


def comments_in(content: bytes) -> list[Comment]:
    text = io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content)).read()  # with any line ending as \n
    spots = list(_spots(text))
    line_starts = [spot.line_start for spot in spots]
    comments = []
    for before, after in zip([None, *spots], [*spots, None], strict=True):
        # A `#` that is not inside a scalar starts a comment.
        for found in _COMMENT.finditer(text, before.end if before else 0, after.start if after else len(text)):
            column = found.start() - text.rfind("\n", 0, found.start()) - 1
            ends_a_line = bool(text[found.start() - column : found.start()].strip())
            ends_a_test = after is None or (len(after.at) <= 2 and column > after.column)
            if before and (ends_a_line or ends_a_test):
                about = spots[bisect_left(line_starts, before.line_start)]
            else:
                about = after or spots[0]
            comments.append(Comment(about.at, found[0].rstrip()))
    return comments


def still_standing(comments: Iterable[Comment], before: dict[str, Any], after: dict[str, Any]) -> Iterator[Comment]:
    """Each at its new place. A comment goes only with the call, or else the recording, that it stands in."""
    for comment in comments:
        subject = _subject(comment.at, before)
        for at in _places_for(comment.at, before, after):
            if _subject(at, after) == subject or _is_carried(comment.at, before, at, after):
                yield comment._replace(at=at)
                break


def _places_for(at: JsonPath, before: dict[str, Any], after: dict[str, Any]) -> list[JsonPath]:
    """A merge or a prune may make a recording another variant of its test. The very same one comes first."""
    if len(at) < 2:
        return [at]
    test = str(at[1])
    block = str(RecordingId.parse(test).first_variant)
    variants = [one for one in after if one.startswith(block) and str(RecordingId.parse(one).first_variant) == block]
    if not variants and (when := _when_recorded(at[:2], before)):  # `carry` gives a renamed test's recording a new id
        variants = [one for one in after if one not in before and _when_recorded((at[0], one), after) == when]
    return [(at[0], one, *at[2:]) for one in sorted(variants, key=lambda one: after[one] != before[test])]


def _subject(at: JsonPath, tests: dict[str, Any]) -> object:
    """What a comment at `at` speaks of, leaving out dates and labels."""
    if len(at) <= 2:
        return None
    if (calls := _calls_at(at, tests)) is None:  # a damaged test, which is written back as it was
        return tests[str(at[1])]
    return [(call.get("request"), call.get("response")) if isinstance(call, dict) else call for call in calls]


def _is_carried(was: JsonPath, before: dict[str, Any], now: JsonPath, after: dict[str, Any]) -> bool:
    """Whether these are the very same answers, of which `carry` has marked one as stale, or as no longer so."""
    calls = [*(_calls_at(was, before) or ()), *(_calls_at(now, after) or ())]
    when = _when_recorded(was, before)
    return bool(when) and when == _when_recorded(now, after) and any(value_at(call, "stale") for call in calls)


def _when_recorded(at: JsonPath, tests: dict[str, Any]) -> list[Any]:
    metas = [value_at(call, "meta") for call in _calls_at(at, tests) or ()]
    return [(value_at(meta, "recorded"), value_at(meta, "elapsed")) for meta in metas if value_at(meta, "recorded")]


def _calls_at(at: JsonPath, tests: dict[str, Any]) -> list[Any] | None:
    """The one call that `at` lies in, or else all those of its test."""
    if not isinstance(calls := value_at(tests[str(at[1])], "calls"), list):
        return None
    return calls[index : index + 1] if at[2:3] == ("calls",) and at[3:] and isinstance(index := at[3], int) else calls


def with_comments(content: bytes, comments: Iterable[Comment]) -> bytes:
    """`content`, as the writer laid it out, with each comment above the line that it is about."""
    text = content.decode()
    line_of: dict[JsonPath, int] = {}
    for spot in _spots(text):
        for length in range(len(spot.at) + 1):
            line_of.setdefault(spot.at[:length], spot.line_start)
    above: dict[int, list[str]] = defaultdict(list)
    for at, comment in comments:
        while at not in line_of:
            at = at[:-1]
        above[line_of[at]].append(comment)
    pieces, done = [], 0
    for start in sorted(above):
        line = text[start : text.index("\n", start)]
        indent = line.removesuffix(line.lstrip(" "))
        pieces += [text[done:start], *(f"{indent}{comment}\n" for comment in above[start])]
        done = start
    return "".join([*pieces, text[done:]]).encode()


def _spots(text: str) -> Iterator[_Spot]:
    """Where each key and each scalar stands, in the order of the file."""

    def below(node: Any, at: JsonPath) -> Iterator[_Spot]:
        if isinstance(node, yaml.MappingNode):
            for key, child in node.value:
                yield from below(key, (*at, key.value))
                yield from below(child, (*at, key.value))
        elif isinstance(node, yaml.SequenceNode):
            for index, child in enumerate(node.value):
                yield from below(child, (*at, index))
        else:
            start, column = node.start_mark.index, node.start_mark.column
            if node.style in ("|", ">"):  # a comment may follow the sign that opens a block of text
                yield _Spot(at, start - column, column, start, start + 1)
                yield _Spot(at, start - column, column, text.index("\n", start), node.end_mark.index)
            else:
                yield _Spot(at, start - column, column, start, node.end_mark.index)

    return below(yaml.compose(text, _Parser), ())
