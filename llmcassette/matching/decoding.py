"""A request as it left the client, turned into the shape that is matched and stored."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import lru_cache

from llmcassette import providers
from llmcassette.base import compression
from llmcassette.base.bodies import decode_request_body
from llmcassette.base.exchange import Request, WireRequest
from llmcassette.base.headers import header_bytes
from llmcassette.base.websockets import FRAMES, SUBPROTOCOLS, WEBSOCKET
from llmcassette.providers.fields import API_HEADERS, OPERATION_HEADERS, steers_a_gateway
from llmcassette.redaction.headers import stored_subprotocols

# A model's API takes its format from the body, so these count only for other requests.
_HTTP_HEADERS = OPERATION_HEADERS | frozenset(
    "accept accept-language range if-match if-none-match if-modified-since if-unmodified-since if-range".split()
)
_NO_PREFERENCE = ("*/*", "*", "")


def decode_request(wire: WireRequest, match_headers: tuple[str, ...] = ()) -> Request:
    """The request in its stored shape, but not yet redacted."""
    return _decoded(wire, plain_content(wire)[0], match_headers)


def decode_handshake(wire: WireRequest, match_headers: tuple[str, ...] = ()) -> Request:
    """A WebSocket's first turn before its first frame, not yet redacted."""
    headers = _headers_that_count(wire.headers, match_headers, is_model_call=True)
    if offered := stored_subprotocols(wire.headers.get(SUBPROTOCOLS, "")):
        headers[SUBPROTOCOLS] = ", ".join(offered.values())
    return Request(WEBSOCKET, re.sub("^http", "ws", wire.url), headers, {FRAMES: []})


def plain_content(wire: WireRequest) -> tuple[bytes, str]:
    """The body with its compression undone, or else as it is, with why it cannot be read. That one is never stored."""
    encoding = wire.headers.get("content-encoding", "")
    plain, cause = compression.readable(wire.content, encoding)
    is_packed = plain is wire.content and compression.encodings_in(encoding) and not compression.is_text(plain)
    # A client that compresses as it sends, as aiohttp does, has not done so yet, and cannot know the length.
    if is_packed and not cause and "content-length" in wire.headers:
        cause = f"its {encoding} body is damaged"
    return plain, cause


def older_readings(request: Request, wire: WireRequest, match_headers: tuple[str, ...]) -> Iterator[Request]:
    """How 0.2.0 may have stored `request`. It left Brotli and Zstandard as they were, and read headers as Latin-1."""
    if "content-encoding" in wire.headers and wire.content:
        yield _decoded(wire, wire.content, match_headers)
    if not all(map(str.isascii, request.headers.values())):
        headers = {name: header_bytes(value).decode("latin-1") for name, value in request.headers.items()}
        yield replace(request, headers=headers)


def _decoded(wire: WireRequest, content: bytes, match_headers: tuple[str, ...]) -> Request:
    headers = wire.headers
    content_type = headers.get("content-type", "")
    request = Request(wire.method.upper(), wire.url, body=decode_request_body(content_type, content))
    is_model_call = providers.as_model_call(request) is not None
    request.headers = _headers_that_count(headers, match_headers, is_model_call=is_model_call)
    # Without its parameters, since a multipart boundary is random.
    media_type = content_type.partition(";")[0].strip().lower()
    if content and not (type(request.body) in (dict, list) and media_type == "application/json"):
        request.content_type = media_type
    return request


def _headers_that_count(headers: Mapping[str, str], more: tuple[str, ...], *, is_model_call: bool) -> dict[str, str]:
    """Those that can change the answer. Only they are stored, and each is part of the key.

    `more` are the names and globs of `match_headers`.
    """
    return {
        name: headers[name]
        for name in sorted(_names_that_count(tuple(headers), more, is_model_call))
        if not (name.startswith("accept") and headers[name].strip() in _NO_PREFERENCE)
    }


@lru_cache(maxsize=256)
def _names_that_count(names: tuple[str, ...], more: tuple[str, ...], is_model_call: bool) -> list[str]:
    return [
        name
        for name in names
        if name in API_HEADERS
        or (name in _HTTP_HEADERS and not is_model_call)
        or steers_a_gateway(name)
        or any(fnmatchcase(name, glob.lower()) for glob in more)
    ]
