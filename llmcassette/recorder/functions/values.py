"""A value as data that a cassette can hold, and back by its annotation."""

import dataclasses
import json
import types
import typing
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from pathlib import Path, PurePath
from subprocess import CompletedProcess
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Secret, SecretBytes, SecretStr, TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError, SchemaSerializer, SchemaValidator, TzInfo, to_jsonable_python

from llmcassette.base.bodies import MAX_JSON_DEPTH
from llmcassette.base.paths import JsonPath, format_path, value_at_path

SECRETS = (Secret, SecretStr, SecretBytes)
_JSON_LEAVES = (type(None), bool, int, float, str)
_SEQUENCES = (list, tuple, deque)
_DEEPEST = MAX_JSON_DEPTH - 5  # the stored form lies a few levels down in a body
_PYDANTICS_ZONE = "pydantic"
# The standard library's types need no annotation. A file can name only these, and each is made from its JSON form.
_STANDARD_TYPES: dict[str, Callable[[Any], Any]] = {
    **{kind.__name__: kind for kind in (tuple, set, frozenset, deque, Counter, OrderedDict, Decimal, UUID, Path)},
    **{kind.__name__: kind.fromisoformat for kind in (date, datetime, time)},
    "timedelta": lambda text: TypeAdapter(timedelta).validate_python(text),
    "CompletedProcess": lambda parts: CompletedProcess(**parts),
}


class Unstorable(Exception):
    """`cause` names types and never values, which may be secrets."""

    def __init__(self, path: JsonPath, cause: str) -> None:
        self.path, self.cause = path, cause


def name_of(kind: type) -> str:
    """freezegun's dates count as the real ones, and a path is the same on every system."""
    if isinstance(kind, type) and issubclass(kind, Path):  # a schema may give an alias such as `Sequence`
        return "Path"
    return kind.__name__.removeprefix("Fake").lower() if kind.__module__ == "freezegun.api" else kind.__name__


def parts_of(value: Any, path: JsonPath = ()) -> dict[Any, Any] | None:
    """What a collection with an order, a dataclass or a model holds. None for any other value."""
    if len(path) > _DEEPEST:
        raise Unstorable(path[:3], "is nested too deeply, or holds itself")
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, _SEQUENCES):
        return dict(enumerate(value))
    if isinstance(value, BaseModel):
        return dict(value)
    if isinstance(value, CompletedProcess):
        return dict(vars(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return None


def leaf_as_data(value: Any, path: JsonPath) -> Any:
    """For a date, a UUID, a path and the like. Bytes stay as they are, so that they can be searched for secrets."""
    if type(value) in _JSON_LEAVES:
        return value
    if isinstance(value, bytes | bytearray):
        return bytes(value)
    if isinstance(value, Enum):
        return as_data(value.value, path)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, PurePath):
        return value.as_posix()
    if not isinstance(value, (Iterator, *SECRETS)):  # pydantic would use up the one, and put stars for the other
        with suppress(PydanticSerializationError):
            return to_jsonable_python(value)
    raise Unstorable(path, f"is of type {name_of(type(value))}")


def in_one_order(items: Iterable[Any]) -> list[Any]:
    """For the members of a set, whose own order differs from run to run."""
    return sorted(items, key=lambda item: json.dumps(item, default=repr))


def as_data(value: Any, path: JsonPath = ()) -> Any:
    if isinstance(value, set | frozenset):
        return in_one_order(as_data(item, path) for item in value)
    if (parts := parts_of(value, path)) is None:
        return leaf_as_data(value, path)
    data = {_as_name(step, path): as_data(part, _below(path, step)) for step, part in parts.items()}
    return list(data.values()) if isinstance(value, _SEQUENCES) else data


def _as_name(key: Any, path: JsonPath) -> str:
    name = key if type(key) is str else as_data(key, path)
    return name if isinstance(name, str) else json.dumps(name, default=repr)


def _below(path: JsonPath, step: Any) -> JsonPath:
    return (*path, step if type(step) is int else _as_name(step, path))


class _Adapter:
    """pydantic's `TypeAdapter`, but one that also knows dates while freezegun has swapped their classes."""

    def __init__(self, annotation: Any, namespace: dict[str, Any]) -> None:
        # In a list, since a dataclass takes no config of ours.
        adapter = TypeAdapter(list[annotation], config=ConfigDict(arbitrary_types_allowed=True))
        adapter.rebuild(_types_namespace=namespace)
        schema = self._with_dates(adapter.core_schema)
        self._serializer, self._validator = SchemaSerializer(schema), SchemaValidator(schema)

    def _with_dates(self, schema: Any) -> Any:
        if type(schema) is not dict:
            return list(map(self._with_dates, schema)) if type(schema) is list else schema
        if schema.get("type") == "is-instance" and name_of(schema["cls"]) in ("date", "datetime"):
            return {"type": name_of(schema["cls"])}
        return {name: part if name == "default" else self._with_dates(part) for name, part in schema.items()}

    def dump(self, value: Any) -> Any:
        return self._serializer.to_python([value], round_trip=True, by_alias=False, warnings=False)[0]

    def validate(self, data: Any) -> Any:
        return self._validator.validate_python([data], strict=False, by_alias=False, by_name=True)[0]


class Annotation:
    """Stores the values of one annotation. Each is rebuilt at once, to see that replay will give the same."""

    def __init__(self, annotation: Any, namespace: dict[str, Any]) -> None:
        self._namespace = namespace
        self._adapters: dict[type | None, _Adapter] = {}
        self._unresolved = ""
        try:
            holder = types.SimpleNamespace(__annotations__={"it": annotation})
            self._annotation = typing.get_type_hints(holder, dict(namespace), include_extras=True)["it"]
        except Exception as error:  # an annotation is any expression
            self._annotation, self._unresolved = Any, f"its annotation cannot be resolved ({error})"

    def store(self, value: Any, at_hand: Iterable[type] = ()) -> dict[str, Any]:
        """`at_hand` are the classes that `Self` or a type variable may stand for. Raises Unstorable."""
        kind = type(value)
        stored: dict[str, Any] = {} if kind in (*_JSON_LEAVES, list, dict) else {"type": name_of(kind)}
        if kind is bytes:
            with suppress(UnicodeDecodeError):  # a reviewer can read text, and a mask can find it
                return {"returned": value.decode(), **stored}
        try:
            return self._checked(value, stored, list(at_hand))
        except Unstorable as problem:
            with suppress(Unstorable):  # what needs no annotation takes no harm from a wrong one
                return self._checked(value, stored | {"as_is": True}, [])
            as_data(value)  # a part that no annotation could help is the plainer cause
            raise Unstorable(problem.path, ", and ".join(filter(None, [problem.cause, self._unresolved]))) from None

    def _checked(self, value: Any, stored: dict[str, Any], at_hand: list[type]) -> dict[str, Any]:
        adapter = self._adapter(stored, at_hand)
        try:
            dumped = adapter.dump(value)
        except Exception as error:  # a user's serializer may raise anything
            raise Unstorable((), f"does not fit its annotation ({type(error).__name__})") from None
        stored = {"returned": as_data(dumped), **stored}
        _note_details(value, stored, ())
        _note_lost_types(value, _validated(adapter, stored), stored, ())
        _check_same(value, self.rebuild(stored, at_hand))
        return stored

    def rebuild(self, stored: dict[str, Any], at_hand: Iterable[type] = ()) -> Any:
        """Raises Unstorable if the annotation does not fit what is stored."""
        data, name = stored["returned"], stored.get("type")
        if name == "bytes":
            return data.encode() if isinstance(data, str) else data
        value = _validated(self._adapter(stored, at_hand), stored)
        try:
            value = _with_details(value, stored | {"unset": set(stored.get("unset", ()))}, ())
        except Exception as error:  # redaction or an edit has changed what a detail is about
            raise Unstorable((), f"cannot be rebuilt ({type(error).__name__})") from None
        if name and name != name_of(type(value)):
            raise Unstorable((), f"is of type {name}, but would come back as {name_of(type(value))}")
        return value

    def _adapter(self, stored: dict[str, Any], at_hand: Iterable[type]) -> _Adapter:
        """The stored name picks among a union's members, which may well have the same fields."""
        name, members = stored.get("type"), _members(self._annotation)
        if any(one is typing.Self or isinstance(one, typing.TypeVar) for one in members):
            members += at_hand
        named = next((one for one in members if isinstance(one, type) and name_of(one) == name), None)
        chosen = object if stored.get("as_is") else named if len(members) > 1 else None
        if chosen not in self._adapters:
            try:
                self._adapters[chosen] = _Adapter(chosen or self._annotation, self._namespace)
            except Exception as error:
                said = str(error).partition("\n")[0].partition(". ")[0]
                raise Unstorable((), f"has an annotation that pydantic cannot use ({said})") from None
        return self._adapters[chosen]


def _validated(adapter: _Adapter, stored: dict[str, Any]) -> Any:
    try:
        return adapter.validate(as_data(stored["returned"]))  # of a copy
    except ValidationError as invalid:
        first = invalid.errors()[0]
        raise Unstorable(first["loc"][1:], f"does not fit its annotation ({first['type']})") from None
    except Exception as error:  # from a user's validator
        raise Unstorable((), f"cannot be rebuilt ({type(error).__name__})") from None


def _members(annotation: Any) -> list[Any]:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        return _members(arguments[0])
    if origin in (typing.Union, types.UnionType):
        return [member for one in arguments for member in _members(one)]
    return [annotation]


# Validation loses some details that show when a result is put in a prompt, so they are noted and put back.


def _note_details(value: Any, stored: dict[str, Any], path: JsonPath) -> None:
    if isinstance(value, datetime) and isinstance(value.tzinfo, ZoneInfo | TzInfo):
        zone = value.tzinfo.key if isinstance(value.tzinfo, ZoneInfo) else _PYDANTICS_ZONE
        stored.setdefault("zones", {})[_spelled(path)] = zone
    for step, part in (parts_of(value, path) or {}).items():
        below = _below(path, step)
        if isinstance(value, BaseModel) and step not in value.model_fields_set:
            holder = _data_at(stored, path)
            if part is None and isinstance(holder, dict) and not type(value).model_fields[step].default_factory:
                holder.pop(step, None)
            else:
                stored.setdefault("unset", []).append(format_path(below))
        _note_details(part, stored, below)


def _note_lost_types(value: Any, copy: Any, stored: dict[str, Any], path: JsonPath) -> None:
    """Where the annotation says nothing, as of a date in a `dict`, the validated `copy` has only the JSON form."""
    name = name_of(type(value))
    if name in _STANDARD_TYPES and name != name_of(type(copy)):
        stored.setdefault("types", {})[_spelled(path)] = name
    parts, copied = parts_of(value, path) or {}, parts_of(copy, path) or {}
    if parts and set(map(type, parts)) == {int} and set(map(type, copied)) == {str}:
        stored.setdefault("number_keys", []).append(_spelled(path))
        copied = dict(zip(parts, copied.values(), strict=False))
    for step, part in parts.items():
        _note_lost_types(part, copied.get(step), stored, _below(path, step))


def _spelled(path: JsonPath) -> str:
    return format_path(path) or "$"


def _with_details(value: Any, stored: dict[str, Any], path: JsonPath) -> Any:
    if "number_keys" in stored and _spelled(path) in stored["number_keys"]:
        value = {int(key): part for key, part in value.items()}
    if "types" in stored and (name := stored["types"].get(_spelled(path))):
        value = _STANDARD_TYPES[name](value)
    if type(value) is float and type(whole := _data_at(stored, path)) is int:
        return whole
    if isinstance(value, datetime) and (offset := value.utcoffset()) is not None:
        zone = stored.get("zones", {}).get(_spelled(path))
        return value if zone == _PYDANTICS_ZONE else value.astimezone(ZoneInfo(zone) if zone else timezone(offset))
    parts = parts_of(value, path) or {}
    mended = {step: _with_details(part, stored, _below(path, step)) for step, part in parts.items()}
    if type(value) is dict and isinstance(data := _data_at(stored, path), dict) and data.keys() == value.keys():
        for name in data:  # a TypedDict comes back in the order of its class
            value[name] = value.pop(name)
    if isinstance(value, BaseModel) and (unset := stored["unset"]):
        value.model_fields_set.difference_update([name for name in parts if format_path((*path, name)) in unset])
    for step, part in mended.items():
        if part is parts[step]:
            continue
        if isinstance(value, tuple):
            return tuple.__new__(type(value), mended.values())
        if isinstance(value, dict | list | deque):
            value[step] = part
        else:
            object.__setattr__(value, step, part)  # it may be frozen
    return value


def _data_at(stored: dict[str, Any], path: JsonPath) -> Any:
    with suppress(LookupError):
        return value_at_path(stored["returned"], path)
    return None


def _member_types(value: Any) -> set[str]:
    return set(map(name_of, set(map(type, value)))) if isinstance(value, set | frozenset) else set()


def _check_same(value: Any, copy: Any, path: JsonPath = ()) -> None:
    """Stricter than `==`, which takes 1 for True, and a subclass's instance for its base's."""
    was, now = name_of(type(value)), name_of(type(copy))
    if was != now:
        raise Unstorable(path, f"is of type {was}, but would come back as {now}")
    parts, copied = parts_of(value, path), parts_of(copy, path)
    if parts is None or copied is None:
        is_nan = isinstance(value, float) and repr(value) == repr(copy)
        # A time that occurs twice, when the clocks go back, equals none in another zone.
        is_same_time = isinstance(value, datetime) and value.isoformat() == copy.isoformat()
        if not (is_nan or is_same_time or value == copy) or _member_types(value) != _member_types(copy):
            raise Unstorable(path, "would come back with another value")
        return
    if list(parts) != list(copied) or _member_types(set(parts)) != _member_types(set(copied)):
        raise Unstorable(path, "would come back with other keys")
    for step, part in parts.items():
        _check_same(part, copied[step], _below(path, step))
    if isinstance(value, BaseModel) and value.__pydantic_private__ != copy.__pydantic_private__:
        raise Unstorable(path, "would come back without its private attributes")
    if dataclasses.is_dataclass(value) and getattr(value, "__dict__", {}).keys() - getattr(copy, "__dict__", {}).keys():
        raise Unstorable(path, "would come back without the attributes that are not among its fields")
