"""The shape of a cassette file. `docs/cassette.schema.json` is generated from these models."""

import json
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from llmcassette.base.exchange import Ending
from llmcassette.base.streams import Framing
from llmcassette.base.turns import Closer

FORMAT_VERSION = 2
READABLE_VERSIONS = (1, 2)  # format 2 only adds fields, so one reader serves both

_Text = Annotated[str | dict[str, Any], Field(description="Text, or a directive that stands for it.")]
_Tree = dict[str, Any] | list[Any] | None


class _Model(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Pieces(_Model):
    """The values that one hole of a template takes, joined so that they read as text."""

    text: _Text
    cuts: str = Field(pattern=r"^[0-9]+( [0-9]+)*$", description="The length of each value, in code points.")
    escaped: str = Field(default="", description="Characters that the server wrote as \\uXXXX.")
    verbatim: bool = Field(default=False, description="The values go in as they are, with no JSON escaping.")


class Listed(_Model):
    """Values that nobody reads, such as padding."""

    each: str = Field(description="The values, exactly as in the event, with | between; `v*3` is v three times.")


class Counter(_Model):
    """Values that count up by one."""

    counts_from: int


class Template(_Model):
    """Events that differ only in some values."""

    template: _Text = Field(description="The event, with {{name}} for each value that differs.")
    times: int = Field(ge=1)
    values: dict[str, Pieces | Listed | Counter] = Field(default_factory=dict)


class FoldedStream(_Model):
    framing: Framing
    separator: str = Field(default="", max_length=4, description="What follows each event.")
    events: list[str | Template | dict[Literal["$json", "$blob"], Any]]
    order: str = Field(
        default="",
        pattern=r"^([0-9]+(x[0-9]+)?( [0-9]+(x[0-9]+)?)*)?$",
        description="Which entry of `events` comes when, if they interleave: `1 2x40 3 2x9`.",
    )
    verbatim: bool = Field(default=False, description="The events have no holes: {{name}} in them is text.")
    tail: _Text = Field(default="", description="What came after the last separator.")


class _Message(_Model):
    headers: dict[str, Any] = Field(default_factory=dict)
    json_: _Tree = Field(default=None, alias="json")
    text: _Text = ""
    binary: dict[str, Any] = Field(default_factory=dict)


class StoredRequest(_Message):
    method: str
    url: _Text
    form: _Tree = None
    content_type: _Text = Field(default="", description="The body's media type, unless it is application/json.")


class StoredClosing(_Model):
    by: Closer
    code: int | None = Field(default=None, ge=1, le=65535, description="The reason is the response's `error`.")
    after: list[int] = Field(default_factory=list, max_length=2, description="Client frames, and bytes of audio.")


class StoredTurn(_Model):
    """A turn on a WebSocket. `after`, `binary` and `cuts` have a value for each server frame; `vx3` is v, v, v."""

    number: int = Field(ge=1, description="Turn 1 opens a connection, and its other turns follow it.")
    served_model: _Text = ""
    after: str = Field(default="", description="What the client had sent by then: frames, or frames+bytes of audio.")
    binary: str = Field(default="", description="1 for a binary frame, 0 for text.")
    cuts: str = Field(default="", description="How many bytes of `audio` belong in the frame, or - for none.")
    listing: dict[str, Any] = Field(
        default_factory=dict,
        description="A payload with those three as JSON, and as `unlisted` the frames left out of `stream`, by index.",
    )
    audio: dict[str, Any] = Field(default_factory=dict, description="The server's audio and binary frames, joined.")
    closed: StoredClosing | None = Field(default=None, description="How the connection ended, on its last turn.")


class StoredResponse(_Message):
    status: int | None = Field(
        default=None, ge=100, le=999, description="Absent if the call ended before any headers came."
    )
    stream: FoldedStream | None = None
    turn: StoredTurn | None = None
    echoes: dict[str, str] = Field(
        default_factory=dict, description="Headers that repeat one of the request's, each with that one's name."
    )
    compressed: str = Field(default="", description="The Content-Encoding in which the caller got the body.")
    ending: Ending | None = Field(default=None, description="How the response fell short, if it did.")
    error: _Text = ""
    retried: bool = Field(default=False, description="The SDK itself sent the request again after this response.")


class Meta(_Model):
    """All that changes on every recording, on one line."""

    key: str = Field(
        default="", description="SHA-256 of the request's canonical form. An index; the request is the truth."
    )
    key_version: Literal[1, 2] = Field(default=1, description="The rules that made the key. 1 kept fewer headers.")
    parent: str = Field(default="", description="How the key of the call that this one extends begins.")
    recorded: str = Field(default="", description="When, in UTC.")
    elapsed: float = Field(default=0, ge=0, description="Seconds from sending to the last byte.")
    pause: float = Field(
        default=0, ge=0, le=10**6, description="The longest silence of a WebSocket's client, in seconds."
    )
    noise: dict[str, Any] = Field(
        default_factory=dict, description="Ids and clock readings, which the call quotes as $name."
    )


class StoredCall(_Model):
    kind: Literal["http", "websocket"] = Field(default="http", description="What carried the call.")
    stale: bool = Field(default=False, description="The answer was given to another request than this one.")
    extends: int | None = Field(default=None, le=-1, description="The call that $same refers to: -1 is the one before.")
    request: StoredRequest
    answered: StoredRequest | None = Field(default=None, description="The request that a stale answer was given to.")
    response: StoredResponse
    meta: Meta = Field(default_factory=Meta)


class StoredRate(_Model):
    """The result of a pass_rate. Its samples are the calls from `first` to `last`, counted from 1."""

    passed: int = Field(ge=0)
    n: int = Field(ge=1, le=10**6)
    first: int = Field(ge=1)
    last: int = Field(ge=0)


class StoredMask(_Model):
    """A part of this recording's requests that differs from run to run, and so is left out of their keys."""

    path: str
    mask: str = Field(pattern=r"^(timestamp|uuid|tmp_path|value|re:.+)$")
    after: str = Field(description="The text just before it; empty at the start.")


class StoredTest(_Model):
    """One test's recording. It never refers to another's."""

    stopped_early: str = Field(default="", description="Why the recording may be incomplete; only in a .new file.")
    imported_from: str = Field(default="", description="The recorder that made it, if it was converted.")
    concurrent: bool = Field(default=False, description="Several processes made it, so none uses all of it.")
    allowed_aliases: list[str] = Field(default_factory=list)
    allowed_timestamps: list[str] = Field(default_factory=list)
    varies: dict[str, Annotated[float, Field(ge=0)] | Literal["any"]] = Field(
        default_factory=dict, description="How far a value in an answer may move from sample to sample."
    )
    masks: list[StoredMask] = Field(default_factory=list)
    rates: dict[str, StoredRate] = Field(default_factory=dict)
    remembered: dict[str, Any] = Field(default_factory=dict)
    calls: list[StoredCall]


class CassetteFile(_Model):
    """An llmcassette file."""

    llmcassette: Literal[1, 2] = Field(description="The format's version.")
    tests: dict[str, StoredTest]
    end: Literal[True] = Field(description="Written last, so that a truncated file is noticed.")


if __name__ == "__main__":
    print(json.dumps(CassetteFile.model_json_schema(), indent=2))
