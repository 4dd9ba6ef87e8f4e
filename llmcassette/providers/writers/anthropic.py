"""Anthropic Messages, direct or on Vertex."""

from collections.abc import Iterator

from llmcassette.providers.json_lookup import Json, object_at
from llmcassette.providers.writers.reply import Reply, Writer, arguments_object, arguments_text, named_event, words

_STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use", "refusal": "refusal"}


def _blocks(reply: Reply) -> Iterator[tuple[Json, str]]:
    """Each content block, and the text in which it is streamed."""
    if reply.has_text and reply.finish != "refusal":
        yield {"type": "text", "text": reply.text}, reply.text
    for tool in reply.tool_calls:
        block = {"type": "tool_use", "id": f"toolu_{tool.id}", "name": tool.name, "input": arguments_object(tool)}
        yield block, arguments_text(tool)


def _ending(reply: Reply) -> Json:
    details = {"type": "refusal", "category": None, "explanation": reply.text} if reply.finish == "refusal" else None
    return {"stop_reason": _STOP_REASONS[reply.finish], "stop_sequence": None, "stop_details": details}


def whole(reply: Reply) -> Json:
    return {
        "id": f"msg_{reply.id}",
        "type": "message",
        "role": "assistant",
        "model": reply.model,
        "content": [block for block, _ in _blocks(reply)],
        **_ending(reply),
        "usage": {"input_tokens": reply.usage.input_tokens, "output_tokens": reply.usage.output_tokens},
    }


def payloads(reply: Reply) -> Iterator[Json]:
    message = whole(reply)
    not_yet = {"content": [], **dict.fromkeys(_ending(reply)), "usage": message["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": message | not_yet}
    for index, (block, text) in enumerate(_blocks(reply)):
        is_text = block["type"] == "text"
        empty: Json = {"text": ""} if is_text else {"input": {}}
        kind, field = ("text_delta", "text") if is_text else ("input_json_delta", "partial_json")
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for word in words(text):
            yield {"type": "content_block_delta", "index": index, "delta": {"type": kind, field: word}}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": _ending(reply), "usage": message["usage"]}
    yield {"type": "message_stop"}


WRITER = Writer(
    whole=whole,
    events=lambda reply: map(named_event, payloads(reply)),
    error_event=lambda error, _: named_event(object_at(error.body)),
)
