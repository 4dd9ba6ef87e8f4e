"""Who is at an address. The names are those of genai-prices, where it has one."""

import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit

_OLLAMA_PORT = 11434
_AZURE_SHAPE = re.compile(r"/openai/deployments/|[?&]api-version=")
_DOMAINS = {
    "anthropic": r"anthropic\.com|claude\.googleapis\.com",
    "aws": r"bedrock[\w-]*\.[\w.-]+\.(amazonaws\.com|api\.aws)",
    "azure": r"(openai|cognitiveservices|ai)\.azure\.(com|us|cn)",
    "cerebras": r"cerebras\.ai",
    "cohere": r"cohere\.(com|ai)",
    "deepseek": r"deepseek\.com",
    "fireworks": r"fireworks\.ai",
    "google": r"(generativelanguage|([\w-]+-)?aiplatform(\.\w+\.rep)?)\.googleapis\.com",
    "groq": r"groq\.com",
    "huggingface": r"router\.huggingface\.co",
    "minimax": r"minimaxi?\.(com|io)",
    "mistral": r"mistral\.ai",
    "moonshotai": r"moonshot\.(ai|cn)",
    "novita": r"novita\.ai",
    "ollama": r"ollama\.com",
    "openai": r"api\.openai\.com",
    "openrouter": r"openrouter\.ai",
    "perplexity": r"perplexity\.ai",
    "together": r"together\.(xyz|ai)",
    "voyageai": r"voyageai\.com",
    "writer": r"api\.writer\.com",
    "x-ai": r"x\.ai",
    "zai": r"z\.ai",
    "zhipuai": r"bigmodel\.cn",
}

PROVIDER_HOST = rf"(?:^|\.)(?:{'|'.join(_DOMAINS.values())})"  # finds the end of any provider's host name


class Address(NamedTuple):
    host: str
    path: str
    owner: str | None  # the provider that the host belongs to
    likely_provider: str | None  # the owner, or else what the URL's shape or port suggests


@lru_cache(maxsize=1024)
def address_of(url: str) -> Address:
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port
    except ValueError:
        return Address("", "", None, None)
    owner = _owner(host)
    suggested = "azure" if _AZURE_SHAPE.search(url) else "ollama" if port == _OLLAMA_PORT else None
    return Address(host, parts.path.rstrip("/"), owner, owner or suggested)


@lru_cache(maxsize=256)
def _owner(host: str) -> str | None:
    return next((name for name, domain in _DOMAINS.items() if re.search(rf"(?:^|\.)(?:{domain})$", host)), None)
