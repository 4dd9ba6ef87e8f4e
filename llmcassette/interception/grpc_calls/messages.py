"""What one call sends and receives, between gRPC's bytes and the JSON that is stored."""

import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple, TypeAlias

from pydantic_core import to_json

from llmcassette.base.bodies import compact_json, parse_json
from llmcassette.base.errors import CassetteError
from llmcassette.base.grpc_form import TRAILER
from llmcassette.base.headers import header_bytes
from llmcassette.interception.grpc_calls import opaque

Metadata: TypeAlias = tuple[tuple[str, str | bytes], ...]

grpc: Any = import_module("grpc")
cygrpc: Any = import_module("grpc._cython.cygrpc")  # the core
_serialize = import_module("grpc._common").serialize

_CODE_NUMBERS: dict[str, int] = {code.name: code.value[0] for code in grpc.StatusCode}
_CODE_NAMES = {number: name for name, number in _CODE_NUMBERS.items()}
_BYTES = "@bytes"  # the one field of a message that has no descriptor
_NOT_METADATA = ("content-type", "retry-after-ms")  # a playback has them for HTTP's sake


class Status(NamedTuple):
    code: str  # the name of a `grpc.StatusCode`
    details: str = ""
    trailers: Metadata = ()

    @classmethod
    def from_core(cls, number: int, details: str, trailers: Metadata | None = None) -> "Status":
        return cls(_CODE_NAMES.get(number, "UNKNOWN"), details, tuple(trailers or ()))

    @classmethod
    def of_refusal(cls, problem: CassetteError | str) -> "Status":
        """No SDK retries this status, and each passes its text on."""
        return cls("PERMISSION_DENIED", problem if isinstance(problem, str) else f"{type(problem).__name__}: {problem}")

    @property
    def number(self) -> int:
        return _CODE_NUMBERS.get(self.code, _CODE_NUMBERS["UNKNOWN"])

    @property
    def debug_string(self) -> str:
        """The core's own holds an address and a time, so it is not stored."""
        return "" if self.code == "OK" else f"{self.code}:{self.details}"


class Codec:
    """A stub does not say what its messages are. The requests themselves tell, and so does the deserializer."""

    def __init__(self, method: str, serializer: Callable[[Any], bytes] | None, deserializer: Any) -> None:
        self.redacted: opaque.Redacted = bytes
        self._method, self._serializer, self._deserializer = method, serializer, deserializer
        self._request_type: Any = None
        self._response_type = _descriptor_of(getattr(deserializer, "__self__", None))

    def serialize(self, request: Any) -> bytes | None:
        """None if it cannot be done, which is how grpcio's own code says so."""
        self._request_type = _descriptor_of(type(request))
        if self._request_type and self._deserializer and not self._response_type:
            self._response_type = _protobuf().response_descriptor(self._method)
        data = _serialize(request, self._serializer)
        return data if isinstance(data, bytes) else None

    def request_json(self, data: bytes) -> bytes:
        if self._request_type:
            with suppress(Exception):  # a serializer may make anything of a message
                return _text(_protobuf().to_json(self._request_type, data), self.redacted)
        return self.bytes_json(data)

    def response_json(self, data: bytes) -> bytes:
        """It is stored by its descriptor only if replay will give the same message back."""
        if descriptor := self._response_type:
            with suppress(Exception):
                value = _protobuf().to_json(descriptor, data)
                if _protobuf().are_equal(descriptor, data, self.response_bytes(_text(value))):
                    return _text(value, self.redacted)
        return self.bytes_json(data)

    def bytes_json(self, data: bytes, beside: dict[str, Any] | None = None) -> bytes:
        return to_json({_BYTES: opaque.to_json(data, self.redacted), **(beside or {})})

    def split_off_content(self, request: bytes) -> tuple[bytes, bytes]:
        """The bytes that a request carries, as a chunk of an upload does, and the request without them."""
        if self._request_type:
            with suppress(Exception):
                content, rest = _protobuf().split_off_content(self._request_type, request)
                return content, rest
        return request, b""

    def request_bytes(self, text: bytes) -> bytes:
        return _from_json(self._request_type, text)

    def response_bytes(self, text: bytes) -> bytes:
        return _from_json(self._response_type, text)


def _text(value: dict[str, Any], redacted: opaque.Redacted = bytes) -> bytes:
    return to_json(value, fallback=lambda left: opaque.to_json(left.data, redacted))


def _from_json(descriptor: Any, text: bytes) -> bytes:
    value = parse_json(text)
    if _BYTES in value:
        return opaque.from_json(value[_BYTES])
    if value and descriptor is None:
        raise ValueError("this stub does not say what type its messages have")
    data: bytes = _protobuf().from_json(descriptor, value) if value else b""
    return data


def _descriptor_of(kind: Any) -> Any:
    """Of a class of protobuf's, or of proto-plus's, which wraps one. None for anything else."""
    kind = getattr(getattr(kind, "_meta", None), "pb", kind)
    return getattr(kind, "DESCRIPTOR", None)


@cache
def _protobuf() -> Any:
    """gRPC works without protobuf, so that is imported only once a descriptor has been seen."""
    return import_module(f"{__package__}.protobuf")


def as_headers(metadata: Iterable[tuple[str, str | bytes]] | None, prefix: str = "") -> dict[str, str]:
    """A name that is repeated has a line for each value."""
    headers: dict[str, str] = {}
    for key, value in metadata or ():
        name = prefix + key
        text = value if isinstance(value, str) else compact_json(opaque.to_json(value))
        headers[name] = f"{headers[name]}\n{text}" if name in headers else text
    return headers


def metadata_in(headers: Mapping[str, str]) -> tuple[Metadata, Metadata]:
    """The initial metadata and the trailing."""
    initial: list[tuple[str, str | bytes]] = []
    trailing: list[tuple[str, str | bytes]] = []
    for name, text in headers.items():
        if name not in _NOT_METADATA:
            values = (_binary(line) if name.endswith("-bin") else line for line in text.split("\n"))
            (trailing if name.startswith(TRAILER) else initial).extend(
                (name.removeprefix(TRAILER), one) for one in values
            )
    return tuple(initial), tuple(trailing)


def _binary(text: str) -> bytes:
    try:
        return opaque.from_json(json.loads(text))
    except (ValueError, TypeError, KeyError):  # it is a placeholder, or repeats the request's
        return header_bytes(text)
