"""A child's connection, up to its first request: which tunnels and TLS are opened, and which are passed on unread."""

import asyncio
import re
import socket
import ssl
from contextlib import suppress
from dataclasses import replace
from functools import partial

import h11

from llmcassette.base.errors import CassetteError
from llmcassette.base.text import printable
from llmcassette.base.urls import host_and_port
from llmcassette.children import certificates
from llmcassette.children.peer import READ_SIZE, connected, first_of
from llmcassette.children.translator import Translator
from llmcassette.children.upstream import Passage
from llmcassette.children.variables import http_url
from llmcassette.interception.raw_requests import RawRequest

_TLS_HANDSHAKE = b"\x16"
_HTTP = re.compile(rb"[A-Z]+ (?:/|https?:)|[A-Z]+ ?\Z")
# HTTP/2 in the clear, or a TLS client that lists it as its only protocol, as gRPC does.
_ONLY_HTTP_2 = re.compile(rb"PRI \* |\x16(?!.*http/1\.1).*\x00\x10\x00.\x00.(?:\x08grpc-exp)?\x02h2", re.DOTALL)
_NO_HTTP_2 = (
    "A child process spoke HTTP/2, which llmcassette cannot record, so nothing was sent. Make its client use HTTP/1.1. "
    "The AWS SDK for Node takes `requestHandler: new NodeHttpHandler()`."
)
_CLIENTS_TURN = 0.25  # seconds, after which a silent client may be waiting for its server to speak first


async def attend(sock: socket.socket, translator: Translator) -> None:
    if (first := await _peek(sock)).startswith(b"CONNECT "):
        await _attend_tunnel(sock, translator)
    elif _ONLY_HTTP_2.match(first):
        translator.find_scope().refuse(CassetteError(_NO_HTTP_2))
    elif first:
        await _converse(sock, first, translator, Passage())


async def _peek(sock: socket.socket) -> bytes:
    """What the child says first. It stays in the socket, since it may be the start of TLS."""
    loop, is_readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sock, is_readable.set)
    try:
        await is_readable.wait()
    finally:
        loop.remove_reader(sock)
    return sock.recv(READ_SIZE, socket.MSG_PEEK)


async def _first_bytes(sock: socket.socket, within: float) -> bytes | None:
    with suppress(TimeoutError):
        return await asyncio.wait_for(_peek(sock), within)
    with suppress(BlockingIOError):
        return sock.recv(READ_SIZE, socket.MSG_PEEK)
    return None


async def _attend_tunnel(sock: socket.socket, translator: Translator) -> None:
    url, told = await _accept_tunnel(sock, translator)
    passage = replace(told or Passage(), origin=url, is_tunnelled=True)
    # A preload that names the tunnel's own end as the origin has a model call to send through it.
    is_opened = translator.opens(url) or bool(told and host_and_port(told.origin) == host_and_port(url))

    def is_readable(first: bytes) -> bool:
        is_known = is_opened if first.startswith(_TLS_HANDSHAKE) else _HTTP.match(first)
        return bool(is_known) and not _ONLY_HTTP_2.match(first)

    may_wait = is_opened or translator.is_public
    first = await (_peek(sock) if may_wait else _first_bytes(sock, _CLIENTS_TURN))
    if first is None or (first and not is_readable(first)):
        if translator.is_public or translator.why_no_tunnel(url):
            return
        upstream = translator.upstream
        async with upstream.connect(url, upstream.with_proxy(passage, url, is_recorded=False), is_raw=True) as server:
            await first_of(_peek(sock), server.speaks())
            if not (first := await _first_bytes(sock, 0)) or not is_readable(first):
                accept = partial(asyncio.get_running_loop().connect_accepted_socket, sock=sock)
                async with connected(h11.SERVER, accept) as child:
                    await child.splice(server)
                return
    if first:
        origin = url if first.startswith(_TLS_HANDSHAKE) else url.replace("https", "http", 1)
        await _converse(sock, first, translator, replace(passage, origin=origin))


async def _accept_tunnel(sock: socket.socket, translator: Translator) -> tuple[str, Passage | None]:
    """The tunnel's end as a URL, and what a preload says of it."""
    loop, request = asyncio.get_running_loop(), RawRequest(lambda headers: "")
    with suppress(ValueError, h11.RemoteProtocolError):
        while not request.wire and (data := await loop.sock_recv(sock, READ_SIZE)):
            request.feed(data)
        if request.wire and http_url(url := f"https://{request.wire.url}"):
            passage = translator.passage_in(request.wire.headers)
            await loop.sock_sendall(sock, b"HTTP/1.1 200 Connection established\r\n\r\n")
            return url, passage
    await loop.sock_sendall(sock, b"HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n")
    raise ConnectionAbortedError


async def _converse(sock: socket.socket, first: bytes, translator: Translator, passage: Passage) -> None:
    is_secure = first.startswith(_TLS_HANDSHAKE)
    host = host_and_port(passage.origin)[0] or "localhost"
    tls = certificates.context_for(host) if is_secure else None
    accept = partial(asyncio.get_running_loop().connect_accepted_socket, sock=sock, ssl=tls)
    try:
        async with connected(h11.SERVER, accept) as child:
            await translator.converse(child, "https" if is_secure else "http", passage)
            await child.close()
    except ssl.SSLError as error:
        if re.search("ALERT_(UNKNOWN_CA|BAD_CERTIFICATE|CERTIFICATE_UNKNOWN)", str(error)):
            translator.find_scope().refuse(_distrust(host))


def _distrust(host: str) -> CassetteError:
    return CassetteError(
        f"A child process does not trust llmcassette's certificate for {printable(host)}, so nothing was sent. "
        "Make it read its roots from the file in $SSL_CERT_FILE, or use a provider's base-URL variable."
    )
