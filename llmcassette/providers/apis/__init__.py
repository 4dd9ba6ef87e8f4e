"""One module for each model API. A request goes to the first endpoint that takes it, so narrower paths come first."""

from importlib import import_module

from llmcassette.providers.endpoint import Endpoint

_MODULES = (
    "anthropic",
    "bedrock_converse",
    "bedrock_invoke",
    "cohere",
    "gemini",
    "gemini_interactions",
    "ollama",
    "openai_chat",
    "openai_responses",
    "openai_tasks",
)

ENDPOINTS: list[Endpoint] = [
    endpoint for name in _MODULES for endpoint in import_module(f"{__name__}.{name}").ENDPOINTS
]
