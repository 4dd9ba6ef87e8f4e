"""Patches each supported library once the application has imported it."""

import http.client  # noqa: F401 - the transports need it, so it must not be patched halfway through their import
import socket
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from types import ModuleType

from llmcassette.base.errors import CassetteWarning
from llmcassette.base.text import printable
from llmcassette.interception.backstop import rules, sockets
from llmcassette.interception.patching import Patches

# What patches each module, as a function in this package. It is imported only if that module is.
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
    "grpc._channel": "grpc_calls.blocking.patch",
    "grpc._plugin_wrapping": "grpc_calls.credentials.patch",
    "grpc.aio._call": "grpc_calls.aio.patch_calls",
    "grpc.aio._channel": "grpc_calls.aio.patch_channel",
    "ssl": "backstop.sockets.patch_ssl",
    "asyncio.base_events": "backstop.sockets.patch_asyncio",
    "asyncio.windows_events": "backstop.sockets.patch_proactor",
    "uvloop": "backstop.sockets.patch_uvloop",
    "curl_cffi": "backstop.libcurl.patch_curl_cffi",
    "pycurl": "backstop.libcurl.patch_pycurl",
    "impit": "backstop.rust_clients.patch",
    "primp": "backstop.rust_clients.patch",
    "pyreqwest.client": "backstop.rust_clients.patch",
    "rnet": "backstop.rust_clients.patch",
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
    "google.api_core.retry.retry_unary": "sdk_patches.back_off.patch",
    "botocore.endpoint": "sdk_patches.back_off.patch",
    "cohere.core.http_client": "sdk_patches.back_off.patch",
    "google.genai._api_client": "sdk_patches.back_off.patch",
    "google.genai._gaos.utils.retries": "sdk_patches.back_off.patch",
    "mistralai.client.utils.retries": "sdk_patches.back_off.patch",
    "urllib3.util.retry": "sdk_patches.back_off.patch",
    "tenacity": "sdk_patches.back_off.patch_tenacity",
}


def _patch(name: str, module: ModuleType) -> None:
    _function(_PATCHES[name])(module)
    rules.unpatched.pop(name, None)


@cache
def _function(dotted: str) -> Callable[[ModuleType], None]:
    adapter, _, name = dotted.rpartition(".")
    function: Callable[[ModuleType], None] = getattr(import_module(f"{__package__}.{adapter}"), name)
    return function


def _report_failure(name: str, module: ModuleType, error: Exception) -> None:
    version = getattr(module, "__version__", "(version unknown)")
    explanation = printable(
        f"llmcassette cannot intercept {name} {version} ({type(error).__name__}: {error}). "
        f"Upgrade llmcassette, or use another version of {name}."
    )
    if _PATCHES[name].startswith("transports."):
        rules.unpatched[name] = explanation
    elif _PATCHES[name].startswith(("backstop.", "grpc_calls.")):  # nothing else would see this library's traffic
        warnings.warn(explanation, CassetteWarning, stacklevel=1)


_patches = Patches(
    {name: partial(_patch, name) for name in _PATCHES},
    contested=("httpx", "httpx2"),  # vcrpy patches the same functions, and on its way out may put the originals back
    on_failure=_report_failure,
)


def install() -> None:
    """Intercept every supported library that this process has imported, or imports later."""
    renew_backstop()
    _patches.apply()


def renew_backstop() -> None:
    """Tools that block the network put `socket` back as they first found it."""
    with suppress(AttributeError):  # one of them has replaced the class itself
        sockets.patch(socket)
