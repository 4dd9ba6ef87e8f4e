"""The APIs that only these tests speak: Bedrock, Claude on Vertex, Cohere, and Google's token endpoint."""

import json

from llmcassette.base import streams
from tests.support import answers
from tests.support.answers import JSON, SSE, Tool, new_id, pieces, sse
from tests.support.server import Reply

SECRET = "made-up-secret-0123456789"
EVENT_STREAM = "application/vnd.amazon.eventstream"


def token_endpoint(seen):
    if seen.path == "/token":
        return Reply({"access_token": f"token-{SECRET}", "expires_in": 3600, "token_type": "Bearer"})
    return None


def frame(kind, payload):
    return streams.encode(f":event-type={kind}\n:content-type={JSON}\n:message-type=event\n\n{payload}")


def converse(request, answer, path):
    totals = {"usage": {"inputTokens": 10, "outputTokens": 5, "totalTokens": 15}, "metrics": {"latencyMs": 7}}
    if path.endswith("-stream"):
        events = [
            ("messageStart", {"role": "assistant"}),
            *(("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": text}}) for text in pieces(answer)),
            ("contentBlockStop", {"contentBlockIndex": 0}),
            ("messageStop", {"stopReason": "end_turn"}),
            ("metadata", totals),
        ]
        return (frame(kind, json.dumps(payload)) for kind, payload in events), EVENT_STREAM
    block, stop = {"text": answer}, "end_turn"
    if isinstance(answer, Tool):
        use = {"toolUseId": new_id("tooluse_"), "name": answer.name, "input": answer.arguments}
        block, stop = {"toolUse": use}, "tool_use"
    return {"output": {"message": {"role": "assistant", "content": [block]}}, "stopReason": stop, **totals}, JSON


def invoke(request, answer, path):
    is_stream = path.endswith("-stream")
    body, _ = answers.messages(request | {"model": "claude-sonnet-4-6", "stream": is_stream}, answer, path)
    if not is_stream:
        return body, JSON
    events = (event.decode().partition("data: ")[2].strip() for event in body)
    return (frame("chunk", f'{{"bytes":base64({event})}}') for event in events), EVENT_STREAM


def vertex_claude(request, answer, path):
    return answers.messages(request | {"model": "claude-sonnet-4-6"}, answer, path)


def cohere(request, answer, path):
    tokens = {"input_tokens": 10, "output_tokens": 5}
    usage = {"billed_units": tokens, "tokens": tokens}
    if request.get("stream"):
        deltas = ({"message": {"content": {"text": text}}} for text in pieces(answer))
        return sse(
            {"type": "message-start", "id": new_id(""), "delta": {"message": {"role": "assistant"}}},
            {"type": "content-start", "index": 0, "delta": {"message": {"content": {"type": "text", "text": ""}}}},
            *({"type": "content-delta", "index": 0, "delta": delta} for delta in deltas),
            {"type": "content-end", "index": 0},
            {"type": "message-end", "delta": {"finish_reason": "COMPLETE", "usage": usage}},
            "[DONE]",
        ), SSE
    message, finish = {"role": "assistant", "content": [{"type": "text", "text": answer}]}, "COMPLETE"
    if isinstance(answer, Tool):
        function = {"name": answer.name, "arguments": json.dumps(answer.arguments)}
        call = {"id": new_id("call_"), "type": "function", "function": function}
        message, finish = {"role": "assistant", "tool_plan": "Look it up.", "tool_calls": [call]}, "TOOL_CALL"
    return {"id": new_id(""), "finish_reason": finish, "message": message, "usage": usage}, JSON


def responses(request, answer, path):
    """With the events that open and close an item, which frameworks wait for."""
    body, content_type = answers.responses(request, answer, path)
    if content_type == JSON:
        return body, JSON
    first, *deltas, last = (json.loads(event.partition(b"data: ")[2]) for event in body)
    item = {"output_index": 0, "item": last["response"]["output"][0]}
    added = {"type": "response.output_item.added", **item, "item": item["item"] | {"content": []}}
    events = [first, added, *deltas, {"type": "response.output_item.done", **item}, last]
    return sse(*(event | {"sequence_number": number} for number, event in enumerate(events)), named=True), SSE


APIS = {
    "/converse": converse,
    "/converse-stream": converse,
    "/invoke": invoke,
    "/invoke-with-response-stream": invoke,
    ":rawPredict": vertex_claude,
    ":streamRawPredict": vertex_claude,
    "/v2/chat": cohere,
    "/responses": responses,
}
