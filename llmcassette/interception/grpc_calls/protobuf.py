"""Protobuf messages as JSON and back, by their descriptors.

`json_format` would drop unknown fields, hide bytes in base64, order a map by chance and take several times as long. So
it gets only the well-known types. Google's fields are spelled as its REST APIs spell them, and all others as declared.
"""

import math
import struct
from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial
from importlib import import_module
from typing import Any, NamedTuple, TypeAlias

from llmcassette.interception.grpc_calls import opaque

_json_format, _unknown_fields, _factory = (
    import_module(f"google.protobuf.{name}") for name in ("json_format", "unknown_fields", "message_factory")
)

_UNKNOWN, _TYPE = "@unknown", "@type"
_STRUCT, _ANY = "google.protobuf.Struct", "google.protobuf.Any"
_TIMES = ("google.protobuf.Timestamp", "google.protobuf.Duration")
_FREE_FORM = (_STRUCT, "google.protobuf.Value", "google.protobuf.ListValue")
_LARGEST_KEPT = 2**13
_LONGEST_READ_VECTOR = 16  # nobody reads the numbers of a longer one, and rounding them all is slow

_Convert: TypeAlias = Callable[[Any], Any]


class _Field(NamedTuple):
    """Where a conversion is None, the value stays as it is."""

    name: str
    stored_name: str
    to_json: _Convert | None
    from_json: _Convert | None  # gives what the constructor of the message takes


@cache
def class_of(descriptor: Any) -> Any:
    return _factory.GetMessageClass(descriptor)


def response_descriptor(method: str) -> Any:
    """By the service's own descriptor. None if no module has declared it."""
    try:
        pool = import_module("google.protobuf.descriptor_pool").Default()
        return pool.FindMethodByName(method.strip("/").replace("/", ".")).output_type
    except KeyError:
        return None


def to_json(descriptor: Any, data: bytes) -> dict[str, Any]:
    message = class_of(descriptor).FromString(data)
    value: dict[str, Any] = _free_form(message) if descriptor.full_name == _STRUCT else _fields_to_json(message)
    return value


def from_json(descriptor: Any, value: Any) -> bytes:
    build = _well_known if descriptor.full_name == _STRUCT else _message
    data: bytes = build(descriptor, value).SerializePartialToString()
    return data


def are_equal(descriptor: Any, one: bytes, other: bytes) -> bool:
    """Unlike `==`, it takes NaN for NaN."""
    messages = map(class_of(descriptor).FromString, {one, other})
    return len({message.SerializePartialToString(deterministic=True) for message in messages}) == 1


def split_off_content(descriptor: Any, data: bytes) -> tuple[bytes, bytes]:
    """The message's longest field of bytes, and the message without it."""
    message = class_of(descriptor).FromString(data)
    content, holder, name = max(_bytes_in(message), key=lambda found: len(found[0]), default=(b"", None, ""))
    if holder is None:
        return b"", data
    setattr(holder, name, b"")
    return content, message.SerializePartialToString()


def _bytes_in(message: Any) -> Iterator[tuple[bytes, Any, str]]:
    for field, content in message.ListFields():
        if isinstance(content, bytes) and not field.is_extension:
            yield content, message, field.name
        elif hasattr(content, "ListFields") and field.message_type.full_name != _ANY:
            yield from _bytes_in(content)


# To JSON.


def _fields_to_json(message: Any) -> dict[str, Any]:
    fields = _fields_by_number(message.DESCRIPTOR)
    value = {}
    has_more = len(_unknown_fields.UnknownFieldSet(message)) > 0
    for declared, content in message.ListFields():
        if field := fields.get(declared.number):
            value[field.stored_name] = field.to_json(content) if field.to_json else content
        else:  # an extension, which is known only if its module happens to be imported
            has_more = True
    if has_more:
        rest = type(message).FromString(message.SerializePartialToString())
        for field in fields.values():
            rest.ClearField(field.name)
        value[_UNKNOWN] = opaque.Unconverted(rest.SerializePartialToString())
    return value


def _item_to_json(message: Any) -> dict[str, Any]:
    """Each request of a conversation repeats the turns before it."""
    data = message.SerializePartialToString()
    return _known_item(message.DESCRIPTOR, data) if len(data) <= _LARGEST_KEPT else _fields_to_json(message)


@lru_cache(maxsize=512)
def _known_item(descriptor: Any, data: bytes) -> dict[str, Any]:
    return _fields_to_json(class_of(descriptor).FromString(data))


def _free_form(message: Any) -> Any:
    return _in_order(_json_format.MessageToDict(message))


def _in_order(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _in_order(value[name]) for name in sorted(value)}
    return list(map(_in_order, value)) if isinstance(value, list) else value


def _any_to_json(message: Any) -> dict[str, Any]:
    try:
        descriptor = _packed_type(message.DESCRIPTOR, message.type_url)
    except KeyError:
        return _fields_to_json(message)
    return {_TYPE: message.type_url, **_fields_to_json(class_of(descriptor).FromString(message.value))}


def _packed_type(descriptor: Any, type_url: str) -> Any:
    return descriptor.file.pool.FindMessageTypeByName(type_url.rpartition("/")[2])


def _double(number: float) -> float | str:
    return number if math.isfinite(number) else str(number)


def _float(number: float) -> float | str:
    """With the fewest digits that give the same 32 bits, so that 0.1 reads 0.1."""
    if not math.isfinite(number) or abs(number) > 1e38:
        return _double(number)
    rounded = (float(f"{number:.{digits}g}") for digits in range(6, 10))
    return next((one for one in rounded if struct.pack("f", one) == struct.pack("f", number)), number)


def _vector(convert: _Convert, numbers: Any) -> list[Any]:
    plain = list(numbers)
    return plain if len(plain) > _LONGEST_READ_VECTOR and math.isfinite(sum(plain)) else list(map(convert, plain))


# From JSON.


def _message(descriptor: Any, value: Any) -> Any:
    arguments = _arguments(descriptor, value)
    return class_of(descriptor)(**arguments) if type(arguments) is dict else arguments


def _arguments(descriptor: Any, value: Any) -> Any:
    """A dict for the constructor, which is the quickest way to fill a message. One with unknown fields is built."""
    fields = _fields_by_name(descriptor)
    arguments = {}
    for name, content in value.items():
        if field := fields.get(name):
            arguments[field.name] = field.from_json(content) if field.from_json else content
        elif name != _UNKNOWN:
            raise ValueError(f"{descriptor.full_name} has no field {name!r}")
    if _UNKNOWN not in value:
        return arguments
    message = class_of(descriptor)(**arguments)
    message.MergeFromString(opaque.from_json(value[_UNKNOWN]))
    return message


def _well_known(descriptor: Any, value: Any) -> Any:
    return _json_format.ParseDict(value, class_of(descriptor)())


_time = lru_cache(maxsize=64)(_well_known)  # each event of a stream repeats it


def _any_from_json(descriptor: Any, value: Any) -> Any:
    if _TYPE not in value:
        return _message(descriptor, value)
    try:
        packed_type = _packed_type(descriptor, value[_TYPE])
    except KeyError:
        raise ValueError(f"the module that declares {value[_TYPE]} has not been imported") from None
    packed = _message(packed_type, {name: content for name, content in value.items() if name != _TYPE})
    return class_of(descriptor)(type_url=value[_TYPE], value=packed.SerializePartialToString())


# What to do with each field, worked out once.


@cache
def _fields_by_number(descriptor: Any) -> dict[int, _Field]:
    is_googles = descriptor.full_name.startswith("google.")
    return {
        field.number: _Field(field.name, field.json_name if is_googles else field.name, *_conversions(field))
        for field in descriptor.fields
    }


@cache
def _fields_by_name(descriptor: Any) -> dict[str, _Field]:
    return {field.stored_name: field for field in _fields_by_number(descriptor).values()}


def _conversions(field: Any) -> tuple[_Convert | None, _Convert | None]:
    if field.message_type and field.message_type.GetOptions().map_entry:
        return _conversions_of_map(*field.message_type.fields)
    store, restore = _conversions_of_one(field, _arguments)
    # Protobuf 7 has no `label`, and protobuf 5 no `is_repeated`.
    if not (field.is_repeated if hasattr(field, "is_repeated") else field.label == field.LABEL_REPEATED):
        return store, restore
    if store is _fields_to_json:
        store = _item_to_json
    store_all = partial(_vector if restore is float else _each, store) if store else list
    return store_all, restore and partial(_each, restore)


def _each(convert: _Convert, items: Any) -> list[Any]:
    return list(map(convert, items))


def _conversions_of_map(key: Any, value: Any) -> tuple[_Convert, _Convert]:
    store, restore = _conversions_of_one(value, _message)
    key_readers: dict[int, _Convert] = {key.CPPTYPE_STRING: str, key.CPPTYPE_BOOL: lambda text: text == "True"}
    read_key = key_readers.get(key.cpp_type, opaque.whole_number)
    return (
        lambda entries: {str(name): store(entries[name]) if store else entries[name] for name in sorted(entries)},
        lambda entries: {read_key(name): restore(one) if restore else one for name, one in entries.items()},
    )


def _conversions_of_one(field: Any, build: Callable[[Any, Any], Any]) -> tuple[_Convert | None, _Convert | None]:
    if descriptor := field.message_type:
        if descriptor.full_name in _TIMES:
            return _json_format.MessageToDict, partial(_time, descriptor)
        if descriptor.full_name in _FREE_FORM:
            return _free_form, partial(_well_known, descriptor)
        if descriptor.full_name == _ANY:
            return _any_to_json, partial(_any_from_json, descriptor)
        return _fields_to_json, partial(build, descriptor)
    if field.enum_type:
        names = {value.number: value.name for value in reversed(field.enum_type.values)}
        return lambda number: names.get(number, number), None
    if field.type == field.TYPE_BYTES:
        return opaque.Unconverted, opaque.from_json
    if field.type in (field.TYPE_FLOAT, field.TYPE_DOUBLE):
        return _float if field.type == field.TYPE_FLOAT else _double, float
    return None, None if field.type in (field.TYPE_STRING, field.TYPE_BOOL) else opaque.whole_number
