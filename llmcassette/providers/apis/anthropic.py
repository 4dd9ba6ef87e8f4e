"""Anthropic, direct or on Vertex: Messages, token counting, legacy Text Completions and agent sessions."""

from dataclasses import replace
from typing import Any

from llmcassette.base.calls import ToolCall
from llmcassette.providers.answer import Answer, tool_call
from llmcassette.providers.apis import openai
from llmcassette.providers.endpoint import NOT_STREAMED, Endpoint, has_any, has_messages
from llmcassette.providers.json_lookup import Json, items_at, number_at, object_at, objects_at, text_at
from llmcassette.providers.prompt import Piece, Prompt, content_text, messages_of, part_text, tool_result

_VERTEX_MODELS = "/publishers/anthropic/models/"
_SESSION_INPUTS = ("user.message", "user.tool_result", "user.custom_tool_result", "user.tool_confirmation")


def read_prompt(body: Json) -> Prompt:
    messages = messages_of("system", [content_text(body.get("system"))])
    for message in objects_at(body, "messages"):
        messages += messages_of(text_at(message, "role"), map(_read_block, items_at(message, "content")))
    tools = {
        name: object_at(tool, "input_schema") for tool in objects_at(body, "tools") if (name := text_at(tool, "name"))
    }
    output_format = object_at(body, "output_config", "format") or object_at(body, "output_format")
    return Prompt(messages, tools, openai.read_schema(output_format))


def _read_block(block: Any) -> Piece:
    match text_at(block, "type"):
        case "tool_use":
            return _read_call(block)
        case "tool_result":
            return tool_result(content_text(block.get("content")), text_at(block, "tool_use_id"))
    return part_text(block)


def _read_call(block: Json) -> ToolCall:
    return tool_call(text_at(block, "name"), block.get("input"), text_at(block, "id"))


def read_payload(payload: Json, answer: Answer) -> None:
    slot = number_at(payload, "index")
    match text_at(payload, "type"):
        case "content_block_delta":
            answer.text.append(text_at(payload, "delta", "text"))
            answer.add_arguments(text_at(payload, "delta", "partial_json"), slot)
        case "content_block_start":
            _add_block(object_at(payload, "content_block"), slot, answer)
        case "message_start":
            _read_message(object_at(payload, "message"), answer)
        case "message_delta":
            _read_message({**object_at(payload, "delta"), "usage": payload.get("usage")}, answer)
        case _:
            _read_message(payload, answer)


def _read_message(message: Json, answer: Answer) -> None:
    answer.note(model=text_at(message, "model"), stop_word=text_at(message, "stop_reason"))
    answer.id = text_at(message, "id") or answer.id
    answer.kept_ids |= {
        text_at(message, "container", "id"),
        text_at(message, "stop_details", "resumption", "token"),
        text_at(message, "stop_details", "fallback_credit_token"),
    }
    answer.text.append(text_at(message, "completion"))
    for block in objects_at(message, "content"):
        _add_block(block, None, answer)
    if message.get("stop_reason") == "refusal":
        answer.refusal.append(text_at(message, "stop_details", "explanation") or "".join(answer.text) or "refusal")
    usage = object_at(message, "usage")
    for iteration in objects_at(usage, "iterations"):
        # A stream starts under the first model's name even if a fallback takes over.
        if iteration.get("type") == "fallback_message":
            answer.note(model=text_at(iteration, "model"))
    answer.count(
        uncached_input=number_at(usage, "input_tokens"),
        output=number_at(usage, "output_tokens"),
        cache_read=number_at(usage, "cache_read_input_tokens"),
        cache_write=number_at(usage, "cache_creation_input_tokens"),
    )


def _add_block(block: Json, slot: int | None, answer: Answer) -> None:
    if block.get("type") == "text":
        answer.text.append(text_at(block, "text"))
    elif block.get("type") in ("tool_use", "mcp_tool_use"):
        answer.add_call(_read_call(block), slot, is_hosted=block["type"] != "tool_use")
    elif block.get("type") == "server_tool_use":
        answer.add_call(ToolCall(text_at(block, "name"), None), is_hosted=True)


# Agent sessions. Their answers come later, from a stream that a GET opens.


def _read_session_prompt(body: Json) -> Prompt:
    messages = messages_of("system", [text_at(body, "agent", "system")])
    for event in objects_at(body, "initial_events") + objects_at(body, "events"):
        role, _, kind = text_at(event, "type").partition(".")
        content = content_text(event.get("content"))
        if kind.endswith("tool_result"):
            messages.append(tool_result(content, text_at(event, "tool_use_id") or text_at(event, "custom_tool_use_id")))
        else:
            messages += messages_of(role, [content])
    return Prompt(messages)


def _has_session_input(body: Json) -> bool:
    return any(event.get("type") in _SESSION_INPUTS for event in objects_at(body, "events"))


_MESSAGES = Endpoint(
    operation="anthropic.messages",
    provider="anthropic",
    path="/messages(?:/(?P<method>count_tokens))?",
    accepts=has_messages,
    read_prompt=read_prompt,
    read_payload=read_payload,
    defaults=NOT_STREAMED,
    identity_fields=frozenset({"metadata", "cache_control", "billing_policy"}),
    keeps_answer_if="thread",
)
_SESSION = Endpoint(
    operation="anthropic.sessions",
    provider="anthropic",
    path="/v1/sessions",
    accepts=lambda body: bool(body.get("initial_events")),
    accepts_unnamed=has_any("environment_id"),
    read_model=lambda body: text_at(body, "agent", "model") or text_at(body, "agent", "model", "id"),
    read_prompt=_read_session_prompt,
    read_payload=lambda payload, answer: answer.kept_ids.add(text_at(payload, "id")),
    identity_fields=frozenset({"metadata"}),
)

ENDPOINTS = [
    _MESSAGES,
    replace(
        _MESSAGES,
        operation="anthropic.vertex.count_tokens",
        provider="google",
        path=_VERTEX_MODELS + "count-tokens:rawPredict",
    ),
    replace(
        _MESSAGES,
        operation="anthropic.vertex",
        provider="google",
        path=_VERTEX_MODELS + "(?P<model>[^/]+):(?P<method>rawPredict|streamRawPredict)",
    ),
    replace(
        _MESSAGES,
        operation="anthropic.complete",
        path="/complete",
        accepts=has_any("max_tokens_to_sample"),
        read_prompt=openai.read_text_prompt,
    ),
    _SESSION,
    replace(
        _SESSION,
        operation="anthropic.sessions.events",
        path="/v1/sessions/(?P<conversation>[^/]+)/events",
        accepts=_has_session_input,
        accepts_unnamed=_has_session_input,
    ),
]
