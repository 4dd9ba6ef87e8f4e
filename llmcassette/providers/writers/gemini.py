"""Gemini's generateContent, on the Gemini API and on Vertex."""

import base64

from llmcassette.base.grpc_form import is_grpc
from llmcassette.providers.json_lookup import Json, number_at
from llmcassette.providers.writers.reply import Reply, Writer, arguments_object, data_event, line, words

# A live model takes back a function call only with a signature. This one is Google's for calls that no model made.
_SIGNATURE = base64.b64encode(b"skip_thought_signature_validator").decode()


def _call_parts(reply: Reply) -> list[Json]:
    calls = [{"id": tool.id, "name": tool.name, "args": arguments_object(tool)} for tool in reply.tool_calls]
    if is_grpc(reply.request.url):  # not every version of the message has an id, and none needs one
        calls = [{"name": call["name"], "args": call["args"]} for call in calls]
    return [{"functionCall": call, "thoughtSignature": _SIGNATURE} for call in calls]


def _payload(reply: Reply, parts: list[Json], *, is_last: bool) -> Json:
    sent, received = reply.usage.input_tokens, reply.usage.output_tokens if is_last else 0
    usage = {"promptTokenCount": sent, "candidatesTokenCount": received, "totalTokenCount": sent + received}
    tail = {"usageMetadata": usage, "modelVersion": reply.model, "responseId": reply.id}
    if reply.finish == "refusal":
        return {"promptFeedback": {"blockReason": "SAFETY", "blockReasonMessage": reply.text}, **tail}
    candidate: Json = {"content": {"parts": parts, "role": "model"}}
    if is_last:
        candidate["finishReason"] = "MAX_TOKENS" if reply.finish == "length" else "STOP"
    indexes = range(number_at(reply.body, "generationConfig", "candidateCount") or 1)
    return {"candidates": [{**candidate, "index": index} for index in indexes], **tail}


def _payloads(reply: Reply) -> list[Json]:
    texts = [] if reply.finish == "refusal" else [{"text": word} for word in words(reply.text)]
    pieces = [_payload(reply, [part], is_last=False) for part in [*texts, *_call_parts(reply)]]
    return [*pieces, _payload(reply, [{"text": ""}], is_last=True)]


def _whole(reply: Reply) -> Json | list[Json]:
    if reply.call.operation.endswith("streamGenerateContent"):  # without `alt=sse`, the events come as one array
        return _payloads(reply)
    return _payload(reply, [*([{"text": reply.text}] if reply.has_text else []), *_call_parts(reply)], is_last=True)


WRITER = Writer(
    whole=_whole,
    events=lambda reply: map(data_event, _payloads(reply)),
    error_event=lambda error, _: data_event(error.body),
    is_streamed=lambda reply: "alt=sse" in reply.request.url,
)
GRPC_WRITER = Writer(
    whole=_whole,
    events=lambda reply: (f"{line(payload)}\n" for payload in _payloads(reply)),
    error_event=lambda error, _: f"{line(error.body)}\n",
    framing="lines",
    is_streamed=lambda reply: reply.call.operation.endswith(".StreamGenerateContent"),
)
