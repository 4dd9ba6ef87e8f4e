"""Patches each supported library once the application has imported it."""

import http.client  # noqa: F401 - the transports need it, so it must not be patched halfway through their import
import socket
import sys
import warnings
from collections.abc import Callable
from functools import cache
from importlib import import_module
from types import ModuleType

from llmcassette.base.errors import CassetteWarning
from llmcassette.interception import import_watch
from llmcassette.interception.backstop import sockets, unpatched

# What patches each module, as a function in this package.
_PATCHES = {
    "httpx": "transports.httpx_family.patch",
    "httpx2": "transports.httpx_family.patch",
    "httpx2.websockets._api": "transports.httpx_websockets.patch_sessions",
    "httpx_ws._api": "transports.httpx_websockets.patch_sessions",
    "urllib3": "transports.urllib3_pools.patch",
    "aiohttp": "transports.aiohttp_connectors.patch",
    "websockets.asyncio.client": "transports.websockets_clients.patch_asyncio",
    "websockets.sync.client": "transports.websockets_clients.patch_sync",
    "websockets.legacy.client": "transports.websockets_clients.patch_legacy",
    "http.client": "transports.stdlib_connections.patch",
    "ssl": "backstop.sockets.patch_ssl",
    "asyncio.base_events": "backstop.sockets.patch_asyncio",
    "uvloop": "backstop.sockets.patch_uvloop",
    "curl_cffi": "backstop.libcurl.patch_curl_cffi",
    "pycurl": "backstop.libcurl.patch_pycurl",
    "impit": "backstop.rust_clients.patch",
    "primp": "backstop.rust_clients.patch",
    "pyreqwest.client": "backstop.rust_clients.patch",
    "rnet": "backstop.rust_clients.patch",
    "grpc._channel": "backstop.grpc_calls.patch",
    "grpc.aio._channel": "backstop.grpc_calls.patch_aio",
    "litellm.rust_bridge._rust": "sdk_patches.litellm_rust.patch_routes",
    "litellm.rust_bridge._native": "sdk_patches.litellm_rust.patch_routes",
    "litellm.rust_bridge.host.http_transport": "sdk_patches.litellm_rust.patch_transport",
    "botocore.credentials": "sdk_patches.cloud_credentials.patch_aws_search",
    "botocore.signers": "sdk_patches.cloud_credentials.patch_aws_signing",
    "google.auth._default": "sdk_patches.cloud_credentials.patch_google",
    "google.auth.compute_engine._metadata": "sdk_patches.cloud_credentials.patch_google_metadata",
    "anthropic._base_client": "sdk_patches.back_off.patch",
    "groq._base_client": "sdk_patches.back_off.patch",
    "openai._base_client": "sdk_patches.back_off.patch",
    "botocore.endpoint": "sdk_patches.back_off.patch",
    "cohere.core.http_client": "sdk_patches.back_off.patch",
    "google.genai._api_client": "sdk_patches.back_off.patch",
    "google.genai._gaos.utils.retries": "sdk_patches.back_off.patch",
    "mistralai.client.utils.retries": "sdk_patches.back_off.patch",
    "urllib3.util.retry": "sdk_patches.back_off.patch",
    "tenacity": "sdk_patches.back_off.patch_tenacity",
}
# vcrpy patches the same functions, and on its way out may put the originals back.
_CONTESTED = ("httpx", "httpx2")
_pending = set(_PATCHES)
_added: dict[str, Callable[[ModuleType], None]] = {}


def add(name: str, patch: Callable[[ModuleType], None]) -> None:
    """One more module for `install` to patch, on behalf of a package above this one."""
    _added[name] = patch
    _PATCHES.setdefault(name, "")
    _pending.add(name)


def install() -> None:
    """Intercept every supported library that this process has imported, or imports later."""
    import_watch.watch(_PATCHES, _patch)
    renew_backstop()
    for name in [*filter(sys.modules.__contains__, _pending)]:
        if module := sys.modules.get(name):
            _patch(name, module)


def renew_backstop() -> None:
    """Tools that block the network put `socket` back as they first found it."""
    try:
        sockets.patch(socket)
    except AttributeError:  # one of them has replaced the class itself
        return


def _patch(name: str, module: ModuleType) -> None:
    try:
        if name in _added:
            _added[name](module)
        if _PATCHES[name]:
            _function(_PATCHES[name])(module)
    except Exception as error:  # a stub, or a version that we do not know
        if _PATCHES[name].startswith("transports."):
            unpatched.note(name, module, error)
        elif _PATCHES[name].startswith("backstop."):  # nothing else would see this library's traffic
            warnings.warn(unpatched.explanation(name, module, error), CassetteWarning, stacklevel=1)
        return
    unpatched.forget(name)
    if name not in _CONTESTED:
        _pending.discard(name)


@cache
def _function(dotted: str) -> Callable[[ModuleType], None]:
    adapter, _, name = dotted.rpartition(".")
    function: Callable[[ModuleType], None] = getattr(import_module(f"{__package__}.{adapter}"), name)
    return function
