"""The network transports of `httpx` and `httpx2`, whoever wrote them.

A transport that answers in process is left alone. So is one that wraps another, which is then recorded beneath it.
"""

import sys
from collections.abc import Callable
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

from llmcassette.interception import dispatch
from llmcassette.interception.backstop.rules import Probe
from llmcassette.interception.patching import wrap
from llmcassette.interception.transports.httpx_translators import AsyncHttpxTranslator, HttpxTranslator
from llmcassette.interception.transports.translator import run_blocking

_HTTPX = ("httpx", "httpx2")
# A probe cannot see a client that is written in Rust, nor an HTTP/2 connection that is open already.
_NETWORK_CLIENTS = {"curl_cffi", "pycurl", "httpcore", "httpcore2", "impit", "primp", "pyqwest", "pyreqwest", "rnet"}


def patch(httpx: Any) -> None:
    httpx._decoders.SUPPORTED_DECODERS  # noqa: B018 - a version without it must fail here, and not in a request
    # By class, not by name: `httpx` may be an alias of `httpx2`.
    wrap(httpx.HTTPTransport, "handle_request", partial(_intercept_stock, httpx))
    wrap(httpx.AsyncHTTPTransport, "handle_async_request", partial(_intercept_stock_async, httpx))
    for client in (httpx.Client, httpx.AsyncClient):
        wrap(client, "_transport_for_url", partial(_find_other_transports, httpx))


def _intercept_stock(httpx: ModuleType, original: Any) -> Any:
    def handle_request(transport: Any, request: Any) -> Any:
        if _respx_answers(request):
            with dispatch.FlagOn(dispatch.is_let_through):
                return original(transport, request)
        return run_blocking(HttpxTranslator(httpx, request, partial(original, transport)).respond())

    return handle_request


def _intercept_stock_async(httpx: ModuleType, original: Any) -> Any:
    async def handle_async_request(transport: Any, request: Any) -> Any:
        if _respx_answers(request):
            with dispatch.FlagOn(dispatch.is_let_through):
                return await original(transport, request)
        return await AsyncHttpxTranslator(httpx, request, partial(original, transport)).respond()

    return handle_async_request


def _respx_answers(request: Any) -> bool:
    """Whether an active respx route mocks `request`, beneath our patch. If none does, respx will let it by."""
    mocks = sys.modules.get("respx.mocks")
    if mocks is None or not mocks.HTTPCoreMocker.routers or not isinstance(request, mocks.httpx.Request):
        return False
    _have_respx_let_ours_by(mocks.HTTPCoreMocker, mocks.PassThrough)
    routes = (route for router in mocks.HTTPCoreMocker.routers for route in router.routes)
    matching = next((route for route in routes if not route.pattern or route.pattern.match(request)), None)
    return matching is not None and not matching.is_pass_through


def _have_respx_let_ours_by(mocker: Any, pass_through: Any) -> None:
    def unless_ours(original: Callable[[Any], Any]) -> Any:
        def handle(request: Any) -> Any:
            if dispatch.is_sending.get():
                raise pass_through("llmcassette is sending this request", request=request, origin=None)
            return original(request)

        return staticmethod(handle)

    if "handler" not in vars(mocker):
        mocker.handler, mocker.async_handler = unless_ours(mocker.handler), unless_ours(mocker.async_handler)


def _find_other_transports(httpx: Any, original: Any) -> Any:
    def transport_for_url(client: Any, url: Any) -> Any:
        transport = original(client, url)
        if type(transport) not in (httpx.HTTPTransport, httpx.AsyncHTTPTransport) and dispatch.current_scope():
            for kind in _other_classes(httpx, transport):
                for name, around in (("handle_request", _intercept), ("handle_async_request", _intercept_async)):
                    if isinstance(vars(kind).get(name), FunctionType):
                        wrap(kind, name, around)
        return transport

    return transport_for_url


def _other_classes(httpx: Any, transport: Any) -> set[type]:
    """Those that may handle a request which is given to `transport`. It may pass the request on to any other."""
    found, unvisited = set(type(transport).__mro__), [httpx.BaseTransport, httpx.AsyncBaseTransport]
    while unvisited:
        found.update((kind := unvisited.pop()).__mro__)
        unvisited += kind.__subclasses__()
    return {kind for kind in found if _package(kind) not in _HTTPX}


def _intercept(original: Any) -> Any:
    def handle_request(transport: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        def send(request: Any) -> Any:
            return original(transport, request, *args, **kwargs)

        if (httpx := _library_to_record(request)) is None:
            return send(request)
        if not _has_network_client(httpx, transport):
            with Probe(request.method, str(request.url), request.url.raw_path) as probe:
                response = send(request)
            if not probe.uses_network:
                return response
        return run_blocking(HttpxTranslator(httpx, request, send).respond())

    return handle_request


def _intercept_async(original: Any) -> Any:
    async def handle_async_request(transport: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        def send(request: Any) -> Any:
            return original(transport, request, *args, **kwargs)

        if (httpx := _library_to_record(request)) is None:
            return await send(request)
        if not _has_network_client(httpx, transport):
            with Probe(request.method, str(request.url), request.url.raw_path) as probe:
                response = await send(request)
            if not probe.uses_network:
                return response
        return await AsyncHttpxTranslator(httpx, request, send).respond()

    return handle_async_request


def _library_to_record(request: Any) -> ModuleType | None:
    """The library that made `request`, since one transport may serve both. None if it is to be sent as it is."""
    if dispatch.judging_scope() is None:
        return None
    return next((sys.modules[name] for name in map(_package, type(request).__mro__) if name in _HTTPX), None)


def _has_network_client(httpx: Any, transport: Any) -> bool:
    if isinstance(transport, httpx.HTTPTransport | httpx.AsyncHTTPTransport):  # recorded if it calls its base class
        return False
    parts = getattr(transport, "__dict__", {}).values()
    clients = [part for part in parts if not isinstance(part, httpx.BaseTransport | httpx.AsyncBaseTransport)]
    return any(_package(kind) in _NETWORK_CLIENTS for one in (transport, *clients) for kind in type(one).__mro__)


def _package(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]
