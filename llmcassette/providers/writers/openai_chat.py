"""OpenAI Chat Completions, and every compatible server."""

from collections.abc import Iterator

from llmcassette.base.calls import ToolCall
from llmcassette.providers.json_lookup import Json, number_at, objects_at, text_at, value_at
from llmcassette.providers.writers.turn import CREATED, Inexpressible, Turn, Writer, arguments_text, data_event, words


def _head(turn: Turn, kind: str) -> Json:
    return {"id": f"chatcmpl-{turn.id}", "object": kind, "created": CREATED, "model": turn.model}


def _choices(turn: Turn, *, is_last: bool, **content: Json) -> list[Json]:
    reason = ("stop" if turn.finish == "refusal" else turn.finish) if is_last else None
    indexes = range(number_at(turn.body, "n") or 1)
    return [{"index": index, **content, "logprobs": None, "finish_reason": reason} for index in indexes]


def _usage(turn: Turn) -> Json:
    usage = turn.usage
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.total_tokens,
    }


def _is_for_mistral(turn: Turn) -> bool:
    """It streams each tool call in one piece, and takes back only ids of nine letters and digits."""
    return turn.call.provider == "mistral" or turn.user_agent.startswith("mistral-client")


def _tool_call(turn: Turn, tool: ToolCall, arguments: str) -> Json:
    others = objects_at(turn.body, "functions") + [one.get("custom", {}) for one in objects_at(turn.body, "tools")]
    if tool.name in (text_at(other, "name") for other in others):
        raise Inexpressible('only a tool that is offered in `tools` with the type "function" can be scripted')
    call_id = str(tool.id)[-9:] if _is_for_mistral(turn) else f"call_{tool.id}"
    return {"id": call_id, "type": "function", "function": {"name": tool.name, "arguments": arguments}}


def _text_field(turn: Turn) -> str:
    return "refusal" if turn.finish == "refusal" else "content"


def _opening(turn: Turn, text: str) -> Json:
    return {"role": "assistant", "content": None, "refusal": None, _text_field(turn): text if turn.has_text else None}


def _whole(turn: Turn) -> Json:
    message = _opening(turn, turn.text)
    if turn.tool_calls:
        message["tool_calls"] = [_tool_call(turn, tool, arguments_text(tool)) for tool in turn.tool_calls]
    choices = _choices(turn, is_last=True, message=message)
    return {**_head(turn, "chat.completion"), "choices": choices, "usage": _usage(turn)}


def _deltas(turn: Turn) -> Iterator[Json]:
    yield _opening(turn, "")
    yield from ({_text_field(turn): word} for word in words(turn.text))
    for index, tool in enumerate(turn.tool_calls):
        if _is_for_mistral(turn):
            yield {"tool_calls": [{"index": index, **_tool_call(turn, tool, arguments_text(tool))}]}
            continue
        yield {"tool_calls": [{"index": index, **_tool_call(turn, tool, "")}]}
        for word in words(arguments_text(tool)):
            yield {"tool_calls": [{"index": index, "function": {"arguments": word}}]}


def _events(turn: Turn) -> Iterator[str]:
    head = _head(turn, "chat.completion.chunk")
    for delta in _deltas(turn):
        yield data_event({**head, "choices": _choices(turn, is_last=False, delta=delta)})
    yield data_event({**head, "choices": _choices(turn, is_last=True, delta={})})
    if value_at(turn.body, "stream_options", "include_usage"):
        yield data_event({**head, "choices": [], "usage": _usage(turn)})
    yield "data: [DONE]\n\n"


WRITER = Writer(whole=_whole, events=_events, error_event=lambda error, _: data_event(error.body))
