"""Reads what a client with no transport writes to its connection, and stops the piece that completes a model call.

The earlier pieces go out, since the test's own server may be waiting for them. No model answers half a request.
"""

import ipaddress
import re
import socket
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

from llmcassette import providers
from llmcassette.base.exchange import WireRequest
from llmcassette.base.urls import host_and_port, is_this_machine
from llmcassette.interception import dispatch
from llmcassette.interception.backstop import rules
from llmcassette.recorder.session import current_session

_LONGEST_FIRST_LINE = 16384
_RESET_ON_CLOSE = struct.pack("HH" if sys.platform == "win32" else "ii", 1, 0)
# The bytes with which a client asks an HTTP or SOCKS5 proxy for another host.
_PROXY_REQUEST = re.compile(
    rb"CONNECT (?P<tunnel>\S+) HTTP/1\."
    rb"|[A-Z]{3,7} (?P<url>https?://\S+) HTTP/1\."
    rb"|\x05\x01\x00(?:\x01(?P<v4>.{4})|\x04(?P<v6>.{16})|\x03.(?P<name>[\w.-]+))(?P<port>..)\Z",
    re.DOTALL,
)


class _Watched:
    """A request that may turn out to be a model call."""

    def __init__(self) -> None:
        from llmcassette.interception.raw_requests import RawRequest  # h11 is slow to import, and few tests need it

        self.raw = RawRequest(lambda headers: f"http://{headers.get('host', 'localhost')}")
        self.unsent = 0  # bytes that were read here, but that the socket did not take: the client offers them again


_watched: "WeakKeyDictionary[Any, _Watched]" = WeakKeyDictionary()  # by connection


def write(connection: Any, buffers: list[Any], send: Callable[[], Any]) -> Any:
    """Calls `send`, which writes `buffers` and may return how many bytes. Raises an OSError if it must not."""
    if dispatch.is_decided() or (watched := _read(connection, buffers)) is None:
        return send()
    sent = send()
    watched.unsent = watched.unsent - sent if isinstance(sent, int) else 0
    return sent


def _read(connection: Any, buffers: list[Any]) -> _Watched | None:
    """The request that `buffers` are a part of, if more of it has to be read."""
    try:
        start = bytes(memoryview(next(filter(len, buffers), b""))[:_LONGEST_FIRST_LINE])
    except TypeError:  # the socket will say what is wrong with it
        return None
    if (address := _proxied_address(start)) and not _is_to_our_server(connection):
        rules.judge("go through a proxy to", *address)
    rules.notice_data(start)
    watched = _watched.get(connection)
    if watched is None:
        if not _may_begin_request(start) or dispatch.current_scope() is None or _is_to_our_server(connection):
            return None
        watched = _watched[connection] = _Watched()
    try:
        fresh = b"".join(buffers)[watched.unsent :]
        watched.unsent += len(fresh)
        watched.raw.feed(fresh)
        wire = watched.raw.wire
        if wire is None or (not wire.is_body_read and providers.has_model_path(wire.url)):
            return watched
        if wire.is_body_read and rules.is_model_call(wire):
            _judge(connection, wire)  # a refused request stays watched, so that a second try is refused too
        else:
            rules.refuse_placeholders(wire, is_model=False)
    except ValueError:  # it only began like HTTP
        pass
    _watched.pop(connection, None)
    return None


def _proxied_address(data: Any) -> tuple[str, int] | None:
    try:
        found = _PROXY_REQUEST.match(data)
        if found is None:
            return None
        if found["port"]:
            host = found["name"].decode() if found["name"] else str(ipaddress.ip_address(found["v4"] or found["v6"]))
            return host.lower(), int.from_bytes(found["port"])
        return host_and_port((found["url"] or b"https://" + found["tunnel"]).decode("latin-1"))
    except (TypeError, ValueError):  # the socket or the proxy will say what is wrong with it
        return None


def _may_begin_request(start: bytes) -> bool:
    """A model call is a POST, or the GET that opens a WebSocket."""
    return bool(start) and (b"POST ".startswith(start[:5]) or b"GET ".startswith(start[:4]))


def _is_to_our_server(connection: Any) -> bool:
    with suppress(OSError, AttributeError, TypeError, ValueError):  # it is no connected socket of the internet
        host, port = connection.getpeername()[:2]
        return port in current_session().child_ports and is_this_machine(host)
    return False


def _judge(connection: Any, wire: WireRequest) -> None:
    host, port = host_and_port(wire.url)
    is_socket = isinstance(connection, socket.socket) and connection.family in (socket.AF_INET, socket.AF_INET6)
    if is_socket and wire.url.split("/")[2] == host:  # the client left the port out, or speaks TLS
        port = connection.getpeername()[1]
    try:
        rules.judge(rules.CALL_A_MODEL, host, port, path=urlsplit(wire.url).path)
        rules.refuse_placeholders(wire, is_model=True)
    except OSError:
        if is_socket:  # after an orderly close, a simple server takes what it has for the whole body
            with suppress(OSError):
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
        raise
