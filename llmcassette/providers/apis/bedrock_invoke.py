"""Bedrock Invoke, StartAsyncInvoke and CountTokens, whose bodies are in each model vendor's own shape."""

from llmcassette.base.bodies import decode_request_body
from llmcassette.providers.answer import Answer
from llmcassette.providers.apis import anthropic, bedrock_converse, cohere, openai_chat
from llmcassette.providers.endpoint import Endpoint, has_any
from llmcassette.providers.json_lookup import Json, first_at, number_at, object_at, objects_at, text_at, value_at
from llmcassette.providers.prompt import Prompt, decode_base64, each_as_message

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


def _read_prompt(body: Json) -> Prompt:
    messages = objects_at(body, "messages")
    if messages and "anthropic_version" in body:
        return anthropic.read_prompt(body)
    if messages:
        untyped_blocks = any("type" not in block for block in objects_at(messages[0], "content"))
        is_nova = untyped_blocks or _is_nova_request(body)
        return bedrock_converse.read_prompt(body) if is_nova else openai_chat.read_prompt(body)
    if _is_cohere_request(body):
        return cohere.read_prompt(body)
    return Prompt([message for path in _TEXT_PROMPTS for message in each_as_message(value_at(body, *path))])


def _read_counted_prompt(body: Json) -> Prompt:
    if converse := object_at(body, "input", "converse"):
        return bedrock_converse.read_prompt(converse)
    content = decode_base64(text_at(body, "input", "invokeModel", "body"))
    return _read_prompt(object_at(decode_request_body("application/json", content)))


def _read_job_prompt(body: Json) -> Prompt:
    model_input = object_at(body, "modelInput")
    return Prompt(
        _read_prompt(model_input).messages + each_as_message(value_at(model_input, "textToVideoParams", "text"))
    )


def _read_payload(payload: Json, answer: Answer) -> None:
    payload = object_at(payload, "chunk") or payload
    if "choices" in payload:
        openai_chat.read_payload(payload, answer)
    elif "type" in payload or "completion" in payload:
        anthropic.read_payload(payload, answer)
    elif _is_nova_payload(payload):
        bedrock_converse.read_payload(payload, answer)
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
    bedrock_converse.read_usage(object_at(payload, "amazon-bedrock-invocationMetrics"), answer)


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


ENDPOINTS = [
    Endpoint(
        operation="bedrock",
        provider="aws",
        path=bedrock_converse.MODEL_PATH + "(?P<method>invoke|invoke-with-response-stream)",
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
        read_prompt=_read_prompt,
        read_payload=_read_payload,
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
        path=bedrock_converse.MODEL_PATH + "count-tokens",
        accepts=has_any("input"),
        read_prompt=_read_counted_prompt,
        read_payload=_read_payload,
    ),
]
