"""Each provider's status and body for each kind of error. SDKs and gateways pick their exception by these words."""

from llmcassette.base.exchange import Response
from llmcassette.providers.json_lookup import Json
from llmcassette.providers.model_calls import ModelCall

# The status, the provider's name for the error, and its message.
_OPENAI = {
    "rate_limit": (429, "rate_limit_exceeded", "Rate limit reached for requests."),
    "overloaded": (503, "server_is_overloaded", "The server is overloaded. Please try again later."),
    "server_error": (500, "server_error", "The server had an error while processing your request."),
    "context_length": (400, "context_length_exceeded", "This model's maximum context length is 128000 tokens."),
    "auth": (401, "invalid_api_key", "Incorrect API key provided."),
}
_ANTHROPIC = {
    "rate_limit": (429, "rate_limit_error", "This request would exceed your organization's rate limit."),
    "overloaded": (529, "overloaded_error", "Overloaded"),
    "server_error": (500, "api_error", "Internal server error"),
    "context_length": (400, "invalid_request_error", "prompt is too long: 200001 tokens > 200000 maximum"),
    "auth": (401, "authentication_error", "invalid x-api-key"),
}
_GEMINI = {
    "rate_limit": (429, "RESOURCE_EXHAUSTED", "Resource has been exhausted (e.g. check quota)."),
    "overloaded": (503, "UNAVAILABLE", "The model is overloaded. Please try again later."),
    "server_error": (500, "INTERNAL", "An internal error has occurred."),
    "context_length": (
        400,
        "INVALID_ARGUMENT",
        "The input token count (1048577) exceeds the maximum number of tokens allowed (1048576).",
    ),
    "auth": (400, "INVALID_ARGUMENT", "API key not valid. Please pass a valid API key."),
}
_BEDROCK = {
    "rate_limit": (429, "ThrottlingException", "Too many requests, please wait before trying again."),
    "overloaded": (503, "ServiceUnavailableException", "Bedrock is unable to process your request."),
    "server_error": (500, "InternalServerException", "The server encountered an internal error."),
    "context_length": (400, "ValidationException", "Input is too long for requested model."),
    "auth": (403, "UnrecognizedClientException", "The security token included in the request is invalid."),
}
_UNNAMED = {  # Cohere's and Ollama's
    "rate_limit": (429, "", "too many requests"),
    "overloaded": (503, "", "server busy, please try again"),
    "server_error": (500, "", "internal server error"),
    "context_length": (400, "", "too many tokens: the input length exceeds the context length"),
    "auth": (401, "", "invalid api token"),
}
_OPENAI_TYPES = {429: "requests", 500: "server_error", 503: "server_error"}
_GEMINI_DETAILS = {
    "rate_limit": [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0s"}],
    "auth": [{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "API_KEY_INVALID"}],
}


def write_error(kind: str, call: ModelCall) -> Response:
    headers = {"content-type": "application/json"}
    body: Json
    match call.operation.partition(".")[0]:
        case "anthropic":
            status, name, message = _ANTHROPIC[kind]
            body = {"type": "error", "error": {"type": name, "message": message}, "request_id": "req_scripted"}
        case "gemini":
            status, name, message = _GEMINI[kind]
            details = {"details": _GEMINI_DETAILS[kind]} if kind in _GEMINI_DETAILS else {}
            body = {"error": {"code": status, "message": message, "status": name, **details}}
        case "bedrock":
            status, headers["x-amzn-errortype"], message = _BEDROCK[kind]
            body = {"message": message}
        case "cohere" | "ollama" as api:
            status, _, message = _UNNAMED[kind]
            body = {"message" if api == "cohere" else "error": message}
        case _:
            status, name, message = _OPENAI[kind]
            error_type = _OPENAI_TYPES.get(status, "invalid_request_error")
            body = {"error": {"message": message, "type": error_type, "param": None, "code": name}}
    if status == 429:
        headers["retry-after"] = "0"  # for an application that reads it
    if status == 429 or status >= 500:
        headers["retry-after-ms"] = "1"  # for the SDKs, which take a wait of 0 for none given
    return Response(status, headers, body)
