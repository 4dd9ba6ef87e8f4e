"""Bedrock Converse and ConverseStream, and Claude through Invoke."""

from collections.abc import Iterator
from dataclasses import replace

from llmcassette.base.calls import ToolCall
from llmcassette.base.exchange import Response
from llmcassette.providers.json_lookup import Json
from llmcassette.providers.writers import anthropic
from llmcassette.providers.writers.reply import Reply, Writer, arguments_object, arguments_text, line, words

_STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use", "refusal": "content_filtered"}


def _frame(name: str, payload: str, kind: str = "event") -> str:
    return f":{kind}-type={name}\n:content-type=application/json\n:message-type={kind}\n\n{payload}"


def _tool_use(tool: ToolCall) -> Json:
    return {"toolUseId": f"tooluse_{tool.id}", "name": tool.name}


def _metadata(reply: Reply) -> Json:
    usage = reply.usage
    counts = {"inputTokens": usage.input_tokens, "outputTokens": usage.output_tokens, "totalTokens": usage.total_tokens}
    return {"usage": counts, "metrics": {"latencyMs": 1}}


def _whole(reply: Reply) -> Json:
    content: list[Json] = [{"text": reply.text}] if reply.has_text else []
    content += [{"toolUse": {**_tool_use(tool), "input": arguments_object(tool)}} for tool in reply.tool_calls]
    message = {"role": "assistant", "content": content}
    return {"output": {"message": message}, "stopReason": _STOP_REASONS[reply.finish], **_metadata(reply)}


def _payloads(reply: Reply) -> Iterator[tuple[str, Json]]:
    yield "messageStart", {"role": "assistant"}
    if reply.has_text:  # a block of text has no event for its start
        for word in words(reply.text) or [""]:
            yield "contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": word}}
        yield "contentBlockStop", {"contentBlockIndex": 0}
    for index, tool in enumerate(reply.tool_calls, int(reply.has_text)):
        yield "contentBlockStart", {"contentBlockIndex": index, "start": {"toolUse": _tool_use(tool)}}
        for word in words(arguments_text(tool)):
            yield "contentBlockDelta", {"contentBlockIndex": index, "delta": {"toolUse": {"input": word}}}
        yield "contentBlockStop", {"contentBlockIndex": index}
    yield "messageStop", {"stopReason": _STOP_REASONS[reply.finish]}
    yield "metadata", _metadata(reply)


def _error_event(error: Response, _: int) -> str:
    name = error.headers["x-amzn-errortype"]
    return _frame(name[0].lower() + name[1:], line(error.body), "exception")


def _claude_events(reply: Reply) -> Iterator[str]:
    """Anthropic's own events, in Bedrock's frames."""
    for payload in anthropic.payloads(reply):
        yield _frame("chunk", f'{{"bytes":base64({line(payload)})}}')


CONVERSE_WRITER = Writer(
    whole=_whole,
    events=lambda reply: (_frame(name, line(payload)) for name, payload in _payloads(reply)),
    error_event=_error_event,
    framing="aws",
    is_streamed=lambda reply: reply.call.operation.endswith("-stream"),
)
CLAUDE_WRITER = replace(CONVERSE_WRITER, whole=anthropic.whole, events=_claude_events)
