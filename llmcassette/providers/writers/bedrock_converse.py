"""Bedrock Converse and ConverseStream."""

from collections.abc import Iterator

from llmcassette.base.calls import ToolCall
from llmcassette.base.exchange import Response
from llmcassette.providers.json_lookup import Json
from llmcassette.providers.writers.turn import Turn, Writer, arguments_object, arguments_text, line, words

_STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use", "refusal": "content_filtered"}


def frame(name: str, payload: str, kind: str = "event") -> str:
    return f":{kind}-type={name}\n:content-type=application/json\n:message-type={kind}\n\n{payload}"


def _tool_use(tool: ToolCall) -> Json:
    return {"toolUseId": f"tooluse_{tool.id}", "name": tool.name}


def _metadata(turn: Turn) -> Json:
    usage = turn.usage
    counts = {"inputTokens": usage.input_tokens, "outputTokens": usage.output_tokens, "totalTokens": usage.total_tokens}
    return {"usage": counts, "metrics": {"latencyMs": 1}}


def _whole(turn: Turn) -> Json:
    content: list[Json] = [{"text": turn.text}] if turn.has_text else []
    content += [{"toolUse": {**_tool_use(tool), "input": arguments_object(tool)}} for tool in turn.tool_calls]
    message = {"role": "assistant", "content": content}
    return {"output": {"message": message}, "stopReason": _STOP_REASONS[turn.finish], **_metadata(turn)}


def _payloads(turn: Turn) -> Iterator[tuple[str, Json]]:
    yield "messageStart", {"role": "assistant"}
    if turn.has_text:  # a block of text has no event for its start
        for word in words(turn.text) or [""]:
            yield "contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": word}}
        yield "contentBlockStop", {"contentBlockIndex": 0}
    for index, tool in enumerate(turn.tool_calls, int(turn.has_text)):
        yield "contentBlockStart", {"contentBlockIndex": index, "start": {"toolUse": _tool_use(tool)}}
        for word in words(arguments_text(tool)):
            yield "contentBlockDelta", {"contentBlockIndex": index, "delta": {"toolUse": {"input": word}}}
        yield "contentBlockStop", {"contentBlockIndex": index}
    yield "messageStop", {"stopReason": _STOP_REASONS[turn.finish]}
    yield "metadata", _metadata(turn)


def _error_event(error: Response, _: int) -> str:
    name = error.headers["x-amzn-errortype"]
    return frame(name[0].lower() + name[1:], line(error.body), "exception")


WRITER = Writer(
    whole=_whole,
    events=lambda turn: (frame(name, line(payload)) for name, payload in _payloads(turn)),
    error_event=_error_event,
    framing="aws",
    is_streamed=lambda turn: turn.call.operation.endswith("-stream"),
)
