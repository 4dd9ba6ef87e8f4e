"""What the providers' fields and headers mean, whichever API they are in. No other package spells their names."""

import re
from collections.abc import Mapping
from typing import Any

from llmcassette.base.calls import Call
from llmcassette.base.grpc_form import TRAILER
from llmcassette.base.paths import JsonPath, leaves
from llmcassette.base.websockets import FRAMES, SETTINGS
from llmcassette.providers.json_lookup import Json, object_at, objects_at, text_at

# Noise: what changes on every call without meaning anything.

# Values that the server makes up, and that a later request may quote.
ID_FIELDS = frozenset(
    """
    id call_id tool_call_id tool_use_id toolUseId item_id response_id responseId previous_response_id
    previous_interaction_id generation_id generationId request_id requestId container_id file_id thread_id run_id
    assistant_id step_id message_id first_id last_id signature thoughtSignature thought_signature encrypted_content
    encrypted_index x-request-id request-id x-amzn-requestid event_id previous_item_id
    """.split()
)
CLOCK_FIELDS = frozenset(
    """
    created created_at createTime updateTime updated_at completed_at started_at expires_at expireTime expirationTime
    total_duration load_duration prompt_eval_duration eval_duration queue_time prompt_time completion_time total_time
    latencyMs invocationLatency firstByteLatency timings time_info sla_metrics
    """.split()
)
# Random filler against length attacks, and the counter that follows chunk boundaries.
PADDING_FIELDS = frozenset({"obfuscation", "p", "sequence_number"})
NOISE_FIELDS = ID_FIELDS | CLOCK_FIELDS | PADDING_FIELDS
# On a WebSocket these differ from one session to the next.
SESSION_FIELDS = frozenset({"conversation_id", "sessionId", "audio_start_ms", "audio_end_ms"})
# Noise that is stored in its place, since it is rare.
END_TIME_FIELDS = frozenset({"cancelled_at", "failed_at"})

# The user's own data.

_USER_DATA_FIELDS = frozenset(
    """
    arguments args json parameters parametersJsonSchema input_schema inputSchema schema json_schema responseSchema
    responseJsonSchema properties format documents variables metadata outputs
    """.split()
)
MAYBE_USER_DATA = _USER_DATA_FIELDS | {"input", "response", "document", "result"}
READ_BY_THE_MODEL = MAYBE_USER_DATA - {"parameters", "metadata"}  # those two also hold a data source's settings


def holds_user_data(parent: dict[str, Any], name: str) -> bool:
    """Whether `parent[name]` is a tool's arguments, its result or a schema, where field names mean nothing to us."""
    if name == "outputs" and any(map(_is_xais_answer, objects_at(parent, name))):
        return False
    if name in _USER_DATA_FIELDS or name in ("document", "result"):
        return True
    # These two also name a request's prompt and a stream's response, but only a tool call has a `name` beside them.
    return name in ("input", "response") and "name" in parent


def _is_xais_answer(output: Json) -> bool:
    return (text_at(output, "message", "role") or text_at(output, "delta", "role")).startswith("ROLE_")


# Requests.

PROMPT_FIELDS = frozenset(
    """
    messages message input inputs contents content system instructions systemInstruction system_instruction prompt
    preamble chat_history texts documents query inputText
    """.split()
) | {FRAMES, SETTINGS}
TOOLS_FIELD = "tools"
ROLE_FIELD, CONTENT_FIELD = "role", "content"  # of a message
EARLIER_ANSWER_FIELDS = frozenset({"previous_response_id", "previous_interaction_id"})
MEDIA_FIELDS = frozenset({"url", "image_url", "file_url", "fileUri", "data", "bytes", "file_data", "detail"})
# A date in one of these names a version, and is no clock reading.
VERSION_FIELDS = frozenset({"model", "type", "anthropic_version", "anthropic_beta", "api-version"})
# With another value in one of these, it is another kind of request.
KIND_FIELDS = frozenset({"model", "role", "type", "stream"})
_QUOTING_FIELDS = PROMPT_FIELDS - {"prompt"} | {"tool_outputs"}
_THOUGHT_WORDS = ("thinking", "reasoning", "thought", "summary")


def quotes_an_id(path: JsonPath) -> bool:
    """Whether a request only repeats a server's id here. A stored prompt or file is the user's choice."""
    return path[-1] in ID_FIELDS and path[0] in _QUOTING_FIELDS and path[-1] != "file_id"


def is_thought(path: JsonPath) -> bool:
    return any(word in str(step).lower() for step in path for word in _THOUGHT_WORDS)


def tools_by_name(tools: Any) -> dict[str, Json] | None:
    """A request's list of tools, each without its wrapper. None unless each has a name of its own."""
    if not isinstance(tools, list) or not all(isinstance(tool, dict) for tool in tools):
        return None
    declared = [tool["function"] if isinstance(tool.get("function"), dict) else tool for tool in tools]
    by_name = {str(tool.get("name") or tool.get("type") or ""): tool for tool in declared}
    return by_name if len(by_name) == len(tools) and "" not in by_name else None


def temperatures_in(body: Any) -> list[float]:
    """At the top of a body, or one level down in the likes of `generationConfig` and `options`."""
    holders = [object_at(body), *map(object_at, object_at(body).values())]
    return [value for holder in holders if isinstance(value := holder.get("temperature"), int | float)]


def runs_in_background(body: Any) -> bool:
    return object_at(body).get("background") is True


# The output tools of pydantic-ai, smolagents, litellm, Google's ADK and the Claude Agent SDK.
_OUTPUT_TOOL = re.compile(r"final_result(?:_\w+)?|final_answer|json_tool_call|set_model_response|StructuredOutput")
_CLASS_NAME = re.compile(r"[A-Z][A-Za-z0-9]*")
_TOOL_CHOICE_FIELDS = ("tool_choice", "function_call", "toolConfig", "tool_config")


def is_output_tool(name: str, call: Call) -> bool:
    """Whether a framework takes the model's structured output through this tool. Nothing runs when it is called."""
    if _OUTPUT_TOOL.fullmatch(name):
        return True
    # instructor and LangChain name theirs after the user's class, and leave the model no way to answer in text.
    return list(filter(_CLASS_NAME.fullmatch, call.tools)) == [name] and _must_call(name, call)


def _must_call(name: str, call: Call) -> bool:
    body = object_at(call.request.body)
    choice = {field: body.get(field) for field in _TOOL_CHOICE_FIELDS}
    return any(
        # Bedrock lists its tools in the same field, and says "any" with a key.
        "tools" not in path and (value in (name, "required", "REQUIRED", "any", "ANY") or path[-1] == "any")
        for path, value in leaves(choice, with_empty=True)
    )


# Responses.

USAGE_FIELDS = frozenset({"usage", "usageMetadata"})  # a stream restates them as it goes
REASONING_FIELDS = frozenset({"thinking", "reasoning", "reasoning_content"})
# Replay never rewrites these: a model's name, thoughts that the provider has signed, and an answer's tokens.
SEALED_FIELDS = frozenset(
    "model thinking thinking_blocks reasoning_details reasoningContent logprobs logprobsResult".split()
)
ARGUMENTS_FIELD = "arguments"  # of a tool call
_BOOKKEEPING = re.compile(
    r"usage|token|model|fingerprint|^meta$|^stats$|metrics|eval_count|^context$|service_?tier", re.IGNORECASE
)


def is_bookkeeping(path: JsonPath) -> bool:
    """Whether a response tells here of its cost or its server, and not of the answer."""
    return any(isinstance(step, str) and _BOOKKEEPING.search(step) for step in path)


def holds_embeddings(name: str) -> bool:
    return "embedding" in name.lower()


def without_settings(response: Json, request: Any) -> Json:
    """A response's body without what it repeats of the request's."""
    if response.get("object") == "response" and "output" in response:  # it restates its own defaults too
        response = {"output": response["output"]}
    return {name: value for name, value in response.items() if name not in object_at(request)}


def error_message(body: Any) -> str:
    """What the body of a failed call says, or nothing if it has none of the usual shapes."""
    texts = (text_at(body, *path) for path in (("error", "message"), ("error",), ("message",), ("detail",)))
    return next(filter(None, texts), "")


def error_body(message: str, kind: str, status: int) -> Json:
    """One in which every SDK finds the message."""
    return {"error": {"message": message, "type": kind, "code": status}, "message": message}


# Streams and WebSockets.

# Two equal values of these in a row are both part of the answer.
PIECE_FIELDS = frozenset(
    """
    content text delta response arguments partial_json thinking reasoning reasoning_content input refusal completion
    generation outputText tool_plan token data value
    """.split()
)
# They say which of several parallel answers or tool calls an event adds to.
INDEX_FIELDS = ("index", "output_index", "contentBlockIndex")
_PART_FIELDS = ("type", "content_index", *INDEX_FIELDS)
_PIECES_OF_A_TURN = ('"delta"', 'Transcription"', '"modelTurn"', '"serverContent":{}')
_LAST_EVENT = re.compile(r'data: ?\[DONE\]|"type": ?"(?:message_stop|response\.completed)"|"done": ?true')
# It ends where a frame's base64 begins.
AUDIO_FIELD = re.compile(r'"(delta|data|audio|audio_data|audio_base_?64)": ?"(?=[A-Za-z0-9+/"])')
_SIGNS_OF_AUDIO = {"delta": ('audio.delta"',), "data": ('"audio/', 'audio.append"')}


def part_of(event: Json) -> JsonPath:
    """Which part of the answer an event, or an object in one, adds to."""
    return tuple(f"{name}={event[name]}" for name in _PART_FIELDS if name in event)


def has_own_index(item: Any) -> bool:
    """Whether an item of an event's list says where it belongs, so that its place in that list means nothing."""
    return isinstance(item, dict) and "index" in item


def is_ping(event: Json) -> bool:
    return event.get("type") == "ping"


def is_last_event(event: str) -> bool:
    return _LAST_EVENT.search(event) is not None


def is_piece_of_a_turn(frame: str) -> bool:
    """How many such frames there are depends on how the server cut its answer."""
    return any(piece in frame for piece in _PIECES_OF_A_TURN)


def reports_usage(frame: str) -> bool:
    return '"usage' in frame


def is_sent_on_connecting(frame: Json) -> bool:
    """Such a frame is on its way before the client can say anything."""
    return frame.get("type") == "session.created"


def holds_audio(field: str, rest_of_frame: str) -> bool:
    """For a field that `AUDIO_FIELD` found. Some of those hold audio only if the frame says so elsewhere."""
    return field not in _SIGNS_OF_AUDIO or any(sign in rest_of_frame for sign in _SIGNS_OF_AUDIO[field])


# Headers.

# Of a request, those that can change the answer. Key version 1 knew no others, so this set never changes.
API_HEADERS = frozenset(
    """
    anthropic-version anthropic-beta openai-beta api-revision x-amzn-bedrock-guardrailidentifier
    x-amzn-bedrock-guardrailversion x-amzn-bedrock-trace x-amzn-bedrock-service-tier
    x-amzn-bedrock-performanceconfig-latency
    """.split()
)
# Other services take from these what to do, or what to do it on. DynamoDB's read and delete differ in nothing else.
OPERATION_HEADERS = frozenset(
    """
    x-amz-target x-amz-invocation-type soapaction x-http-method-override x-http-method x-method-override prefer
    accept-profile content-profile x-amz-copy-source x-goog-copy-source x-ms-copy-source destination depth
    """.split()
)
# Every gateway has names of its own, such as `x-portkey-config` or `azureml-model-deployment`, so these go by word.
_GATEWAY_HEADER = re.compile(
    r"(?:^|[-_])(?:v?models?|deployment|providers?|config|preset|variant|adapter|fallbacks?|routing|virtual-key)(?:[-_]|$)"
    r"|^(?:x-litellm-tags|x-bt-endpoint-name|extra-parameters|x-amzn-sagemaker-(?:inference-component|custom-attributes))$"
)
# These only label a call for someone's dashboard, whatever words follow.
_LABEL_HEADER = re.compile(r"x-stainless-|x-fern-|helicone-property-|x-datadog-|sec-ch-|x-(?:client|device)-")
# Of a response, a pattern for those that SDKs read.
SDK_HEADERS = (
    "retry-after-ms|x-should-retry|openai-poll-after-ms|x-goog-upload-(?:url|status)|x-request-id|request-id"
    "|x-amzn-requestid|x-amzn-errortype|x-amzn-bedrock-(?:content-type|.*-token-count)|x-model-deprecation-timestamp"
    f"|{TRAILER}.+"
)
POLL_AFTER_HEADER = "openai-poll-after-ms"
_RETRY_COUNT_HEADER = "x-stainless-retry-count"
_AWS_ATTEMPT = re.compile(r"attempt=(\d+)")


def steers_a_gateway(header: str) -> bool:
    return _GATEWAY_HEADER.search(header) is not None and not _LABEL_HEADER.match(header)


def obeys_retry_headers(request_headers: Mapping[str, str]) -> bool:
    """Whether the SDK that sent this waits, or gives up, as a response's headers tell it to."""
    return _RETRY_COUNT_HEADER in request_headers


def retry_number(request_headers: Mapping[str, str]) -> int | None:
    """0 for an SDK's first attempt, 1 for its first retry; None if the client does not say."""
    count = request_headers.get(_RETRY_COUNT_HEADER, "")
    if count.isdecimal():
        return int(count)
    attempt = _AWS_ATTEMPT.search(request_headers.get("amz-sdk-request", ""))
    return int(attempt[1]) - 1 if attempt else None
