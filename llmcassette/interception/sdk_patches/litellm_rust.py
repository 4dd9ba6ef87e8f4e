"""litellm sends some calls from Rust. Messages calls are turned to its Python client, and the rest are refused."""

from functools import partial
from importlib import import_module
from typing import Any

from llmcassette.base.urls import host_and_port
from llmcassette.interception import dispatch
from llmcassette.interception.backstop import rules
from llmcassette.interception.patching import is_ours, wrap

_UNKNOWN_HOST = "litellm-rust"  # what `passthrough` lists for a call whose host only Rust knows
_ROUTES = ("messages", "ocr", "transcription", "chat_completions", "completion", "embedding", "responses")


def patch_transport(http_transport: Any) -> None:
    def in_a_block_too(original: Any) -> Any:
        return lambda *args, **kwargs: dispatch.current_scope() is not None or original(*args, **kwargs)

    wrap(http_transport, "sends_through_python", in_a_block_too)


def patch_routes(extension: Any) -> None:
    for route in _ROUTES:
        for name in (route, f"a{route}"):
            if hasattr(extension, name):
                wrap(extension, name, partial(_guard_route, route))


def _guard_route(route: str, original: Any) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        if route != "messages" or not _can_send_through_python():
            settings = getattr(args[0], "resolved", kwargs) if args else kwargs
            api_base = settings.get("api_base")
            host, port = host_and_port(api_base) if api_base else (_UNKNOWN_HOST, None)
            rules.judge(rules.CALL_A_MODEL, host, port, f"litellm's Rust client for {route}")
        return original(*args, **kwargs)

    return call


def _can_send_through_python() -> bool:
    try:
        return is_ours(import_module("litellm.rust_bridge.host.http_transport").sends_through_python)
    except (ImportError, AttributeError):  # a version that has no such choice
        return False
