"""Cohere chat (v1 and v2), its single-purpose endpoints, and the rerank API that others have adopted."""

from dataclasses import replace

from llmcassette.base.calls import Message, ToolCall
from llmcassette.providers.answer import Answer, tool_call
from llmcassette.providers.apis import openai
from llmcassette.providers.endpoint import NOT_STREAMED, Endpoint, has_any, has_messages
from llmcassette.providers.json_lookup import (
    Json,
    as_text,
    first_at,
    items_at,
    number_at,
    object_at,
    objects_at,
    text_at,
)
from llmcassette.providers.prompt import (
    Piece,
    Prompt,
    document_text,
    each_as_message,
    messages_of,
    part_text,
    tool_result,
)

_JSON_TYPES = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "list": "array",
    "dict": "object",
}


def read_prompt(body: Json) -> Prompt:
    """Any Cohere request: their fields do not overlap."""
    prompt = openai.read_prompt(body)
    documents = [Message(role="system", content=document_text(document)) for document in items_at(body, "documents")]
    messages = messages_of("system", [text_at(body, "preamble")]) + documents + prompt.messages
    for message in [*objects_at(body, "chat_history"), body]:
        messages += _read_v1_turn(message)
    for name in ("prompt", "query", "text", "texts", "inputs"):
        messages += each_as_message(body.get(name))
    messages += [Message(role="user", content="[image]") for _ in items_at(body, "images")]
    messages += messages_of("user", [part_text(body.get("document"))])
    v1_tools = {
        text_at(tool, "name"): _json_schema(object_at(tool, "parameter_definitions"))
        for tool in objects_at(body, "tools")
        if "parameter_definitions" in tool
    }
    return Prompt(messages, prompt.tools | v1_tools, prompt.response_schema)


def _read_v1_turn(message: Json) -> list[Message]:
    pieces: list[Piece] = [text_at(message, "message"), *_read_v1_calls(message)]
    pieces += [tool_result(as_text(result.get("outputs"))) for result in objects_at(message, "tool_results")]
    return messages_of(text_at(message, "role"), pieces)


def _read_v1_calls(holder: Json) -> list[ToolCall]:
    return [tool_call(text_at(call, "name"), call.get("parameters")) for call in objects_at(holder, "tool_calls")]


def _json_schema(definitions: Json) -> Json:
    properties: Json = {}
    for name, definition in definitions.items():
        # Types are written as in Python, such as `List[str]`.
        kind = text_at(definition, "type").partition("[")[0].lower()
        json_type = kind if kind in _JSON_TYPES.values() else _JSON_TYPES.get(kind)
        described = {"type": json_type, "description": text_at(definition, "description")}
        properties[name] = {keyword: value for keyword, value in described.items() if value}
    required = [name for name, definition in definitions.items() if object_at(definition).get("required")]
    return {"type": "object", "properties": properties, "required": required}


def read_v1_payload(payload: Json, answer: Answer) -> None:
    answer.note(stop_word=text_at(payload, "finish_reason"))
    if response := object_at(payload, "response"):
        answer.start_over()
    whole = response or payload
    # Other events carry a tool plan or citations under `text`.
    if whole.get("event_type") in (None, "text-generation", "tool-calls-generation") and not whole.get("index"):
        generation = first_at(whole, "generations") or whole
        answer.note(stop_word=text_at(generation, "finish_reason"))
        if whole.get("event_type") != "tool-calls-generation":
            answer.text.append(text_at(generation, "text"))
        for call in _read_v1_calls(whole):
            answer.add_call(call)
    _read_usage(object_at(whole, "meta"), answer)


def _read_v2_payload(payload: Json, answer: Answer) -> None:
    whole = object_at(payload, "delta") or payload
    message = object_at(whole, "message")
    answer.note(stop_word=text_at(whole, "finish_reason"))
    _read_usage(object_at(whole, "usage"), answer)
    if whole is payload:
        openai.read_whole_message(message, answer)
        return
    openai.read_content(message, answer)
    for item in objects_at(message, "tool_calls"):
        openai.read_call_delta(item, number_at(payload, "index"), answer)


def _read_task_payload(payload: Json, answer: Answer) -> None:
    openai.read_task_payload(payload, answer)
    _read_usage(object_at(payload, "meta"), answer)


def _read_summary(payload: Json, answer: Answer) -> None:
    answer.text.append(text_at(payload, "summary"))
    _read_usage(object_at(payload, "meta"), answer)


def _read_classifications(payload: Json, answer: Answer) -> None:
    labels = (", ".join(map(as_text, items_at(one, "predictions"))) for one in objects_at(payload, "classifications"))
    answer.text.append("\n".join(labels))
    _read_usage(object_at(payload, "meta"), answer)


def _read_usage(usage: Json, answer: Answer) -> None:
    # `tokens` is what the model saw; `billed_units` leaves out Cohere's own preamble.
    for counts in (object_at(usage, "billed_units"), object_at(usage, "tokens")):
        answer.count(input=number_at(counts, "input_tokens"), output=number_at(counts, "output_tokens"))
    answer.count(cache_read=number_at(usage, "cached_tokens"))


_V1_CHAT = Endpoint(
    operation="cohere.chat.v1",
    provider="cohere",
    path="/v1/chat",
    accepts=has_any("message", "tool_results"),
    read_prompt=read_prompt,
    read_payload=read_v1_payload,
    defaults=NOT_STREAMED,
    identity_fields=frozenset({"priority"}),  # only the place in the server's queue
    conversation_field="conversation_id",
)
_TASK = replace(_V1_CHAT, read_payload=_read_task_payload, conversation_field="")

ENDPOINTS = [
    _V1_CHAT,
    replace(_TASK, operation="cohere.chat.v2", path="/v2/chat", accepts=has_messages, read_payload=_read_v2_payload),
    replace(_V1_CHAT, operation="cohere.generate", path="/v1/generate", accepts=has_any("prompt")),
    replace(
        _TASK, operation="cohere.embed", path="/(?P<version>v[12])/embed", accepts=has_any("texts", "images", "inputs")
    ),
    replace(_TASK, operation="cohere.tokenize", path="/v1/tokenize", accepts=has_any("text")),
    replace(_TASK, operation="cohere.detokenize", path="/v1/detokenize", accepts=has_any("tokens")),
    replace(_TASK, operation="cohere.parse", path="/v2/parse", accepts=has_any("document")),
    replace(
        _TASK, operation="cohere.summarize", path="/v1/summarize", accepts=has_any("text"), read_payload=_read_summary
    ),
    replace(
        _TASK,
        operation="cohere.classify",
        path="/v1/classify",
        accepts=has_any("inputs"),
        read_payload=_read_classifications,
    ),
    replace(
        _TASK,
        operation="cohere.rerank",
        path="(?:/(?P<version>v2))?/rerank",
        accepts=lambda body: "query" in body and "documents" in body,
    ),
]
