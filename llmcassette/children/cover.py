"""Covers children: hands out their variables, and holds the ports of the server that those point at."""

import os
import threading
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from llmcassette.base.errors import CassetteError
from llmcassette.base.modes import CHILD_VARIABLE
from llmcassette.children.variables import NETWORK_VARIABLES
from llmcassette.recorder.scope import Scope

if TYPE_CHECKING:
    from llmcassette.children.server import Port, Server

_lock = threading.RLock()
_server: "Server | None" = None
_taking_all: set["Cover"] = set()


class Cover:
    def __init__(self, find_scope: Callable[[], Scope], *, takes_all: bool = False) -> None:
        """With `takes_all`, Python and Node children send all their requests to the server while this is open."""
        self._find_scope = find_scope
        self._is_closed = False
        # Children that were given other base URLs, proxies or roots get a port each. Usually there is one.
        self._ports: dict[tuple[tuple[str, str], ...], Port] = {}
        if takes_all:
            with _lock:
                _taking_all.add(self)
                _tell_preloads()

    def port_for(self, env: Mapping[str, str]) -> "Port":
        network = {name: env[name] for name in NETWORK_VARIABLES if env.get(name)}
        with _lock:
            if self._is_closed:
                raise CassetteError("This cassette's block has ended, so it can cover no more child processes.")
            if (key := tuple(network.items())) not in self._ports:
                self._ports[key] = running_server().lend_port(self._find_scope, network)
            return self._ports[key]

    def close(self, afterwards: Callable[[], Scope]) -> None:
        """Children that are still running keep their port, and `afterwards` finds the scope of their requests."""
        with _lock:
            self._is_closed = True
            while _server and self._ports:
                _server.take_back(self._ports.popitem()[1], afterwards)
            if self in _taking_all:
                _taking_all.remove(self)
                _tell_preloads()


def running_server() -> "Server":
    global _server
    with _lock:
        if _server is None:
            from llmcassette.children.server import Server  # only a process with children pays for this

            _server = Server()
            _tell_preloads()
        return _server


def _tell_preloads() -> None:
    if _server and _taking_all:
        _server.takes_all.touch()
    elif _server:
        _server.takes_all.unlink(missing_ok=True)


def is_covered_from_here(env: Mapping[str, str]) -> bool:
    """Whether `env` has variables from this process already, such as those of `child_env()`."""
    return f'"parent": {os.getpid()},' in env.get(CHILD_VARIABLE, "")


def _start_afresh() -> None:
    """A fork has no thread to serve its copy of the server."""
    global _lock, _server
    _lock, _server = threading.RLock(), None
    _taking_all.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
