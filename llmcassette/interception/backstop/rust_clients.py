"""Watches the HTTP clients that are written in Rust. They all name their methods as `requests` does."""

import json
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import urljoin

from llmcassette.base.exchange import WireRequest
from llmcassette.interception.backstop import rules
from llmcassette.interception.patching import wrap

_VERBS = ("get", "head", "options", "post", "put", "patch", "delete", "websocket")
_GIVEN_A_VERB = ("request", "stream")
_MAY_HOLD_SECRETS = ("headers", "params", "auth", "auth_bearer", "bearer_auth")  # among a request's options


def patch(module: Any) -> None:
    library = module.__name__.partition(".")[0]
    clients = [kind for name, kind in vars(module).items() if name.endswith("Client") and isinstance(kind, type)]
    for owner in (module, *clients):
        for name in (*_VERBS, *_GIVEN_A_VERB):
            if callable(vars(owner).get(name)):
                wrap(owner, name, partial(_guard, library, name, is_method=owner is not module))


def _guard(library: str, name: str, original: Any, *, is_method: bool) -> Any:
    def send(*args: Any, **kwargs: Any) -> Any:
        given = args[1:] if is_method else args
        names = ("method", "url") if name in _GIVEN_A_VERB else ("url",)
        options = {"method": name} | dict(zip(names, given, strict=False)) | kwargs
        base_url = getattr(args[0], "base_url", None) if is_method else None
        url = urljoin(str(base_url or ""), str(options.get("url", "")))
        rules.judge_request(_wire(url, options), library)
        return original(*args, **kwargs)

    return send


def _wire(url: str, options: dict[str, Any]) -> WireRequest:
    """Its body is unread unless it was given as `json`."""
    method = str(options["method"]).rpartition(".")[2].upper()  # rnet's is an enum
    searched = {name: str(options[name]) for name in _MAY_HOLD_SECRETS if name in options}  # for placeholders only
    wire = WireRequest(method, url, {"content-type": "application/json", **searched}, is_body_read=False)
    with suppress(KeyError, TypeError, ValueError):
        wire.with_body(json.dumps(options["json"]).encode())
    return wire
