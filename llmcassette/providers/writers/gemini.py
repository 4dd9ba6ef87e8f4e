"""Gemini's generateContent, on the Gemini API and on Vertex."""

import base64

from llmcassette.providers.json_lookup import Json, number_at
from llmcassette.providers.writers.turn import Turn, Writer, arguments_object, data_event, words

# A live model takes back a function call only with a signature. This one is Google's for calls that no model made.
_SIGNATURE = base64.b64encode(b"skip_thought_signature_validator").decode()


def _call_parts(turn: Turn) -> list[Json]:
    calls = [{"id": tool.id, "name": tool.name, "args": arguments_object(tool)} for tool in turn.tool_calls]
    return [{"functionCall": call, "thoughtSignature": _SIGNATURE} for call in calls]


def _payload(turn: Turn, parts: list[Json], *, is_last: bool) -> Json:
    sent, received = turn.usage.input_tokens, turn.usage.output_tokens if is_last else 0
    usage = {"promptTokenCount": sent, "candidatesTokenCount": received, "totalTokenCount": sent + received}
    tail = {"usageMetadata": usage, "modelVersion": turn.model, "responseId": turn.id}
    if turn.finish == "refusal":
        return {"promptFeedback": {"blockReason": "SAFETY", "blockReasonMessage": turn.text}, **tail}
    candidate: Json = {"content": {"parts": parts, "role": "model"}}
    if is_last:
        candidate["finishReason"] = "MAX_TOKENS" if turn.finish == "length" else "STOP"
    indexes = range(number_at(turn.body, "generationConfig", "candidateCount") or 1)
    return {"candidates": [{**candidate, "index": index} for index in indexes], **tail}


def _payloads(turn: Turn) -> list[Json]:
    texts = [] if turn.finish == "refusal" else [{"text": word} for word in words(turn.text)]
    pieces = [_payload(turn, [part], is_last=False) for part in [*texts, *_call_parts(turn)]]
    return [*pieces, _payload(turn, [{"text": ""}], is_last=True)]


def _whole(turn: Turn) -> Json | list[Json]:
    if turn.call.operation.endswith("streamGenerateContent"):  # without `alt=sse`, the events come as one array
        return _payloads(turn)
    return _payload(turn, [*([{"text": turn.text}] if turn.has_text else []), *_call_parts(turn)], is_last=True)


WRITER = Writer(
    whole=_whole,
    events=lambda turn: map(data_event, _payloads(turn)),
    error_event=lambda error, _: data_event(error.body),
    is_streamed=lambda turn: "alt=sse" in turn.request.url,
)
