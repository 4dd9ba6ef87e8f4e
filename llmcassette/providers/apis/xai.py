"""xAI over gRPC. Its REST API is OpenAI's."""

from dataclasses import replace
from typing import Any

from llmcassette.base.calls import Message, ToolCall
from llmcassette.providers.answer import Answer, tool_call
from llmcassette.providers.endpoint import Endpoint
from llmcassette.providers.json_lookup import (
    Json,
    items_at,
    number_at,
    object_at,
    objects_at,
    parse_json,
    sum_at,
    text_at,
)
from llmcassette.providers.prompt import Prompt, any_object, each_as_message, join_lines, messages_of, tool_result

CLIENT_SIDE_TOOL = "TOOL_CALL_TYPE_CLIENT_SIDE_TOOL"
_STOP_WORDS = {"REASON_MAX_LEN": "length", "REASON_MAX_CONTEXT": "length"}


def read_chat_prompt(body: Json) -> Prompt:
    turns = objects_at(body, "messages") + objects_at(body, "input")
    functions = [function for tool in objects_at(body, "tools") if (function := object_at(tool, "function"))]
    tools = {text_at(one, "name"): object_at(parse_json(text_at(one, "parameters"))) for one in functions}
    return Prompt([message for turn in turns for message in _read_message(turn)], tools, _response_schema(body))


def _read_message(message: Json) -> list[Message]:
    role = text_at(message, "role").removeprefix("ROLE_")
    texts = list(map(_part_text, objects_at(message, "content")))
    if role in ("TOOL", "FUNCTION"):
        return [tool_result(join_lines(texts), text_at(message, "tool_call_id"))]
    return messages_of(role, [*texts, *map(_read_call, objects_at(message, "tool_calls"))])


def _part_text(part: Json) -> str:
    if "image_url" in part:
        return "[image]"
    if "file" in part:
        return text_at(part, "file", "data", "value") or "[file]"
    return text_at(part, "text") or text_at(part, "string")


def _read_call(call: Json) -> ToolCall:
    return tool_call(text_at(call, "function", "name"), text_at(call, "function", "arguments"), text_at(call, "id"))


def _response_schema(body: Json) -> Any:
    if not text_at(body, "response_format", "format_type").startswith("FORMAT_TYPE_JSON"):
        return None
    return object_at(parse_json(text_at(body, "response_format", "schema"))) or any_object()


def _read_plain_prompt(body: Json) -> Prompt:
    inputs = [*items_at(body, "prompt"), *items_at(body, "text"), *map(_part_text, objects_at(body, "input"))]
    return Prompt(each_as_message(inputs))


def read_payload(payload: Json, answer: Answer) -> None:
    payload = object_at(payload, "response") or payload  # a deferred answer
    answer.id = text_at(payload, "id") or answer.id
    answer.kept_ids.add(text_at(payload, "request_id"))
    answer.note(model=text_at(payload, "model"), fingerprint=text_at(payload, "system_fingerprint"))
    for output in objects_at(payload, "outputs") + objects_at(payload, "choices"):
        # The later outputs are other samples, unless xAI has run a tool. Then they are the steps of one answer.
        if output.get("index") and not answer.tool_calls(hosted=True):
            continue
        reason = text_at(output, "finish_reason")
        answer.note(stop_word=_STOP_WORDS.get(reason, reason.removeprefix("REASON_").lower()))
        message = object_at(output, "message") or object_at(output, "delta")
        if message.get("role") != "ROLE_TOOL":
            answer.text.append(text_at(message, "content") or text_at(output, "text"))
            for call in objects_at(message, "tool_calls"):
                answer.add_call(_read_call(call), is_hosted=call.get("type", CLIENT_SIDE_TOOL) != CLIENT_SIDE_TOOL)
    usage = object_at(payload, "usage")
    answer.count(
        input=number_at(usage, "prompt_tokens"),
        output=sum_at(usage, "completion_tokens", "reasoning_tokens"),
        cache_read=number_at(usage, "cached_prompt_text_tokens"),
    )


_CHAT = Endpoint(
    operation="xai",
    provider="x-ai",
    path=r"^/xai_api\.(?P<service>Chat)/(?P<method>GetCompletion\w*|\w+DeferredCompletion|CompactContext)",
    accepts=lambda body: True,
    accepts_unnamed=lambda body: True,
    read_prompt=read_chat_prompt,
    read_payload=read_payload,
    identity_fields=frozenset({"user", "safety_identifier"}),
    keeps_answer_if="store_messages",
)

ENDPOINTS = [
    _CHAT,
    replace(
        _CHAT,
        path=r"^/xai_api\.(?P<service>Embedder|Image|Sample|Tokenize|Video)/(?P<method>\w+)",
        read_prompt=_read_plain_prompt,
    ),
]
