"""xAI's chat over gRPC, with its messages as the JSON that is stored."""

from llmcassette.base.calls import ToolCall
from llmcassette.providers.apis.xai import CLIENT_SIDE_TOOL
from llmcassette.providers.json_lookup import Json, number_at
from llmcassette.providers.writers.reply import Reply, Writer, arguments_text, line, no_refusals, words

_CREATED = "2023-11-14T22:13:20Z"
_FINISH_REASONS = {"stop": "REASON_STOP", "length": "REASON_MAX_LEN", "tool_calls": "REASON_TOOL_CALLS"}


def _call(tool: ToolCall) -> Json:
    function = {"name": tool.name, "arguments": arguments_text(tool)}
    return {"id": f"call_{tool.id}", "type": CLIENT_SIDE_TOOL, "function": function}


def _payload(reply: Reply, holder: str, content: Json, *, is_last: bool) -> Json:
    no_refusals(reply)
    output: Json = {holder: {"role": "ROLE_ASSISTANT", **content}}
    tail: Json = {}
    if is_last:
        sent, received = reply.usage.input_tokens, reply.usage.output_tokens
        output["finish_reason"] = _FINISH_REASONS[reply.finish]
        tail["usage"] = {"completion_tokens": received, "prompt_tokens": sent, "total_tokens": sent + received}
    outputs = [{"index": index, **output} for index in range(number_at(reply.body, "n") or 1)]
    return {"id": reply.id, "outputs": outputs, "created": _CREATED, "model": reply.model, **tail}


def _whole(reply: Reply) -> Json:
    content = {"content": reply.text, "tool_calls": list(map(_call, reply.tool_calls))}
    return _payload(reply, "message", content, is_last=True)


def _events(reply: Reply) -> list[str]:
    deltas: list[Json] = [{"content": word} for word in words(reply.text)]
    deltas += [{"tool_calls": [_call(tool)]} for tool in reply.tool_calls]  # xAI sends each call whole
    payloads = [_payload(reply, "delta", delta, is_last=False) for delta in deltas]
    return [f"{line(payload)}\n" for payload in [*payloads, _payload(reply, "delta", {}, is_last=True)]]


WRITER = Writer(
    whole=_whole,
    events=_events,
    error_event=lambda error, _: f"{line(error.body)}\n",
    framing="lines",
    is_streamed=lambda reply: reply.call.operation.endswith("Chunk"),
)
