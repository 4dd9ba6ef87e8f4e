"""Values that plain YAML cannot hold, or holds badly, as `$` directives, and back.

`{$json: text}` is a vector, a lone surrogate or a NaN; `{$base64: ...}` and `{$blob: ...}` are bytes; `{$date: ...}`,
`{$datetime: ...}` and `{$uuid: ...}` are remembered values; `$name` is a value on the call's noise line; `$same` and
`$append` refer to an earlier call. A user's own key or string that looks like a directive gets one more `$`.
"""

import base64
import json
import math
import re
from datetime import date, datetime
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import pydantic_core

from llmcassette.base.bodies import parse_json, too_deep
from llmcassette.files.format.blobs import SMALLEST_BLOB, BlobCollector, ReadBlob, load_blob
from llmcassette.files.format.limits import Budget
from llmcassette.files.format.sharing import Appended, Same, expand_items, resolve_same
from llmcassette.providers.fields import CLOCK_FIELDS, ID_FIELDS, MAYBE_USER_DATA, holds_user_data

_DIRECTIVE_KEY = re.compile(r"\$+(?:json|base64|blob|date|datetime|uuid|same|append)")
_NOISE_REFERENCE = re.compile(r"\$+[A-Za-z][\w-]*")
_SURROGATE = re.compile("[\ud800-\udfff]")
_HOISTED_FIELDS = ID_FIELDS | CLOCK_FIELDS
_LONGEST_KEY = 150  # YAML allows 1,024 characters, and escaping can make one into six
_MOST_BITS = 10_000  # Python refuses to read a much longer integer from text
_SHORTEST_VECTOR = 16


class NoiseLine:
    """Collects a call's ids and clock readings under short names."""

    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        self.reserved: set[str] = set()
        self._names: dict[str, str] = {}
        self._uses: dict[str, int] = {}

    def add(self, field: str, value: Any) -> str:
        identity = repr(value)
        if identity not in self._names:
            name = field
            while name in self.values or name in self.reserved:
                self._uses[field] = self._uses.get(field, 1) + 1
                name = f"{field}_{self._uses[field]}"
            self._names[identity] = name
            self.values[name] = value
        return self._names[identity]


def present(**fields: Any) -> dict[str, Any]:
    """The fields that are worth storing."""
    return {name: value for name, value in fields.items() if value}


def has_surrogate(text: str) -> bool:
    return not text.isascii() and _SURROGATE.search(text) is not None


def _as_json(value: Any) -> dict[str, str]:
    return {"$json": json.dumps(value, separators=(",", ":"))}


class Packer:
    def __init__(self, blobs: BlobCollector) -> None:
        self._blobs = blobs

    def pack(self, value: Any, noise: NoiseLine | None = None) -> Any:
        """`value` as plain JSON with directives. Ids and clock readings move to `noise` if it is given."""
        kind = type(value)
        if kind is dict:
            return self._mapping(value, noise)
        if kind is str:
            return self._text(value)
        if kind is list:
            if len(value) >= _SHORTEST_VECTOR and set(map(type, value)) <= {int, float}:
                return {"$json": pydantic_core.to_json(value).decode()}
            return [self.pack(item, noise) for item in value]
        if value is None or kind is bool:
            return value
        if kind is int or kind is float:
            return (
                value if (value.bit_length() < _MOST_BITS if kind is int else math.isfinite(value)) else _as_json(value)
            )
        return self._mapping(value, noise) if isinstance(value, dict) else self._special(value)

    def blob(self, content: bytes) -> dict[str, Any]:
        """A payload file, however small."""
        return self._blobs.add_bytes(content)

    def _text(self, text: str) -> Any:
        if has_surrogate(text):
            return _as_json(text)
        if len(text) >= SMALLEST_BLOB:
            return self._blobs.add_base64(text) or (_as_json(text) if _NOISE_REFERENCE.fullmatch(text) else text)
        return "$" + text if text[:1] == "$" and _NOISE_REFERENCE.fullmatch(text) else text

    def _mapping(self, mapping: dict[str, Any], noise: NoiseLine | None) -> dict[str, Any]:
        names = "".join(mapping)
        if "$" in names or not names.isascii() or (len(names) > _LONGEST_KEY and max(map(len, mapping)) > _LONGEST_KEY):
            if any(len(name) > _LONGEST_KEY or has_surrogate(name) for name in mapping):
                return {"$json": {"pairs": [self.pack(list(pair)) for pair in mapping.items()]}}
            mapping = {"$" + name if _DIRECTIVE_KEY.fullmatch(name) else name: one for name, one in mapping.items()}
        packed = dict(mapping)
        for name, value in mapping.items():
            kind = type(value)
            if name in _HOISTED_FIELDS and noise and _worth_hoisting(value):
                packed[name] = "$" + noise.add(name, value)
            elif kind is str:
                if len(value) >= SMALLEST_BLOB or "$" in value or not value.isascii():
                    packed[name] = self._text(value)
            elif not (value is None or (kind is int and value.bit_length() < _MOST_BITS)):
                is_users = name in MAYBE_USER_DATA and holds_user_data(mapping, name)
                packed[name] = self.pack(value, None if is_users else noise)
        return packed

    def _special(self, value: Any) -> dict[str, Any]:
        if isinstance(value, Same):
            return {"$same": value.which}
        if isinstance(value, Appended):
            return {"$append": self._text(value.text)}
        if isinstance(value, bytes):
            small = len(value) < SMALLEST_BLOB
            return {"$base64": base64.b64encode(value).decode()} if small else self._blobs.add_bytes(value)
        if isinstance(value, datetime):
            zone = f"[{value.tzinfo.key}]" if isinstance(value.tzinfo, ZoneInfo) and value.tzinfo.key else ""
            return {"$datetime": value.isoformat() + zone}
        if isinstance(value, date):
            return {"$date": value.isoformat()}
        if isinstance(value, UUID):
            return {"$uuid": str(value)}
        raise TypeError(f"a {type(value).__name__} cannot be stored")


def _worth_hoisting(value: Any) -> bool:
    if type(value) is dict:  # a table of timings, unless part of it refers to an earlier call
        return all(type(item) in (int, float) for item in value.values())
    return type(value) in (int, float) or (type(value) is str and len(value) > 3)


class Unpacker:
    """Raises ValueError for a directive that makes no sense."""

    def __init__(self, read_blob: ReadBlob) -> None:
        self.budget = Budget()
        self.noise: dict[str, Any] = {}
        self.request: Any = None
        self._read_blob = read_blob
        self._blobs: dict[str, str | bytes] = {}

    def unpack(self, value: Any, earlier: Any = None) -> Any:
        """The value that `value` stands for. `earlier` is what the same place held in the call that this extends."""
        kind = type(value)
        if kind is dict:
            unpacked = value.copy()
            for name, child in value.items():
                if "$" in name and _DIRECTIVE_KEY.fullmatch(name):
                    return self._with_directive_key(value, earlier)
                kind = type(child)
                if kind is str:
                    if "$" in child and child[0] == "$":
                        unpacked[name] = self._reference(child)
                elif kind is dict or kind is list:
                    unpacked[name] = self.unpack(child, earlier.get(name) if isinstance(earlier, dict) else None)
            return unpacked
        if kind is list:
            if type(earlier) is list:
                return expand_items(value, earlier, self.unpack)
            return [self.unpack(item) for item in value]
        return self._reference(value) if kind is str and value[:1] == "$" else value

    def _reference(self, text: str) -> Any:
        name = text[1:]
        if name in self.noise:
            value = self.noise[name]
            self.budget.spend(len(value) if type(value) is str else len(repr(value)))
            return value
        if not _NOISE_REFERENCE.fullmatch(text):
            return text
        if name[0] == "$":
            return name
        raise ValueError(f"{text[:80]} is not on the call's meta line; write ${text[:80]} if it is meant as text")

    def _with_directive_key(self, mapping: dict[str, Any], earlier: Any) -> Any:
        if len(mapping) == 1:
            ((name, argument),) = mapping.items()
            if name[1] != "$":
                return self._directive(name, argument, earlier)
        earlier = earlier if isinstance(earlier, dict) else {}
        unpacked = {}
        for name, child in mapping.items():
            if _DIRECTIVE_KEY.fullmatch(name):
                if name[1] != "$":
                    raise ValueError(f"{name} must stand alone in its mapping")
                name = name[1:]
            unpacked[name] = self.unpack(child, earlier.get(name))
        return unpacked

    def _directive(self, name: str, argument: Any, earlier: Any) -> Any:
        if name == "$json" and isinstance(argument, dict):
            earlier = earlier if isinstance(earlier, dict) else {}
            pairs = [(self.unpack(key), child) for key, child in argument["pairs"]]
            return {str(key): self.unpack(child, earlier.get(key)) for key, child in pairs}
        if name == "$append":
            text = self.unpack(argument)
            if type(earlier) is not str or type(text) is not str:
                raise ValueError("$append has no earlier text to add to")
            self.budget.spend(len(earlier))
            return earlier + text
        if not isinstance(argument, str):
            raise ValueError(f"{name} takes text")
        if name == "$same":
            return resolve_same(argument, earlier, self.request)
        if name == "$blob":
            if argument not in self._blobs:
                self._blobs[argument] = load_blob(argument, self._read_blob)
            return self._blobs[argument]
        return _PARSERS[name](argument)


def _parse_json(text: str) -> Any:
    value = parse_json(text)
    if isinstance(value, dict | list) and (text.count("[") > 1 or "{" in text) and too_deep(value):
        raise ValueError("$json is nested too deeply")
    return value


def _parse_datetime(text: str) -> datetime:
    instant, _, zone = text.removesuffix("]").partition("[")
    parsed = datetime.fromisoformat(instant)
    return parsed.astimezone(ZoneInfo(zone)) if zone else parsed


_PARSERS: dict[str, Any] = {
    "$json": _parse_json,
    "$base64": base64.b64decode,
    "$date": date.fromisoformat,
    "$datetime": _parse_datetime,
    "$uuid": UUID,
}
