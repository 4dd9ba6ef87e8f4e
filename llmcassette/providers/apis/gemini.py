"""Gemini over HTTP and gRPC, on the Gemini API and on Vertex: a model's methods, and Interactions."""

import re
from dataclasses import replace
from functools import cache
from typing import Any

from llmcassette.base.calls import Message, ToolCall
from llmcassette.providers.answer import Answer, tool_call
from llmcassette.providers.apis import openai
from llmcassette.providers.endpoint import Endpoint, has_any
from llmcassette.providers.json_lookup import (
    Json,
    as_text,
    first_at,
    items_at,
    number_at,
    object_at,
    objects_at,
    sum_at,
    text_at,
    value_at,
)
from llmcassette.providers.prompt import (
    Piece,
    Prompt,
    any_object,
    content_text,
    media_text,
    messages_of,
    part_text,
    tool_result,
)

VERSION_AND_PROJECT = r"(?:/(?P<version>v\d+(?:(?:alpha|beta)\d*)?))?(?:/projects/[^/]+/locations/[^/]+)?"
_PUBLISHER = r"/publishers/(?P<publisher>[^/]+)"
_GOOGLES_MODELS = re.compile(r"^(?:(?:projects/[^/]+/locations/[^/]+/)?publishers/google/)?models/")
_NO_SLOT = -1  # partial arguments go to the last call in the slot None
# Google spells 64-bit integers as strings.
_SIZE_KEYWORDS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")
_STEP_ROLES = {"user_input": "user", "system_input": "system", "model_output": "assistant"}


@cache
def _snake_case(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), name)


def field_of(value: Any, name: str) -> Any:
    """Requests may spell any field in either case, and the SDK mixes the two."""
    return value.get(name, value.get(_snake_case(name))) if isinstance(value, dict) else None


def read_prompt(body: Json) -> Prompt:
    body = object_at(field_of(body, "generateContentRequest")) or body
    messages = _read_content(field_of(body, "systemInstruction"), "system")
    to_embed = [request.get("content") for request in [body, *objects_at(body, "requests")]]
    for content in items_at(body, "contents") + to_embed:
        messages += _read_content(content, text_at(content, "role"))
    for instance in objects_at(body, "instances"):
        texts = [text_at(instance, name) for name in ("content", "prompt", "text")]
        messages += messages_of("user", texts + [f"[{medium}]" for medium in ("image", "video") if medium in instance])
    tools = {
        text_at(function, "name"): _schema_in(function, "parameters", "parametersJsonSchema") or {}
        for tool in objects_at(body, "tools")
        for function in objects_at(field_of(tool, "functionDeclarations"))
    }
    config = field_of(body, "generationConfig")
    json_mode = any_object() if field_of(config, "responseMimeType") == "application/json" else None
    return Prompt(messages, tools, _schema_in(config, "responseSchema", "responseJsonSchema") or json_mode)


def _read_content(content: Any, role: str) -> list[Message]:
    return messages_of(role, [text_at(content), *map(_read_part, objects_at(content, "parts"))])


def _read_part(part: Json) -> Piece:
    if call := object_at(field_of(part, "functionCall")):
        return _read_call(call)
    if result := field_of(part, "functionResponse"):
        return tool_result(as_text(value_at(result, "response")), text_at(result, "id"))
    if media := field_of(part, "inlineData") or field_of(part, "fileData"):
        if text := text_at(media, "data", "value"):  # how bytes that are text are stored for gRPC
            return text
        return media_text(text_at(field_of(media, "mimeType")), text_at(media, "data"))
    return _spoken_text(part)


def _spoken_text(part: Json) -> str:
    return "" if part.get("thought") else text_at(part, "text")


def _read_call(call: Json) -> ToolCall:
    return tool_call(text_at(call, "name"), call.get("args"), text_at(call, "id"))


def _schema_in(holder: Any, dialect_field: str, standard_field: str) -> Json:
    return object_at(field_of(holder, standard_field)) or _json_schema(object_at(field_of(holder, dialect_field)))


def _json_schema(schema: Json) -> Json:
    """Gemini's OpenAPI dialect as JSON Schema."""
    converted: Json = {}
    for spelled, value in schema.items():
        key = re.sub("_([a-z])", lambda letter: letter[1].upper(), str(spelled))
        if key in ("properties", "defs", "$defs"):
            value = {name: _json_schema(object_at(child)) for name, child in object_at(value).items()}
        elif key == "anyOf":
            value = [_json_schema(child) for child in objects_at(value)]
        elif key in ("items", "additionalProperties") and isinstance(value, dict):
            value = _json_schema(value)
        elif key == "type" and isinstance(value, str):
            value = value.lower()
        elif key in _SIZE_KEYWORDS and re.fullmatch("[0-9]{1,19}", text_at(value)):
            value = int(value)
        if key not in ("nullable", "propertyOrdering") and value != "type_unspecified":
            converted["$ref" if key == "ref" else key] = value
    return _or_null(converted) if schema.get("nullable") else converted


def _or_null(schema: Json) -> Json:
    if isinstance(schema.get("type"), str) and schema.keys().isdisjoint(("enum", "anyOf", "$ref")):
        return {**schema, "type": [schema["type"], "null"]}
    return {"anyOf": [schema, {"type": "null"}]}


def read_payload(payload: Json, answer: Answer) -> None:
    candidate = first_at(payload, "candidates")
    answer.note(model=text_at(payload, "modelVersion"), stop_word=text_at(candidate, "finishReason"))
    if blocked := text_at(payload, "promptFeedback", "blockReason"):
        answer.note(stop_word="content_filter")
        answer.refusal.append(text_at(payload, "promptFeedback", "blockReasonMessage") or blocked)
    for part in objects_at(candidate, "content", "parts"):
        answer.text.append(_spoken_text(part))
        if text_at(part, "functionCall", "name"):
            answer.add_call(_read_call(part["functionCall"]))
        for piece in objects_at(part, "functionCall", "partialArgs"):
            _add_partial_argument(piece, answer)
        if "executableCode" in part:
            answer.add_call(ToolCall("code_execution", None), _NO_SLOT, is_hosted=True)
    if value_at(candidate, "groundingMetadata", "webSearchQueries"):
        answer.add_call(ToolCall("google_search", None), _NO_SLOT, is_hosted=True)
    usage = object_at(payload, "usageMetadata")
    answer.count(
        input=sum_at(usage, "promptTokenCount", "toolUsePromptTokenCount"),
        output=sum_at(usage, "candidatesTokenCount", "thoughtsTokenCount"),
        cache_read=number_at(usage, "cachedContentTokenCount"),
    )
    if predictions := objects_at(payload, "predictions"):
        counts = [number_at(prediction, "embeddings", "statistics", "token_count") for prediction in predictions]
        answer.count(input=sum(filter(None, counts)) or None)
        answer.text.append(text_at(predictions[0], "content"))


def _add_partial_argument(piece: Json, answer: Answer) -> None:
    """Vertex can stream arguments as values at JSON paths such as `$.stops[0].city`, strings in several pieces."""
    call = answer.call_in(None)
    path = re.findall(r"\[(\d{1,9})\]|([^$.\[\]']+)", text_at(piece, "jsonPath"))
    steps: list[Any] = [name or int(index) for index, name in path]
    if call and steps:
        value = next((piece[key] for key in ("stringValue", "numberValue", "boolValue") if key in piece), None)
        answer.replace_call(replace(call, arguments=_with_value(call.arguments, steps[:100], value)), None)


def _with_value(node: Any, steps: list[Any], value: Any) -> Any:
    if not steps:
        return node + text_at(value) if isinstance(node, str) else value
    step, rest = steps[0], steps[1:]
    if isinstance(step, str):
        return {**object_at(node), step: _with_value(value_at(node, step), rest, value)}
    items = items_at(node)
    return [*items[:step], _with_value(items[step] if step < len(items) else None, rest, value), *items[step + 1 :]]


# Interactions: a list of typed steps, which the server keeps.


def read_interaction_prompt(body: Json) -> Prompt:
    turns: list[tuple[str, list[Piece]]] = [("system", [content_text(body.get("system_instruction"))])]
    for item in items_at(body, "input"):
        kind = text_at(item, "type")
        if role := _STEP_ROLES.get(kind) or text_at(item, "role"):
            turns.append((role, [_read_step(part) for part in items_at(item, "content")]))
        elif piece := _read_step(item):
            # Bare parts make up one user turn, and calls belong to the model's turn before them.
            role = "assistant" if kind.endswith("_call") else "user"
            if turns[-1][0] != role:
                turns.append((role, []))
            turns[-1][1].append(piece)
    messages = [message for role, pieces in turns for message in messages_of(role, pieces)]
    return Prompt(messages, openai.read_tools(objects_at(body, "tools")), _read_response_format(body))


def _read_step(item: Any) -> Piece:
    match text_at(item, "type"):
        case "function_call":
            return _read_step_call(item)
        case "function_result":
            result = item.get("result")
            text = content_text(result) if isinstance(result, list) else ""
            return tool_result(text or as_text(result), text_at(item, "call_id"))
    return part_text(item)


def _read_step_call(step: Json) -> ToolCall:
    return tool_call(text_at(step, "name"), step.get("arguments"), text_at(step, "id"))


def _read_response_format(body: Json) -> Any:
    for wanted in objects_at(body, "response_format"):
        if wanted.get("type") not in ("text", "image", "audio", "video"):
            return wanted
        if "schema" in wanted or wanted.get("mime_type") == "application/json":
            return object_at(wanted, "schema") or any_object()
    return any_object() if body.get("response_mime_type") == "application/json" else None


def read_interaction_payload(payload: Json, answer: Answer) -> None:
    slot = number_at(payload, "index")
    if "delta" in payload:
        _add_step(object_at(payload, "delta"), slot, answer)
    elif "step" in payload:
        _add_step(object_at(payload, "step"), slot, answer)
    elif "interaction" in payload or "event_type" not in payload:
        _read_interaction(object_at(payload, "interaction") or payload, answer)


def _read_interaction(interaction: Json, answer: Answer) -> None:
    status = text_at(interaction, "status")
    answer.note(model=text_at(interaction, "model"), stop_word="" if status in ("queued", "in_progress") else status)
    answer.kept_ids |= {text_at(interaction, name) for name in ("id", "environment_id", "continuation_token")}
    if steps := objects_at(interaction, "steps") or objects_at(interaction, "outputs"):
        answer.start_over()
    for step in steps:
        _add_step(step, None, answer)
    read_interaction_usage(object_at(interaction, "usage"), answer)


def read_interaction_usage(usage: Json, answer: Answer) -> None:
    answer.count(
        input=sum_at(usage, "total_input_tokens", "total_tool_use_tokens"),
        output=sum_at(usage, "total_output_tokens", "total_thought_tokens"),
        cache_read=number_at(usage, "total_cached_tokens"),
    )


def _add_step(step: Json, slot: int | None, answer: Answer) -> None:
    match text_at(step, "type"):
        case "text":
            answer.text.append(text_at(step, "text"))
        case "model_output":
            answer.text += [text_at(part, "text") for part in objects_at(step, "content")]
        case "function_call":
            answer.add_call(_read_step_call(step), slot)
        case "arguments_delta":
            answer.add_arguments(text_at(step, "arguments"), slot)
        case "user_input" | "function_result":
            # The steps may repeat the input, and only what follows it is this call's answer.
            answer.start_over()


def _read_resource_name(body: Json) -> str:
    """Over gRPC the body names the model, by the path that is in the URL over HTTP."""
    return _GOOGLES_MODELS.sub("", text_at(body, "model") or text_at(body, "endpoint"))


_CONTENT = Endpoint(
    operation="gemini",
    provider="google",
    path=(
        rf"{VERSION_AND_PROJECT}(?:(?:{_PUBLISHER})?/models/|/(?=tunedModels/|endpoints/))(?P<model>[^:]+)"
        ":(?P<method>generateContent|streamGenerateContent|countTokens|computeTokens|embedContent|batchEmbedContents)"
    ),
    accepts=has_any("contents", "content", "requests", "generateContentRequest", "instances", "cachedContent"),
    read_prompt=read_prompt,
    read_payload=read_payload,
    identity_fields=frozenset({"labels"}),
)

ENDPOINTS = [
    _CONTENT,
    # TensorFlow Serving and KServe have `/v1/models/name:predict` too, so the path must show that this is Google.
    replace(
        _CONTENT,
        path=(
            rf"{VERSION_AND_PROJECT}(?:{_PUBLISHER}/models/|/models/(?=imagen-|veo-))(?P<model>[^/:]+)"
            ":(?P<method>predict|predictLongRunning)"
        ),
    ),
    replace(
        _CONTENT,
        operation="gemini.grpc",
        path=(
            r"^/google\.(?P<api>cloud\.aiplatform|ai\.generativelanguage)\.(?P<version>\w+)"
            r"\.(?:Prediction|LlmUtility|Generative|Text|Discuss)Service/(?P<method>\w+)"
        ),
        accepts=lambda body: True,
        accepts_unnamed=lambda body: True,
        read_model=_read_resource_name,
        # The key has the model without its project, which these two spell out.
        identity_fields=frozenset({"labels", "model", "endpoint"}),
    ),
    Endpoint(
        operation="gemini.interactions",
        provider="google",
        path=VERSION_AND_PROJECT + "/interactions",
        accepts=has_any("input", "previous_interaction_id", "continuation_token"),
        accepts_unnamed=lambda body: "agent_config" in body or text_at(body, "agent").startswith("deep-research"),
        read_prompt=read_interaction_prompt,
        read_payload=read_interaction_payload,
        defaults={"stream": False, "background": False},
        identity_fields=frozenset({"labels", "cache_control"}),
    ),
]
