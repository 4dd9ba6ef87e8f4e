"""Requests, responses and recordings, independent of any HTTP library and of the file format."""

from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, TypedDict

from llmcassette.base.streams import Stream
from llmcassette.base.websockets import Turn

# The version of the rules that make a request's key. Version 1 is that of format 1, which kept fewer request headers.
# Version 2 still counted nulls and other spellings that cannot change the answer.
KEY_VERSION = 3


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
CONNECT_FAILURES = ("connect_error", "connect_timeout", "pool_timeout", "proxy_error")
CALLERS_DOING = ("abandoned", "cancelled")  # no fault of the server's: a caller may stop reading when it likes


@dataclass(slots=True)
class WireRequest:
    """A request as the client would send it, credentials included. Header names are lower case."""

    method: str
    url: str
    headers: dict[str, str]
    content: bytes = b""
    is_body_read: bool = True  # a transport reads the body only once the route asks for it
    is_from_stdlib: bool = False  # sent with `urllib.request` or `http.client`
    read_timeout: float | None = None  # seconds that a client in this process waits for the next bytes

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
    content_type: str = field(default="", compare=False)  # empty if the body implies it, or if it is unknown


class StoredToken(TypedDict):
    """A JSON Web Token without its signature. Its times count seconds from the response."""

    header: dict[str, Any]
    claims: dict[str, Any]


@dataclass(slots=True)
class Response:
    """A response as it is stored. `status` is None when the call ended before any headers came."""

    status: int | None
    headers: dict[str, str] = field(default_factory=dict)
    body: Body = None
    ending: Ending | None = None
    error: str = ""
    echoes: dict[str, str] = field(default_factory=dict)  # for each header that repeated one of the request's, its name
    compressed: str = ""  # the encoding in which the caller got the body, if its library did not undo it
    turn: Turn | None = field(default=None, repr=False)  # of a WebSocket conversation
    tokens: dict[str, StoredToken] = field(default_factory=dict)  # by the placeholder that stands for each

    @property
    def ok(self) -> bool:
        return self.status is not None and self.status < 400


@dataclass(slots=True, eq=False)
class Exchange:
    """One request and its response."""

    request: Request
    response: Response
    key: str = ""  # by the rules of `key_version`; empty in a call that was written by hand
    elapsed: float = 0.0
    recorded: str = ""  # ISO 8601 in UTC, or empty if unknown
    retried: bool = False  # the SDK itself sent the request again after this response
    key_version: int = KEY_VERSION
    stale: bool = False  # the answer was given to another request than the one that is stored
    answered: Request | None = None  # that other request, if it is known
    scripted: bool = False  # made by a step of the block's script, and never stored
    # Set on the copy that has this run's values in place of the masked ones. `replace` does not pass it on.
    original: "Exchange | None" = field(default=None, init=False, repr=False)


class StoredMask(TypedDict):
    """Leaves out of the key what `mask` matches at `path`, where it follows the text `after`."""

    path: str
    mask: str  # as in the option, or `value` for all that is there
    after: str  # empty at the start of the text


class RecordedRate(TypedDict):
    """The result of a `pass_rate`. Its samples are the calls from `first` to `last`, counted from 1."""

    passed: int
    n: int
    first: int
    last: int


@dataclass(slots=True)
class Recording:
    """All that one test has in a cassette."""

    exchanges: list[Exchange] = field(default_factory=list)
    remembered: dict[str, Any] = field(default_factory=dict)
    allowed_aliases: list[str] = field(default_factory=list)
    allowed_timestamps: list[str] = field(default_factory=list)
    varies: dict[str, float | str] = field(default_factory=dict)
    # The test's own `ignore` and `mask`, spelled as in `pyproject.toml`. Only `diff` reads them.
    ignore: list[str] = field(default_factory=list)
    mask: list[str] = field(default_factory=list)
    masks: list[StoredMask] = field(default_factory=list)
    rates: dict[str, RecordedRate] = field(default_factory=dict)
    stopped_early: str = ""  # why, in a `.new` file
    imported_from: str = ""  # the recorder that made it, if not this one
    concurrent: bool = False  # several processes made it together, so none of them uses all of it
    project: str = ""  # the path from the file's folder to the project that made it, if the file lies outside that one
    own_server: list[str] = field(default_factory=list)  # what the test asked of the application's server: `POST /ask`
