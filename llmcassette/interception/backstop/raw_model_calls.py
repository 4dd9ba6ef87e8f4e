"""Recognises a model call in the bytes that a client with no transport writes to its socket."""

from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from llmcassette import providers
from llmcassette.base.exchange import Request
from llmcassette.matching.decoding import decode_request

if TYPE_CHECKING:
    from llmcassette.interception.raw_requests import RawRequest

_unfinished: "WeakKeyDictionary[Any, RawRequest]" = WeakKeyDictionary()  # by socket


def model_call_in(sock: Any, data: bytes) -> Request | None:
    """The call that `data` would complete. Only the body tells a model's `/chat` from an application's.

    Raises ValueError for bytes that only begin like HTTP.
    """
    raw = _unfinished.pop(sock, None)
    if raw is None:
        if not data.startswith(b"POST "):
            return None
        from llmcassette.interception.raw_requests import RawRequest  # few tests need h11

        raw = RawRequest(lambda headers: f"http://{headers.get('host', 'localhost')}")
    raw.feed(data)
    if raw.wire and raw.wire.is_body_read:
        request = decode_request(raw.wire)
        return request if providers.as_model_call(request) else None
    if raw.wire is None or providers.has_model_path(raw.wire.url):
        _unfinished[sock] = raw
    return None


def awaits_body(sock: Any) -> bool:
    """Whether the client has begun what may be a model call, and will send the rest without waiting for the server."""
    raw = _unfinished.get(sock)
    return bool(raw and raw.wire and "expect" not in raw.wire.headers)
