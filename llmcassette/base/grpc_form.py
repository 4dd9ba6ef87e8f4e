"""How a gRPC call is written as an HTTP exchange of JSON, which is all that the rest of the package sees of it.

The URL is `grpc://host:port/package.Service/Method`. A stream is JSON lines. A status other than OK is an error body,
or else the stream's last line. Initial metadata are headers, and so are trailing metadata, under a prefix.
"""

from typing import Any

from llmcassette.base.bodies import decode_request_body

SCHEME = "grpc://"
TRAILER = "grpc-trailer-"
ONE_MESSAGE, MANY_MESSAGES = "application/json", "application/x-ndjson"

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
