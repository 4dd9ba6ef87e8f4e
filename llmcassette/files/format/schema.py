"""The shape of a cassette file. `docs/cassette.schema.json` is generated from these types."""

import json
from typing import Annotated, Any, Literal, Required

from pydantic import ConfigDict, Field, TypeAdapter, with_config
from typing_extensions import TypedDict

from llmcassette.base.exchange import Ending
from llmcassette.base.streams import Framing
from llmcassette.base.websockets import Closer

FORMAT_VERSION = 3
READABLE_VERSIONS = (1, 2, 3)  # each format only adds fields, so one reader serves all

_Text = str | dict[str, Any]  # text, or a directive that stands for it
_Tree = dict[str, Any] | list[Any] | None


# Reading the fields' docstrings is slow, and only the JSON Schema needs them.
@with_config(ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=__name__ == "__main__"))
class _Strict(TypedDict):
    pass


class Pieces(_Strict, total=False):
    """The values that one hole of a template takes, joined so that they read as text."""

    text: Required[_Text]
    cuts: Required[Annotated[str, Field(pattern=r"^[0-9]+( [0-9]+)*$")]]
    """The length of each value, in code points."""
    escaped: str
    """Characters that the server wrote as \\uXXXX."""
    verbatim: bool
    """The values go in as they are, with no JSON escaping."""


class Listed(_Strict, total=False):
    """Values that nobody reads, such as padding."""

    each: Required[str]
    """The values, exactly as in the event, with | between; `v*3` is v three times."""


class Counter(_Strict, total=False):
    """Values that count up by one."""

    counts_from: Required[int]


class Template(_Strict, total=False):
    """Events that differ only in some values."""

    template: Required[_Text]
    """The event, with {{name}} for each value that differs."""
    times: Required[Annotated[int, Field(ge=1)]]
    values: dict[str, Pieces | Listed | Counter]


class FoldedStream(_Strict, total=False):
    framing: Required[Framing]
    separator: Annotated[str, Field(max_length=4)]
    """What follows each event."""
    events: Required[list[str | Template | dict[Literal["$json", "$blob"], Any]]]
    order: Annotated[str, Field(pattern=r"^([0-9]+(x[0-9]+)?( [0-9]+(x[0-9]+)?)*)?$")]
    """Which entry of `events` comes when, if they interleave: `1 2x40 3 2x9`."""
    verbatim: bool
    """The events have no holes: {{name}} in them is text."""
    tail: _Text
    """What came after the last separator."""


class _Message(_Strict, total=False):
    headers: dict[str, Any]
    json: _Tree
    text: _Text
    binary: dict[str, Any]


class StoredRequest(_Message, total=False):
    method: Required[str]
    url: Required[_Text]
    form: _Tree
    content_type: _Text
    """The body's media type, unless it is application/json."""


class StoredClosing(_Strict, total=False):
    by: Required[Closer]
    code: Annotated[int | None, Field(ge=1, le=65535)]
    """The reason is the response's `error`."""
    after: Annotated[list[int], Field(max_length=2)]
    """Client frames, and bytes of audio."""
    pings: Annotated[int, Field(ge=0)]
    """The pings that the server answered between the client's last frame and the end."""


class StoredTurn(_Strict, total=False):
    """A turn on a WebSocket. Its four lists have a value for each server frame; `vx3` is v, v, v."""

    number: Required[Annotated[int, Field(ge=1)]]
    """Turn 1 opens a connection, and its other turns follow it."""
    served_model: _Text
    after: str
    """What the client had sent by then: frames, or frames+bytes of audio."""
    binary: str
    """1 for a binary frame, 0 for text."""
    cuts: str
    """How many bytes of `audio` belong in the frame, or - for none."""
    overtaken: str
    """Where replies overlap: how many frames of later turns came before this one."""
    listing: dict[str, Any]
    """A payload with those four as JSON, and as `unlisted` the frames left out of `stream`, by index."""
    audio: dict[str, Any]
    """The server's audio and binary frames, joined."""
    closed: StoredClosing | None
    """How the connection ended, on its last turn."""


class StoredToken(_Strict, total=False):
    """A JSON Web Token without its signature. `iat`, `nbf`, `exp` and `auth_time` count seconds from the response."""

    header: Required[dict[str, Any]]
    claims: Required[dict[str, Any]]


class StoredResponse(_Message, total=False):
    status: Annotated[int | None, Field(ge=100, le=999)]
    """Absent if the call ended before any headers came."""
    stream: FoldedStream | None
    turn: StoredTurn | None
    tokens: dict[str, StoredToken]
    """By the placeholder that stands for each."""
    echoes: dict[str, str]
    """Headers that repeat one of the request's, each with that one's name."""
    compressed: str
    """The Content-Encoding in which the caller got the body."""
    ending: Ending | None
    """How the response fell short, if it did."""
    error: _Text
    retried: bool
    """The SDK itself sent the request again after this response."""


class Meta(_Strict, total=False):
    """All that changes on every recording, on one line."""

    key: str
    """SHA-256 of the request's canonical form. An index; the request is the truth."""
    key_version: Annotated[Literal[1, 2, 3], Field(default=1)]
    """The rules that made the key. 1 kept fewer headers, and 2 still counted a null in an optional field."""
    parent: str
    """How the key of the call that this one extends begins."""
    recorded: str
    """When, in UTC."""
    elapsed: Annotated[float, Field(ge=0)]
    """Seconds from sending to the last byte."""
    pause: Annotated[float, Field(ge=0, le=10**6)]
    """The longest silence of a WebSocket's client, in seconds."""
    noise: dict[str, Any]
    """Ids and clock readings, which the call quotes as $name."""


class StoredCall(_Strict, total=False):
    kind: Annotated[Literal["http", "websocket"], Field(default="http")]
    """What carried the call."""
    stale: bool
    """The answer was given to another request than this one."""
    extends: Annotated[int | None, Field(le=-1)]
    """The call that $same refers to: -1 is the one before."""
    request: Required[StoredRequest]
    answered: StoredRequest | None
    """The request that a stale answer was given to."""
    response: Required[StoredResponse]
    meta: Meta


class StoredRate(_Strict, total=False):
    """The result of a pass_rate. Its samples are the calls from `first` to `last`, counted from 1."""

    passed: Required[Annotated[int, Field(ge=0)]]
    n: Required[Annotated[int, Field(ge=1, le=10**6)]]
    first: Required[Annotated[int, Field(ge=1)]]
    last: Required[Annotated[int, Field(ge=0)]]


class StoredMask(_Strict, total=False):
    """A part of this recording's requests that differs from run to run, and so is left out of their keys."""

    path: Required[str]
    mask: Required[Annotated[str, Field(pattern=r"^(timestamp|uuid|tmp_path|value|re:.+)$")]]
    after: Required[str]
    """The text just before it; empty at the start."""


class StoredTest(_Strict, total=False):
    """One test's recording. It never refers to another's."""

    stopped_early: str
    """Why the recording may be incomplete; only in a .new file."""
    imported_from: str
    """The recorder that made it, if it was converted."""
    concurrent: bool
    """Several processes made it, so none uses all of it."""
    project: str
    """The path from the file's folder to the project that made the recording, if the file lies outside that one."""
    own_server: list[str]
    """What the test asked of the application's own server, which really runs on replay: `POST /ask`."""
    allowed_aliases: list[str]
    allowed_timestamps: list[str]
    varies: dict[str, Annotated[float, Field(ge=0)] | Literal["any"]]
    """How far a value in an answer may move from sample to sample."""
    ignore: list[str]
    """The test's own option, for `diff`."""
    mask: list[str]
    """The test's own option, for `diff`."""
    masks: list[StoredMask]
    rates: dict[str, StoredRate]
    remembered: dict[str, Any]
    calls: Required[list[StoredCall]]


class CassetteFile(_Strict, total=False):
    """An llmcassette file."""

    llmcassette: Required[Literal[1, 2, 3]]
    """The format's version."""
    tests: Required[dict[str, StoredTest]]
    end: Required[Literal[True]]
    """Written last, so that a truncated file is noticed."""


if __name__ == "__main__":
    print(json.dumps(TypeAdapter(CassetteFile).json_schema(), indent=2))
