"""pytest-recording's `block_network`. It judges each connection, and refuses it with the error that tests expect."""

import ipaddress
import os
import re
import socket
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partialmethod
from typing import Any
from unittest.mock import patch

from llmcassette.base.errors import CassetteConfigError
from llmcassette.base.urls import host_matches, hosts_in, is_loopback
from llmcassette.interception import dispatch
from llmcassette.recorder import open_blocks

_is_making_pair = ContextVar("llmcassette_is_making_pair", default=False)


class BlockedNetwork:
    def __init__(self, allowed_hosts: Sequence[str], passthrough: Sequence[str], *, allows_private: bool) -> None:
        """`allowed_hosts` are regular expressions for the beginning of an address, or of a name that led to it."""
        try:
            self._patterns = list(map(re.compile, allowed_hosts))
        except re.error as error:
            raise CassetteConfigError(
                f"The allowed host {error.pattern!r} is no regular expression: {error}."
            ) from None
        self._process = os.getpid()
        self._passthrough = passthrough
        self._allows_private = allows_private
        self._names: dict[str, set[str]] = defaultdict(set)  # by address

    @contextmanager
    def in_force(self) -> Iterator[None]:
        look_up, make_pair = socket.getaddrinfo, socket.socketpair

        def connect(sock: socket.socket, original: Any, address: Any) -> Any:
            if sock.family in (socket.AF_INET, socket.AF_INET6) and not self._allows(_text(address[0]), address[1]):
                sock.close()  # its owner expects only an OSError, and would leave it open
                raise RuntimeError(f"Network is disabled for host {address[0]!r}")
            return original(sock, address)

        def getaddrinfo(host: Any, *args: Any, **kwargs: Any) -> Any:
            found = look_up(host, *args, **kwargs)
            for *_, address in found:
                self._names[str(address[0])].add(_text(host))
            return found

        def socketpair(*args: Any, **kwargs: Any) -> Any:  # on Windows, each event loop connects to itself in this
            token = _is_making_pair.set(True)
            try:
                return make_pair(*args, **kwargs)
            finally:
                _is_making_pair.reset(token)

        guards: dict[str, Any] = {
            name: partialmethod(connect, getattr(socket.socket, name)) for name in ("connect", "connect_ex")
        }
        with (
            patch.multiple(socket.socket, **guards),
            patch.multiple(socket, getaddrinfo=getaddrinfo, socketpair=socketpair),
        ):
            yield

    def _allows(self, address: str, port: int) -> bool:
        if _is_making_pair.get() or any(block.mode.sends for block in open_blocks.current_blocks()):
            return True
        # A fork's calls come to this process's server, which also passes on what other children send.
        if dispatch.is_sending.get() or (os.getpid() != self._process and is_loopback(address)):
            return True
        with suppress(ValueError):
            if self._allows_private and ipaddress.ip_address(address).is_private:
                return True
        # An entry with a path counts only for a request that the route has let through.
        passthrough = hosts_in(self._passthrough) if dispatch.is_let_through.get() else self._passthrough
        return any(
            host_matches(name, port, passthrough) or any(pattern.match(name) for pattern in self._patterns)
            for name in (address, *self._names[address])
        )


def _text(host: Any) -> str:
    return host.decode() if isinstance(host, bytes | bytearray) else str(host)
