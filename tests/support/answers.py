"""One answer in the shape of each API, with fresh ids and clocks as a real provider gives them."""

import json
import re
import secrets
import time
from dataclasses import dataclass

JSON, SSE = "application/json", "text/event-stream"


@dataclass
class Tool:
    name: str
    arguments: dict


def sse(*events, named=False):
    for event in events:
        data = event if isinstance(event, str) else json.dumps(event, separators=(",", ":"))
        yield (f"event: {event['type']}\n" if named else "").encode() + f"data: {data}\n\n".encode()


def new_id(prefix):
    return f"{prefix}{secrets.token_hex(12)}"


def pieces(text):
    return re.findall(r"\s*\S+|\s+", text)


def build(seen, answer):
    path = seen.path.partition("?")[0]
    for suffix, api in APIS.items():
        if path.endswith(suffix):
            return api(seen.json, answer, path)
    return {"answer": answer}, JSON


def chat_chunks(model, texts, finish="stop"):
    envelope = {
        "id": new_id("chatcmpl-"),
        "object": "chat.completion.chunk",
        "created": int(time.time()),
        "model": model,
    }
    deltas = [
        {"role": "assistant", "content": ""},
        *(text if isinstance(text, dict) else {"content": text} for text in texts),
    ]
    for delta in deltas:
        choice = {"index": 0, "delta": delta, "finish_reason": None}
        yield {**envelope, "choices": [choice], "obfuscation": secrets.token_hex(3)}
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    yield {**envelope, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}], "usage": usage}


def chat(request, answer, path=""):
    message, finish = {"role": "assistant", "content": answer}, "stop"
    if isinstance(answer, Tool):
        function = {"name": answer.name, "arguments": json.dumps(answer.arguments)}
        call = {"id": new_id("call_"), "type": "function", "function": function}
        message, finish = {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls"
    if request.get("stream"):
        texts = [{"tool_calls": [{"index": 0, **call}]}] if isinstance(answer, Tool) else pieces(answer)
        return sse(*chat_chunks(request["model"], texts, finish), "[DONE]"), SSE
    return {
        "id": new_id("chatcmpl-"),
        "object": "chat.completion",
        "created": int(time.time()),
        "model": request.get("model"),
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15},
        "system_fingerprint": "fp_1",
    }, JSON


def responses(request, answer, path):
    if isinstance(answer, Tool):
        item = {"type": "function_call", "id": new_id("fc_"), "call_id": new_id("call_"), "name": answer.name}
        item["arguments"] = json.dumps(answer.arguments)
    else:
        item = {"type": "message", "id": new_id("msg_"), "role": "assistant", "status": "completed"}
        item["content"] = [{"type": "output_text", "text": answer, "annotations": []}]
    response = {
        "id": new_id("resp_"),
        "object": "response",
        "created_at": int(time.time()),
        "status": "completed",
        "model": request["model"],
        "instructions": request.get("instructions"),
        "tools": request.get("tools", []),
        "output": [item],
        "usage": {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15},
    }
    if not request.get("stream"):
        return response, JSON
    place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
    events = [
        {"type": "response.created", "response": {**response, "status": "in_progress", "output": [], "usage": None}},
        *(
            {"type": "response.output_text.delta", **place, "delta": piece}
            for piece in pieces(answer if isinstance(answer, str) else "")
        ),
        {"type": "response.completed", "response": response},
    ]
    return sse(*({**event, "sequence_number": number} for number, event in enumerate(events)), named=True), SSE


def embeddings(request, answer, path):
    data = [{"object": "embedding", "index": 0, "embedding": [number / 64 for number in range(64)]}]
    return {
        "object": "list",
        "data": data,
        "model": request["model"],
        "usage": {"prompt_tokens": 3, "total_tokens": 3},
    }, JSON


def messages(request, answer, path):
    if isinstance(answer, Tool):
        block, stop = (
            {"type": "tool_use", "id": new_id("toolu_"), "name": answer.name, "input": answer.arguments},
            "tool_use",
        )
        empty, deltas = (
            {**block, "input": {}},
            [{"type": "input_json_delta", "partial_json": json.dumps(answer.arguments)}],
        )
    else:
        block, stop = {"type": "text", "text": answer}, "end_turn"
        empty, deltas = {**block, "text": ""}, [{"type": "text_delta", "text": piece} for piece in pieces(answer)]
    message = {
        "id": new_id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": request.get("model"),
        "content": [block],
    }
    message |= {"stop_reason": stop, "stop_sequence": None, "usage": {"input_tokens": 10, "output_tokens": 5}}
    if not request.get("stream"):
        return message, JSON
    return sse(
        {"type": "message_start", "message": {**message, "content": [], "stop_reason": None}},
        {"type": "content_block_start", "index": 0, "content_block": empty},
        {"type": "ping"},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop, "stop_sequence": None}, "usage": {"output_tokens": 5}},
        {"type": "message_stop"},
        named=True,
    ), SSE


def gemini(request, answer, path):
    model, _, action = path.rpartition("/")[2].partition(":")
    envelope = {"modelVersion": model, "responseId": new_id("")}
    usage = {"usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 5, "totalTokenCount": 15}}
    is_stream = action == "streamGenerateContent"
    if isinstance(answer, Tool):
        parts = [{"functionCall": {"name": answer.name, "args": answer.arguments}}]
    else:
        parts = [{"text": text} for text in (pieces(answer) if is_stream else [answer])]
    events = [{"candidates": [{"content": {"role": "model", "parts": [part]}}], **envelope} for part in parts]
    events[-1]["candidates"][0]["finishReason"] = "STOP"
    events[-1] |= usage
    return (sse(*events), SSE) if is_stream else (events[0], JSON)


def ollama(request, answer, path):
    def line(done, **message):
        clock = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        totals = {
            "done_reason": "stop",
            "prompt_eval_count": 10,
            "eval_count": 5,
            "total_duration": time.monotonic_ns(),
        }
        head = {
            "model": request["model"],
            "created_at": clock,
            "message": {"role": "assistant", "content": "", **message},
        }
        return {**head, "done": done, **(totals if done else {})}

    is_tool = isinstance(answer, Tool)
    whole = (
        {"tool_calls": [{"function": {"name": answer.name, "arguments": answer.arguments}}]}
        if is_tool
        else {"content": answer}
    )
    if not request.get("stream", True):
        return line(True, **whole), JSON
    lines = [line(False, **whole)] if is_tool else [line(False, content=piece) for piece in pieces(answer)]
    return (json.dumps(one).encode() + b"\n" for one in [*lines, line(True)]), "application/x-ndjson"


APIS = {
    "/chat/completions": chat,
    "/responses": responses,
    "/embeddings": embeddings,
    "/v1/messages": messages,
    ":generateContent": gemini,
    ":streamGenerateContent": gemini,
    "/api/chat": ollama,
}
