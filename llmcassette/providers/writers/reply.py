"""What a writer is given, and the pieces that most writers build from."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from llmcassette.base.calls import ToolCall, Usage
from llmcassette.base.exchange import Request, Response
from llmcassette.base.streams import Framing
from llmcassette.providers.json_lookup import Json, object_at
from llmcassette.providers.model_calls import ModelCall

CREATED = 1_700_000_000  # the date of every answer
_WORD = re.compile(r"\s*\S{1,24}|\s+")  # some languages have no spaces


class Inexpressible(Exception):
    """The API has no way to say this. The message completes a sentence."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Reply:
    """One answer, and the request that it answers. The ids are bare: each writer adds its API's prefix."""

    request: Request
    call: ModelCall
    user_agent: str
    id: str
    text: str  # of a refusal, its reason
    tool_calls: list[ToolCall]
    finish: Literal["stop", "length", "tool_calls", "refusal"]
    usage: Usage

    @property
    def body(self) -> Json:
        return object_at(self.request.body)

    @property
    def model(self) -> str:
        return self.call.model or "scripted"

    @property
    def has_text(self) -> bool:
        """An answer with nothing else in it has text, even if that is empty."""
        return bool(self.text) or not self.tool_calls


@dataclass(frozen=True, slots=True, kw_only=True)
class Writer:
    whole: Callable[[Reply], Json | list[Json]]
    events: Callable[[Reply], Iterable[str]]
    error_event: Callable[[Response, int], str]  # from the error as a response, and the number of events before it
    framing: Framing = "sse"
    is_streamed: Callable[[Reply], bool] = lambda reply: bool(reply.body.get("stream"))


def words(text: str) -> list[str]:
    """The pieces in which `text` is streamed."""
    return _WORD.findall(text)


def arguments_text(tool: ToolCall) -> str:
    return tool.arguments if isinstance(tool.arguments, str) else json.dumps(tool.arguments, ensure_ascii=False)


def arguments_object(tool: ToolCall) -> Json:
    if not isinstance(tool.arguments, dict):
        raise Inexpressible("this API sends a tool's arguments as a JSON object, so they cannot be other text")
    return tool.arguments


def no_refusals(reply: Reply) -> None:
    if reply.finish == "refusal":
        raise Inexpressible("this API has no form of refusal. Its models decline in plain text, so use say(...)")


def line(payload: Any) -> str:
    """In ASCII, since some clients also end a line at Unicode's line separators."""
    return json.dumps(payload, separators=(",", ":"))


def data_event(payload: Any) -> str:
    return f"data: {line(payload)}\n\n"


def named_event(payload: Json) -> str:
    return f"event: {payload['type']}\n{data_event(payload)}"
