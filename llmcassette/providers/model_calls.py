"""Whether a request is a model call, to which endpoint, and for which model."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from llmcassette.base.exchange import KEY_VERSION, Request
from llmcassette.base.urls import is_loopback
from llmcassette.base.websockets import WEBSOCKET
from llmcassette.providers.apis import ENDPOINTS, SOCKETS
from llmcassette.providers.endpoint import Endpoint, SocketEndpoint
from llmcassette.providers.hosts import Address, address_of
from llmcassette.providers.json_lookup import object_at
from llmcassette.providers.key_rules import identity_fields

_GRPC_METHOD = re.compile(r"/\w+(\.\w+)+/\w+")
_ACCOUNT_SCOPE = re.compile(r"^arn:[^:]*:[^:]*:[^:]*:[^:]*:|^projects/[^/]+/locations/[^/]+/")


@dataclass(frozen=True, slots=True)
class ModelCall:
    """What the key needs to know about a model call."""

    operation: str  # the endpoint, and the parts of its path that can change the answer, such as a version
    model: str | None  # as asked
    key_model: str | None  # without region, account or project
    defaults: Mapping[str, Any]  # top-level body fields that mean the same when left out
    identity_fields: frozenset[str]  # top-level body fields that say who asks, or how to cache
    provider: str
    endpoint: Endpoint = field(repr=False)
    model_in_url: bool = False
    conversation: str = ""  # the id of a conversation that the server keeps, if the path holds one
    path: str = ""  # the part of the path that the endpoint matched, without a gateway's prefix


@dataclass(frozen=True, slots=True, eq=False)
class _Candidate:
    """An endpoint that a URL fits. The body decides among them."""

    endpoint: Endpoint
    address: Address
    operation: str
    model: str
    conversation: str
    path: str
    identity_fields: frozenset[str]


def as_model_call(request: Request, key_version: int = KEY_VERSION) -> ModelCall | None:
    """None for a request that is not a model call by the rules of `key_version`."""
    body = request.body
    if request.method == WEBSOCKET:
        return _turn_of_a_model(request)
    if not isinstance(body, dict) or request.method.upper() != "POST":
        return None
    for candidate in _candidates(request.url, key_version):
        endpoint = candidate.endpoint
        if endpoint.accepts(body):
            model = candidate.model or endpoint.read_model(body)
            if model or candidate.address.owner or endpoint.accepts_unnamed(body):
                return _model_call(candidate, model)
    return None


def has_model_path(url: str) -> bool:
    """Whether a request to `url` could be a model call. Only its body can tell for sure."""
    return bool(_candidates(url, KEY_VERSION))


@lru_cache(maxsize=256)
def is_model_method(method: str) -> bool:
    """Whether a gRPC method, `/package.Service/Method`, asks a model. Some servers need no first slash."""
    method = "/" + method.removeprefix("/")
    return _GRPC_METHOD.fullmatch(method) is not None and has_model_path(method)


@lru_cache(maxsize=256)
def socket_at(url: str) -> SocketEndpoint | None:
    """The model's WebSocket at `url`, if it is one."""
    target = f"{unquote(address_of(url).path)}?{urlsplit(url).query}"
    return next((endpoint for endpoint in SOCKETS if re.search(endpoint.path, target)), None)


def _turn_of_a_model(request: Request) -> ModelCall | None:
    if (candidate := _socket_candidate(request.url)) is None:
        return None
    return _model_call(candidate, candidate.model or candidate.endpoint.read_model(object_at(request.body)))


@lru_cache(maxsize=256)  # candidates compare by identity, so `_model_call` has to be given the same one again
def _socket_candidate(url: str) -> _Candidate | None:
    if (endpoint := socket_at(url)) is None:
        return None
    query = dict(parse_qsl(urlsplit(url).query))
    in_url = query.get("model") or query.get("deployment", "")
    return _Candidate(endpoint, address_of(url), endpoint.operation, in_url, "", "", frozenset())


@lru_cache(maxsize=1024)
def _candidates(url: str, key_version: int) -> tuple[_Candidate, ...]:
    address = address_of(url)
    candidates = []
    # Some clients percent-encode the colon before a method name, or those in a model id.
    for endpoint, found in _endpoints_at(unquote(address.path)):
        groups = found.groupdict("")
        model, conversation = groups.pop("model", ""), groups.pop("conversation", "")
        operation = ".".join(filter(None, [endpoint.operation, *groups.values()]))
        fields = identity_fields(endpoint, operation, key_version)
        if fields is not None:
            candidates.append(_Candidate(endpoint, address, operation, model, conversation, found[0], fields))
    return tuple(candidates)


def _endpoints_at(path: str) -> list[tuple[Endpoint, re.Match[str]]]:
    return [(endpoint, found) for endpoint, search in _path_searches() if (found := search(path))]


@cache
def _path_searches() -> list[tuple[Endpoint, Callable[[str], re.Match[str] | None]]]:
    return [(endpoint, re.compile(f"(?:{endpoint.path})$").search) for endpoint in ENDPOINTS]


@lru_cache(maxsize=1024)
def _model_call(candidate: _Candidate, model: str) -> ModelCall:
    endpoint, address = candidate.endpoint, candidate.address
    key_model = _ACCOUNT_SCOPE.sub("", model)
    if not model and endpoint.address_names_model:
        key_model = ("" if is_loopback(address.host) else address.host) + address.path
    return ModelCall(
        operation=candidate.operation,
        model=model or None,
        key_model=key_model or None,
        defaults=endpoint.defaults,
        identity_fields=candidate.identity_fields,
        provider=address.likely_provider or endpoint.provider,
        endpoint=endpoint,
        model_in_url=bool(candidate.model),
        conversation=candidate.conversation,
        path=candidate.path,
    )
