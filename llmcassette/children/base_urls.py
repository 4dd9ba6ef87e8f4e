"""Providers' base-URL variables: pointing them at the server, and finding the real URL of a request that came so."""

import re
from collections.abc import Mapping
from urllib.parse import SplitResult, urlsplit

from llmcassette.base.errors import CassetteConfigError
from llmcassette.base.urls import host_and_port

# With the URL that applies when the variable is unset. AWS is left to the proxy, since its signature covers the host.
DEFAULTS = {
    "OPENAI_BASE_URL": "https://api.openai.com/v1",
    "ANTHROPIC_BASE_URL": "https://api.anthropic.com",
    "GOOGLE_GEMINI_BASE_URL": "https://generativelanguage.googleapis.com",
    "GROQ_BASE_URL": "https://api.groq.com",
    "CO_API_URL": "https://api.cohere.com",
    "OLLAMA_HOST": "http://127.0.0.1:11434",
    "AZURE_OPENAI_ENDPOINT": "",
    "ANTHROPIC_FOUNDRY_BASE_URL": "",
    "ANTHROPIC_VERTEX_BASE_URL": "",
    "GOOGLE_VERTEX_BASE_URL": "",
}
_VERSION = r"/v\d\w*(?=/|$)"


class BaseUrls:
    """Each variable gets a path of its own on the server, unless all requests go to one `upstream`."""

    def __init__(self, env: Mapping[str, str], upstream: str = "") -> None:
        if upstream and not http_url(upstream):
            raise CassetteConfigError(f"--upstream takes a URL such as https://api.openai.com/v1, not {upstream!r}.")
        self._upstream = upstream.rstrip("/")
        self._chosen = {name for name in DEFAULTS if env.get(name)}
        urls = {name: env.get(name) or default for name, default in DEFAULTS.items()}
        if "://" not in (host := urls["OLLAMA_HOST"]):  # Ollama takes a bare host too
            urls["OLLAMA_HOST"] = f"http://{host}" if ":" in host else f"http://{host}:11434"
        self._urls = {name: parts for name, url in urls.items() if (parts := http_url(url))}
        # The hosts and ports of those that the user set.
        self.addresses = {host_and_port(url.geturl()) for name, url in self._urls.items() if name in self._chosen}

    def variables(self, address: str) -> dict[str, str]:
        if self._upstream:
            return {name: f"http://{address}{urlsplit(DEFAULTS[name]).path}" for name in self._urls}
        return {
            name: url._replace(scheme="http", netloc=_login(url) + address, path=f"/{name.lower()}{url.path}").geturl()
            for name, url in self._urls.items()
        }

    def real_url(self, target: str, headers: Mapping[str, str]) -> tuple[str, bool]:
        """The URL that a path on the server stands for, and whether that is only a guess."""
        if self._upstream:
            has_version = re.search(_VERSION, urlsplit(self._upstream).path)
            return self._upstream + (re.sub(f"^{_VERSION}", "", target) if has_version else target), False
        first, slash, rest = target[1:].partition("/")
        if url := self._urls.get(first.upper()):
            return _origin(url) + slash + rest, False
        name = _likely_variable(target, headers)
        url = self._urls.get(name) or urlsplit(DEFAULTS[name])
        return _origin(url) + url.path.rstrip("/").removesuffix("/v1") + target, name not in self._chosen


def _likely_variable(target: str, headers: Mapping[str, str]) -> str:
    if "anthropic-version" in headers:
        return "ANTHROPIC_BASE_URL"
    if "x-goog-api-key" in headers:
        return "GOOGLE_GEMINI_BASE_URL"
    return "OLLAMA_HOST" if target.startswith("/api/") else "OPENAI_BASE_URL"


def http_url(url: str) -> SplitResult | None:
    """None unless it names a place that can be reached."""
    try:
        parts = urlsplit(url)
        return parts if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 else None
    except ValueError:
        return None


def _login(url: SplitResult) -> str:
    return "".join(url.netloc.rpartition("@")[:2])


def _origin(url: SplitResult) -> str:
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
