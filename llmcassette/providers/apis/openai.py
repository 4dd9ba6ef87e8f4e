"""OpenAI's HTTP APIs other than Responses, as served by OpenAI, Azure, Mistral and every compatible server."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from llmcassette.base.calls import Message, ToolCall
from llmcassette.providers.answer import Answer, tool_call
from llmcassette.providers.endpoint import NOT_STREAMED, Endpoint, has_any, has_messages
from llmcassette.providers.json_lookup import Json, first_at, items_at, number_at, object_at, objects_at, text_at
from llmcassette.providers.prompt import (
    Prompt,
    any_object,
    content_text,
    each_as_message,
    join_lines,
    messages_of,
    part_text,
    tool_result,
)

AZURE_DEPLOYMENT = r"(?:/(?:openai/deployments|engines)/(?P<model>[^/]+))?"
_VERTEX_MODEL = r"/publishers/(?P<publisher>[^/]+)/models/(?P<model>[^/]+):(?P<method>rawPredict|streamRawPredict)"
IDENTITY_FIELDS = frozenset({"user", "metadata", "safety_identifier", "prompt_cache_key", "prompt_cache_retention"})
_UPLOAD_TAGS = {"image": "[image]", "image[]": "[image]", "images": "[image]", "file": "[audio]", "file_url": "[audio]"}


# Chat Completions, and legacy Completions.


def read_prompt(body: Json) -> Prompt:
    messages = [message for item in objects_at(body, "messages") for message in read_message(item)]
    tools = read_tools(objects_at(body, "tools") + objects_at(body, "functions"))
    return Prompt(messages, tools, read_schema(object_at(body, "response_format")))


def read_message(message: Json) -> list[Message]:
    role, content = text_at(message, "role"), content_text(message.get("content"))
    if role in ("tool", "function"):
        return [tool_result(content, text_at(message, "tool_call_id"))]
    images = ["[image]" for _ in items_at(message, "images")]  # Ollama's
    return messages_of(role, [content, *images, *map(_read_call, _call_items(message))])


def read_tools(tools: list[Json]) -> dict[str, Any]:
    """Each tool's parameters by name. One without any, such as a built-in tool, takes any arguments."""
    schemas = {}
    for tool in tools:
        function = object_at(tool, "function") or object_at(tool, "custom") or tool
        if "tools" in tool:  # a namespace
            schemas.update(read_tools(objects_at(tool, "tools")))
        elif name := text_at(function, "name") or text_at(tool, "type"):
            schemas[name] = object_at(function, "parameters")
    return schemas


def read_schema(response_format: Json) -> Any:
    if response_format.get("type") not in ("json_schema", "json_object"):
        return None
    wrapper = object_at(response_format, "json_schema")
    # Cohere gives the schema itself where OpenAI gives a named wrapper.
    unwrapped = {} if "name" in wrapper else wrapper
    return object_at(wrapper, "schema") or unwrapped or object_at(response_format, "schema") or any_object()


def _call_items(message: Json) -> list[Json]:
    legacy = [{"function": call} for call in objects_at(message, "function_call") if any(call.values())]
    return objects_at(message, "tool_calls") + legacy


def _function_of(item: Json) -> Json:
    # Some servers fill in every field of the schema, the unused ones with empty values.
    return object_at(item, "custom" if any(object_at(item, "custom").values()) else "function")


def _read_call(item: Json) -> ToolCall:
    function = _function_of(item)
    if "input" in function:
        return ToolCall(text_at(function, "name"), text_at(function, "input"), text_at(item, "id") or None)
    return tool_call(text_at(function, "name"), function.get("arguments"), text_at(item, "id"))


def read_payload(payload: Json, answer: Answer) -> None:
    choice = first_at(payload, "choices")
    answer.note(
        model=text_at(payload, "model"),
        fingerprint=text_at(payload, "system_fingerprint"),
        stop_word=text_at(choice, "finish_reason") or text_at(choice, "stop_reason"),
    )
    read_usage(object_at(payload, "usage") or object_at(payload, "x_groq", "usage"), answer)
    if delta := object_at(choice, "delta"):
        read_content(delta, answer)
        for item in _call_items(delta):
            read_call_delta(item, number_at(item, "index"), answer)
    elif message := object_at(choice, "message"):
        read_whole_message(message, answer)
    else:
        answer.text.append(text_at(choice, "text") or text_at(payload, "value"))  # the latter is Writer's


def read_whole_message(message: Json, answer: Answer) -> None:
    read_content(message, answer)
    for item in _call_items(message):
        answer.add_call(_read_call(item))


def read_content(message: Json, answer: Answer) -> None:
    # Mistral and Cohere answer in parts, some of which are thinking.
    for part in items_at(message, "content"):
        answer.text.append(text_at(part) or (text_at(part, "text") if text_at(part, "type") in ("text", "") else ""))
    answer.text.append(text_at(message, "audio", "transcript"))
    answer.refusal.append(text_at(message, "refusal"))


def read_call_delta(item: Json, slot: int | None, answer: Answer) -> None:
    function = _function_of(item)
    arguments = function.get("arguments", function.get("input"))
    call = tool_call(text_at(function, "name"), None if isinstance(arguments, str) else arguments, text_at(item, "id"))
    current = answer.call_in(slot)
    # Some servers send every call under one index or none, and some repeat the id and name in every delta.
    if current is None or (
        call.name and current.name and (call.name != current.name or call.id not in (None, current.id))
    ):
        answer.add_call(call, slot)
    elif call.name and not current.name:
        answer.replace_call(replace(call, id=call.id or current.id), slot)
    answer.add_arguments(text_at(arguments), slot)


def read_usage(usage: Json, answer: Answer) -> None:
    """Token counts under the names of either Chat Completions or Responses."""
    if not usage:
        return
    sent = number_at(usage, "prompt_tokens") or number_at(usage, "input_tokens")
    received = number_at(usage, "completion_tokens") or number_at(usage, "output_tokens")
    total = number_at(usage, "total_tokens")
    if total is not None and sent is None:
        sent = max(total - (received or 0), 0)
    elif total is not None and sent is not None:
        # Gemini and xAI count reasoning in the total only.
        received = max(received or 0, total - sent)
    details = object_at(usage, "prompt_tokens_details") or object_at(usage, "input_tokens_details")
    answer.count(
        input=sent,
        output=received,
        cache_read=number_at(details, "cached_tokens") or number_at(usage, "prompt_cache_hit_tokens"),
        cache_write=number_at(details, "cache_write_tokens"),
    )


def read_text_prompt(body: Json) -> Prompt:
    return Prompt(each_as_message(body.get("prompt")))


# Tasks that are not conversations: embeddings, moderation, images, audio, video and OCR.


def _read_inputs(body: Json) -> Prompt:
    return Prompt(each_as_message(body.get("input")))


def _read_classified(body: Json) -> Prompt:
    chats = [chat for chat in objects_at(body, "input") if "messages" in chat]
    messages = [message for chat in chats for message in read_prompt(chat).messages]
    return Prompt(messages) if chats else _read_inputs(body)


def _read_media_prompt(body: Json) -> Prompt:
    uploads = [tag for name, tag in _UPLOAD_TAGS.items() for _ in items_at(body, name)]
    return Prompt(messages_of("user", [text_at(body, "prompt"), *uploads, part_text(body.get("document"))]))


def _read_speech_prompt(body: Json) -> Prompt:
    return Prompt(messages_of("system", [text_at(body, "instructions")]) + each_as_message(body.get("input")))


def read_task_payload(payload: Json, answer: Answer) -> None:
    answer.note(model=text_at(payload, "model"))
    read_usage(object_at(payload, "usage"), answer)
    if payload.get("object") == "video":
        answer.kept_ids.add(text_at(payload, "id"))
    if payload.get("type") == "transcript.text.delta":
        answer.text.append(text_at(payload, "delta"))
    elif payload.get("type") in (None, "transcript.text.done", "transcription.done"):
        pages = join_lines(
            text_at(page, "markdown") or text_at(page, "markdown", "content")  # Mistral's, or Cohere's
            for page in objects_at(payload, "pages")
        )
        answer.text[:] = [text_at(payload, "text") or pages]


def _task(
    name: str,
    path: str,
    accepts: Callable[[Json], bool],
    read_prompt: Callable[[Json], Prompt],
    defaults: Mapping[str, Any] = NOT_STREAMED,
) -> Endpoint:
    return Endpoint(
        operation=f"openai.{name}",
        provider="openai",
        path=AZURE_DEPLOYMENT + path,
        accepts=accepts,
        read_prompt=read_prompt,
        read_payload=read_task_payload,
        defaults=defaults,
        identity_fields=IDENTITY_FIELDS,
    )


_CHAT = Endpoint(
    operation="openai.chat",
    provider="openai",
    path=AZURE_DEPLOYMENT + "/chat/completions",
    accepts=has_messages,
    accepts_unnamed=has_messages,
    address_names_model=True,
    read_prompt=read_prompt,
    read_payload=read_payload,
    defaults={"stream": False, "n": 1, "logprobs": False},
    identity_fields=IDENTITY_FIELDS,
)

ENDPOINTS = [
    _CHAT,
    # Writer's path is a common one, so the body must name a model.
    replace(_CHAT, path="/v1/chat", accepts_unnamed=lambda body: False),
    replace(
        _CHAT,
        operation="mistral.agent",
        provider="mistral",
        path="/agents/completions",
        accepts_unnamed=has_any("agent_id"),
        address_names_model=False,
    ),
    replace(_CHAT, provider="google", path=_VERTEX_MODEL),
    replace(
        _CHAT,
        operation="vertex.completions",
        provider="google",
        path=_VERTEX_MODEL,
        accepts=has_any("prompt"),
        read_prompt=read_text_prompt,
    ),
    Endpoint(
        operation="openai.completions",
        provider="openai",
        path=AZURE_DEPLOYMENT + "(?:/(?P<kind>fim|chat))?/completions",
        accepts=has_any("prompt"),
        read_prompt=read_text_prompt,
        read_payload=read_payload,
        defaults={"stream": False, "n": 1, "echo": False},
        identity_fields=IDENTITY_FIELDS,
    ),
    _task("embeddings", "/embeddings", has_any("input"), _read_inputs, {"encoding_format": "float"}),
    _task("moderations", "(?:/(?P<kind>chat))?/moderations", has_any("input"), _read_inputs),
    replace(
        _task("classifications", "(?:/(?P<kind>chat))?/classifications", has_any("input"), _read_classified),
        operation="mistral.classifications",
        provider="mistral",
    ),
    replace(
        _task(
            "images",
            "/images/(?P<method>generations|edits|variations)",
            has_any("prompt", "image"),
            _read_media_prompt,
            {"stream": False, "n": 1},
        ),
        kept_id_header="x-request-id",  # a later edit quotes it as `previous_request_id`
    ),
    _task("videos", "/videos", has_any("prompt"), _read_media_prompt),
    _task("ocr", "/ocr", has_any("document"), _read_media_prompt),
    _task("speech", "/audio/speech", has_any("input"), _read_speech_prompt),
    replace(
        _task(
            "audio",
            "/audio/(?P<method>transcriptions|translations)",
            has_any("file", "file_url", "file_id", "url"),
            _read_media_prompt,
        ),
        answers_in_plain_text=True,
    ),
]
