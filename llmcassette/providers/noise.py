"""Which fields of a provider's JSON change on every call without meaning anything, and which are the user's own."""

from typing import Any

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

_USER_DATA_FIELDS = frozenset(
    """
    arguments args json parameters parametersJsonSchema input_schema inputSchema schema json_schema responseSchema
    responseJsonSchema properties format documents variables metadata outputs
    """.split()
)
MAYBE_USER_DATA = _USER_DATA_FIELDS | {"input", "response", "document", "result"}


def holds_user_data(parent: dict[str, Any], name: str) -> bool:
    """Whether `parent[name]` is a tool's arguments, its result or a schema, where field names mean nothing to us."""
    if name in _USER_DATA_FIELDS or name in ("document", "result"):
        return True
    # These two also name a request's prompt and a stream's response, but only a tool call has a `name` beside them.
    return name in ("input", "response") and "name" in parent
