"""Which of a child's traffic is the cassette's: its model calls, or with `subprocesses=True` all of it."""

import re
from collections.abc import Iterable
from functools import cache

from llmcassette.base.exchange import WireRequest
from llmcassette.base.urls import host_and_port, is_this_machine
from llmcassette.children.base_urls import BaseUrls
from llmcassette.interception.backstop.rules import is_model_call
from llmcassette.providers.apis import ENDPOINTS, SOCKETS
from llmcassette.providers.hosts import PROVIDER_HOST, address_of
from llmcassette.recorder.scope import Scope


def claims_host(scope: Scope, base_urls: BaseUrls, url: str) -> bool:
    """Whether every request to the URL's host is for the route. Only then may a tunnel to it be opened."""
    is_base_url = host_and_port(url) in base_urls.addresses
    return bool(scope.options.subprocesses or address_of(url).owner or is_base_url or scope.mutes(url))


def claims_request(scope: Scope, base_urls: BaseUrls, wire: WireRequest) -> bool:
    """Until its body is read, a request is claimed if it could be a model call."""
    if scope.options.subprocesses or scope.mutes(wire.url):
        return True
    # The application's own server may share its port with a model.
    if claims_host(scope, base_urls, wire.url) and not is_this_machine(host_and_port(wire.url)[0]):
        return True
    return is_model_call(wire)


def host_pattern(base_urls: BaseUrls, mute: Iterable[str]) -> str:
    """For the preloads: finds each `host:port` whose requests may all be claimed."""
    addresses = [f"{host}:{port}" for host, port in base_urls.addresses if not is_this_machine(host)]
    globs = [re.escape(glob.lower()).replace(r"\*", ".*").replace(r"\?", ".") for glob in [*addresses, *mute]]
    return "|".join([rf"{PROVIDER_HOST}:\d+$", *(rf"^{glob}(:\d+)?$" for glob in globs)])


@cache
def path_pattern() -> str:
    """For the preloads: finds the target of each request that may be a model call. JavaScript reads it too."""
    endpoints = "|".join(dict.fromkeys(endpoint.path for endpoint in ENDPOINTS))
    pattern = "|".join([rf"(?:{endpoints})/*(?:\?|$)", *(socket.path for socket in SOCKETS)])
    return re.sub(r"\?P<\w+>", "", pattern)
