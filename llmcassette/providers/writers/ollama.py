"""Ollama's native chat and generate."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from llmcassette.base.calls import ToolCall
from llmcassette.providers.json_lookup import Json
from llmcassette.providers.writers.turn import (
    CREATED,
    Inexpressible,
    Turn,
    Writer,
    arguments_object,
    line,
    no_refusals,
    words,
)

_CREATED_AT = f"{datetime.fromtimestamp(CREATED, UTC):%Y-%m-%dT%H:%M:%SZ}"


def _payload(turn: Turn, text: str, tools: Sequence[ToolCall] = ()) -> Json:
    head = {"model": turn.model, "created_at": _CREATED_AT, "done": False}
    if turn.call.operation == "ollama.generate":
        if tools:
            raise Inexpressible("Ollama's generate has no tool calls")
        return {**head, "response": text}
    calls = [
        {"id": f"call_{one.id}", "function": {"name": one.name, "arguments": arguments_object(one)}} for one in tools
    ]
    return {**head, "message": {"role": "assistant", "content": text, **({"tool_calls": calls} if calls else {})}}


def _ending(turn: Turn) -> Json:
    no_refusals(turn)
    return {
        "done": True,
        "done_reason": "length" if turn.finish == "length" else "stop",
        "prompt_eval_count": turn.usage.input_tokens,
        "eval_count": turn.usage.output_tokens,
        # In nanoseconds. Applications divide by these.
        **dict.fromkeys(("load_duration", "prompt_eval_duration", "eval_duration"), 10**6),
        "total_duration": 3 * 10**6,
    }


def _payloads(turn: Turn) -> Iterator[Json]:
    yield from (_payload(turn, word) for word in words(turn.text))
    yield from (_payload(turn, "", [tool]) for tool in turn.tool_calls)
    yield _payload(turn, "") | _ending(turn)


WRITER = Writer(
    whole=lambda turn: _payload(turn, turn.text, turn.tool_calls) | _ending(turn),
    events=lambda turn: (line(payload) + "\n" for payload in _payloads(turn)),
    error_event=lambda error, _: line(error.body) + "\n",
    framing="lines",
    is_streamed=lambda turn: turn.body.get("stream") is not False,
)
