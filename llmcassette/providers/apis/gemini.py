"""Gemini's model methods, on the Gemini API and on Vertex."""

import re
from dataclasses import replace
from functools import cache
from typing import Any

from llmcassette.base.calls import Message, ToolCall
from llmcassette.providers.answer import Answer, tool_call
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
from llmcassette.providers.prompt import Piece, Prompt, any_object, media_text, tool_result, turn

VERSION_AND_PROJECT = r"(?:/(?P<version>v\d+(?:(?:alpha|beta)\d*)?))?(?:/projects/[^/]+/locations/[^/]+)?"
_PUBLISHER = r"/publishers/(?P<publisher>[^/]+)"
_NO_SLOT = -1  # partial arguments go to the last call in the slot None
# Google spells 64-bit integers as strings.
_SIZE_KEYWORDS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")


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
        messages += turn("user", texts + [f"[{medium}]" for medium in ("image", "video") if medium in instance])
    tools = {
        text_at(function, "name"): _schema_in(function, "parameters", "parametersJsonSchema") or {}
        for tool in objects_at(body, "tools")
        for function in objects_at(field_of(tool, "functionDeclarations"))
    }
    config = field_of(body, "generationConfig")
    json_mode = any_object() if field_of(config, "responseMimeType") == "application/json" else None
    return Prompt(messages, tools, _schema_in(config, "responseSchema", "responseJsonSchema") or json_mode)


def _read_content(content: Any, role: str) -> list[Message]:
    return turn(role, [text_at(content), *map(_read_part, objects_at(content, "parts"))])


def _read_part(part: Json) -> Piece:
    if call := object_at(field_of(part, "functionCall")):
        return _read_call(call)
    if result := field_of(part, "functionResponse"):
        return tool_result(as_text(value_at(result, "response")), text_at(result, "id"))
    if media := field_of(part, "inlineData") or field_of(part, "fileData"):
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
]
