"""Watches `curl_cffi` and `pycurl`. libcurl opens its own sockets, so each transfer is judged when it is started."""

import threading
import time
from contextlib import closing
from contextvars import Context, copy_context
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from llmcassette.base.exchange import WireRequest
from llmcassette.base.headers import merged
from llmcassette.interception.backstop import rules
from llmcassette.interception.patching import wrap

# libcurl's numbers for its options, which both libraries use.
_URL, _HTTPHEADER, _UNIX_SOCKET_PATH, _EFFECTIVE_URL = 10002, 10023, 10231, 0x100001
_WHOLE_BODY = (10015, 10165)  # POSTFIELDS, COPYPOSTFIELDS
_STREAMED_BODY = (10009, 20012, 10024, 10269)  # READDATA, READFUNCTION, HTTPPOST, MIMEPOST
_HTTPGET, _MAXREDIRS = 80, 68
# libcurl makes headers of these: USERPWD, PASSWORD, XOAUTH2_BEARER, USERAGENT, REFERER.
_HEADER_OF = dict.fromkeys((10005, 10174, 10220), "authorization") | {10018: "user-agent", 10016: "referer"}

# A refused transfer is given this URL. It then fails as any other does, also in a multi handle, and sends nothing.
_NOWHERE = b"refused-by-llmcassette://offline"


@dataclass
class _Transfer:
    """What a handle has been told. libcurl gives none of it back but the URL."""

    url: bytes = b""
    body: bytes | None = b""  # None if it is not known
    headers: list[bytes] = field(default_factory=list)
    header_options: dict[int, bytes] = field(default_factory=dict)
    is_on_unix_socket: bool = False
    is_refused: bool = False
    most_redirects: int = 30  # libcurl's default
    is_held_to_its_path: bool = False
    # Before 0.17, curl_cffi streams from a thread of its own, which cannot tell whom it works for.
    set_up_by: tuple[int, Context] | None = None


_transfers: "WeakKeyDictionary[Any, _Transfer]" = WeakKeyDictionary()  # by handle


def patch_curl_cffi(module: Any) -> None:
    # Each of its ways to start a transfer (sync, async, streamed, WebSocket) first makes sure of the certificates.
    _patch_handle(module.Curl, "curl_cffi", setters=["setopt"], starters=["_ensure_cacert"])


def patch_pycurl(module: Any) -> None:
    with closing(module.Curl()) as handle:
        kind = handle.__class__  # pytest-recording puts a proxy in place of `Curl`, and this is the class behind it
    _patch_handle(kind, "pycurl", ["setopt", "setopt_string"], ["perform", "perform_rb", "perform_rs"])
    wrap(module.CurlMulti, "add_handle", _guard_adding)


def _patch_handle(kind: type, library: str, setters: list[str], starters: list[str]) -> None:
    for name in setters:
        wrap(kind, name, _note_option)
    for name in starters:
        wrap(kind, name, partial(_guard_start, library))
    wrap(kind, "reset", _note_reset)
    wrap(kind, "duphandle", _note_copy)


def _note_option(original: Any) -> Any:
    def setopt(handle: Any, option: int, value: Any, *args: Any, **kwargs: Any) -> Any:
        transfer = _transfer_of(handle)
        result = original(handle, option, value, *args, **kwargs)
        if option == _URL and value is not _NOWHERE:
            transfer.url, transfer.is_refused = _bytes(value), False
            transfer.set_up_by = threading.get_ident(), copy_context()
        elif option in _WHOLE_BODY:
            transfer.body = _bytes(value)
        elif option in _STREAMED_BODY and value is not None:
            transfer.body = None
        elif option == _HTTPGET and value:
            transfer.body = b""
        elif option == _MAXREDIRS:
            transfer.most_redirects = value
        elif option == _HTTPHEADER:
            transfer.headers = [_bytes(line) for line in value or ()]
        elif option in _HEADER_OF:
            transfer.header_options = transfer.header_options | {option: _bytes(value)}
        elif option == _UNIX_SOCKET_PATH:
            transfer.is_on_unix_socket = bool(value)
        return result

    return setopt


def _transfer_of(handle: Any) -> _Transfer:
    if handle not in _transfers:
        url = _bytes(handle.getinfo(_EFFECTIVE_URL))  # it has one if it was set up before the first block
        _transfers[handle] = _Transfer(url, body=None if url else b"")
    return _transfers[handle]


def _bytes(value: Any) -> bytes:
    return value.encode() if isinstance(value, str) else bytes(value or b"")


def _note_reset(original: Any) -> Any:
    def reset(handle: Any) -> Any:
        _transfers[handle] = _Transfer()
        return original(handle)

    return reset


def _note_copy(original: Any) -> Any:
    def duphandle(handle: Any) -> Any:
        copy = original(handle)
        _transfers[copy] = replace(_transfer_of(handle))
        return copy

    return duphandle


def _guard_start(library: str, original: Any) -> Any:
    def perform(handle: Any, *args: Any, **kwargs: Any) -> Any:
        _divert_if_refused(library, handle)
        return original(handle, *args, **kwargs)

    return perform


def _guard_adding(original: Any) -> Any:
    def add_handle(multi: Any, curl: Any) -> Any:
        _divert_if_refused("pycurl", curl)
        return original(multi, curl)

    return add_handle


def _divert_if_refused(library: str, handle: Any) -> None:
    transfer = _transfer_of(handle)
    if transfer.is_refused:
        handle.setopt(_URL, transfer.url)
    thread, context = transfer.set_up_by or (threading.get_ident(), copy_context())
    try:
        if thread == threading.get_ident():
            is_held = _judge(library, transfer)
        else:
            is_held = context.copy().run(_judge, library, transfer)
        if is_held or transfer.is_held_to_its_path:  # libcurl would follow a redirect to another path unseen
            wanted = transfer.most_redirects
            handle.setopt(_MAXREDIRS, 0 if is_held else wanted)
            transfer.most_redirects, transfer.is_held_to_its_path = wanted, is_held
    except OSError:
        handle.setopt(_URL, _NOWHERE)
        transfer.is_refused = True
        if thread != threading.get_ident():
            time.sleep(0.1)  # before 0.15, curl_cffi hangs if a stream has ended by the time that its caller looks


def _judge(library: str, transfer: _Transfer) -> bool:
    url = transfer.url.decode(errors="replace")
    if "://" not in url:
        url = f"http://{url}"
    fields = (line.partition(b":") for line in transfer.headers)
    from_options = ((_HEADER_OF[option], value) for option, value in transfer.header_options.items())
    headers = merged([*((name, value.strip()) for name, _, value in fields), *from_options])
    method = "GET" if transfer.body == b"" else "POST"
    wire = WireRequest(method, url, headers, transfer.body or b"", is_body_read=transfer.body is not None)
    return rules.judge_request(wire, library, is_on_unix_socket=transfer.is_on_unix_socket, can_be_held=True)
