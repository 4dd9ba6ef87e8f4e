"""Cohere chat, v2 and v1."""

from collections.abc import Iterator

from llmcassette.base.calls import ToolCall
from llmcassette.base.exchange import Response
from llmcassette.providers.json_lookup import Json, text_at
from llmcassette.providers.writers.reply import (
    Reply,
    Writer,
    arguments_object,
    arguments_text,
    line,
    named_event,
    no_refusals,
    words,
)

_FINISH_REASONS = {"stop": "COMPLETE", "length": "MAX_TOKENS", "tool_calls": "TOOL_CALL"}


def _usage(reply: Reply) -> Json:
    counts = {"input_tokens": reply.usage.input_tokens, "output_tokens": reply.usage.output_tokens}
    return {"billed_units": counts, "tokens": counts}


def _ending(reply: Reply) -> Json:
    no_refusals(reply)
    return {"finish_reason": _FINISH_REASONS[reply.finish], "usage": _usage(reply)}


def _tool_call(tool: ToolCall, arguments: str) -> Json:
    return {"id": f"{tool.name}_{tool.id}", "type": "function", "function": {"name": tool.name, "arguments": arguments}}


def _whole(reply: Reply) -> Json:
    message: Json = {"role": "assistant"}
    if reply.has_text:
        message["content"] = [{"type": "text", "text": reply.text}]
    if reply.tool_calls:
        message["tool_calls"] = [_tool_call(tool, arguments_text(tool)) for tool in reply.tool_calls]
    return {"id": reply.id, "message": message, **_ending(reply)}


def _payloads(reply: Reply) -> Iterator[Json]:
    def piece(kind: str, index: int, **message: Json) -> Json:
        return {"type": kind, "index": index, "delta": {"message": message}}

    opening = {"role": "assistant", "content": [], "tool_plan": "", "tool_calls": [], "citations": []}
    yield {"id": reply.id, "type": "message-start", "delta": {"message": opening}}
    if reply.has_text:
        yield piece("content-start", 0, content={"type": "text", "text": ""})
        yield from (piece("content-delta", 0, content={"text": word}) for word in words(reply.text))
        yield {"type": "content-end", "index": 0}
    for index, tool in enumerate(reply.tool_calls):
        yield piece("tool-call-start", index, tool_calls=_tool_call(tool, ""))
        for word in words(arguments_text(tool)):
            yield piece("tool-call-delta", index, tool_calls={"function": {"arguments": word}})
        yield {"type": "tool-call-end", "index": index}
    yield {"type": "message-end", "delta": _ending(reply)}


def _error_event(error: Response, _: int) -> str:
    delta = {"finish_reason": "ERROR", "error": text_at(error.body, "message")}
    return named_event({"type": "message-end", "delta": delta})


def _whole_v1(reply: Reply) -> Json:
    no_refusals(reply)
    calls = [{"name": tool.name, "parameters": arguments_object(tool)} for tool in reply.tool_calls]
    return {
        "response_id": reply.id,
        "generation_id": reply.id,
        "text": reply.text,
        **({"tool_calls": calls} if calls else {}),
        "finish_reason": "MAX_TOKENS" if reply.finish == "length" else "COMPLETE",
        "meta": _usage(reply),
    }


def _event_v1(kind: str, **fields: object) -> str:
    return line({"is_finished": kind == "stream-end", "event_type": kind, **fields}) + "\n"


def _events_v1(reply: Reply) -> Iterator[str]:
    whole = _whole_v1(reply)
    yield _event_v1("stream-start", generation_id=reply.id)
    yield from (_event_v1("text-generation", text=word) for word in words(reply.text))
    if reply.tool_calls:
        yield _event_v1("tool-calls-generation", tool_calls=whole["tool_calls"])
    yield _event_v1("stream-end", finish_reason=whole["finish_reason"], response=whole)


def _error_event_v1(error: Response, _: int) -> str:
    return _event_v1("stream-end", finish_reason="ERROR", response={"text": ""}, error=text_at(error.body, "message"))


V2_WRITER = Writer(
    whole=_whole,
    events=lambda reply: [*map(named_event, _payloads(reply)), "data: [DONE]\n\n"],
    error_event=_error_event,
)
V1_WRITER = Writer(whole=_whole_v1, events=_events_v1, error_event=_error_event_v1, framing="lines")
