"""What can be told of an httpx transport that is not one of httpx's own, without running it."""

import sys
from types import ModuleType
from typing import Any

from llmcassette.interception import dispatch

_HTTPX = ("httpx", "httpx2")
# A probe cannot see a client that is written in Rust, nor an HTTP/2 connection that is open already.
_NETWORK_CLIENTS = {"curl_cffi", "pycurl", "httpcore", "httpcore2", "impit", "primp", "pyqwest", "pyreqwest", "rnet"}


def classes(httpx: Any, transport: Any) -> set[type]:
    """Those that may handle a request which is given to `transport`. It may pass the request on to any other."""
    found, unvisited = set(type(transport).__mro__), [httpx.BaseTransport, httpx.AsyncBaseTransport]
    while unvisited:
        found.update((kind := unvisited.pop()).__mro__)
        unvisited += kind.__subclasses__()
    return {kind for kind in found if _package(kind) not in _HTTPX}


def library_to_record(request: Any) -> ModuleType | None:
    """The library that made `request`, since one transport may serve both. None if it is to be sent as it is."""
    scope = None if dispatch.is_decided() else dispatch.current_scope()
    name = next((name for name in map(_package, type(request).__mro__) if name in _HTTPX), None)
    return sys.modules[name] if scope and name else None


def has_network_client(httpx: Any, transport: Any) -> bool:
    if isinstance(transport, httpx.HTTPTransport | httpx.AsyncHTTPTransport):  # recorded if it calls its base class
        return False
    parts = getattr(transport, "__dict__", {}).values()
    clients = [part for part in parts if not isinstance(part, httpx.BaseTransport | httpx.AsyncBaseTransport)]
    return any(_package(kind) in _NETWORK_CLIENTS for one in (transport, *clients) for kind in type(one).__mro__)


def _package(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]
