"""How a gRPC call is written as an HTTP exchange of JSON, which is all that the rest of the package sees of it.

The URL is `grpc://host:port/package.Service/Method`. A stream is JSON lines. A status other than OK is an error body,
or else the stream's last line. Initial metadata are headers, and so are trailing metadata, under a prefix.
"""

from functools import lru_cache
from typing import Any

from llmcassette.base.bodies import decode_request_body
from llmcassette.base.exchange import Request
from llmcassette.base.urls import host_and_port, is_this_machine
from llmcassette.base.websockets import WEBSOCKET

SCHEME = "grpc://"
TRAILER = "grpc-trailer-"
ONE_MESSAGE, MANY_MESSAGES = "application/json", "application/x-ndjson"

_RESOLVERS = ("dns", "ipv4", "ipv6")
_UNKNOWN_HOST = "unknown.invalid:443"
_STATUS_FIELD = "grpc-status"  # no field of a message can have a hyphen in its name
# As Google's APIs answer over HTTP. Any other status is 500.
_HTTP_STATUSES = {
    "INVALID_ARGUMENT": 400,
    "FAILED_PRECONDITION": 400,
    "OUT_OF_RANGE": 400,
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "ALREADY_EXISTS": 409,
    "ABORTED": 409,
    "RESOURCE_EXHAUSTED": 429,
    "CANCELLED": 499,
    "UNIMPLEMENTED": 501,
    "UNAVAILABLE": 503,
    "DEADLINE_EXCEEDED": 504,
}


def is_grpc(url: str) -> bool:
    return url.startswith(SCHEME)


def shown_method(request: Request) -> str:
    """What a reader is told in place of HTTP's method."""
    if not is_grpc(request.url):
        return request.method
    return "gRPC stream" if request.method == WEBSOCKET else "gRPC"


def url_of(target: str | bytes | None, method: str) -> str:
    """Of a channel's several addresses, one on another machine counts."""
    urls = [f"{SCHEME}{address}/{method.removeprefix('/')}" for address in _addresses(target)]
    return urls[0] if len(urls) == 1 else min(urls, key=lambda url: is_this_machine(host_and_port(url)[0]))


@lru_cache(maxsize=256)
def _addresses(target: str | bytes | None) -> list[str]:
    """A target is `host:port`, or else begins with the name of a resolver, as `dns:///host:port` does."""
    text = target.decode() if isinstance(target, bytes) else target or ""
    scheme, _, rest = text.partition(":")
    if scheme in ("unix", "unix-abstract"):
        return ["localhost"]
    if scheme in _RESOLVERS or rest.startswith("//"):
        text = rest.rpartition("/")[2]
    try:
        places = [host_and_port(f"https://{address}") for address in text.split(",")]
    except ValueError:
        return [_UNKNOWN_HOST]
    return [
        (f"[{host}]:{port}" if ":" in host else f"{host}:{port}") if host else _UNKNOWN_HOST for host, port in places
    ]


def http_status(code: str) -> int:
    return _HTTP_STATUSES.get(code, 500)


def error_of(code: str, details: str) -> dict[str, Any]:
    return {"error": {_STATUS_FIELD: code, "message": details}}


def code_and_details(payload: bytes) -> tuple[str, str] | None:
    """None if `payload` is the JSON of a message, and not of what `error_of` gives."""
    value = decode_request_body("", payload) if _STATUS_FIELD.encode() in payload else None
    error = value.get("error") if isinstance(value, dict) else None
    if isinstance(error, dict) and _STATUS_FIELD in error:
        return str(error[_STATUS_FIELD]), str(error.get("message", ""))
    return None
