"""Whether a request is a model call, to which endpoint, and for which model."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import unquote

from llmcassette.base.exchange import Request
from llmcassette.base.urls import is_loopback
from llmcassette.providers.apis import ENDPOINTS
from llmcassette.providers.endpoint import Endpoint
from llmcassette.providers.hosts import Address, address_of
from llmcassette.providers.json_lookup import items_at, text_at

_ACCOUNT_SCOPE = re.compile(r"^arn:[^:]*:[^:]*:[^:]*:[^:]*:|^projects/[^/]+/locations/[^/]+/")
_OBJECTS_WITH_A_MODEL = ("moderation", "generateContentRequest")
_LISTS_OF_MODELS = ("models", "fallbacks", "tools", "requests")


@dataclass(frozen=True, slots=True)
class ModelCall:
    """What the key needs to know about a model call."""

    operation: str  # tells apart all in the path that can change the answer
    model: str | None  # as asked
    key_model: str | None  # without region, account or project
    defaults: Mapping[str, Any]  # top-level body fields that mean the same when left out
    identity_fields: frozenset[str]  # top-level body fields that say who asks, or how to cache
    provider: str
    endpoint: Endpoint = field(repr=False)
    model_in_url: bool = False


class _Candidate(NamedTuple):
    endpoint: Endpoint
    address: Address
    operation: str
    model: str


def as_model_call(request: Request) -> ModelCall | None:
    """None for a request that is not a model call."""
    body = request.body
    if not isinstance(body, dict) or request.method.upper() != "POST":
        return None
    for candidate in _candidates(request.url):
        endpoint = candidate.endpoint
        if endpoint.accepts(body):
            model = candidate.model or text_at(body, "model")
            if model or candidate.address.owner or endpoint.accepts_unnamed(body):
                return _model_call(candidate, model)
    return None


def has_model_path(url: str) -> bool:
    """Whether a request to `url` could be a model call. Only its body can tell for sure."""
    return bool(_candidates(url))


@lru_cache(maxsize=1024)
def _candidates(url: str) -> tuple[_Candidate, ...]:
    address = address_of(url)
    # Some clients percent-encode the colon before a method name, or those in a model id.
    path = unquote(address.path)
    candidates = []
    for endpoint in ENDPOINTS:
        if found := re.search(f"(?:{endpoint.path})$", path):
            groups = found.groupdict("")
            model = groups.pop("model", "")
            operation = ".".join(filter(None, [endpoint.operation, *groups.values()]))
            candidates.append(_Candidate(endpoint, address, operation, model))
    return tuple(candidates)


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
        identity_fields=endpoint.identity_fields,
        provider=address.likely_provider or endpoint.provider,
        endpoint=endpoint,
        model_in_url=bool(candidate.model),
    )


def named_models(request: Request) -> list[tuple[str, str]]:
    """Each model that a model call names, after where it does so: `url` or a JSON path."""
    found = as_model_call(request)
    if found is None:
        return []
    in_url = [("url", found.model)] if found.model and found.model_in_url else []
    return in_url + [(path, name) for path, name in _places_for_a_model(request.body) if name]


def _places_for_a_model(body: Any) -> Iterator[tuple[str, str]]:
    yield "model", text_at(body, "model")
    for name in _OBJECTS_WITH_A_MODEL:
        yield f"{name}.model", text_at(body, name, "model")
    for name in _LISTS_OF_MODELS:
        for index, item in enumerate(items_at(body, name)):
            if name == "models" and isinstance(item, str):
                yield f"{name}[{index}]", item
            else:
                yield f"{name}[{index}].model", text_at(item, "model")
