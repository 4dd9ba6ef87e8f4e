"""The one server of a process, which listens for its children in a thread of its own."""

import asyncio
import atexit
import contextvars
import os
import socket
import tempfile
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from shutil import rmtree

from llmcassette.base import lineage
from llmcassette.base.clock import stopwatch
from llmcassette.base.errors import CassetteError
from llmcassette.base.urls import is_loopback, is_this_machine
from llmcassette.children import THREAD_NAME, certificates
from llmcassette.children.translator import Translator, host_pattern, path_pattern
from llmcassette.children.tunnels import attend
from llmcassette.children.upstream import Upstream
from llmcassette.children.variables import BaseUrls, proxy_variables
from llmcassette.interception import dispatch
from llmcassette.recorder.scope import Scope
from llmcassette.recorder.session import current_session
from llmcassette.redaction.scrubber import safe_to_show

_BACKLOG = 1024
_MOST_SPARE_PORTS = 64
_LONGEST_PAUSE = 5.0
_TAKES_ALL = "takes-all"  # while this file exists, the preloads send every request to the server

_running: set["Server"] = set()


class _Loop(asyncio.SelectorEventLoop):
    def time(self) -> float:
        return stopwatch()  # the test may have frozen the clock


class Port:
    """A proxy and a base URL in one. The port that a child uses tells whose child it is."""

    def __init__(self, listener: socket.socket, authority: Path) -> None:
        self.listener = listener
        self.network: Mapping[str, str] = {}
        self._authority = authority
        host, self.number = listener.getsockname()[:2]
        self.is_public = not is_loopback(host)
        name = "127.0.0.1" if self.is_public and is_this_machine(host) else f"[{host}]" if ":" in host else host
        self.address = f"{name}:{self.number}"

    def assign(self, find_scope: Callable[[], Scope], network: Mapping[str, str], upstream: str = "") -> None:
        """`network` has the base URLs, proxies and roots that apply upstream."""
        self.find_scope, self.network = find_scope, network
        self.base_urls = BaseUrls(network, upstream)
        self.translator = Translator(
            lambda: self.find_scope(), self.base_urls, Upstream(network), self.number, self.is_public
        )
        self.variables = (
            self.base_urls.variables(self.address)
            | proxy_variables(self.address)
            | certificates.write_bundles(self._authority, network)
        )

    def preload_settings(self, mute: tuple[str, ...]) -> dict[str, object]:
        return {
            "parent": os.getpid(),
            "port": self.number,
            "authority": str(self._authority),
            "takes_all": str(self._authority.with_name(_TAKES_ALL)),
            "hosts": host_pattern(self.base_urls, mute),
            "paths": path_pattern(),
        }


class Server:
    def __init__(self) -> None:
        self._sockets: set[socket.socket] = set()
        self._spare_ports: list[Port] = []  # the one that was used longest ago is first
        self._jobs: set[asyncio.Task[None]] = set()
        self._folder = Path(tempfile.mkdtemp(prefix="llmcassette-"))
        self._authority = certificates.write_authority(self._folder)
        self.takes_all = self._folder / _TAKES_ALL
        self._loop = _Loop()
        self._loop.set_default_executor(ThreadPoolExecutor(thread_name_prefix=THREAD_NAME))
        # The server belongs to no block, and the route has decided on whatever leaves it.
        self._context = contextvars.Context()
        self._context.run(dispatch.is_sending.set, True)
        self._stop = asyncio.Event()
        self._may_go_on = threading.Event()
        self._thread = threading.Thread(target=self._run, name=THREAD_NAME, daemon=True)
        self._context.copy().run(self._thread.start)
        _running.add(self)

    def listen(self, host: str = "127.0.0.1", number: int = 0) -> Port:
        """Nobody is answered until the port has been assigned and opened."""
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, number), family=family, backlog=_BACKLOG)
        listener.setblocking(False)
        self._sockets.add(listener)
        current_session().child_ports.add(listener.getsockname()[1])
        return Port(listener, self._authority)

    def open(self, port: Port) -> None:
        loop = self._loop
        loop.call_soon_threadsafe(loop.add_reader, port.listener, self._accept, port, context=self._context)

    def lend_port(self, find_scope: Callable[[], Scope], network: Mapping[str, str]) -> Port:
        """Ports are never closed, since a child may still use one. So they are used again."""
        fitting = [port for port in self._spare_ports if port.network == network]
        if fitting or len(self._spare_ports) >= _MOST_SPARE_PORTS:
            self._spare_ports.remove(port := (fitting or self._spare_ports)[0])
        else:
            port = self.listen()
        port.assign(find_scope, network)
        self.open(port)
        return port

    def take_back(self, port: Port, find_scope: Callable[[], Scope]) -> None:
        self.pause()  # so that no request is halfway into a cassette that is being saved
        port.find_scope = find_scope
        self.resume()
        self._spare_ports.append(port)

    def pause(self) -> None:
        """Returns once the server's thread is between two steps, and holds no lock."""
        has_paused, may_go_on = threading.Event(), threading.Event()
        self._may_go_on.set()  # another thread may have paused it
        self._may_go_on = may_go_on

        def wait() -> None:
            has_paused.set()
            may_go_on.wait(_LONGEST_PAUSE)

        if self in _running and threading.current_thread() is not self._thread:
            self._loop.call_soon_threadsafe(wait)
            has_paused.wait(_LONGEST_PAUSE)

    def resume(self) -> None:
        self._may_go_on.set()

    def close(self) -> None:
        if self in _running:
            _running.remove(self)
            self._loop.call_soon_threadsafe(self._stop.set)
            self._thread.join()
            self._loop.close()
            self._close_sockets()
            rmtree(self._folder, ignore_errors=True)

    def _run(self) -> None:
        self._loop.run_until_complete(self._serve())

    async def _serve(self) -> None:
        await self._stop.wait()
        while self._jobs:
            for job in self._jobs:
                job.cancel()
            await asyncio.gather(*self._jobs, return_exceptions=True)
            await asyncio.sleep(0)  # a job is forgotten in the loop's next turn
        await self._loop.shutdown_asyncgens()

    def _close_sockets(self) -> None:
        while self._sockets:
            self._sockets.pop().close()

    def _accept(self, port: Port) -> None:
        with suppress(OSError):
            sock = port.listener.accept()[0]
            self._sockets.add(sock)
            job = self._loop.create_task(self._attend(sock, port.translator))
            self._jobs.add(job)
            job.add_done_callback(self._jobs.discard)

    async def _attend(self, sock: socket.socket, translator: Translator) -> None:
        try:
            lineage.origin.set(lineage.Origin(role=lineage.Role.CHILD, child_port=sock.getpeername()[1]))
            sock.setblocking(False)
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            await attend(sock, translator)
        except OSError:
            pass  # the child has gone, or the server that it asked for is not there
        except Exception as error:
            scope = translator.find_scope()
            cause = safe_to_show(f"{type(error).__name__}: {error}", scope.options)
            scope.refuse(CassetteError(f"A child's request could not be answered: {cause}"))
        finally:
            await asyncio.sleep(0)  # a transport lets go of its socket in the loop's next turn
            self._sockets.discard(sock)
            sock.close()


@atexit.register
def _close_all() -> None:
    for server in list(_running):
        server.close()


def _pause_all() -> None:
    for server in list(_running):
        server.pause()


def _resume_all() -> None:
    for server in list(_running):
        server.resume()


def _leave_to_parent() -> None:
    """A fork has copies of the sockets, which would keep them open, and no thread to serve them."""
    while _running:
        _inherited.append(server := _running.pop())
        server._close_sockets()


_inherited: list[Server] = []  # if they were collected, their loops would complain of unfinished work
if hasattr(os, "register_at_fork"):
    # A lock that the server's thread held at that moment, such as that of an import, would stay held in the fork.
    os.register_at_fork(before=_pause_all, after_in_parent=_resume_all, after_in_child=_leave_to_parent)
