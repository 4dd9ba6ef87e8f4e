"""Covers children: hands out their variables, and owns the servers that those point at."""

import os
import threading
from collections.abc import Callable, Mapping
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING

from llmcassette.base.errors import CassetteConfigError, CassetteError
from llmcassette.children.variables import NETWORK_VARIABLES, PRELOAD_SETTINGS, placeholder_keys, preload_variables
from llmcassette.recorder.scope import Scope

if TYPE_CHECKING:
    from llmcassette.children.server import Server


@cache
def require_trustme() -> None:
    if find_spec("trustme") is None:
        raise CassetteConfigError(
            "Covering child processes needs the package trustme, which is llmcassette's extra `subprocesses`. "
            "Run `pip install trustme`."
        )


class Cover:
    def __init__(self, find_scope: Callable[[], Scope]) -> None:
        self._find_scope = find_scope
        self._lock = threading.Lock()
        self._is_closed = False
        # Children that were given other base URLs, proxies or roots get a server each. Usually there is one.
        self._servers: dict[tuple[tuple[str, str], ...], Server] = {}

    def variables(self, env: Mapping[str, str], placeholder_env: tuple[str, ...] | None) -> dict[str, str]:
        """What to add to `env`. With `placeholder_env`, the usual keys and those get a placeholder if unset."""
        network = {name: value for name in NETWORK_VARIABLES if (value := env.get(name, os.environ.get(name)))}
        server = self._server(network)
        defaults = server.base_url_variables
        # Python and Node need no base URL. One that appears from nowhere changes what some frameworks send, and
        # would win over the one in a `.env` file.
        hidden = [name for name in defaults if name not in network]
        if placeholder_env is not None:
            defaults = defaults | placeholder_keys(env, placeholder_env)
        forced = server.proxy_variables
        settings = server.preload_settings | {"forced": forced, "defaults": defaults, "hidden": hidden}
        return forced | defaults | preload_variables(env, settings | {"parent": os.getpid()})

    def _server(self, network: dict[str, str]) -> "Server":
        with self._lock:
            if self._is_closed:
                raise CassetteError("This cassette's block has ended, so it can cover no more child processes.")
            if (key := tuple(network.items())) not in self._servers:
                require_trustme()
                from llmcassette.children.server import Server

                self._servers[key] = Server(self._find_scope, network)
            return self._servers[key]

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        while self._servers:
            self._servers.popitem()[1].close()


def is_covered_from_here(env: Mapping[str, str]) -> bool:
    """Whether `env` has variables from this process already, such as those of `child_env()`."""
    return f'"parent": {os.getpid()},' in env.get(PRELOAD_SETTINGS, "")
