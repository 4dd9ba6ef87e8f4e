"""What key version 1 knew about model APIs. It serves only to check old files, so it describes the past exactly."""

import re

from llmcassette.providers.endpoint import Endpoint

# The top-level fields that were left out of the key, and the operations that they were left out for.
_OPERATIONS_BY_IDENTITY_FIELDS = {
    "user metadata safety_identifier prompt_cache_key prompt_cache_retention prompt_cache_options": (
        "openai.chat openai.completions openai.responses mistral.agent"
    ),
    "user": "openai.embeddings openai.moderations openai.images openai.videos openai.ocr openai.speech openai.audio",
    "metadata cache_control": "anthropic.messages anthropic.vertex anthropic.vertex.count_tokens anthropic.complete",
    "requestMetadata": "bedrock.converse bedrock.converse-stream",
    "metadata": "bedrock.invoke bedrock.invoke-with-response-stream",
    "labels": "gemini",
    "labels cache_control": "gemini.interactions",
    "keep_alive": "ollama.chat ollama.generate ollama.embed ollama.embeddings",
    "": "bedrock.count-tokens cohere.chat.v1 cohere.chat.v2 cohere.generate cohere.embed cohere.tokenize cohere.rerank",
}
_IDENTITY_FIELDS = {
    operation: frozenset(fields.split())
    for fields, operations in _OPERATIONS_BY_IDENTITY_FIELDS.items()
    for operation in operations.split()
}
MODEL_FIELD = re.compile(r"models|((moderation|generateContentRequest|models|fallbacks|tools|requests)\.)?model")


def identity_fields(endpoint: Endpoint, operation: str) -> frozenset[str] | None:
    """None if version 1 treated this operation as ordinary HTTP."""
    # Converse and Invoke are both `bedrock`, and only their full operation tells them apart.
    return _IDENTITY_FIELDS.get(endpoint.operation, _IDENTITY_FIELDS.get(operation))
