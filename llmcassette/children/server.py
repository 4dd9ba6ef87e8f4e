"""Listens for children in a thread of its own, and opens the tunnels and the TLS in which their requests come."""

import asyncio
import atexit
import os
import re
import socket
import ssl
import tempfile
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from shutil import rmtree
from typing import Any

import h11

from llmcassette.base.clock import stopwatch
from llmcassette.base.errors import CassetteError
from llmcassette.base.text import printable
from llmcassette.base.urls import host_and_port, is_loopback, is_this_machine
from llmcassette.children import certificates
from llmcassette.children.base_urls import BaseUrls, http_url
from llmcassette.children.peer import READ_SIZE, connected
from llmcassette.children.translator import Translator, why_no_tunnel
from llmcassette.children.upstream import Upstream
from llmcassette.children.variables import proxy_variables
from llmcassette.interception import dispatch
from llmcassette.interception.raw_requests import RawRequest
from llmcassette.recorder.scope import Scope

_BACKLOG = 1024
_TLS_HANDSHAKE = b"\x16"
_HTTP = re.compile(rb"[A-Z]+(?: |\Z)")
# HTTP/2 in the clear, or a TLS client that lists it as its only protocol, as gRPC does.
_ONLY_HTTP_2 = re.compile(rb"PRI \* |\x16(?!.*http/1\.1).*\x00\x10\x00.\x00.(?:\x08grpc-exp)?\x02h2", re.DOTALL)
_NO_HTTP_2 = (
    "A child process spoke HTTP/2, which llmcassette cannot record, so nothing was sent. Make its client use HTTP/1.1. "
    "The AWS SDK for Node takes `requestHandler: new NodeHttpHandler()`."
)

_running: set["Server"] = set()


class _Loop(asyncio.SelectorEventLoop):
    def time(self) -> float:
        return stopwatch()  # the test may have frozen the clock


class Server:
    def __init__(
        self,
        find_scope: Callable[[], Scope],
        env: Mapping[str, str],
        host: str = "127.0.0.1",
        port: int = 0,
        upstream: str = "",
    ) -> None:
        """`env` has the base URLs, proxies and roots that apply upstream."""
        base_urls = BaseUrls(env, upstream)
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        # One port is the proxy and the base URL. The preloads connect to the other in place of the real server.
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
        stand_in = socket.create_server(("127.0.0.1", 0), backlog=_BACKLOG)
        ports = listener.getsockname()[1], stand_in.getsockname()[1]
        self.is_public = not is_loopback(host)
        self._translator = Translator(find_scope, base_urls, Upstream(env), ports, self.is_public)
        self._sockets = {listener, stand_in}
        self._folder = Path(tempfile.mkdtemp(prefix="llmcassette-"))
        self._loop = _Loop()
        self._stop = asyncio.Event()
        self._thread = threading.Thread(target=self._run, args=(listener, stand_in), name="llmcassette", daemon=True)
        self._thread.start()
        _running.add(self)
        authority, bundles = certificates.write_bundles(self._folder, env)
        name = "127.0.0.1" if self.is_public and is_this_machine(host) else f"[{host}]" if ":" in host else host
        self.address = f"{name}:{ports[0]}"
        self.base_url_variables = base_urls.variables(self.address)
        self.proxy_variables = proxy_variables(self.address) | bundles
        self.preload_settings: dict[str, object] = {"port": ports[1], "authority": str(authority)}

    def close(self) -> None:
        if self in _running:
            _running.remove(self)
            self._loop.call_soon_threadsafe(self._stop.set)
            self._thread.join()
            self._loop.close()
            rmtree(self._folder, ignore_errors=True)

    def _run(self, listener: socket.socket, stand_in: socket.socket) -> None:
        dispatch.is_sending.set(True)  # the route has decided on whatever leaves this thread
        self._loop.run_until_complete(self._serve(listener, stand_in))

    async def _serve(self, listener: socket.socket, stand_in: socket.socket) -> None:
        jobs: set[asyncio.Task[None]] = set()

        def accept(source: socket.socket) -> None:
            with suppress(OSError):
                sock = source.accept()[0]
                self._sockets.add(sock)
                jobs.add(job := asyncio.create_task(self._attend(sock, "" if source is stand_in else None)))
                job.add_done_callback(jobs.discard)

        for source in (listener, stand_in):
            source.setblocking(False)
            self._loop.add_reader(source, accept, source)
        await self._stop.wait()
        for source in (listener, stand_in):
            self._loop.remove_reader(source)
        for job in jobs:
            job.cancel()
        await asyncio.gather(*jobs, return_exceptions=True)
        await self._loop.shutdown_asyncgens()
        self._close_sockets()

    def _close_sockets(self) -> None:
        while self._sockets:
            self._sockets.pop().close()

    async def _attend(self, sock: socket.socket, address: str | None) -> None:
        try:
            sock.setblocking(False)
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            if (first := await self._peek(sock)).startswith(b"CONNECT "):
                address = await self._accept_tunnel(sock)
                first = await self._peek(sock)
            if first:
                await self._converse(sock, first, address)
        except OSError:
            pass  # the child has gone
        except Exception as error:
            problem = CassetteError(f"A child's request could not be answered: {type(error).__name__}: {error}")
            self._translator.find_scope().refuse(problem)
        finally:
            await asyncio.sleep(0)  # a transport lets go of its socket in the loop's next turn
            self._sockets.discard(sock)
            sock.close()

    async def _peek(self, sock: socket.socket) -> bytes:
        """What the child says first. It stays in the socket, since it may be the start of TLS."""
        is_readable = asyncio.Event()
        self._loop.add_reader(sock, is_readable.set)
        try:
            await is_readable.wait()
        finally:
            self._loop.remove_reader(sock)
        return sock.recv(READ_SIZE, socket.MSG_PEEK)

    async def _accept_tunnel(self, sock: socket.socket) -> str:
        request = RawRequest(lambda headers: "")
        with suppress(ValueError):
            while not request.wire and (data := await self._loop.sock_recv(sock, READ_SIZE)):
                request.feed(data)
        if not (request.wire and http_url(f"https://{request.wire.url}")):
            await self._loop.sock_sendall(sock, b"HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n")
            raise ConnectionAbortedError
        await self._loop.sock_sendall(sock, b"HTTP/1.1 200 Connection established\r\n\r\n")
        return request.wire.url

    async def _converse(self, sock: socket.socket, first: bytes, address: str | None) -> None:
        accept = partial(self._loop.connect_accepted_socket, sock=sock)
        is_secure, is_http_2 = first.startswith(_TLS_HANDSHAKE), _ONLY_HTTP_2.match(first)
        if address and (is_http_2 or not (is_secure or _HTTP.match(first))):
            return await self._tunnel(accept, f"https://{address}")
        if is_http_2:
            self._translator.find_scope().refuse(CassetteError(_NO_HTTP_2))
            return None
        host = host_and_port(f"https://{address or 'localhost'}")[0]
        accept = partial(accept, ssl=certificates.context_for(host) if is_secure else None)
        try:
            async with connected(h11.SERVER, accept) as child:
                await self._translator.converse(child, "https" if is_secure else "http", address)
                await child.close()
        except ssl.SSLError as error:
            if re.search("ALERT_(UNKNOWN_CA|BAD_CERTIFICATE|CERTIFICATE_UNKNOWN)", str(error)):
                self._translator.find_scope().refuse(_distrust(host))
        return None

    async def _tunnel(self, accept: Callable[..., Any], url: str) -> None:
        upstream = self._translator.upstream
        if not self.is_public and not why_no_tunnel(self._translator.find_scope(), url):
            proxy = None if is_this_machine(host_and_port(url)[0]) else upstream.proxy_for(url)
            async with connected(h11.SERVER, accept) as child, upstream.connect(url, proxy, is_raw=True) as server:
                await child.splice(server)


def _distrust(host: str) -> CassetteError:
    return CassetteError(
        f"A child process does not trust llmcassette's certificate for {printable(host)}, so nothing was sent. "
        "Make it read its roots from the file in $SSL_CERT_FILE, or use a provider's base-URL variable."
    )


@atexit.register
def _close_all() -> None:
    for server in list(_running):
        server.close()


def _leave_to_parent() -> None:
    """A fork has copies of the sockets, which would keep them open, and no thread to serve them."""
    while _running:
        _inherited.append(server := _running.pop())
        server._close_sockets()


_inherited: list[Server] = []  # if they were collected, their loops would complain of unfinished work
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_parent)
