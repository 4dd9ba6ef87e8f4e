"""One thin translator for each HTTP library. Nothing else imports a client."""

import socket
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from types import ModuleType

from llmcassette.transports import backstop, dispatch, import_watch

# What patches each module, as `adapter.function`. An adapter is handed its library, and imports none.
_PATCHES = {
    "httpx": "httpx_family.patch",
    "httpx2": "httpx_family.patch",
    "urllib3": "urllib3_pools.patch",
    "aiohttp": "aiohttp_connectors.patch",
    "ssl": "backstop.patch_ssl",
    "asyncio.base_events": "backstop.patch_asyncio",
    "botocore.credentials": "cloud_credentials.patch_aws_search",
    "botocore.signers": "cloud_credentials.patch_aws_signing",
    "google.auth._default": "cloud_credentials.patch_google",
    "google.auth.compute_engine._metadata": "cloud_credentials.patch_google_metadata",
    "botocore.endpoint": "back_off.patch",
    "cohere.core.http_client": "back_off.patch",
    "google.genai._api_client": "back_off.patch",
    "google.genai._gaos.utils.retries": "back_off.patch",
    "mistralai.client.utils.retries": "back_off.patch",
    "urllib3.util.retry": "back_off.patch",
    "tenacity": "back_off.patch_tenacity",
}
# vcrpy patches the same functions, and on its way out may put the originals back.
_CONTESTED = ("httpx", "httpx2")
_pending = set(_PATCHES)


def install(find_handler: dispatch.FindHandler) -> None:
    """Intercept every supported library that this process has imported, or imports later.

    The patches stay for good and do nothing outside a block: lifting them could let a straggling task go live.
    """
    dispatch.find_handler = find_handler
    import_watch.watch(_PATCHES, _patch)
    renew_backstop()
    for name in [*filter(sys.modules.__contains__, _pending)]:
        if module := sys.modules.get(name):
            _patch(name, module)


def renew_backstop() -> None:
    """Tools that block the network put `socket` back as they first found it."""
    try:
        backstop.patch(socket)
    except AttributeError:  # one of them has replaced the class itself
        return


def _patch(name: str, module: ModuleType) -> None:
    try:
        _function(_PATCHES[name])(module)
    except (AttributeError, ImportError, TypeError):
        return  # a stub, or a version that we do not know: if the test does use it, the backstop speaks up
    if name not in _CONTESTED:
        _pending.discard(name)


@cache
def _function(dotted: str) -> Callable[[ModuleType], None]:
    adapter, _, name = dotted.partition(".")
    function: Callable[[ModuleType], None] = getattr(import_module(f"{__name__}.{adapter}"), name)
    return function
