"""OpenAI Chat Completions, with every compatible server, and Responses."""

from collections.abc import Iterator

from llmcassette.base.calls import ToolCall
from llmcassette.base.exchange import Response
from llmcassette.providers.json_lookup import Json, number_at, object_at, objects_at, text_at, value_at
from llmcassette.providers.writers.reply import (
    CREATED,
    Inexpressible,
    Reply,
    Writer,
    arguments_text,
    data_event,
    named_event,
    words,
)

# The request's fields that a response repeats, and what it says where the request left one out.
_REPEATED: Json = {
    "instructions": None,
    "max_output_tokens": None,
    "metadata": {},
    "parallel_tool_calls": True,
    "previous_response_id": None,
    "temperature": 1.0,
    "text": {"format": {"type": "text"}},
    "tool_choice": "auto",
    "tools": [],
    "top_p": 1.0,
}


# Chat Completions.


def _head(reply: Reply, kind: str) -> Json:
    return {"id": f"chatcmpl-{reply.id}", "object": kind, "created": CREATED, "model": reply.model}


def _choices(reply: Reply, *, is_last: bool, **content: Json) -> list[Json]:
    reason = ("stop" if reply.finish == "refusal" else reply.finish) if is_last else None
    indexes = range(number_at(reply.body, "n") or 1)
    return [{"index": index, **content, "logprobs": None, "finish_reason": reason} for index in indexes]


def _usage(reply: Reply) -> Json:
    usage = reply.usage
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.total_tokens,
    }


def _is_for_mistral(reply: Reply) -> bool:
    """It streams each tool call in one piece, and takes back only ids of nine letters and digits."""
    return reply.call.provider == "mistral" or reply.user_agent.startswith("mistral-client")


def _tool_call(reply: Reply, tool: ToolCall, arguments: str) -> Json:
    others = objects_at(reply.body, "functions") + [one.get("custom", {}) for one in objects_at(reply.body, "tools")]
    if tool.name in (text_at(other, "name") for other in others):
        raise Inexpressible('only a tool that is offered in `tools` with the type "function" can be scripted')
    call_id = str(tool.id)[-9:] if _is_for_mistral(reply) else f"call_{tool.id}"
    return {"id": call_id, "type": "function", "function": {"name": tool.name, "arguments": arguments}}


def _text_field(reply: Reply) -> str:
    return "refusal" if reply.finish == "refusal" else "content"


def _opening(reply: Reply, text: str) -> Json:
    return {"role": "assistant", "content": None, "refusal": None, _text_field(reply): text if reply.has_text else None}


def _whole_chat(reply: Reply) -> Json:
    message = _opening(reply, reply.text)
    if reply.tool_calls:
        message["tool_calls"] = [_tool_call(reply, tool, arguments_text(tool)) for tool in reply.tool_calls]
    choices = _choices(reply, is_last=True, message=message)
    return {**_head(reply, "chat.completion"), "choices": choices, "usage": _usage(reply)}


def _deltas(reply: Reply) -> Iterator[Json]:
    yield _opening(reply, "")
    yield from ({_text_field(reply): word} for word in words(reply.text))
    for index, tool in enumerate(reply.tool_calls):
        if _is_for_mistral(reply):
            yield {"tool_calls": [{"index": index, **_tool_call(reply, tool, arguments_text(tool))}]}
            continue
        yield {"tool_calls": [{"index": index, **_tool_call(reply, tool, "")}]}
        for word in words(arguments_text(tool)):
            yield {"tool_calls": [{"index": index, "function": {"arguments": word}}]}


def _chat_events(reply: Reply) -> Iterator[str]:
    head = _head(reply, "chat.completion.chunk")
    for delta in _deltas(reply):
        yield data_event({**head, "choices": _choices(reply, is_last=False, delta=delta)})
    yield data_event({**head, "choices": _choices(reply, is_last=True, delta={})})
    if value_at(reply.body, "stream_options", "include_usage"):
        yield data_event({**head, "choices": [], "usage": _usage(reply)})
    yield "data: [DONE]\n\n"


# Responses.


def _status(reply: Reply) -> str:
    return "incomplete" if reply.finish == "length" else "completed"


def _started(reply: Reply) -> Json:
    return {
        "id": f"resp_{reply.id}",
        "object": "response",
        "created_at": CREATED,
        "status": "in_progress",
        "error": None,
        "incomplete_details": None,
        "model": reply.model,
        "output": [],
        "usage": None,
        **{name: reply.body.get(name, usual) for name, usual in _REPEATED.items()},
    }


def _part(reply: Reply, text: str) -> Json:
    if reply.finish == "refusal":
        return {"type": "refusal", "refusal": text}
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


def _function_call(reply: Reply, tool: ToolCall) -> Json:
    item = {"type": "function_call", "id": f"fc_{tool.id}", "call_id": f"call_{tool.id}", "name": tool.name}
    for offer in objects_at(reply.body, "tools"):
        for offered in objects_at(offer, "tools") or [offer]:
            if offered.get("name", offered.get("type")) != tool.name:
                continue
            if offered.get("type") != "function":
                raise Inexpressible('only a tool of the type "function" can be scripted')
            if offered is not offer:
                item["namespace"] = text_at(offer, "name")
    return {**item, "arguments": arguments_text(tool)}


def _output(reply: Reply) -> list[Json]:
    message = {"type": "message", "id": f"msg_{reply.id}", "role": "assistant", "content": [_part(reply, reply.text)]}
    items = [*([message] if reply.has_text else []), *(_function_call(reply, tool) for tool in reply.tool_calls)]
    return [{**item, "status": _status(reply)} for item in items]


def _whole_response(reply: Reply) -> Json:
    return _started(reply) | {
        "status": _status(reply),
        "incomplete_details": {"reason": "max_output_tokens"} if reply.finish == "length" else None,
        "output": _output(reply),
        "usage": {
            "input_tokens": reply.usage.input_tokens,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": reply.usage.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": reply.usage.total_tokens,
        },
    }


def _message_events(reply: Reply) -> Iterator[tuple[str, Json]]:
    kind, field = ("refusal", "refusal") if reply.finish == "refusal" else ("output_text", "text")
    place: Json = {"content_index": 0}
    of_text = place if reply.finish == "refusal" else {**place, "logprobs": []}
    yield "content_part.added", {**place, "part": _part(reply, "")}
    yield from ((f"{kind}.delta", {**of_text, "delta": word}) for word in words(reply.text))
    yield f"{kind}.done", {**of_text, field: reply.text}
    yield "content_part.done", {**place, "part": _part(reply, reply.text)}


def _call_events(item: Json) -> Iterator[tuple[str, Json]]:
    yield from (("function_call_arguments.delta", {"delta": word}) for word in words(item["arguments"]))
    yield "function_call_arguments.done", {"name": item["name"], "arguments": item["arguments"]}


def _unnumbered_events(reply: Reply) -> Iterator[tuple[str, Json]]:
    yield "created", {"response": _started(reply)}
    yield "in_progress", {"response": _started(reply)}
    for index, item in enumerate(_output(reply)):
        is_message = item["type"] == "message"
        empty: Json = {"content": []} if is_message else {"arguments": ""}
        yield "output_item.added", {"output_index": index, "item": {**item, **empty, "status": "in_progress"}}
        for name, fields in _message_events(reply) if is_message else _call_events(item):
            yield name, {"item_id": item["id"], "output_index": index, **fields}
        yield "output_item.done", {"output_index": index, "item": item}
    yield _status(reply), {"response": _whole_response(reply)}


def _response_events(reply: Reply) -> Iterator[str]:
    for number, (name, fields) in enumerate(_unnumbered_events(reply)):
        yield named_event({"type": f"response.{name}", "sequence_number": number, **fields})


def _response_error_event(error: Response, number: int) -> str:
    # The SDK's type for this event has the fields at the top, but it raises only for a nested error.
    fields = object_at(error.body, "error")
    return named_event({**fields, "type": "error", "sequence_number": number, "error": fields})


CHAT_WRITER = Writer(whole=_whole_chat, events=_chat_events, error_event=lambda error, _: data_event(error.body))
RESPONSES_WRITER = Writer(whole=_whole_response, events=_response_events, error_event=_response_error_event)
