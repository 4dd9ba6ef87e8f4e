"""Refuses, during replay, the connections and name look-ups of clients that no transport intercepts.

It patches `socket` and is no audit hook: Python looks a name up before it announces `connect`, and a hook would slow
every audited call of the process.
"""

import errno
import ipaddress
import re
import socket
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from llmcassette.base.errors import CassetteMiss
from llmcassette.base.text import printable
from llmcassette.base.urls import host_and_port, host_matches, is_this_machine
from llmcassette.interception import dispatch
from llmcassette.interception.backstop import unpatched
from llmcassette.interception.backstop.proxy_requests import proxied_address
from llmcassette.interception.backstop.raw_model_calls import awaits_body, model_call_in
from llmcassette.interception.patching import is_ours, wrap
from llmcassette.recorder.scope import Scope

_INTERNET = (socket.AF_INET, socket.AF_INET6)
_PORT = re.compile(r"^(\[.*\]|[^:]*):[^:]*$")
_MOST_ADDRESSES = 4096
_WHAT_IS_RECORDED = (
    "Only HTTP calls made with httpx, httpx2, requests, urllib3, aiohttp, urllib.request or http.client can be "
    "recorded, and only WebSockets opened with websockets or aiohttp."
)

_names: dict[str, set[str]] = {}  # by the address that they led to, since `passthrough` lists names
_allowed_look_ups: list[tuple[Any, Any]] = []  # judged in their task, and now under way in a thread
_held_heads: "WeakKeyDictionary[Any, Callable[[Any], Any]]" = WeakKeyDictionary()  # by socket: what sends each


def patch(module: Any) -> None:
    if is_ours(module.socket.connect) and is_ours(module.getaddrinfo):
        return
    for name in ("connect", "connect_ex", "sendto"):
        wrap(module.socket, name, _guard_connection)
    for name in ("send", "sendall"):
        wrap(module.socket, name, _guard_data)
    if hasattr(module.socket, "sendmsg"):  # not on Windows
        wrap(module.socket, "sendmsg", _guard_buffers)
    wrap(module, "getaddrinfo", _guard_getaddrinfo)
    wrap(module, "gethostbyname", partial(_guard_look_up, addresses=lambda found: [found]))
    wrap(module, "gethostbyname_ex", partial(_guard_look_up, addresses=lambda found: found[2]))
    wrap(module, "gethostbyaddr", _guard_reverse_look_up)


def patch_ssl(ssl: Any) -> None:
    wrap(ssl.SSLSocket, "send", _guard_data)
    wrap(ssl.SSLObject, "write", _guard_data)


def patch_asyncio(base_events: Any) -> None:
    wrap(base_events.BaseEventLoop, "getaddrinfo", _guard_async_look_up)


def _guard_connection(original: Any) -> Any:
    def connect(sock: Any, *args: Any) -> Any:
        address = args[-1] if args else None
        if isinstance(address, tuple) and len(address) > 1 and sock.family in _INTERNET:
            _check("connect to", _text(address[0]), address[1])
        return original(sock, *args)

    return connect


def _guard_data(original: Any) -> Any:
    def send(sock: Any, data: Any, *args: Any, **kwargs: Any) -> Any:
        if address := proxied_address(data):
            _check("go through a proxy to", *address)
        if dispatch.outside_blocks or unpatched.explanations:
            _check_for_model_call(sock, [data])
            # A server acts on the head alone, so that waits until the body has shown whether this is a model call.
            if awaits_body(sock) and bytes(data).startswith(b"POST ") and unpatched.explanation_for_caller():
                head = bytes(data)
                _held_heads[sock] = lambda sock: original(sock, head)
                return len(head)
            _send_held_head(sock)
        return original(sock, data, *args, **kwargs)

    return send


def _guard_buffers(original: Any) -> Any:
    def sendmsg(sock: Any, buffers: Any, *args: Any) -> Any:
        if dispatch.outside_blocks or unpatched.explanations:
            _check_for_model_call(sock, buffers := list(buffers))
            _send_held_head(sock)
        return original(sock, buffers, *args)

    return sendmsg


def _send_held_head(sock: Any) -> None:
    if send := _held_heads.pop(sock, None):
        send(sock)


def _check_for_model_call(sock: Any, buffers: list[Any]) -> None:
    """Even a model on loopback must not answer a library that could not be patched, nor under `--llm-offline`."""
    try:
        if (call := model_call_in(sock, b"".join(buffers))) is None:
            return
        host, port = host_and_port(call.url)
    except (TypeError, ValueError):  # the socket or the server will say what is wrong with it
        return
    is_decided = dispatch.is_sending.get() or dispatch.is_let_through.get()
    library = "" if is_decided else unpatched.explanation_for_caller()
    scope = dispatch.current_scope() if library else dispatch.outside_blocks and dispatch.offline_scope()
    if scope is None or _is_listed([host], port, scope.options.passthrough):
        return
    attempt = f"call a model at {printable(host)}:{port}"
    if library:
        scope.refuse(CassetteMiss(f"A client tried to {attempt}, and was refused.\n{library}"))
    else:
        cause = f"A client that llmcassette cannot record tried to {attempt}, which --llm-offline forbids."
        scope.refuse(CassetteMiss(f"{cause} It was refused.\n{_WHAT_IS_RECORDED}"))
    raise _refusal(attempt)


def _guard_getaddrinfo(original: Any) -> Any:
    def getaddrinfo(host: Any, port: Any, *args: Any, **kwargs: Any) -> Any:
        if (host, port) not in _allowed_look_ups:
            _check_look_up(host)
        found = original(host, port, *args, **kwargs)
        _note_addresses(host, (entry[4][0] for entry in found))
        return found

    return getaddrinfo


def _guard_look_up(original: Any, addresses: Any) -> Any:
    def look_up(host: Any) -> Any:
        _check_look_up(host)
        found = original(host)
        _note_addresses(host, addresses(found))
        return found

    return look_up


def _guard_reverse_look_up(original: Any) -> Any:
    def gethostbyaddr(host: Any) -> Any:
        if _text(host) != _text(socket.gethostname()):
            _check("look up", _text(host), None)
        return original(host)

    return gethostbyaddr


def _guard_async_look_up(original: Any) -> Any:
    """asyncio looks names up in a thread, which cannot tell whose task it works for."""

    async def getaddrinfo(loop: Any, host: Any, port: Any, **kwargs: Any) -> Any:
        _check_look_up(host)
        _allowed_look_ups.append((host, port))
        try:
            return await original(loop, host, port, **kwargs)
        finally:
            _allowed_look_ups.remove((host, port))

    return getaddrinfo


def _text(host: Any) -> str:
    return (host.decode("latin-1") if isinstance(host, bytes | bytearray) else str(host or "")).lower().rstrip(".")


def _note_addresses(host: Any, addresses: Iterable[str]) -> None:
    if len(_names) > _MOST_ADDRESSES:
        _names.clear()
    for address in addresses:
        _names.setdefault(address, set()).add(_text(host))


def _check_look_up(host: Any) -> None:
    name = _text(host)
    with suppress(ValueError):
        ipaddress.ip_address(name)
        return  # nothing is asked of anyone
    if name != _text(socket.gethostname()):  # logging and tracing libraries ask who they are
        _check("look up", name, None)


def _check(action: str, host: str, port: int | None) -> None:
    if scope := dispatch.offline_scope():
        check(scope, action, host, port)


def check(scope: Scope, action: str, host: str, port: int | None) -> None:
    """Raises an OSError, and fails the block, unless `scope` lets an unknown client reach `host` during replay."""
    if is_this_machine(host):
        return
    options = scope.options
    names = [*sorted(_names.get(host, set()) - {host}), host]
    is_muted = _is_listed(names, port, options.mute)
    if not is_muted and _is_listed(names, port, options.passthrough):
        return
    place = printable(host if port is None else f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
    if names[0] != host:
        place += f" ({printable(names[0])})"
    if not is_muted:
        scope.refuse(_problem(f"{action} {place}", printable(names[0]), scope is dispatch.outside_blocks))
    raise _refusal(f"{action} {place}")


def _refusal(attempt: str) -> OSError:
    """An OSError, so that the client closes its socket as it would for any failed connection."""
    return PermissionError(errno.EACCES, f"llmcassette keeps this test offline, and refused to {attempt}")


def _is_listed(names: list[str], port: int | None, globs: tuple[str, ...]) -> bool:
    if port is None:
        globs = tuple(_PORT.sub(r"\1", glob) for glob in globs)
    return any(host_matches(name, port, globs) for name in names)


def _problem(attempt: str, host: str, has_no_cassette: bool) -> CassetteMiss:
    cause = (
        f"Code with no cassette tried to {attempt}, which --llm-offline forbids."
        if has_no_cassette
        else f"During replay, a client that llmcassette cannot record tried to {attempt}."
    )
    where = "[tool.llmcassette]" if has_no_cassette else "llm_cassette(...) or [tool.llmcassette]"
    return CassetteMiss(
        f"{cause} It was refused.\n"
        f'If the test needs this host live, such as a database, add passthrough=["{host}"] to {where}; '
        f'if it is telemetry, add mute=["{host}"].\n{unpatched.explanation_for_caller() or _WHAT_IS_RECORDED}'
    )
