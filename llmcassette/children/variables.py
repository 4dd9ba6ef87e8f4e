"""The environment variables that send a child's calls to the server, and the real URL of a request that came so."""

import json
import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import SplitResult, urlsplit

from llmcassette.base.api_keys import KEY_VARIABLES, PLACEHOLDER
from llmcassette.base.errors import CassetteConfigError
from llmcassette.base.modes import CHILD_VARIABLE
from llmcassette.base.urls import host_and_port

# With the URL that applies when the variable is unset. AWS is left to the proxy, since its signature covers the host.
_BASE_URLS = {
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


PRELOAD = Path(__file__).with_name("preload")
_LAUNCHER = PRELOAD / "bin" / "node"

NODE_ROOTS = "NODE_EXTRA_CA_CERTS"
CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE", "GIT_SSL_CAINFO", NODE_ROOTS)
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy")
_EXCEPTIONS = ("NO_PROXY", "no_proxy")
# What a user may have set to say where requests go, and whom to trust there.
NETWORK_VARIABLES = (*_BASE_URLS, *_PROXIES, *_EXCEPTIONS, *CA_VARIABLES, "SSL_CERT_DIR")
# No model call needs these. They would send FTP to the proxy, and overrule the roots in git's own settings.
_FOR_OTHER_TRAFFIC = ("ALL_PROXY", "all_proxy", "GIT_SSL_CAINFO")

_AWS_KEYS = [(name, "AWS_PROFILE") for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")]
_PREFIXES = {
    "PYTHONPATH": (str(PRELOAD), os.pathsep),
    "NODE_OPTIONS": (f"--require {json.dumps(str(PRELOAD / 'node.cjs'), ensure_ascii=False)}", " "),
}


class BaseUrls:
    """Each variable gets a path of its own on the server, unless all requests go to one `upstream`."""

    def __init__(self, env: Mapping[str, str], upstream: str = "") -> None:
        if upstream and not http_url(upstream):
            raise CassetteConfigError(f"--upstream takes a URL such as https://api.openai.com/v1, not {upstream!r}.")
        self._upstream = upstream.rstrip("/")
        self._chosen = {name for name in _BASE_URLS if env.get(name)}
        urls = {name: env.get(name) or default for name, default in _BASE_URLS.items()}
        if "://" not in (host := urls["OLLAMA_HOST"]):  # Ollama takes a bare host too
            urls["OLLAMA_HOST"] = f"http://{host}" if ":" in host else f"http://{host}:11434"
        self._urls = {name: parts for name, url in urls.items() if (parts := http_url(url))}
        # The hosts and ports of those that the user set.
        self.addresses = {host_and_port(url.geturl()) for name, url in self._urls.items() if name in self._chosen}

    def variables(self, address: str) -> dict[str, str]:
        if self._upstream:
            return {name: f"http://{address}{urlsplit(_BASE_URLS[name]).path}" for name in self._urls}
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
        url = self._urls.get(name) or urlsplit(_BASE_URLS[name])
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


def by_system_name(env: Mapping[str, str]) -> dict[str, str]:
    """Windows ignores the case of a variable's name. There `Path` is `PATH`, and a child must be given only one."""
    return {name.upper() if os.name == "nt" else name: value for name, value in env.items()}


def proxy_variables(address: str) -> dict[str, str]:
    """With no exception even for loopback, where a model may run."""
    return by_system_name(dict.fromkeys(_PROXIES, f"http://{address}") | dict.fromkeys(_EXCEPTIONS, ""))


def is_needed(name: str, env: Mapping[str, str]) -> bool:
    """Whether a child's model calls need this variable. An unset base URL stays so, for the child's own default."""
    return bool(env.get(name)) if name in _BASE_URLS else name not in _FOR_OTHER_TRAFFIC


def has_provider_key(env: Mapping[str, str]) -> bool:
    return any(env.get(name) for group in KEY_VARIABLES.values() for name in group)


def placeholder_keys(
    env: Mapping[str, str], more: tuple[str, ...], *, with_providers: bool = True, with_aws: bool = True
) -> dict[str, str]:
    groups: list[tuple[str, ...]] = [(name,) for name in more]
    if with_providers:
        groups += KEY_VARIABLES.values()
    if with_aws:
        groups += _AWS_KEYS
    return {group[0]: PLACEHOLDER for group in groups if all(env.get(name, "") in ("", PLACEHOLDER) for name in group)}


def node_launcher(env: Mapping[str, str]) -> dict[str, str]:
    """PATH with our own `node` first, if it leads to a real one."""
    path, prefix = env.get("PATH", ""), _launcher_prefix()
    return {"PATH": prefix + path} if prefix not in path and shutil.which("node", path=path) else {}


def _launcher_prefix() -> str:
    can_run = os.access("/bin/bash", os.X_OK) and os.access(_LAUNCHER, os.X_OK)
    return f"{_LAUNCHER.parent}{os.pathsep}" if can_run else ""


def for_preloads(
    env: Mapping[str, str], settings: Mapping[str, object], ours: Mapping[str, str], keys: Mapping[str, str]
) -> dict[str, str]:
    """These make Python and Node run a preload. It needs none of `ours`, and so puts back what `env` had there."""
    theirs = {name: env[name] for name in ours if name in env}
    for_environment: dict[str, object] = {
        "ours": ours,
        "theirs": theirs,
        "keys": keys,
        "base_urls": [*_BASE_URLS],
    }
    for_environment |= {"prefixes": _PREFIXES, "launcher": _launcher_prefix()}
    variables = {CHILD_VARIABLE: json.dumps({**settings, **for_environment})}
    for name, (prefix, separator) in _PREFIXES.items():
        value = env.get(name, "")
        variables[name] = value if prefix in value else separator.join(filter(None, [prefix, value]))
    return variables
