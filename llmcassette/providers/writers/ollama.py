"""Ollama's native chat and generate."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from llmcassette.base.calls import ToolCall
from llmcassette.providers.json_lookup import Json
from llmcassette.providers.writers.reply import (
    CREATED,
    Inexpressible,
    Reply,
    Writer,
    arguments_object,
    line,
    no_refusals,
    words,
)

_CREATED_AT = f"{datetime.fromtimestamp(CREATED, UTC):%Y-%m-%dT%H:%M:%SZ}"


def _payload(reply: Reply, text: str, tools: Sequence[ToolCall] = ()) -> Json:
    head = {"model": reply.model, "created_at": _CREATED_AT, "done": False}
    if reply.call.operation == "ollama.generate":
        if tools:
            raise Inexpressible("Ollama's generate has no tool calls")
        return {**head, "response": text}
    calls = [
        {"id": f"call_{one.id}", "function": {"name": one.name, "arguments": arguments_object(one)}} for one in tools
    ]
    return {**head, "message": {"role": "assistant", "content": text, **({"tool_calls": calls} if calls else {})}}


def _ending(reply: Reply) -> Json:
    no_refusals(reply)
    return {
        "done": True,
        "done_reason": "length" if reply.finish == "length" else "stop",
        "prompt_eval_count": reply.usage.input_tokens,
        "eval_count": reply.usage.output_tokens,
        # In nanoseconds. Applications divide by these.
        **dict.fromkeys(("load_duration", "prompt_eval_duration", "eval_duration"), 10**6),
        "total_duration": 3 * 10**6,
    }


def _payloads(reply: Reply) -> Iterator[Json]:
    yield from (_payload(reply, word) for word in words(reply.text))
    yield from (_payload(reply, "", [tool]) for tool in reply.tool_calls)
    yield _payload(reply, "") | _ending(reply)


WRITER = Writer(
    whole=lambda reply: _payload(reply, reply.text, reply.tool_calls) | _ending(reply),
    events=lambda reply: (line(payload) + "\n" for payload in _payloads(reply)),
    error_event=lambda error, _: line(error.body) + "\n",
    framing="lines",
    is_streamed=lambda reply: reply.body.get("stream") is not False,
)
