"""Objects that a provider keeps between requests: files, threads, conversations, stored responses and the like."""

import re
from functools import lru_cache
from typing import Any

from llmcassette.base.exchange import Exchange, Request
from llmcassette.base.urls import is_loopback
from llmcassette.base.websockets import WEBSOCKET
from llmcassette.providers.hosts import address_of
from llmcassette.providers.json_lookup import object_at, text_at, value_at
from llmcassette.providers.model_calls import as_model_call
from llmcassette.providers.reading import payloads_of, skim

_COLLECTIONS = (
    "files|uploads|threads|assistants|conversations|responses|interactions|vector_stores|containers|videos|skills"
    "|(?:messages/)?batches|batch/jobs|batchPredictionJobs|cachedContents|fileSearchStores"
)
# Many other services use these names too.
_AGENT_COLLECTIONS = (
    r"agents/(?:sessions|environments|automations|\w+_stores)|agents|sessions|environments|memory_stores"
)
_RESOURCE_PATH = re.compile(
    r"(?P<api>/v\d+(?:(?:alpha|beta)\d*)?|/openai)?(?:/projects/[^/]+/locations/[^/]+)?"
    rf"/(?P<collection>{_COLLECTIONS}|(?P<of_agents>{_AGENT_COLLECTIONS}))(?:/(?P<id>[^/:]+)|:|$)"
)
_PROVIDER_ID = re.compile(r"(?:file|upload|thread|asst|conv|resp|vs|cntr|video|skill|batch|msgbatch)[-_]|runs$")
_GOOGLE_ONLY = re.compile(r"/v1(?:alpha|beta)1?/|/cachedContents|/fileSearchStores")
_UPLOAD_URL_HEADER = "x-goog-upload-url"


def is_resource(request: Request) -> bool:
    """Whether the request is for one of a provider's stored objects, and is not a model call."""
    return _resource_path(request) is not None and as_model_call(request) is None


def _resource_path(request: Request) -> re.Match[str] | None:
    is_for_a_model = "anthropic-beta" in request.headers or "model" in object_at(request.body)
    return _find_collection(request.url, is_for_a_model)


@lru_cache(maxsize=1024)
def _find_collection(url: str, is_for_a_model: bool) -> re.Match[str] | None:
    address = address_of(url)
    found = _RESOURCE_PATH.search(address.path)
    if found is None or address.owner:
        return found
    if found["of_agents"]:
        is_openais = found["collection"].startswith("agents/")
        return found if is_openais or is_for_a_model else None
    # Other services have paths like `/v1/files/7` too, so on an unknown host that alone is not enough.
    looks_like_a_provider = (
        is_loopback(address.host)
        or not found["id"]
        or _PROVIDER_ID.match(found["id"])
        or _GOOGLE_ONLY.search(address.path)
    )
    return found if found["api"] and looks_like_a_provider else None


def issued_ids(exchange: Exchange) -> set[str]:
    """The ids and URIs of the objects that this exchange made the server keep, which a later request may quote."""
    request, response = exchange.request, exchange.response
    if not response.ok or request.method.upper() not in ("POST", WEBSOCKET):
        return set()
    if is_resource(request):
        ids = {response.headers.get(_UPLOAD_URL_HEADER, "")}.union(*map(_own_ids, payloads_of(response.body)))
    elif found := as_model_call(request):
        answer = skim(exchange)
        ids = answer.kept_ids | {response.headers.get(found.endpoint.kept_id_header, "")}
        if value_at(request.body, found.endpoint.keeps_answer_if):
            ids.add(answer.id)
    else:
        return set()
    quoted = {text_at(value) or text_at(value, "id") for value in object_at(request.body).values()}
    path = address_of(request.url).path + "/"
    return {issued for issued in ids - quoted if issued and f"/{issued}/" not in path}


def _own_ids(payload: Any) -> set[str]:
    ids = set()
    for stored in (payload, object_at(payload, "file")):
        # Google's ids are resource names, such as `files/abc`. Elsewhere `name` is the caller's label.
        name = text_at(stored, "name")
        own_id = text_at(stored, "id") or (name if "/" in name else "")
        ids |= {own_id, text_at(stored, "uri"), text_at(stored, "thread_id"), text_at(stored, "conversation_id")}
    return ids


def conversation_of(request: Request) -> str | None:
    """The id of the conversation, thread or session, kept by the server, that the request takes part in."""
    if found := as_model_call(request):
        name = found.endpoint.conversation_field
        return found.conversation or text_at(request.body, name) or text_at(request.body, name, "id") or None
    path = _resource_path(request)
    # A session's answers are read with GET, so reading takes part in it as much as writing does.
    if path and path["collection"].endswith("sessions"):
        return path["id"]
    if path is None or request.method.upper() != "POST" or path["collection"] not in ("threads", "conversations"):
        return None
    # `/threads/runs` starts a new thread.
    return None if path["id"] == "runs" else path["id"]
