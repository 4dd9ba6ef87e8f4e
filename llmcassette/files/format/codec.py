"""A test's recording to and from the plain data that stands for it in a file."""

import struct
from contextlib import suppress
from copy import deepcopy
from itertools import islice
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from llmcassette import providers
from llmcassette.base.exchange import Body, Exchange, Form, Recording, Request, Response
from llmcassette.base.paths import parse_path
from llmcassette.base.streams import Stream
from llmcassette.base.urls import host_and_port
from llmcassette.base.websockets import WEBSOCKET
from llmcassette.files.format.blobs import BlobCollector, ReadBlob
from llmcassette.files.format.directives import NoiseLine, Packer, Unpacker, present
from llmcassette.files.format.folding import fold, unfold
from llmcassette.files.format.limits import Damage
from llmcassette.files.format.parsing import shape_damage
from llmcassette.files.format.schema import StoredTest
from llmcassette.files.format.sharing import History, without_echoes, without_shared
from llmcassette.files.format.turns import pack_turn, unpack_turn
from llmcassette.files.format.yaml_writer import CallToWrite
from llmcassette.matching.canonical import is_edited
from llmcassette.matching.masks import validate_masks

_validate_test = TypeAdapter(StoredTest).validator.validate_python
_LABELS = (
    "stopped_early",
    "imported_from",
    "concurrent",
    "project",
    "own_server",
    "allowed_aliases",
    "allowed_timestamps",
    "varies",
    "ignore",
    "mask",
    "masks",
    "rates",
)
_BAD_DATA = (ValueError, TypeError, LookupError, OverflowError, RecursionError, OSError)
_PARENT_DIGITS = 8
_MOST_PARENTS_TRIED = 20
_BODY_FIELDS: dict[type, str] = {Form: "form", str: "text", bytes: "binary"}


class _Packed(NamedTuple):
    exchange: Exchange
    call: CallToWrite
    blobs_so_far: int


class RecordingPacker:
    """Packs a recording again and again as it grows, and each of its calls only once.

    It knows an exchange by identity, so one that has been packed must be replaced, and never changed in place.
    """

    def __init__(self) -> None:
        self.stored: dict[str, Any] | None = None  # the last result
        self._packed: list[_Packed] = []
        self._history = History()
        self._blobs = BlobCollector()

    def pack(self, recording: Recording, in_file: Any) -> tuple[dict[str, Any], dict[str, bytes]]:
        """The plain data, and the payloads that a file may lack if it now has `in_file` for this test."""
        exchanges, packer = recording.exchanges, Packer(self._blobs)
        self._keep_common_start(exchanges)
        blobs_on_disk = len(self._blobs.files) if in_file == self.stored else 0
        for index, exchange in enumerate(exchanges[len(self._packed) :], len(self._packed)):
            base = self._history.add(exchange.request.body) if len(exchanges) > 1 else None
            call = _pack_call(exchange, None if base is None else exchanges[base], packer)
            call = CallToWrite(call if base is None else {"extends": base - index, **call})
            self._packed.append(_Packed(exchange, call, len(self._blobs.files)))
        stored: dict[str, Any] = {name: deepcopy(value) for name in _LABELS if (value := getattr(recording, name))}
        if recording.remembered:
            stored["remembered"] = packer.pack(recording.remembered)
        self.stored = stored | {"calls": [one.call for one in self._packed]}
        return self.stored, dict(islice(self._blobs.files.items(), blobs_on_disk, None))

    def _keep_common_start(self, exchanges: list[Exchange]) -> None:
        is_same = [old.exchange is new for old, new in zip(self._packed[: len(self._history)], exchanges, strict=False)]
        length = [*is_same, False].index(False)
        del self._packed[length:]
        self._history.keep_first(length)
        while len(self._blobs.files) > (self._packed[-1].blobs_so_far if length else 0):
            self._blobs.files.popitem()


def _pack_call(exchange: Exchange, earlier: Exchange | None, packer: Packer) -> dict[str, Any]:
    request, response = exchange.request, exchange.response
    noise = NoiseLine()
    # An `id` in an API that we don't know may be the very thing that a reviewer wants to see.
    body_noise = noise if providers.as_model_call(request) or providers.is_resource(request) else None
    turn, body = pack_turn(exchange, packer) if response.turn else (None, response.body)
    if isinstance(body, Stream):
        response_body = {"stream": packer.pack(fold(body, noise, request.body))}
    else:
        said_once = without_echoes(body, request.body, earlier and earlier.response.body)
        response_body = _pack_body(said_once, packer, body_noise)
    request_body = _beyond(request.body, earlier.request.body if earlier else None)
    stored_request = _pack_request(request, request_body, packer, body_noise)
    answered = None
    if old := exchange.answered:  # it mostly repeats the stored request, so `$same` here refers to that
        answered = _pack_request(old, _beyond(old.body, request.body), packer, body_noise)
    headers, error = packer.pack(response.headers, noise), packer.pack(response.error)
    stored_response = (
        present(status=response.status, headers=headers, echoes=response.echoes, compressed=response.compressed)
        | response_body
        | present(tokens=response.tokens and packer.pack(response.tokens))
        | present(turn=turn, ending=response.ending, error=error, retried=exchange.retried)
    )
    meta = present(
        recorded=exchange.recorded,
        elapsed=exchange.elapsed,
        pause=response.turn and response.turn.pause,
        key=exchange.key,
        key_version=exchange.key_version > 1 and exchange.key_version,
        parent=earlier and earlier.key[:_PARENT_DIGITS],
        noise=packer.pack(noise.values),
    )
    return present(
        kind=turn and "websocket",
        stale=exchange.stale,
        request=stored_request,
        answered=answered,
        response=stored_response,
        meta=meta,
    )


def _beyond(body: Body, base: Body) -> Body:
    """`body` without what `base` says already."""
    if type(body) is not dict or type(base) is not dict:
        return body
    return {name: without_shared(value, base.get(name)) for name, value in body.items()}


def _pack_request(request: Request, body: Body, packer: Packer, noise: NoiseLine | None) -> dict[str, Any]:
    return {
        "method": request.method,
        "url": packer.pack(request.url),
        **present(headers=packer.pack(request.headers), content_type=packer.pack(request.content_type)),
        **_pack_body(body, packer, noise),
    }


def _pack_body(body: Body, packer: Packer, noise: NoiseLine | None) -> dict[str, Any]:
    if body is None:
        return {}
    return {_BODY_FIELDS.get(type(body), "json"): packer.pack(body, noise)}


def validate_test(stored: Any) -> None:
    try:
        _validate_test(stored)
    except ValidationError as invalid:
        raise shape_damage(invalid) from None


def unpack_recording(stored: Any, read_blob: ReadBlob) -> Recording:
    """Validate and unpack one test's part of a file. Raises Damage, with a path that starts inside that part."""
    validate_test(stored)
    unpacker = Unpacker(read_blob)
    recording = Recording(**{name: deepcopy(stored[name]) for name in stored if name in _LABELS})
    at: tuple[str | int, ...] = ("remembered",)
    try:
        for path in recording.varies:
            parse_path(path)
        validate_masks(recording.masks)
        for rate in recording.rates.values():
            if rate["passed"] > rate["n"]:
                raise ValueError("a rate has more passes than samples")
        if "remembered" in stored:
            recording.remembered = _expect(dict, unpacker.unpack(stored["remembered"]))
        for index, call in enumerate(stored["calls"]):
            at = ("calls", index)
            recording.exchanges.append(_unpack_after(recording.exchanges, call, unpacker))
    except _BAD_DATA as error:
        raise Damage(
            str(error) if type(error) is ValueError else f"a directive is not valid ({error})", at=at
        ) from None
    return recording


def _unpack_after(before: list[Exchange], call: dict[str, Any], unpacker: Unpacker) -> Exchange:
    """A merge by lines can put another branch's call between this one and its parent. The stored key tells."""
    extends, meta = call.get("extends"), call.get("meta", {})
    if not extends:
        return _unpack_call(call, None, unpacker)
    named = before[extends] if -extends <= len(before) else None
    mark = meta.get("parent")
    if meta.get("key") and not (named and mark and named.key.startswith(mark)):
        marked = [one for one in before if mark and one.key.startswith(mark)]
        for parent in dict.fromkeys([*filter(None, [named]), *marked[::-1], *before[: -_MOST_PARENTS_TRIED - 1 : -1]]):
            with suppress(*_BAD_DATA):
                if not is_edited(exchange := _unpack_call(call, parent, unpacker)):
                    return exchange
    if named is None:
        raise ValueError(f"`extends: {extends}` points before the test's first call")
    return _unpack_call(call, named, unpacker)


def _unpack_call(call: dict[str, Any], earlier: Exchange | None, unpacker: Unpacker) -> Exchange:
    asked, answered, meta = call["request"], call["response"], call.get("meta", {})
    unpacker.noise, unpacker.request = {}, None
    unpacker.noise = _expect(dict, unpacker.unpack(meta.get("noise", {})))
    request = _unpack_request(asked, earlier and earlier.request.body, unpacker)
    unpacker.request = request.body
    response = Response(
        answered.get("status"),
        _headers(answered, unpacker),
        _unpack_body(answered, earlier and earlier.response.body, unpacker),
        answered.get("ending"),
        _text(answered, "error", unpacker),
        dict(answered.get("echoes", ())),
        answered.get("compressed", ""),
    )
    if "tokens" in answered:
        response.tokens = unpacker.unpack(answered["tokens"])
        for token in response.tokens.values():
            _expect(dict, token["header"]), _expect(dict, token["claims"])
    if (request.method == WEBSOCKET) != bool(answered.get("turn")):
        raise ValueError(f"a call with `method: {WEBSOCKET}` has a `turn` in its response, and no other call has")
    if answered.get("turn"):
        unpack_turn(answered["turn"], meta.get("pause", 0.0), response, unpacker)
    if response.status is None and response.ending is None:
        raise ValueError("a response has neither a status nor an ending")
    return Exchange(
        request,
        response,
        key=meta.get("key", ""),
        key_version=meta.get("key_version", 1),
        elapsed=meta.get("elapsed", 0.0),
        recorded=meta.get("recorded", ""),
        retried=answered.get("retried", False),
        stale=call.get("stale", False),
        answered=_unpack_request(call["answered"], request.body, unpacker) if call.get("answered") else None,
    )


def _unpack_request(asked: dict[str, Any], base: Any, unpacker: Unpacker) -> Request:
    request = Request(
        asked["method"],
        _text(asked, "url", unpacker),
        _headers(asked, unpacker),
        _unpack_body(asked, base, unpacker),
        _text(asked, "content_type", unpacker),
    )
    host_and_port(request.url)  # raises for a URL that no client could have sent
    return request


def _text(message: dict[str, Any], name: str, unpacker: Unpacker) -> Any:
    return _expect(str, unpacker.unpack(message[name])) if name in message else ""


def _headers(message: dict[str, Any], unpacker: Unpacker) -> dict[str, str]:
    if "headers" not in message:
        return {}
    return {name: str(value) for name, value in _expect(dict, unpacker.unpack(message["headers"])).items()}


def _unpack_body(message: dict[str, Any], earlier: Any, unpacker: Unpacker) -> Any:
    if message.get("json") is not None:
        return _expect((dict, list), unpacker.unpack(message["json"], earlier))
    if message.get("stream"):
        return _sendable(unfold(unpacker.unpack(message["stream"]), unpacker.noise, unpacker.request, unpacker.budget))
    if message.get("form") is not None:
        return Form(unpacker.unpack(message["form"]))
    if message.get("binary"):
        return _expect(bytes, unpacker.unpack(message["binary"]))
    return _text(message, "text", unpacker) if "text" in message else None


def _sendable(stream: Stream) -> Stream:
    if stream.framing == "aws":
        try:
            stream.chunks()
        except (struct.error, UnicodeEncodeError):
            raise ValueError("a stream has `framing: aws`, but an event that is no AWS frame") from None
    return stream


def _expect(kind: type | tuple[type, ...], value: Any) -> Any:
    if not isinstance(value, kind):
        raise ValueError(f"a directive stands for a {type(value).__name__} where that does not belong")
    return value
