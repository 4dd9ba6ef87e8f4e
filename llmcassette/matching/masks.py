"""`ignore` and `mask`: leaving declared parts of a request out of its key."""

from collections.abc import Sequence
from typing import Any

from llmcassette.base.exchange import Exchange, Request, StoredMask
from llmcassette.base.options import Options
from llmcassette.base.paths import ANY, JsonPath, parse_path
from llmcassette.matching import older_calls
from llmcassette.matching.canonical import Canonical, canonical, key_of
from llmcassette.matching.dates import epoch_seconds
from llmcassette.matching.headers import API_HEADERS
from llmcassette.matching.stored_masks import apply_masks
from llmcassette.matching.volatile import NAMED, is_recent, matches_of
from llmcassette.redaction.secrets import is_base64
from llmcassette.redaction.stream_text import splice


class Masker:
    def __init__(
        self,
        options: Options,
        stored: Sequence[StoredMask] = (),
        *,
        drops_headers: bool = False,
        drops_order: bool = False,
    ) -> None:
        self._options = options
        self._stored = stored
        self._drops_headers, self._drops_order = drops_headers, drops_order
        self._ignored = [parse_path(path) for path in options.ignore]
        self._masks = [matches_of(mask, "<masked>") for mask in options.mask if not isinstance(mask, str)]
        self._masks += [spans for name, spans in NAMED.items() if name in options.mask]
        self._masks_numbers = "timestamp" in options.mask
        self._done: dict[str, tuple[str, list[str]]] = {}

    def __bool__(self) -> bool:
        return bool(self._ignored or self._masks or self._stored or self._drops_headers or self._drops_order)

    def fair_to(self, exchanges: list[Exchange]) -> "Masker":
        """A masker that also leaves out what some of these calls did not keep."""
        older = list(filter(older_calls.lacks_headers, exchanges))
        if not older:
            return self
        return self.for_older_calls(any_order=any(map(older_calls.lacks_order, older)))

    def for_older_calls(self, *, any_order: bool = False) -> "Masker":
        return Masker(self._options, self._stored, drops_headers=True, drops_order=any_order)

    def request_key(self, request: Request) -> str:
        """The key under `ignore` and `mask`."""
        return key_of(self.apply(canonical(request)))

    def apply(self, form: Canonical, hidden: list[str] | None = None) -> Canonical:
        """`form` without what is ignored or masked. The masked text is added to `hidden`."""
        if not self:
            return form
        hidden = [] if hidden is None else hidden
        form = older_calls.without_newer_headers(form) if self._drops_headers else form
        form = older_calls.without_order(form) if self._drops_order else form
        form = apply_masks(form, self._stored) if self._stored else form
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
        if not self._masks:
            return Canonical(target, body, form.keeps_schema_order)
        if "url" in target:
            target |= {name: self._mask(target[name], hidden) for name in ("url", "query") if name in target}
        if "headers" in target:  # an API's version is a date too, but masking it would let one answer for another
            target["headers"] = {
                name: value if name in API_HEADERS else self._mask(value, hidden)
                for name, value in target["headers"].items()
            }
        return Canonical(target, self._mask(body, hidden), form.keeps_schema_order)

    def _mask(self, value: Any, hidden: list[str]) -> Any:
        if isinstance(value, dict):
            # A snapshot's date is not a timestamp, and masking it would let one model answer for another.
            return {
                name: child if name in ("model", "seed") else self._mask(child, hidden) for name, child in value.items()
            }
        if isinstance(value, list):
            return [self._mask(item, hidden) for item in value]
        if isinstance(value, str) and not is_base64(value):
            if value not in self._done:
                self._done[value] = self._mask_text(value)
            text, parts = self._done[value]
            hidden += parts
            return text
        return "<timestamp>" if self._masks_numbers and is_recent(epoch_seconds(value)) else value

    def _mask_text(self, text: str) -> tuple[str, list[str]]:
        hidden = []
        for spans in self._masks:
            found = list(spans(text))
            hidden += [text[start:end] for start, end, _ in found]
            text = splice(text, found)
        return text, hidden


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
