"""Anthropic Messages, direct or on Vertex."""

from collections.abc import Iterator

from llmcassette.providers.json_lookup import Json, object_at
from llmcassette.providers.writers.turn import Turn, Writer, arguments_object, arguments_text, named_event, words

_STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use", "refusal": "refusal"}


def _blocks(turn: Turn) -> Iterator[tuple[Json, str]]:
    """Each content block, and the text in which it is streamed."""
    if turn.has_text and turn.finish != "refusal":
        yield {"type": "text", "text": turn.text}, turn.text
    for tool in turn.tool_calls:
        block = {"type": "tool_use", "id": f"toolu_{tool.id}", "name": tool.name, "input": arguments_object(tool)}
        yield block, arguments_text(tool)


def _ending(turn: Turn) -> Json:
    details = {"type": "refusal", "category": None, "explanation": turn.text} if turn.finish == "refusal" else None
    return {"stop_reason": _STOP_REASONS[turn.finish], "stop_sequence": None, "stop_details": details}


def whole(turn: Turn) -> Json:
    return {
        "id": f"msg_{turn.id}",
        "type": "message",
        "role": "assistant",
        "model": turn.model,
        "content": [block for block, _ in _blocks(turn)],
        **_ending(turn),
        "usage": {"input_tokens": turn.usage.input_tokens, "output_tokens": turn.usage.output_tokens},
    }


def payloads(turn: Turn) -> Iterator[Json]:
    message = whole(turn)
    not_yet = {"content": [], **dict.fromkeys(_ending(turn)), "usage": message["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": message | not_yet}
    for index, (block, text) in enumerate(_blocks(turn)):
        is_text = block["type"] == "text"
        empty: Json = {"text": ""} if is_text else {"input": {}}
        kind, field = ("text_delta", "text") if is_text else ("input_json_delta", "partial_json")
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for word in words(text):
            yield {"type": "content_block_delta", "index": index, "delta": {"type": kind, field: word}}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": _ending(turn), "usage": message["usage"]}
    yield {"type": "message_stop"}


WRITER = Writer(
    whole=whole,
    events=lambda turn: map(named_event, payloads(turn)),
    error_event=lambda error, _: named_event(object_at(error.body)),
)
