"""A request as it left the client, turned into the shape that is matched and stored."""

import re
import zlib
from contextlib import suppress

from llmcassette import providers
from llmcassette.base.bodies import decode_request_body
from llmcassette.base.exchange import Request, WireRequest
from llmcassette.base.turns import FRAMES, SUBPROTOCOLS, WEBSOCKET
from llmcassette.matching.headers import headers_that_count
from llmcassette.redaction.subprotocols import stored_names


def decode_handshake(wire: WireRequest, match_headers: tuple[str, ...] = ()) -> Request:
    """A WebSocket's first turn before its first frame, not yet redacted."""
    headers = headers_that_count(wire.headers, match_headers, is_model_call=True)
    if offered := stored_names(wire.headers.get(SUBPROTOCOLS, "")):
        headers[SUBPROTOCOLS] = ", ".join(offered.values())
    return Request(WEBSOCKET, re.sub("^http", "ws", wire.url), headers, {FRAMES: []})


def decode_request(wire: WireRequest, match_headers: tuple[str, ...] = ()) -> Request:
    """The request in its stored shape, but not yet redacted."""
    headers, content = wire.headers, wire.content
    if headers.get("content-encoding") in ("gzip", "deflate"):
        with suppress(zlib.error):
            content = zlib.decompress(content, wbits=47)
    content_type = headers.get("content-type", "")
    request = Request(wire.method.upper(), wire.url, body=decode_request_body(content_type, content))
    is_model_call = providers.as_model_call(request) is not None
    request.headers = headers_that_count(headers, match_headers, is_model_call=is_model_call)
    # Without its parameters, since a multipart boundary is random.
    media_type = content_type.partition(";")[0].strip().lower()
    if content and not (type(request.body) in (dict, list) and media_type == "application/json"):
        request.content_type = media_type
    return request
