"""The canonical form of a request, and its key: everything that can change the answer, and nothing else."""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from llmcassette import providers
from llmcassette.base.exchange import KEY_VERSION, Exchange, Form, Request
from llmcassette.base.paths import JsonPath
from llmcassette.base.urls import host_and_port, is_loopback
from llmcassette.base.websockets import WEBSOCKET
from llmcassette.providers import ModelCall
from llmcassette.providers.fields import API_HEADERS
from llmcassette.providers.json_lookup import items_at, object_at
from llmcassette.providers.key_rules import (
    arn_without_account,
    deployment_in,
    drop_spellings,
    loading_fields,
    normal_body,
    normal_frame,
    url_without_account,
)
from llmcassette.redaction.secrets import REDACTION, REDACTION_PREFIX

_IDEMPOTENCY_FIELD = re.compile(r"client_?(request_?)?token|idempotency_?(token|key)", re.IGNORECASE)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_HUGE_TEXT = 2**18


@dataclass(slots=True)
class Canonical:
    """`target` is the operation, model and conversation of a model call, or the method and URL of any other."""

    target: dict[str, Any]
    body: Any
    keeps_schema_order: bool = False


def canonical(request: Request, key_version: int = KEY_VERSION) -> Canonical:
    """Matching always uses the newest rules. An older `key_version` only serves to check a stored key."""
    model_call = providers.as_model_call(request, key_version)
    if request.method == WEBSOCKET:
        return _canonical_turn(request, model_call, key_version)
    if key_version == 1:
        headers = {name: value for name, value in request.headers.items() if model_call and name in API_HEADERS}
        target, body = _target_and_body(replace(request, headers=headers), model_call)
        return Canonical(target, normal_body(body, is_users=model_call is None, key_version=1))
    target, body = _target_and_body(request, model_call)
    is_for_a_model = model_call is not None or providers.picks_a_model(request)
    body = normal_body(body, is_users=not is_for_a_model)
    _apply_version_2_rules(target, body, request, model_call)
    if key_version > 2 and is_for_a_model:
        drop_spellings(body, model_call.endpoint.operation if model_call else "")
    return Canonical(target, body, keeps_schema_order=is_for_a_model or providers.is_resource(request))


def _canonical_turn(request: Request, model_call: ModelCall | None, key_version: int) -> Canonical:
    """Each frame is treated as a body."""
    target, _ = _target_and_body(request, model_call)
    target["websocket"] = True
    endpoint = providers.socket_at(request.url)
    dropped = {*endpoint.echoed_fields, *endpoint.identity_fields} if endpoint else set()
    if model_call and not model_call.model_in_url:
        del target["model"]  # the frames name it, and there `ignore` can reach it
    elif model_call and (query := [pair for pair in target.pop("query") if pair != ["model", model_call.model]]):
        target["query"] = query

    def tidy(frame: Any) -> Any:
        frame = normal_frame(frame, is_users=endpoint is None)
        if endpoint is None or not isinstance(frame, dict):
            return frame
        if key_version > 2:
            drop_spellings(frame, endpoint.operation)
        return {name: value for name, value in frame.items() if name not in dropped}

    body = {name: list(map(tidy, items_at(frames))) for name, frames in object_at(request.body).items()}
    return Canonical(target, body, keeps_schema_order=endpoint is not None)


def _target_and_body(request: Request, model_call: ModelCall | None) -> tuple[dict[str, Any], Any]:
    """The rules of every key version. A change here would make the keys in old files wrong."""
    url = urlsplit(request.url)
    # Sorted by name only, since the order of a repeated parameter can matter.
    pairs = parse_qsl(url.query, keep_blank_values=True, errors="surrogateescape") if url.query else []
    query = sorted(pairs, key=lambda pair: pair[0])
    target: dict[str, Any] = {"query": [list(pair) for pair in query]} if query else {}
    if isinstance(request.body, Form):
        target["form"] = True
    if request.headers:
        target["headers"] = {name: _header_value(name, value) for name, value in request.headers.items()}
    if model_call is None:
        host, port = host_and_port(request.url)
        place = "loopback" if is_loopback(host) else f"{host}:{port}"
        # `a%2Fb` is one segment and `a/b` is two, so slashes stay escaped.
        path = "/".join(unquote(part, errors="surrogateescape").replace("/", "%2F") for part in url.path.split("/"))
        target |= {"method": request.method, "url": f"{place}{path or '/'}"}
        return target, request.body
    target |= {"operation": model_call.operation, "model": model_call.key_model}
    if not model_call.model_in_url and (deployment := deployment_in(url.path)):
        target["deployment"] = deployment
    body = {
        name: value
        for name, value in object_at(request.body).items()
        if value is not None
        and name not in model_call.identity_fields
        and not (name in model_call.defaults and _is_same(value, model_call.defaults[name]))
    }
    if model_call.model is not None and body.get("model") == model_call.model:
        body["model"] = model_call.key_model
    return target, body


def _header_value(name: str, value: str) -> str:
    if name.endswith("-beta"):
        return ",".join(sorted({part.strip() for part in value.split(",")}))
    if name in ("accept", "accept-language"):
        return "".join(value.lower().split())
    return arn_without_account(value)


def _apply_version_2_rules(target: dict[str, Any], body: Any, request: Request, model_call: ModelCall | None) -> None:
    # A model call is stored without its credential parameters. One that version 1 stored as plain HTTP still has them.
    if query := [
        [name, value]
        for name, value in target.pop("query", ())
        if not _is_idempotency_token(name, value) and not (model_call and REDACTION.fullmatch(value))
    ]:
        target["query"] = query
    for name in [name for name, value in object_at(body).items() if _is_idempotency_token(name, value)]:
        del body[name]
    if model_call is None:
        target["url"] = url_without_account(target["url"])
        return
    if model_call.conversation:
        target["url"] = model_call.path  # under `url`, masks and the timestamp guard apply to the id
    body.update(loading_fields(request.body, body))


def _is_idempotency_token(name: str, value: Any) -> bool:
    """Only a UUID, as SDKs make up for each call. A token that the test chose may be meant to repeat a request."""
    return (
        type(value) is str
        and _IDEMPOTENCY_FIELD.fullmatch(name) is not None
        and bool(_UUID.fullmatch(value) or REDACTION.fullmatch(value))
    )


def _is_same(value: Any, default: Any) -> bool:
    return bool(value == default) and isinstance(value, bool) == isinstance(default, bool)


def _digest_of_bytes(value: bytes) -> dict[str, str]:
    return {"\0bytes": hashlib.sha256(value).hexdigest()}


_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=_digest_of_bytes, check_circular=False).encode


def key_of(form: Canonical) -> str:
    text = _encode([form.target, form.body])
    if form.keeps_schema_order and '"properties":' in text:
        text += "".join(_encode(names) for _, names in property_orders(form.body))
    if REDACTION_PREFIX in text:
        # A redaction's number depends on what else the test sent, so they are renumbered within this request.
        numbers: dict[str, int] = {}
        text = REDACTION.sub(lambda redaction: f"\0{numbers.setdefault(redaction[0], len(numbers))}\0", text)
    digest = hashlib.sha256()
    for at in range(0, len(text), _HUGE_TEXT):  # in slices, so that a large image is not copied whole
        digest.update(text[at : at + _HUGE_TEXT].encode())
    return digest.hexdigest()


def property_orders(node: Any, path: JsonPath = ()) -> Iterator[tuple[JsonPath, list[str]]]:
    """The names in each JSON Schema's `properties`. A model writes its fields in that order, so it is part of the key.

    The schemas come in one order, however the rest of the body is ordered.
    """
    if isinstance(node, dict):
        properties = node.get("properties")
        if type(properties) is dict and len(properties) > 1 and all(map(_is_schema, properties.values())):
            yield (*path, "properties"), list(properties)
        steps: Any = sorted(node)
    else:
        steps = range(len(node)) if type(node) is list else ()
    for step in steps:
        if type(node[step]) in (dict, list):
            yield from property_orders(node[step], (*path, step))


def _is_schema(value: Any) -> bool:
    return type(value) in (dict, bool)


def request_key(request: Request, key_version: int = KEY_VERSION) -> str:
    return key_of(canonical(request, key_version))


def with_key(exchange: Exchange) -> Exchange:
    """Replay never trusts a stored key. It shows whether the request was edited since."""
    return replace(exchange, key=request_key(exchange.request, exchange.key_version))


def is_edited(exchange: Exchange) -> bool:
    """A call that was written by hand has no key, and so cannot disagree with it."""
    versions = range(exchange.key_version, 0, -1)
    return bool(exchange.key) and all(exchange.key != request_key(exchange.request, one) for one in versions)


def is_stale(exchange: Exchange) -> bool:
    """Whether the answer was given to another request than the one that is stored."""
    return exchange.stale or is_edited(exchange)
