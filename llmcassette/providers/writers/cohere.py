"""Cohere chat, v2 and v1."""

from collections.abc import Iterator

from llmcassette.base.calls import ToolCall
from llmcassette.base.exchange import Response
from llmcassette.providers.json_lookup import Json, text_at
from llmcassette.providers.writers.turn import (
    Turn,
    Writer,
    arguments_object,
    arguments_text,
    line,
    named_event,
    no_refusals,
    words,
)

_FINISH_REASONS = {"stop": "COMPLETE", "length": "MAX_TOKENS", "tool_calls": "TOOL_CALL"}


def _usage(turn: Turn) -> Json:
    counts = {"input_tokens": turn.usage.input_tokens, "output_tokens": turn.usage.output_tokens}
    return {"billed_units": counts, "tokens": counts}


def _ending(turn: Turn) -> Json:
    no_refusals(turn)
    return {"finish_reason": _FINISH_REASONS[turn.finish], "usage": _usage(turn)}


def _tool_call(tool: ToolCall, arguments: str) -> Json:
    return {"id": f"{tool.name}_{tool.id}", "type": "function", "function": {"name": tool.name, "arguments": arguments}}


def _whole(turn: Turn) -> Json:
    message: Json = {"role": "assistant"}
    if turn.has_text:
        message["content"] = [{"type": "text", "text": turn.text}]
    if turn.tool_calls:
        message["tool_calls"] = [_tool_call(tool, arguments_text(tool)) for tool in turn.tool_calls]
    return {"id": turn.id, "message": message, **_ending(turn)}


def _payloads(turn: Turn) -> Iterator[Json]:
    def piece(kind: str, index: int, **message: Json) -> Json:
        return {"type": kind, "index": index, "delta": {"message": message}}

    opening = {"role": "assistant", "content": [], "tool_plan": "", "tool_calls": [], "citations": []}
    yield {"id": turn.id, "type": "message-start", "delta": {"message": opening}}
    if turn.has_text:
        yield piece("content-start", 0, content={"type": "text", "text": ""})
        yield from (piece("content-delta", 0, content={"text": word}) for word in words(turn.text))
        yield {"type": "content-end", "index": 0}
    for index, tool in enumerate(turn.tool_calls):
        yield piece("tool-call-start", index, tool_calls=_tool_call(tool, ""))
        for word in words(arguments_text(tool)):
            yield piece("tool-call-delta", index, tool_calls={"function": {"arguments": word}})
        yield {"type": "tool-call-end", "index": index}
    yield {"type": "message-end", "delta": _ending(turn)}


def _error_event(error: Response, _: int) -> str:
    delta = {"finish_reason": "ERROR", "error": text_at(error.body, "message")}
    return named_event({"type": "message-end", "delta": delta})


def _whole_v1(turn: Turn) -> Json:
    no_refusals(turn)
    calls = [{"name": tool.name, "parameters": arguments_object(tool)} for tool in turn.tool_calls]
    return {
        "response_id": turn.id,
        "generation_id": turn.id,
        "text": turn.text,
        **({"tool_calls": calls} if calls else {}),
        "finish_reason": "MAX_TOKENS" if turn.finish == "length" else "COMPLETE",
        "meta": _usage(turn),
    }


def _event_v1(kind: str, **fields: object) -> str:
    return line({"is_finished": kind == "stream-end", "event_type": kind, **fields}) + "\n"


def _events_v1(turn: Turn) -> Iterator[str]:
    whole = _whole_v1(turn)
    yield _event_v1("stream-start", generation_id=turn.id)
    yield from (_event_v1("text-generation", text=word) for word in words(turn.text))
    if turn.tool_calls:
        yield _event_v1("tool-calls-generation", tool_calls=whole["tool_calls"])
    yield _event_v1("stream-end", finish_reason=whole["finish_reason"], response=whole)


def _error_event_v1(error: Response, _: int) -> str:
    return _event_v1("stream-end", finish_reason="ERROR", response={"text": ""}, error=text_at(error.body, "message"))


V2_WRITER = Writer(
    whole=_whole, events=lambda turn: [*map(named_event, _payloads(turn)), "data: [DONE]\n\n"], error_event=_error_event
)
V1_WRITER = Writer(whole=_whole_v1, events=_events_v1, error_event=_error_event_v1, framing="lines")
