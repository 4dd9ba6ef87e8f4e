"""Bedrock: Converse, Invoke and the agent runtime."""

from dataclasses import replace

from llmcassette.base.bodies import decode_request_body
from llmcassette.base.calls import ToolCall
from llmcassette.providers.answer import Answer, tool_call
from llmcassette.providers.apis import anthropic, cohere, openai
from llmcassette.providers.endpoint import Endpoint, has_any, has_messages
from llmcassette.providers.json_lookup import (
    Json,
    as_text,
    first_at,
    number_at,
    object_at,
    objects_at,
    parse_json,
    text_at,
    value_at,
)
from llmcassette.providers.prompt import (
    Piece,
    Prompt,
    decode_base64,
    document_text,
    each_as_message,
    join_lines,
    media_text,
    messages_of,
    tool_result,
)

# The id can be an ARN, which has slashes.
_MODEL_PATH = "/model/(?P<model>arn:.+|[^/]+)/"
_TEXT_FORMATS = ("txt", "md", "csv", "html")
_TEXT_PROMPTS = (
    ("prompt",),
    ("inputText",),
    ("text_prompts",),
    ("textToImageParams", "text"),
    ("singleEmbeddingParams", "text", "value"),
)
_is_cohere_request = has_any("message", "texts", "documents", "input_type")
_is_nova_request = has_any("schemaVersion", "inferenceConfig", "toolConfig")
_is_nova_payload = has_any("output", "contentBlockStart", "contentBlockDelta", "messageStop", "metadata")
_is_cohere_payload = has_any("generations", "text", "event_type", "is_finished")
_GENERATION = "retrieveAndGenerateConfiguration"
_AGENT_MODEL_FIELDS = (
    ("foundationModel",),
    (_GENERATION, "knowledgeBaseConfiguration", "modelArn"),
    (_GENERATION, "externalSourcesConfiguration", "modelArn"),
    ("rerankingConfiguration", "bedrockRerankingConfiguration", "modelConfiguration", "modelArn"),
)


# Converse and ConverseStream. Nova models use the same shapes under Invoke.


def _read_converse_prompt(body: Json) -> Prompt:
    messages = messages_of("system", map(_block_text, objects_at(body, "system")))
    for message in objects_at(body, "messages"):
        messages += messages_of(text_at(message, "role"), map(_read_block, objects_at(message, "content")))
    tools = {
        name: object_at(tool, "toolSpec", "inputSchema", "json")
        for tool in objects_at(body, "toolConfig", "tools")
        if (name := text_at(tool, "toolSpec", "name"))
    }
    schema = parse_json(text_at(body, "outputConfig", "textFormat", "structure", "jsonSchema", "schema"))
    return Prompt(messages, tools, object_at(schema) or None)


def _read_block(block: Json) -> Piece:
    if use := object_at(block, "toolUse"):
        return _read_call(use)
    if result := object_at(block, "toolResult"):
        return tool_result(_blocks_text(result), text_at(result, "toolUseId"))
    return _block_text(block)


def _blocks_text(holder: Json) -> str:
    return join_lines(map(_block_text, objects_at(holder, "content")))


def _block_text(block: Json) -> str:
    if document := object_at(block, "document"):
        source = object_at(document, "source")
        media_type = "text/plain" if document.get("format") in _TEXT_FORMATS else ""
        return text_at(source, "text") or _blocks_text(source) or media_text(media_type, text_at(source, "bytes"))
    if holder := object_at(block, "searchResult") or object_at(block, "citationsContent"):
        return _blocks_text(holder)
    tags = "".join(f"[{medium}]" for medium in ("image", "audio", "video") if medium in block)
    return (
        text_at(block, "text") or text_at(block, "guardContent", "text", "text") or as_text(block.get("json")) or tags
    )


def _read_call(use: Json) -> ToolCall:
    return tool_call(text_at(use, "name"), use.get("input"), text_at(use, "toolUseId"))


def _read_converse_payload(payload: Json, answer: Answer) -> None:
    if event := object_at(payload, "contentBlockDelta"):
        answer.text.append(text_at(event, "delta", "text"))
        answer.add_arguments(text_at(event, "delta", "toolUse", "input"), number_at(event, "contentBlockIndex"))
    elif event := object_at(payload, "contentBlockStart"):
        _add_block(object_at(event, "start"), number_at(event, "contentBlockIndex"), answer)
    else:
        _read_response(object_at(payload, "messageStop") or object_at(payload, "metadata") or payload, answer)


def _read_response(response: Json, answer: Answer) -> None:
    routed_to = text_at(response, "trace", "promptRouter", "invokedModelId")
    answer.note(model=routed_to, stop_word=text_at(response, "stopReason"))
    for block in objects_at(response, "output", "message", "content"):
        _add_block(block, None, answer)
    if response.get("stopReason") == "content_filtered":  # a guardrail, in contrast, may only have masked a name
        answer.refusal.append("".join(answer.text))
    _read_usage(object_at(response, "usage"), answer)


def _add_block(block: Json, slot: int | None, answer: Answer) -> None:
    answer.text += [text_at(part, "text") for part in [block, *objects_at(block, "citationsContent", "content")]]
    use = object_at(block, "toolUse")
    if use.get("type") == "server_tool_use":
        answer.add_call(ToolCall(text_at(use, "name"), None), is_hosted=True)
    elif use:
        answer.add_call(_read_call(use), slot)


def _read_usage(usage: Json, answer: Answer) -> None:
    def tokens(kind: str) -> int | None:
        return number_at(usage, f"{kind}Tokens") or number_at(usage, f"{kind}TokenCount")

    answer.count(
        uncached_input=tokens("input"),
        output=tokens("output"),
        cache_read=tokens("cacheReadInput"),
        cache_write=tokens("cacheWriteInput"),
    )


# Invoke, StartAsyncInvoke and CountTokens, whose bodies are in each model vendor's own shape.


def _read_invoke_prompt(body: Json) -> Prompt:
    messages = objects_at(body, "messages")
    if messages and "anthropic_version" in body:
        return anthropic.read_prompt(body)
    if messages:
        untyped_blocks = any("type" not in block for block in objects_at(messages[0], "content"))
        is_nova = untyped_blocks or _is_nova_request(body)
        return _read_converse_prompt(body) if is_nova else openai.read_prompt(body)
    if _is_cohere_request(body):
        return cohere.read_prompt(body)
    return Prompt([message for path in _TEXT_PROMPTS for message in each_as_message(value_at(body, *path))])


def _read_counted_prompt(body: Json) -> Prompt:
    if converse := object_at(body, "input", "converse"):
        return _read_converse_prompt(converse)
    content = decode_base64(text_at(body, "input", "invokeModel", "body"))
    return _read_invoke_prompt(object_at(decode_request_body("application/json", content)))


def _read_job_prompt(body: Json) -> Prompt:
    model_input = object_at(body, "modelInput")
    return Prompt(
        _read_invoke_prompt(model_input).messages + each_as_message(value_at(model_input, "textToVideoParams", "text"))
    )


def _read_invoke_payload(payload: Json, answer: Answer) -> None:
    payload = object_at(payload, "chunk") or payload
    if "choices" in payload:
        openai.read_payload(payload, answer)
    elif "type" in payload or "completion" in payload:
        anthropic.read_payload(payload, answer)
    elif _is_nova_payload(payload):
        _read_converse_payload(payload, answer)
    elif _is_cohere_payload(payload):
        cohere.read_v1_payload(payload, answer)
    elif "generation" in payload:
        _read_llama(payload, answer)
    elif "outputs" in payload:
        _read_mistral(first_at(payload, "outputs"), answer)
    elif "completions" in payload:
        _read_jurassic(payload, answer)
    else:
        _read_titan(payload, answer)
    _read_usage(object_at(payload, "amazon-bedrock-invocationMetrics"), answer)


def _read_llama(payload: Json, answer: Answer) -> None:
    answer.text.append(text_at(payload, "generation"))
    answer.note(stop_word=text_at(payload, "stop_reason"))
    answer.count(
        uncached_input=number_at(payload, "prompt_token_count"), output=number_at(payload, "generation_token_count")
    )


def _read_mistral(output: Json, answer: Answer) -> None:
    answer.text.append(text_at(output, "text"))
    answer.note(stop_word=text_at(output, "stop_reason"))


def _read_jurassic(payload: Json, answer: Answer) -> None:
    completion = first_at(payload, "completions")
    answer.text.append(text_at(completion, "data", "text"))
    answer.note(stop_word=text_at(completion, "finishReason", "reason"))
    answer.count(
        uncached_input=len(objects_at(payload, "prompt", "tokens")) or None,
        output=len(objects_at(completion, "data", "tokens")) or None,
    )


def _read_titan(payload: Json, answer: Answer) -> None:
    result = first_at(payload, "results") or payload
    answer.text.append(text_at(result, "outputText"))
    answer.note(stop_word=text_at(result, "completionReason"))
    answer.count(
        uncached_input=number_at(payload, "inputTextTokenCount"),
        output=number_at(result, "tokenCount") or number_at(result, "totalOutputTextTokenCount"),
    )


# The agent runtime: agents, answers from a knowledge base, and reranking.


def _read_agent_model(body: Json) -> str:
    # Agentic retrieval has one kind of configuration for each way to host a model.
    hosts = object_at(body, "agenticRetrieveConfiguration", "foundationModelConfiguration").values()
    names = [text_at(body, *path) for path in _AGENT_MODEL_FIELDS]
    return next(filter(None, names + [text_at(host, "modelConfiguration", "modelArn") for host in hosts]), "")


def _read_agent_prompt(body: Json) -> Prompt:
    """Any request of this API, since their fields do not overlap."""
    messages = messages_of("system", [text_at(body, "instruction")]) + _read_converse_prompt(body).messages
    for source in objects_at(body, "sources"):
        inline = object_at(source, "inlineDocumentSource")
        messages += messages_of("system", [document_text(inline.get("textDocument") or inline.get("jsonDocument"))])
    state = object_at(body, "sessionState") or object_at(body, "inlineSessionState")
    for returned in objects_at(state, "returnControlInvocationResults"):
        result = object_at(returned, "functionResult") or object_at(returned, "apiResult")
        messages += [tool_result(text_at(one, "body")) for one in object_at(result, "responseBody").values()]
    queries = [text_at(query, "textQuery", "text") for query in objects_at(body, "queries")]
    return Prompt(
        messages + messages_of("user", [text_at(body, "inputText"), text_at(body, "input", "text"), *queries])
    )


def _read_agent_payload(payload: Json, answer: Answer) -> None:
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
    read_model=_read_agent_model,
    read_prompt=_read_agent_prompt,
    read_payload=_read_agent_payload,
)

ENDPOINTS = [
    Endpoint(
        operation="bedrock",
        provider="aws",
        path=_MODEL_PATH + "(?P<method>converse|converse-stream)",
        accepts=lambda body: has_messages(body) or "promptVariables" in body,
        read_prompt=_read_converse_prompt,
        read_payload=_read_converse_payload,
        identity_fields=frozenset({"requestMetadata", "projectIdentifier"}),
    ),
    Endpoint(
        operation="bedrock",
        provider="aws",
        path=_MODEL_PATH + "(?P<method>invoke|invoke-with-response-stream)",
        accepts=has_any(
            "messages",
            "message",
            "texts",
            "documents",
            "input_type",
            "inputImage",
            "taskType",
            *(path[0] for path in _TEXT_PROMPTS),
        ),
        read_prompt=_read_invoke_prompt,
        read_payload=_read_invoke_payload,
        identity_fields=frozenset({"metadata"}),
        usage_headers=("x-amzn-bedrock-input-token-count", "x-amzn-bedrock-output-token-count"),
    ),
    Endpoint(
        operation="bedrock.async-invoke",
        provider="aws",
        path="/async-invoke",
        accepts=has_any("modelInput"),
        read_model=lambda body: text_at(body, "modelId"),
        read_prompt=_read_job_prompt,
        read_payload=lambda payload, answer: answer.kept_ids.add(text_at(payload, "invocationArn")),
        identity_fields=frozenset({"tags"}),
    ),
    Endpoint(
        operation="bedrock.count-tokens",
        provider="aws",
        path=_MODEL_PATH + "count-tokens",
        accepts=has_any("input"),
        read_prompt=_read_counted_prompt,
        read_payload=_read_invoke_payload,
    ),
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
