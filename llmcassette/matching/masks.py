"""Leaving parts of a request out of its key.

Three things are left out: what `ignore` and `mask` declare, the one value that a mask stored with a recording names,
and what an older recorder did not keep.
"""

import re
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from llmcassette.base.clock import real_time
from llmcassette.base.exchange import KEY_VERSION, Exchange, Request, StoredMask
from llmcassette.base.options import Options
from llmcassette.base.paths import ANY, JsonPath, changed_at, leaves, parse_path
from llmcassette.base.spans import Span, splice
from llmcassette.matching.canonical import Canonical, canonical, key_of
from llmcassette.matching.dates import epoch_seconds, find_readings
from llmcassette.providers import as_model_call
from llmcassette.providers.fields import API_HEADERS, OPERATION_HEADERS, SEALED_FIELDS
from llmcassette.redaction.secrets import is_base64

_UUID = re.compile(
    r"(?<![0-9a-f])(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{12}4[0-9a-f]{3}[89ab][0-9a-f]{15})(?![0-9a-f])",
    re.IGNORECASE,
)

_EARLIEST_EPOCH = 1_420_070_400  # 2015
_SLASH = r"(?:/|\\+)"
_TEMP_ROOTS = [
    r"(?:/private)?/var/folders/[^/\s]+/[^/\s]+/T",
    r"(?:/private)?(?:/var)?/tmp",
    r"/home/runner/work/_temp",
    rf"[A-Za-z]:{_SLASH}(?:Users{_SLASH}[^\\/\n]+{_SLASH}AppData{_SLASH}Local{_SLASH}Temp|Windows{_SLASH}Temp|a{_SLASH}_temp|Temp)",
]
# pytest's numbered folders, and the random ones of `tempfile`.
_PYTEST_FOLDERS = rf"{_SLASH}pytest-of-[^\\/\n]+{_SLASH}pytest-\d+(?:{_SLASH}popen-gw\d+)?(?:{_SLASH}\w*\d(?![\w.]\w))?"
_RANDOM_FOLDER = rf"{_SLASH}tmp[a-z0-9_]{{8}}(?![a-z0-9_])"

_SpanFinder = Callable[[str], Iterator[Span]]


WHOLE_VALUE = "value"  # a stored mask for all that is at its path
# What the named masks leave in a value's place.
UUID, TIMESTAMP, TMP_PATH = "<uuid>", "<timestamp>", "<tmp_path>"


class Masked(NamedTuple):
    value: str
    text: str  # the one that holds it


class Masker:
    def __init__(
        self,
        options: Options,
        stored: Sequence[StoredMask] = (),
        *,
        key_version: int = KEY_VERSION,
        drops_order: bool = False,
    ) -> None:
        self._options = options
        self._stored = stored
        self._key_version = key_version  # only the headers that it kept count
        self._drops_order = drops_order
        self._ignored = [parse_path(path) for path in options.ignore]
        self._masks = [_matches_of(mask, "<masked>") for mask in options.mask if not isinstance(mask, str)]
        self._masks += [spans for name, spans in NAMED.items() if name in options.mask]
        self.hides_text = bool(self._masks)  # by the option `mask`
        self._masks_numbers = "timestamp" in options.mask
        self._done: dict[str, tuple[str, list[tuple[str, str]]]] = {}

    def __bool__(self) -> bool:
        is_for_older_calls = self._key_version < KEY_VERSION or self._drops_order
        return bool(self._ignored or self._masks or self._stored or is_for_older_calls)

    def comparable_with(self, exchanges: list[Exchange]) -> "Masker":
        """A masker that also leaves out what some of these calls did not keep."""
        if any(map(lacks_headers, exchanges)):
            return self.for_older_calls(1, any_order=any(map(lacks_order, exchanges)))
        return self.for_older_calls(2) if any(map(lacks_operation_headers, exchanges)) else self

    def for_older_calls(self, key_version: int, *, any_order: bool = False) -> "Masker":
        return Masker(self._options, self._stored, key_version=key_version, drops_order=any_order)

    def request_key(self, request: Request) -> str:
        """The key under `ignore` and `mask`."""
        return key_of(self.apply(canonical(request)))

    def apply(self, form: Canonical, hidden: list[str] | None = None) -> Canonical:
        """`form` without what is ignored or masked. The masked text is added to `hidden`."""
        if not self:
            return form
        form = self._without_ignored(form)
        if not self._masks:
            return form
        hidden = [] if hidden is None else hidden
        target = dict(form.target)
        if "url" in target:
            target |= {name: self._mask(target[name], hidden) for name in ("url", "query") if name in target}
        if "headers" in target:  # an API's version is a date too, but masking it would let one answer for another
            target["headers"] = {
                name: value if name in API_HEADERS else self._mask(value, hidden)
                for name, value in target["headers"].items()
            }
        return Canonical(target, self._mask(form.body, hidden), form.keeps_schema_order)

    def split(self, form: Canonical) -> tuple[dict[str, list[Masked]], str]:
        """What `mask` hides, by what stands for it and in an order that matching forms share; and all other text."""
        values: dict[str, list[Masked]] = defaultdict(list)
        rest = []
        for path, leaf in sorted(leaves(as_tree(self._without_ignored(form))), key=lambda leaf: leaf[0]):
            if not SEALED_FIELDS.isdisjoint(path) or path[-1] in API_HEADERS:
                continue
            if isinstance(leaf, str) and not is_base64(leaf):
                text, parts = self._mask_text(leaf)
                rest.append(text)
                for value, label in parts:
                    values[label].append(Masked(value, leaf))
            elif self._mask(leaf, []) == TIMESTAMP:
                values[TIMESTAMP].append(Masked(str(leaf), str(leaf)))
        return values, "\0".join(rest)

    def _without_ignored(self, form: Canonical) -> Canonical:
        if self._key_version < KEY_VERSION:
            form = _without_newer_headers(form, self._key_version)
        if self._stored:
            form = apply_masks(form, self._stored)
        keeps_order = form.keeps_schema_order and not self._drops_order
        body, target = form.body, dict(form.target)
        for path in self._ignored:
            body = _without(body, path)
            if "websocket" in target:  # a path starts inside a frame
                body = _without(body, (ANY, ANY, *path))
            if len(path) == 1 and "query" in target:
                target["query"] = [pair for pair in target["query"] if pair[0] != path[0]]
            if len(path) == 1 and "headers" in target:
                target["headers"] = {name: one for name, one in target["headers"].items() if name != path[0]}
            if path == ("model",):
                target.pop("model", None)
        target = {name: value for name, value in target.items() if value or name not in ("query", "headers")}
        return Canonical(target, body, keeps_order)

    def _mask(self, value: Any, hidden: list[str]) -> Any:
        if isinstance(value, dict):
            # A snapshot's date is not a timestamp, and masking it would let one model answer for another.
            return {
                name: child if name in ("model", "seed") else self._mask(child, hidden) for name, child in value.items()
            }
        if isinstance(value, list):
            return [self._mask(item, hidden) for item in value]
        if isinstance(value, str) and not is_base64(value):
            text, parts = self._mask_text(value)
            hidden += [part for part, _ in parts]
            return text
        return TIMESTAMP if self._masks_numbers and _is_recent(epoch_seconds(value)) else value

    def _mask_text(self, text: str) -> tuple[str, list[tuple[str, str]]]:
        """The masked text, and each part that it lacks with what stands for that."""
        if text not in self._done:
            rest, parts = text, []
            for spans in self._masks:
                found = list(spans(rest))
                parts += [(rest[start:end], label) for start, end, label in found]
                rest = splice(rest, found)
            self._done[text] = rest, parts
        return self._done[text]


def _without(value: Any, path: JsonPath) -> Any:
    if not isinstance(value, dict | list):
        return value
    step, rest = path[0], path[1:]
    kept = [
        (name, _without(child, rest) if step in (ANY, name) else child)
        for name, child in (value.items() if isinstance(value, dict) else enumerate(value))
        if rest or step not in (ANY, name)
    ]
    return dict(kept) if isinstance(value, dict) else [child for _, child in kept]


def _temp_paths(text: str) -> Iterator[Span]:
    roots = "|".join([re.escape(tempfile.gettempdir()), *_TEMP_ROOTS])
    pattern = (
        rf"(?:(?<![\w.])(?:{roots})(?![\w-])(?:(?:{_SLASH}[\w.-]+)*?{_PYTEST_FOLDERS})?|(?<![\w.])(?:[A-Za-z]:)?(?:{_SLASH}[\w.-]+){{0,12}}?{_PYTEST_FOLDERS})"
        rf"(?:{_RANDOM_FOLDER})*(?P<rest>(?:{_SLASH}[\w.-]+)*)"
    )
    if "/" in text or "\\" in text:
        for found in re.finditer(pattern, text):
            yield found.start(), found.end(), TMP_PATH + re.sub(_SLASH, "/", found["rest"])


def _timestamps(text: str) -> Iterator[Span]:
    readings = find_readings(text, 2000)
    return ((one.start, one.end, TIMESTAMP) for one in readings if one.epoch is None or _is_recent(one.epoch))


def _is_recent(epoch: float | None) -> bool:
    """Most ten-digit numbers are not times but phone numbers, seeds or ids."""
    return epoch is not None and _EARLIEST_EPOCH <= epoch <= real_time() + 366 * 86400


def _matches_of(pattern: re.Pattern[str], label: str) -> _SpanFinder:
    return lambda text: ((*found.span(), label) for found in pattern.finditer(text) if found[0])


# In this order, because a path or a UUID can hold digits that read as a date.
NAMED: dict[str, _SpanFinder] = {
    "tmp_path": _temp_paths,
    "uuid": _matches_of(_UUID, UUID),
    "timestamp": _timestamps,
}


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
        spans = list(_matches_of(re.compile(start + name.removeprefix("re:")), "<masked>")(value))
    return splice(value, spans)


def validate_masks(masks: list[StoredMask]) -> None:
    for mask in masks:
        parse_path(mask["path"])
        try:
            masked(mask, "")
        except re.error as error:
            raise ValueError(f"the mask {mask['mask']!r} is not a regular expression: {error}") from None


def as_tree(form: Canonical) -> dict[str, Any]:
    """What a stored mask's path starts from: `body.messages[0].content`, or `url`."""
    return {**form.target, "body": form.body}


def from_tree(tree: dict[str, Any], like: Canonical) -> Canonical:
    return replace(like, target={name: one for name, one in tree.items() if name != "body"}, body=tree["body"])


def lacks_headers(exchange: Exchange) -> bool:
    """Recorded under key version 1 or by another tool. What the call did not keep cannot count against it."""
    return exchange.key_version == 1


def lacks_order(exchange: Exchange) -> bool:
    """Some recorders sort every object that they store."""
    return exchange.key_version == 1 and _has_sorted_keys(exchange.request.body)


def lacks_operation_headers(exchange: Exchange) -> bool:
    """Key version 2 kept them only where `match_headers` named them. They never count for a model call."""
    request = exchange.request
    return exchange.key_version == 2 and OPERATION_HEADERS.isdisjoint(request.headers) and not as_model_call(request)


def _without_newer_headers(form: Canonical, key_version: int) -> Canonical:
    target = dict(form.target)
    headers = target.pop("headers", {})
    if key_version == 2:
        older = headers.keys() - OPERATION_HEADERS
    else:
        older = headers.keys() & API_HEADERS if "operation" in target else set()
    if older:
        target["headers"] = {name: headers[name] for name in older}
    return replace(form, target=target)


def _has_sorted_keys(node: Any) -> bool:
    """Whether every object in a body is in alphabetical order, as some recorders store them."""
    if isinstance(node, dict):
        return list(node) == sorted(node) and all(map(_has_sorted_keys, node.values()))
    return type(node) is not list or all(map(_has_sorted_keys, node))
