"""Watches the connections, name look-ups and writes of Python's sockets, and of the event loops that go round them.

It patches `socket` and is no audit hook: Python looks a name up before it announces `connect`, and a hook would slow
every audited call of the process.
"""

import ipaddress
import socket
import sys
from contextlib import suppress
from functools import partial
from typing import Any

from llmcassette.interception import dispatch
from llmcassette.interception.backstop import rules, written_requests
from llmcassette.interception.patching import is_ours, wrap

_INTERNET = (socket.AF_INET, socket.AF_INET6)

_allowed_look_ups: list[tuple[Any, Any]] = []  # judged in their task, and now under way in a thread


def patch(module: Any) -> None:
    if is_ours(module.socket.connect) and is_ours(module.getaddrinfo):
        return
    for name in ("connect", "connect_ex", "sendto"):
        wrap(module.socket, name, _guard_connection)
    for name in ("send", "sendall"):
        wrap(module.socket, name, _guard_data)
    if hasattr(module.socket, "sendmsg"):  # not on Windows
        wrap(module.socket, "sendmsg", _guard_buffers)
    if sys.platform == "win32":
        wrap(module, "socketpair", _allow_pair)
    wrap(module, "getaddrinfo", _guard_getaddrinfo)
    wrap(module, "gethostbyname", partial(_guard_look_up, addresses=lambda found: [found]))
    wrap(module, "gethostbyname_ex", partial(_guard_look_up, addresses=lambda found: found[2]))
    wrap(module, "gethostbyaddr", _guard_reverse_look_up)


def patch_ssl(ssl: Any) -> None:
    wrap(ssl.SSLSocket, "send", _guard_data)
    wrap(ssl.SSLSocket, "write", _guard_data)
    wrap(ssl.SSLObject, "write", _guard_data)


def patch_asyncio(base_events: Any) -> None:
    wrap(base_events.BaseEventLoop, "getaddrinfo", _guard_async_look_up)


def patch_uvloop(uvloop: Any) -> None:
    wrap(uvloop.Loop, "getaddrinfo", _guard_async_look_up)
    wrap(uvloop.Loop, "create_connection", _guard_async_connection)
    wrap(uvloop.loop.UVStream, "write", _guard_data)
    wrap(uvloop.loop.UVStream, "writelines", _guard_buffers)


def patch_proactor(windows_events: Any) -> None:
    """The usual event loop of Windows hands a socket's number to the system, and calls none of its methods."""
    wrap(windows_events.IocpProactor, "connect", _guard_proactor_connection)
    wrap(windows_events.IocpProactor, "sendto", _guard_proactor_connection)
    wrap(windows_events.IocpProactor, "send", _guard_proactor_data)


def _guard_proactor_connection(original: Any) -> Any:
    def connect(proactor: Any, sock: Any, *args: Any, **kwargs: Any) -> Any:
        _judge_connection(sock, kwargs.get("addr") or args[-1])
        return original(proactor, sock, *args, **kwargs)

    return connect


def _guard_proactor_data(original: Any) -> Any:
    def send(proactor: Any, connection: Any, data: Any, *args: Any) -> Any:
        write = partial(original, proactor, connection, data, *args)
        if not isinstance(connection, socket.socket):  # a pipe
            return write()
        try:
            return written_requests.write(connection, [data], write)
        except OSError:
            connection.close()  # or the loop would shut it down in good order, as if the request were whole
            raise

    return send


def _allow_pair(original: Any) -> Any:
    """Windows makes a pair by connecting to itself, as every new event loop does. That is no use of the network."""

    def socketpair(*args: Any, **kwargs: Any) -> Any:
        with dispatch.FlagOn(dispatch.is_sending):
            return original(*args, **kwargs)

    return socketpair


def _judge_connection(sock: Any, address: Any) -> None:
    if isinstance(address, tuple) and len(address) > 1 and sock.family in _INTERNET:
        rules.judge("connect to", _text(address[0]), address[1])


def _guard_connection(original: Any) -> Any:
    def connect(sock: Any, *args: Any) -> Any:
        _judge_connection(sock, args[-1] if args else None)
        return original(sock, *args)

    return connect


def _guard_async_connection(original: Any) -> Any:
    async def create_connection(loop: Any, factory: Any, host: Any = None, port: Any = None, **kwargs: Any) -> Any:
        if host is not None:  # or else it is given a socket, which was judged when it connected
            rules.judge("connect to", _text(host), _number(port))
        return await original(loop, factory, host, port, **kwargs)

    return create_connection


def _guard_data(original: Any) -> Any:
    def send(connection: Any, data: Any, *args: Any, **kwargs: Any) -> Any:
        return written_requests.write(connection, [data], partial(original, connection, data, *args, **kwargs))

    return send


def _guard_buffers(original: Any) -> Any:
    def send(connection: Any, buffers: Any, *args: Any) -> Any:
        buffers = list(buffers)
        return written_requests.write(connection, buffers, partial(original, connection, buffers, *args))

    return send


def _guard_getaddrinfo(original: Any) -> Any:
    def getaddrinfo(host: Any, port: Any, *args: Any, **kwargs: Any) -> Any:
        if (host, port) not in _allowed_look_ups:
            _check_look_up(host)
        found = original(host, port, *args, **kwargs)
        rules.note_addresses(_text(host), (entry[4][0] for entry in found))
        return found

    return getaddrinfo


def _guard_look_up(original: Any, addresses: Any) -> Any:
    def look_up(host: Any) -> Any:
        _check_look_up(host)
        found = original(host)
        rules.note_addresses(_text(host), addresses(found))
        return found

    return look_up


def _guard_reverse_look_up(original: Any) -> Any:
    def gethostbyaddr(host: Any) -> Any:
        if _text(host) != _text(socket.gethostname()):
            rules.judge(rules.LOOK_UP, _text(host), None)
        return original(host)

    return gethostbyaddr


def _guard_async_look_up(original: Any) -> Any:
    """An event loop looks names up in a thread, which cannot tell whose task it works for."""

    async def getaddrinfo(loop: Any, host: Any, port: Any, **kwargs: Any) -> Any:
        _check_look_up(host)
        _allowed_look_ups.append((host, port))
        try:
            found = await original(loop, host, port, **kwargs)
        finally:
            _allowed_look_ups.remove((host, port))
        rules.note_addresses(_text(host), (entry[4][0] for entry in found))
        return found

    return getaddrinfo


def _text(host: Any) -> str:
    return (host.decode("latin-1") if isinstance(host, bytes | bytearray) else str(host or "")).lower().rstrip(".")


def _number(port: Any) -> int | None:
    """None for a service's name."""
    return int(port) if str(port).isdecimal() else None


def _check_look_up(host: Any) -> None:
    name = _text(host)
    with suppress(ValueError):
        ipaddress.ip_address(name)
        return  # nothing is asked of anyone
    if name != _text(socket.gethostname()):  # logging and tracing libraries ask who they are
        rules.judge(rules.LOOK_UP, name, None)
