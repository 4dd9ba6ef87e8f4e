"""Keeps placeholders on this machine: the one for a missing API key, and those that replay gives for secrets."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace

from llmcassette import providers
from llmcassette.base.api_keys import KEY_VARIABLES, PLACEHOLDER, no_key_advice
from llmcassette.base.errors import CassetteError, CassetteMiss
from llmcassette.base.exchange import WireRequest
from llmcassette.base.headers import header_bytes
from llmcassette.base.urls import host_and_port, is_this_machine
from llmcassette.base.websockets import WEBSOCKET
from llmcassette.matching.decoding import decode_request, plain_content
from llmcassette.redaction.headers import COOKIE_VALUE
from llmcassette.redaction.secrets import credentials_in_headers, credentials_in_url
from llmcassette.redaction.stand_ins import stand_ins_in

_LARGEST_CHECKED = 2**20


def placeholder_error(
    wire: WireRequest, is_quote: Callable[[str], bool], advice: Callable[[], str]
) -> CassetteError | None:
    """Why a request must not be sent, if it holds a placeholder.

    `is_quote` may excuse one in its body. `advice` is for a request that holds what replay gave.
    """
    head, (content, _) = _head(wire), plain_content(wire)
    if PLACEHOLDER.encode() in head or PLACEHOLDER.encode() in content:
        return _no_key(wire)
    is_held = stand_ins_in(head) or not all(map(is_quote, stand_ins_in(content)))
    return _no_secret(wire, advice()) if is_held else None


def unrecorded_placeholder_error(wire: WireRequest, *, is_passthrough: bool) -> CassetteError | None:
    """The same for a request that is let through. A server on this machine may be handed what replay gave."""
    advice = "Let the cassette record that host too, or `mute` it."
    if not is_this_machine(host_and_port(wire.url)[0]):
        return placeholder_error(wire, lambda found: False, lambda: advice)
    if PLACEHOLDER.encode() in _head(wire):
        return _no_key(wire)
    return _no_secret(wire, advice) if is_passthrough and stand_ins_in(_joined(_credentials(wire))) else None


def is_body_worth_checking(wire: WireRequest) -> bool:
    """For a request that is let through. A large upload, or one of unknown length, is left to stream."""
    length = wire.headers.get("content-length", "")
    is_small = length.isdecimal() and 0 < int(length) <= _LARGEST_CHECKED
    return is_small and not wire.is_body_read and not is_this_machine(host_and_port(wire.url)[0])


def without_replayed_cookies(wire: WireRequest) -> WireRequest | None:
    """None if there are none. A client sends them back on its own, so they are no reason to refuse its request."""
    cookies = wire.headers.get("cookie", "").split(";")
    real = [
        cookie for cookie in cookies if not (cookie.endswith(f"={COOKIE_VALUE}") or stand_ins_in(header_bytes(cookie)))
    ]
    return None if real == cookies else replace(wire, headers=wire.headers | {"cookie": ";".join(real).strip()})


def _head(wire: WireRequest) -> bytes:
    values = [value for name, value in wire.headers.items() if name != "cookie"]
    # Basic authentication hides its password in base64.
    is_basic = wire.headers.get("authorization", "").lower().startswith("basic ")
    return _joined([wire.url, *values, *(_credentials(wire) if is_basic else ())])


def _credentials(wire: WireRequest) -> list[str]:
    headers = {name: value for name, value in wire.headers.items() if name != "cookie"}
    return [*credentials_in_headers(headers), *credentials_in_url(wire.url)]


def _joined(texts: Iterable[str]) -> bytes:
    return header_bytes("\n".join(texts))


def _no_secret(wire: WireRequest, advice: str) -> CassetteError:
    return CassetteMiss(
        f"This request to {host_and_port(wire.url)[0]} was not sent, since it holds a placeholder that replay gave in "
        f"place of a secret. {advice}"
    )


def _no_key(wire: WireRequest) -> CassetteError:
    if variables := _unset_variables(wire):
        error = CassetteError(
            "This request has no recording, and was not sent, since it holds a placeholder instead of an API key. "
            + no_key_advice(" or ".join(variables))
        )
        error.unset_variable = variables[0]
        return error
    return CassetteError(
        "This client holds llmcassette's placeholder instead of an API key, so its request was not sent. It was built "
        "while the key's environment variable was unset. Set the real key before the run, or build a new client for "
        "live calls."
    )


def _unset_variables(wire: WireRequest) -> list[str]:
    """The variables from which the placeholder may have come: the provider's own, or else the project's."""
    filled = [name for name, value in os.environ.items() if value == PLACEHOLDER]
    usual = {variables[0]: provider for provider, variables in KEY_VARIABLES.items()}
    model_call = providers.as_model_call(decode_request(wire))
    socket = providers.socket_at(wire.url) if wire.method == WEBSOCKET else None
    provider = model_call.provider if model_call else socket.provider if socket else None
    own = sorted(name for name in filled if name not in usual)
    return [name for name in filled if provider and usual.get(name) == provider] + own or filled
