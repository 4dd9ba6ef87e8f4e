"""The canonical form of a request, and its key: everything that can change the answer, and nothing else."""

import hashlib
import json
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from llmcassette import providers
from llmcassette.base.exchange import KEY_VERSION, Form, Request
from llmcassette.base.urls import host_and_port, is_loopback
from llmcassette.matching.headers import API_HEADERS, canonical_value
from llmcassette.matching.schema_order import property_orders
from llmcassette.providers.noise import MAYBE_USER_DATA, holds_user_data
from llmcassette.redaction.secrets import REDACTION, REDACTION_PREFIX

_ID_FIELDS = frozenset({"id", "call_id", "tool_call_id", "tool_use_id", "toolUseId"})
_CALL_HOLDERS = frozenset({"tool_calls", "functionCall", "function_call", "toolUse"})
# Servers that host many models may pick one by the path, whatever the body says.
_DEPLOYMENT = re.compile(r"/(?:models?|[\w-]*endpoints)/(.+?)(?:/openai)?(?:/v\d\w*)?/(?:chat/completions|\w+)$")
_HUGE_TEXT = 2**18


@dataclass(slots=True)
class Canonical:
    """`target` is the operation and model of a model call, or the method and URL of any other."""

    target: dict[str, Any]
    body: Any
    keeps_schema_order: bool = False


def canonical(request: Request, key_version: int = KEY_VERSION) -> Canonical:
    """Matching always uses the newest rules. An older `key_version` only serves to check a stored key."""
    model_call = providers.as_model_call(request)
    url = urlsplit(request.url)
    # Sorted by name only, since the order of a repeated parameter can matter.
    query = sorted(parse_qsl(url.query, keep_blank_values=True, errors="surrogateescape"), key=lambda pair: pair[0])
    target: dict[str, Any] = {"query": [list(pair) for pair in query]} if query else {}
    if isinstance(request.body, Form):
        target["form"] = True
    headers = request.headers
    if key_version == 1:
        headers = {name: value for name, value in headers.items() if model_call and name in API_HEADERS}
    if headers:
        target["headers"] = {name: canonical_value(name, value) for name, value in headers.items()}
    keeps_order = key_version > 1 and (model_call is not None or providers.is_resource(request))
    if model_call is None:
        host, port = host_and_port(request.url)
        place = "loopback" if is_loopback(host) else f"{host}:{port}"
        # An escaped slash is not a slash.
        path = "/".join(unquote(part, errors="surrogateescape").replace("/", "%2F") for part in url.path.split("/"))
        target |= {"method": request.method, "url": f"{place}{path or '/'}"}
        return Canonical(target, _Normalizer().walk(request.body, is_users=True), keeps_order)
    target |= {"operation": model_call.operation, "model": model_call.key_model}
    if not model_call.model_in_url and (deployment := _DEPLOYMENT.search(url.path)):
        target["deployment"] = unquote(deployment[1])
    body = request.body
    if isinstance(body, dict):
        body = {
            name: value
            for name, value in body.items()
            if value is not None
            and name not in model_call.identity_fields
            and not (name in model_call.defaults and _is_same(value, model_call.defaults[name]))
        }
        if model_call.model is not None and body.get("model") == model_call.model:
            body["model"] = model_call.key_model
    return Canonical(target, _Normalizer().walk(body, is_users=False), keeps_order)


def _is_same(value: Any, default: Any) -> bool:
    return bool(value == default) and isinstance(value, bool) == isinstance(default, bool)


class _Normalizer:
    """Copies a body without cache hints, with whole floats as integers and tool-call ids numbered in order."""

    def __init__(self) -> None:
        self._call_numbers: dict[str, str] = {}

    def walk(self, value: Any, is_users: bool, holder: str = "") -> Any:
        kind = type(value)
        if kind is list:
            return [
                item if type(item) is str else self.walk(item, is_users, holder)
                for item in value
                if is_users or not (type(item) is dict and "cachePoint" in item)
            ]
        if kind is not dict and kind is not Form:
            return int(value) if kind is float and value.is_integer() else value
        copy = dict(value)
        for name, child in value.items():
            if type(child) is str:
                if name in _ID_FIELDS and not is_users:
                    copy[name] = self._call_id(value, name, holder)
            elif name == "cache_control" and not is_users:
                del copy[name]
            elif type(child) is not int:
                copy[name] = self.walk(
                    child, is_users or (name in MAYBE_USER_DATA and holds_user_data(value, name)), name
                )
        return copy

    def _call_id(self, block: dict[str, Any], name: str, holder: str) -> str:
        spelling: str = block[name]
        kind = str(block.get("type"))
        is_call = holder in _CALL_HOLDERS or (
            kind.endswith("tool_use") if name == "id" else name == "call_id" and kind.endswith("_call")
        )
        if is_call and spelling not in self._call_numbers:
            self._call_numbers[spelling] = f"<tool call {len(self._call_numbers) + 1}>"
        return self._call_numbers.get(spelling, spelling)


def _digest_of_bytes(value: bytes) -> dict[str, str]:
    return {"\0bytes": hashlib.sha256(value).hexdigest()}


_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=_digest_of_bytes, check_circular=False).encode


def key_of(form: Canonical, *, number_secrets: bool = True) -> str:
    text = _encode([form.target, form.body])
    if form.keeps_schema_order and '"properties":' in text:
        text += "".join(_encode(names) for _, names in property_orders(form.body))
    if REDACTION_PREFIX in text:
        # A redaction's number depends on what else the test sent; only which redactions are the same one counts here.
        numbers: dict[str, int] = {}
        text = REDACTION.sub(
            lambda redaction: f"\0{numbers.setdefault(redaction[0], len(numbers)) if number_secrets else ''}\0", text
        )
    digest = hashlib.sha256()
    for at in range(0, len(text), _HUGE_TEXT):  # an image is not copied once more
        digest.update(text[at : at + _HUGE_TEXT].encode())
    return digest.hexdigest()


def request_key(request: Request, key_version: int = KEY_VERSION) -> str:
    return key_of(canonical(request, key_version))
