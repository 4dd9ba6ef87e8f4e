"""Writes answers and errors as each API would send them. There is one module for each provider.

What is written must parse in the provider's own SDK, and read back as what was asked for. Nothing here reads the clock
or a random source, so an answer is the same on each run. What an API has no way to say raises `Inexpressible`.
"""

import re
from dataclasses import replace

from llmcassette.base import grpc_form
from llmcassette.base.exchange import Response
from llmcassette.base.streams import Stream
from llmcassette.providers.fields import error_message
from llmcassette.providers.model_calls import ModelCall, is_model_method
from llmcassette.providers.writers import anthropic, bedrock, cohere, errors, gemini, ollama, openai, xai
from llmcassette.providers.writers.reply import Inexpressible, Reply, Writer

__all__ = ["Inexpressible", "Reply", "asks_for_text", "write_answer", "write_error", "write_error_midway"]

# By a pattern for the call's whole `operation`.
_WRITERS = {
    r"openai\.chat.*|mistral\.agent": openai.CHAT_WRITER,
    r"openai\.responses": openai.RESPONSES_WRITER,
    r"anthropic\.(messages|vertex\.(rawPredict|streamRawPredict))": anthropic.WRITER,
    r"gemini\..*(generateContent|streamGenerateContent)": gemini.WRITER,
    r"gemini\.grpc\..*\.(Stream)?GenerateContent": gemini.GRPC_WRITER,
    r"xai\.Chat\.GetCompletion(Chunk)?": xai.WRITER,
    r"bedrock\.converse(-stream)?": bedrock.CONVERSE_WRITER,
    r"cohere\.chat\.v1": cohere.V1_WRITER,
    r"cohere\.chat\.v2": cohere.V2_WRITER,
    r"ollama\.(chat|generate)": ollama.WRITER,
}
_OTHER_TASKS = r"embed|token|rerank|moderation|classif|image|video|speech|audio|ocr|parse|compact|\.predict"
_GRPC_CODES = {
    "rate_limit": "RESOURCE_EXHAUSTED",
    "overloaded": "UNAVAILABLE",
    "server_error": "INTERNAL",
    "context_length": "INVALID_ARGUMENT",
    "auth": "UNAUTHENTICATED",
}
_CONTENT_TYPES = {
    "sse": "text/event-stream",
    "lines": "application/x-ndjson",
    "aws": "application/vnd.amazon.eventstream",
}


def asks_for_text(call: ModelCall) -> bool:
    """False for embeddings, token counts and the like."""
    # Bedrock's Invoke serves every task, so there the model's name tells.
    task = str(call.model) if call.operation == "bedrock.invoke" else call.operation
    return not re.search(_OTHER_TASKS, task, re.IGNORECASE)


def _writer_for(reply: Reply) -> Writer:
    operation = reply.call.operation
    if operation.startswith("bedrock.invoke") and "anthropic_version" in reply.body:
        return bedrock.CLAUDE_WRITER
    for pattern, writer in _WRITERS.items():
        if re.fullmatch(pattern, operation):
            return writer
    raise Inexpressible(
        f"llmcassette cannot write the answers of this API ({operation}). It writes those of OpenAI chat and "
        "Responses, Anthropic Messages, Gemini generateContent, Bedrock Converse, Cohere chat, Ollama and xAI chat"
    )


def write_answer(reply: Reply) -> Response:
    """Streamed if the request asked for that."""
    writer = _writer_for(reply)
    if not writer.is_streamed(reply):
        return Response(200, {"content-type": "application/json"}, writer.whole(reply))
    stream = Stream(writer.framing, list(writer.events(reply)))
    return Response(200, {"content-type": _CONTENT_TYPES[writer.framing]}, stream)


def write_error(kind: str, call: ModelCall) -> Response:
    response = errors.write_error(kind, call)
    if not is_model_method(call.path):
        return response
    code = _GRPC_CODES[kind]
    body = grpc_form.error_of(code, error_message(response.body))
    return Response(grpc_form.http_status(code), {"content-type": grpc_form.ONE_MESSAGE}, body)


def write_error_midway(kind: str, reply: Reply, after: int) -> Response:
    """The first `after` events of `reply`, which must be streamed, and then the API's event for an error."""
    response = write_answer(reply)
    assert isinstance(response.body, Stream)
    last = _writer_for(reply).error_event(write_error(kind, reply.call), after)
    return replace(response, body=Stream(response.body.framing, [*response.body.events[:after], last]))
