"""The environment variables that send a child's calls to the server."""

import json
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from llmcassette.base.api_keys import KEY_VARIABLES, PLACEHOLDER
from llmcassette.base.modes import CHILD_VARIABLE
from llmcassette.children import base_urls

PRELOAD = Path(__file__).with_name("preload")
_LAUNCHER = PRELOAD / "bin" / "node"

NODE_ROOTS = "NODE_EXTRA_CA_CERTS"
CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE", "GIT_SSL_CAINFO", NODE_ROOTS)
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy")
_EXCEPTIONS = ("NO_PROXY", "no_proxy")
# What a user may have set to say where requests go, and whom to trust there.
NETWORK_VARIABLES = (*base_urls.DEFAULTS, *_PROXIES, *_EXCEPTIONS, *CA_VARIABLES, "SSL_CERT_DIR")
# No model call needs these. They would send FTP to the proxy, and overrule the roots in git's own settings.
_FOR_OTHER_TRAFFIC = ("ALL_PROXY", "all_proxy", "GIT_SSL_CAINFO")

_AWS_KEYS = [(name, "AWS_PROFILE") for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")]
_PREFIXES = {
    "PYTHONPATH": (str(PRELOAD), os.pathsep),
    "NODE_OPTIONS": (f"--require {json.dumps(str(PRELOAD / 'node.cjs'), ensure_ascii=False)}", " "),
}


def proxy_variables(address: str) -> dict[str, str]:
    """With no exception even for loopback, where a model may run."""
    return dict.fromkeys(_PROXIES, f"http://{address}") | dict.fromkeys(_EXCEPTIONS, "")


def is_needed(name: str, env: Mapping[str, str]) -> bool:
    """Whether a child's model calls need this variable. An unset base URL stays so, for the child's own default."""
    return bool(env.get(name)) if name in base_urls.DEFAULTS else name not in _FOR_OTHER_TRAFFIC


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
        "base_urls": [*base_urls.DEFAULTS],
    }
    for_environment |= {"prefixes": _PREFIXES, "launcher": _launcher_prefix()}
    variables = {CHILD_VARIABLE: json.dumps({**settings, **for_environment})}
    for name, (prefix, separator) in _PREFIXES.items():
        value = env.get(name, "")
        variables[name] = value if prefix in value else separator.join(filter(None, [prefix, value]))
    return variables
