"""Who takes a request that a marked test makes inside its own `vcr.use_cassette`."""

import http.client
import sys
from importlib import import_module
from types import FrameType
from typing import Any, Literal

from llmcassette.base.exchange import WireRequest

_BETWEEN_VCRPY_AND_US = ("llmcassette", "http", "httpx", "httpx2", "urllib3", "aiohttp")


def open_cassette() -> Any:
    return getattr(http.client.HTTPConnection, "cassette", None)


def what_vcrpy_does(wire: WireRequest, outer: Any) -> Literal["answers", "sends", None]:
    """None for a client that vcrpy has not patched. `outer` is a cassette of its own that was open before ours."""
    frame: FrameType | None = sys._getframe() if "vcr" in sys.modules else None
    while frame:
        module = frame.f_globals.get("__name__", "")
        if module.startswith("vcr.stubs"):  # its patch lies above ours, and has had its turn
            return "sends"
        if module == "urllib3.connectionpool":  # its patch lies beneath ours
            cassette = getattr(frame.f_locals.get("conn"), "cassette", None)
            if cassette is not None and cassette is not outer:
                return "answers" if _stays_offline(cassette, wire) else "sends"
        if module.partition(".")[0] not in _BETWEEN_VCRPY_AND_US:
            return None
        frame = frame.f_back
    return None


def _stays_offline(cassette: Any, wire: WireRequest) -> bool:
    request = import_module("vcr.request").Request(wire.method, wire.url, wire.content or None, wire.headers)
    return bool(
        cassette.filter_request(request) and (cassette.write_protected or cassette.can_play_response_for(request))
    )
