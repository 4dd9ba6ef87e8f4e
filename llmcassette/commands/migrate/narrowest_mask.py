"""Works out the narrowest stored masks under which two runs of a test make the same request."""

import re
from collections.abc import Iterator
from itertools import takewhile
from os.path import commonprefix
from pathlib import Path
from typing import Any

from llmcassette.base.clock import real_time
from llmcassette.base.exchange import StoredMask
from llmcassette.base.options import DEFAULT_OPTIONS
from llmcassette.base.paths import format_path, leaves
from llmcassette.guards.guards import Guards
from llmcassette.matching.canonical import Canonical, key_of
from llmcassette.matching.masks import NAMED, WHOLE_VALUE, apply_masks, as_tree, masked
from llmcassette.providers.fields import KIND_FIELDS

_TOKEN = re.compile(r"[^\W_]+|.", re.DOTALL)
_CONTEXT = 6  # tokens, where a space is one
_MOST_MASKS = 20  # a request that needs more is another request
_NEVER_MASKED = KIND_FIELDS | {"operation", "method"}


def masks_between(one: Canonical, other: Canonical) -> list[StoredMask] | None:
    """None if they differ in more than values, as when the items of a set come in another order."""
    ours, theirs = dict(leaves(as_tree(one))), dict(leaves(as_tree(other)))
    differing = [path for path in ours if ours[path] != theirs.get(path)]
    is_reordered = sorted(repr(ours[path]) for path in differing) == sorted(
        repr(theirs.get(path)) for path in differing
    )
    if (
        ours.keys() != theirs.keys()
        or (differing and is_reordered)
        or any(path[-1] in _NEVER_MASKED for path in differing)
    ):
        return None
    masks = [mask for path in differing for mask in _masks_at(format_path(path), ours[path], theirs[path])]
    fits = len(masks) <= _MOST_MASKS and key_of(apply_masks(one, masks)) == key_of(apply_masks(other, masks))
    return masks if fits else None


def _masks_at(path: str, one: Any, other: Any) -> Iterator[StoredMask]:
    if not isinstance(one, str) or not isinstance(other, str):
        yield StoredMask(path=path, mask=WHOLE_VALUE, after="")
        return
    for _ in range(_MOST_MASKS):
        if one == other or sorted(_TOKEN.findall(one)) == sorted(_TOKEN.findall(other)):
            return
        name, start = _first_difference(one, other)
        yield (mask := StoredMask(path=path, mask=name, after=_context(one[:start])))
        one, other = masked(mask, one), masked(mask, other)


def _first_difference(one: str, other: str) -> tuple[str, int]:
    """A mask for the value in which two texts first differ, and where that value starts."""
    at = len(commonprefix([one, other]))
    for name, spans in NAMED.items():
        around = [[start for start, end, _ in spans(text) if start <= at <= end] for text in (one, other)]
        if around[0] and around[0][:1] == around[1][:1]:
            return name, around[0][0]
    tokens = [_TOKEN.findall(text) for text in (one, other)]
    same = len(commonprefix(tokens))
    start, words = len("".join(tokens[0][:same])), [rest[same] for rest in tokens if rest[same:]]
    if len(tokens[0]) == len(tokens[1]):
        if "".join(words).isdigit():
            return r"re:\d+", start
        if len(words[0]) == len(words[1]) >= 6 and re.fullmatch("[0-9a-f]+", "".join(words)):
            return rf"re:[0-9a-f]{{{len(words[0])}}}", start
        if all(word.isalnum() for word in words) and tokens[0][same + 1 : same + 3] == tokens[1][same + 1 : same + 3]:
            return rf"re:[^\W_]+(?={_ending(tokens[0][same + 1 : same + 3])})", start
    ending = commonprefix([rest[same:][::-1] for rest in tokens])[::-1]
    return rf"re:(?s:.*?)(?={_ending(ending[:_CONTEXT])})", start


def _ending(tokens: Any) -> str:
    return re.escape("".join(tokens)) or r"\Z"


def _context(text: str) -> str:
    """The last few words before a value. Digits end them, since those may belong to another value that varies."""
    tokens = _TOKEN.findall(text[-200:])[::-1][:_CONTEXT]
    words = list(takewhile(lambda token: not re.search(r"\d", token), tokens)) or tokens[:1]
    return "".join(reversed(words))


def folder_masks(form: Canonical, root: Path) -> list[StoredMask]:
    """For the project's own path. It is the same in two runs, but would not be in CI."""
    masks: list[StoredMask] = []
    if len(root.parts) <= 2:  # a name such as `/app` is as likely to mean something else
        return masks
    folder = re.compile(rf"(?<![\w.]){re.escape(str(root))}(?![\w-])")
    for path, leaf in leaves(as_tree(form)):
        while isinstance(leaf, str) and len(masks) < _MOST_MASKS and (found := folder.search(leaf)):
            ending = _ending(_TOKEN.findall(leaf[found.end() :][:200])[:2])
            pattern = rf"re:(?:/|[A-Za-z]:).*?(?={ending})"
            masks.append(StoredMask(path=format_path(path), mask=pattern, after=_context(leaf[: found.start()])))
            leaf = masked(masks[-1], leaf)
    return masks


def clock_masks(form: Canonical, old: Canonical) -> list[StoredMask]:
    """For readings of today's clock. A date is the same in two runs, but would not be tomorrow."""
    masks: list[StoredMask] = []
    recorded = repr(as_tree(old))
    guards = Guards(DEFAULT_OPTIONS, lambda: [recorded])  # a date that the old request has too is a fixed one
    while len(masks) < _MOST_MASKS and (leak := guards.timestamp_leak(form, real_time())):
        for path, leaf in leaves(as_tree(form)):
            if isinstance(leaf, str) and leak.value in leaf:
                after = _context(leaf[: leaf.index(leak.value)])
                masks.append(StoredMask(path=format_path(path), mask="timestamp", after=after))
            elif repr(leaf) == leak.value:
                masks.append(StoredMask(path=format_path(path), mask=WHOLE_VALUE, after=""))
        if (hidden := apply_masks(form, masks)) == form:  # it is where no mask reaches, as in a field's name
            break
        form = hidden
    return masks
