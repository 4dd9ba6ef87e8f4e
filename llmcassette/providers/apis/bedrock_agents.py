"""Bedrock's agent runtime: agents, answers from a knowledge base, and reranking."""

from dataclasses import replace

from llmcassette.base.calls import ToolCall
from llmcassette.providers.answer import Answer
from llmcassette.providers.apis import bedrock_converse
from llmcassette.providers.endpoint import Endpoint, has_any
from llmcassette.providers.json_lookup import Json, as_text, object_at, objects_at, text_at
from llmcassette.providers.prompt import Prompt, decode_base64, document_text, tool_result, turn

_GENERATION = "retrieveAndGenerateConfiguration"
_MODEL_FIELDS = (
    ("foundationModel",),
    (_GENERATION, "knowledgeBaseConfiguration", "modelArn"),
    (_GENERATION, "externalSourcesConfiguration", "modelArn"),
    ("rerankingConfiguration", "bedrockRerankingConfiguration", "modelConfiguration", "modelArn"),
)


def _read_model(body: Json) -> str:
    # Agentic retrieval has one kind of configuration for each way to host a model.
    hosts = object_at(body, "agenticRetrieveConfiguration", "foundationModelConfiguration").values()
    names = [text_at(body, *path) for path in _MODEL_FIELDS]
    return next(filter(None, names + [text_at(host, "modelConfiguration", "modelArn") for host in hosts]), "")


def _read_prompt(body: Json) -> Prompt:
    """Any request of this API, since their fields do not overlap."""
    messages = turn("system", [text_at(body, "instruction")]) + bedrock_converse.read_prompt(body).messages
    for source in objects_at(body, "sources"):
        inline = object_at(source, "inlineDocumentSource")
        messages += turn("system", [document_text(inline.get("textDocument") or inline.get("jsonDocument"))])
    state = object_at(body, "sessionState") or object_at(body, "inlineSessionState")
    for returned in objects_at(state, "returnControlInvocationResults"):
        result = object_at(returned, "functionResult") or object_at(returned, "apiResult")
        messages += [tool_result(text_at(one, "body")) for one in object_at(result, "responseBody").values()]
    queries = [text_at(query, "textQuery", "text") for query in objects_at(body, "queries")]
    return Prompt(messages + turn("user", [text_at(body, "inputText"), text_at(body, "input", "text"), *queries]))


def _read_payload(payload: Json, answer: Answer) -> None:
    answer.kept_ids.add(text_at(payload, "sessionId"))
    answer.text += [text_at(payload, "output", "text"), text_at(payload, "responseEvent", "text")]
    # A chunk is usually stored decoded, and stays base64 only if decoding it would lose something.
    encoded = text_at(payload, "chunk", "bytes")
    answer.text.append(decode_base64(encoded).decode("utf-8", "replace") if encoded else as_text(payload.get("chunk")))
    for wanted in objects_at(payload, "returnControl", "invocationInputs"):
        action = object_at(wanted, "functionInvocationInput") or object_at(wanted, "apiInvocationInput")
        arguments = {text_at(one, "name"): one.get("value") for one in objects_at(action, "parameters")}
        answer.add_call(ToolCall(text_at(action, "function") or text_at(action, "apiPath"), arguments))
        answer.note(stop_word="tool_calls")


_AGENT = Endpoint(
    operation="bedrock.agent",
    provider="aws",
    path="/agents/[^/]+/agentAliases/[^/]+/sessions/(?P<conversation>[^/]+)/text",
    accepts=has_any("inputText", "sessionState"),
    accepts_unnamed=lambda body: True,
    read_model=_read_model,
    read_prompt=_read_prompt,
    read_payload=_read_payload,
)

ENDPOINTS = [
    _AGENT,
    replace(
        _AGENT,
        operation="bedrock.inline-agent",
        path="/agents/(?P<conversation>[^/]+)",
        accepts=lambda body: "foundationModel" in body and "instruction" in body,
    ),
    replace(
        _AGENT,
        operation="bedrock.knowledge-base",
        path="/(?P<method>retrieveAndGenerate|retrieveAndGenerateStream|agenticRetrieveStream)",
        accepts=has_any("input", "messages"),
        conversation_field="sessionId",
        kept_id_header="x-amzn-bedrock-knowledge-base-session-id",
    ),
    replace(_AGENT, operation="bedrock.rerank", path="/rerank", accepts=has_any("rerankingConfiguration")),
]
