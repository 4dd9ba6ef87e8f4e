"""A model call in one form for every provider."""

from dataclasses import dataclass, field
from typing import Any, NotRequired, TypedDict

from llmcassette.base.exchange import Request, Response


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A tool that the model asked for. `arguments` is parsed JSON, or the model's text where that is not JSON."""

    name: str
    arguments: Any
    id: str | None = field(default=None, compare=False)


class Message(TypedDict):
    """One turn of the prompt. `role` is `system`, `user`, `assistant` or `tool`; `content` is its text."""

    role: str
    content: str
    tool_calls: NotRequired[list[ToolCall]]
    tool_call_id: NotRequired[str]


@dataclass(frozen=True, slots=True)
class Usage:
    """Token counts. `input_tokens` includes those read from or written to the provider's cache."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens


@dataclass(frozen=True, slots=True, kw_only=True)
class Call:
    """One model call, with any stream assembled."""

    provider: str
    model: str | None
    served_model: str | None = None
    fingerprint: str | None = None
    messages: list[Message] = field(default_factory=list)
    tools: dict[str, Any] = field(default_factory=dict, repr=False)  # JSON Schema of each offered tool, by name
    response_schema: Any = field(default=None, repr=False)  # the JSON Schema that the request asked the answer to meet
    text: str = ""
    tool_calls: list[ToolCall] = field(default_factory=list)
    refusal: str | None = None
    finish_reason: str | None = None  # stop, length, tool_calls, content_filter, or the provider's own word
    usage: Usage | None = None
    elapsed: float = 0.0
    scripted: bool = False  # a step of the block's script gave the answer
    request: Request = field(repr=False)
    response: Response = field(repr=False)
