"""One module for each model API. A request goes to the first endpoint that takes it, so narrower paths come first."""

from importlib import import_module

from llmcassette.providers.endpoint import Endpoint, SocketEndpoint

_MODULES = (
    "anthropic",
    "anthropic_sessions",
    "bedrock_agents",
    "bedrock_converse",
    "bedrock_invoke",
    "cohere",
    "decisions",
    "gemini",
    "gemini_interactions",
    "mistral_conversations",
    "ollama",
    "openai_agents",
    "openai_chat",
    "openai_responses",
    "openai_tasks",
)
_SOCKET_MODULES = ("gemini_live", "mistral_sockets", "openai_sockets")

ENDPOINTS: list[Endpoint] = [
    endpoint for name in _MODULES for endpoint in import_module(f"{__name__}.{name}").ENDPOINTS
]
SOCKETS: list[SocketEndpoint] = [
    endpoint for name in _SOCKET_MODULES for endpoint in import_module(f"{__name__}.{name}").SOCKETS
]
