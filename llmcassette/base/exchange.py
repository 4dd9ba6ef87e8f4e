"""Requests, responses and recordings, independent of any HTTP library and of the file format."""

from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from llmcassette.base.streams import Stream


class Form(dict[str, Any]):
    """A multipart or URL-encoded body: text by field name, a file as a dict, a repeated field as a list."""


# A dict or list is JSON, a str is any other UTF-8 text, and None is an empty body.
Body: TypeAlias = dict[str, Any] | list[Any] | str | bytes | Stream | None

# How a response fell short. The first two are the caller's doing, the others the network's.
Ending = Literal[
    "abandoned",
    "cancelled",
    "connect_error",
    "connect_timeout",
    "read_error",
    "read_timeout",
    "write_error",
    "write_timeout",
    "pool_timeout",
    "protocol_error",
    "proxy_error",
    "decoding_error",
]


@dataclass(slots=True)
class WireRequest:
    """A request as the client would send it, credentials included. Header names are lower case."""

    method: str
    url: str
    headers: dict[str, str]
    content: bytes = b""
    is_body_read: bool = True  # a transport reads the body only once the route asks for it

    def with_body(self, content: bytes) -> "WireRequest":
        self.content, self.is_body_read = content, True
        return self


@dataclass(slots=True)
class Request:
    """A request as it is stored: decoded, without credentials, with only the headers that change the answer."""

    method: str
    url: str
    headers: dict[str, str] = field(default_factory=dict)
    body: Body = None


@dataclass(slots=True)
class Response:
    """A response as it is stored. `status` is None when the call ended before any headers came."""

    status: int | None
    headers: dict[str, str] = field(default_factory=dict)
    body: Body = None
    ending: Ending | None = None
    error: str = ""

    @property
    def ok(self) -> bool:
        return self.status is not None and self.status < 400


@dataclass(slots=True, eq=False)
class Exchange:
    """One request and its response."""

    request: Request
    response: Response
    key: str = ""
    elapsed: float = 0.0
    recorded: str = ""  # ISO 8601 in UTC, or empty if unknown
    retried: bool = False  # the SDK itself sent the request again after this response


@dataclass(slots=True)
class Recording:
    """All that one test has in a cassette."""

    exchanges: list[Exchange] = field(default_factory=list)
    remembered: dict[str, Any] = field(default_factory=dict)
    allowed_aliases: list[str] = field(default_factory=list)
    allowed_timestamps: list[str] = field(default_factory=list)
    stopped_early: str = ""  # why, in a `.new` file
    imported_from: str = ""  # the recorder that made it, if not this one
