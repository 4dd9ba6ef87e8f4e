"""How each provider is read. A request goes to the first endpoint that takes it, so narrow paths come first."""

from llmcassette.providers.apis import (
    anthropic,
    bedrock,
    cohere,
    decisions,
    gemini,
    gemini_live,
    mistral,
    ollama,
    openai,
    openai_responses,
    openai_sockets,
    xai,
)
from llmcassette.providers.endpoint import Endpoint, SocketEndpoint

_ALL: list[Endpoint] = [
    *anthropic.ENDPOINTS,
    *bedrock.ENDPOINTS,
    *cohere.ENDPOINTS,
    *decisions.ENDPOINTS,
    *gemini.ENDPOINTS,
    *gemini_live.ENDPOINTS,
    *mistral.ENDPOINTS,
    *ollama.ENDPOINTS,
    *openai.ENDPOINTS,
    *openai_responses.ENDPOINTS,
    *openai_sockets.ENDPOINTS,
    *xai.ENDPOINTS,
]
ENDPOINTS = [endpoint for endpoint in _ALL if not isinstance(endpoint, SocketEndpoint)]
SOCKETS = [endpoint for endpoint in _ALL if isinstance(endpoint, SocketEndpoint)]
