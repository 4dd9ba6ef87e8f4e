"""OpenAI Responses."""

from collections.abc import Iterator

from llmcassette.base.calls import ToolCall
from llmcassette.base.exchange import Response
from llmcassette.providers.json_lookup import Json, object_at, objects_at, text_at
from llmcassette.providers.writers.turn import CREATED, Inexpressible, Turn, Writer, arguments_text, named_event, words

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


def _status(turn: Turn) -> str:
    return "incomplete" if turn.finish == "length" else "completed"


def _started(turn: Turn) -> Json:
    return {
        "id": f"resp_{turn.id}",
        "object": "response",
        "created_at": CREATED,
        "status": "in_progress",
        "error": None,
        "incomplete_details": None,
        "model": turn.model,
        "output": [],
        "usage": None,
        **{name: turn.body.get(name, usual) for name, usual in _REPEATED.items()},
    }


def _part(turn: Turn, text: str) -> Json:
    if turn.finish == "refusal":
        return {"type": "refusal", "refusal": text}
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


def _function_call(turn: Turn, tool: ToolCall) -> Json:
    item = {"type": "function_call", "id": f"fc_{tool.id}", "call_id": f"call_{tool.id}", "name": tool.name}
    for offer in objects_at(turn.body, "tools"):
        for offered in objects_at(offer, "tools") or [offer]:
            if offered.get("name", offered.get("type")) != tool.name:
                continue
            if offered.get("type") != "function":
                raise Inexpressible('only a tool of the type "function" can be scripted')
            if offered is not offer:
                item["namespace"] = text_at(offer, "name")
    return {**item, "arguments": arguments_text(tool)}


def _output(turn: Turn) -> list[Json]:
    message = {"type": "message", "id": f"msg_{turn.id}", "role": "assistant", "content": [_part(turn, turn.text)]}
    items = [*([message] if turn.has_text else []), *(_function_call(turn, tool) for tool in turn.tool_calls)]
    return [{**item, "status": _status(turn)} for item in items]


def _whole(turn: Turn) -> Json:
    return _started(turn) | {
        "status": _status(turn),
        "incomplete_details": {"reason": "max_output_tokens"} if turn.finish == "length" else None,
        "output": _output(turn),
        "usage": {
            "input_tokens": turn.usage.input_tokens,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": turn.usage.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": turn.usage.total_tokens,
        },
    }


def _message_events(turn: Turn) -> Iterator[tuple[str, Json]]:
    kind, field = ("refusal", "refusal") if turn.finish == "refusal" else ("output_text", "text")
    place: Json = {"content_index": 0}
    of_text = place if turn.finish == "refusal" else {**place, "logprobs": []}
    yield "content_part.added", {**place, "part": _part(turn, "")}
    yield from ((f"{kind}.delta", {**of_text, "delta": word}) for word in words(turn.text))
    yield f"{kind}.done", {**of_text, field: turn.text}
    yield "content_part.done", {**place, "part": _part(turn, turn.text)}


def _call_events(item: Json) -> Iterator[tuple[str, Json]]:
    yield from (("function_call_arguments.delta", {"delta": word}) for word in words(item["arguments"]))
    yield "function_call_arguments.done", {"name": item["name"], "arguments": item["arguments"]}


def _unnumbered_events(turn: Turn) -> Iterator[tuple[str, Json]]:
    yield "created", {"response": _started(turn)}
    yield "in_progress", {"response": _started(turn)}
    for index, item in enumerate(_output(turn)):
        is_message = item["type"] == "message"
        empty: Json = {"content": []} if is_message else {"arguments": ""}
        yield "output_item.added", {"output_index": index, "item": {**item, **empty, "status": "in_progress"}}
        for name, fields in _message_events(turn) if is_message else _call_events(item):
            yield name, {"item_id": item["id"], "output_index": index, **fields}
        yield "output_item.done", {"output_index": index, "item": item}
    yield _status(turn), {"response": _whole(turn)}


def _events(turn: Turn) -> Iterator[str]:
    for number, (name, fields) in enumerate(_unnumbered_events(turn)):
        yield named_event({"type": f"response.{name}", "sequence_number": number, **fields})


def _error_event(error: Response, number: int) -> str:
    # The SDK's type for this event has the fields at the top, but it raises only for a nested error.
    fields = object_at(error.body, "error")
    return named_event({**fields, "type": "error", "sequence_number": number, "error": fields})


WRITER = Writer(whole=_whole, events=_events, error_event=_error_event)
