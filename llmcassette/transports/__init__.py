"""One thin translator for each HTTP library. Nothing else imports a client."""

import sys
from importlib import import_module
from types import ModuleType

from llmcassette.transports import dispatch, import_watch

# The adapter module for each library. It has `patch(library)`, which is safe to call again and again.
_ADAPTERS = {"httpx": "httpx_family", "httpx2": "httpx_family"}


def install(find_handler: dispatch.FindHandler) -> None:
    """Intercept every supported library that this process has imported, or imports later.

    The patches stay for good and do nothing outside a block: lifting them could let a straggling task go live.
    """
    dispatch.find_handler = find_handler
    import_watch.watch(_ADAPTERS, _patch)
    for name in _ADAPTERS:
        if library := sys.modules.get(name):
            _patch(name, library)


def _patch(name: str, library: ModuleType) -> None:
    adapter = f"{__name__}.{_ADAPTERS[name]}"
    (sys.modules.get(adapter) or import_module(adapter)).patch(library)
