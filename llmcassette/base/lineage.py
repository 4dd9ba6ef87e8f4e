"""Who set the calling code to work: the block that started its thread, task or job, and whether it serves requests."""

import asyncio
import queue
import socket
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from enum import Enum, auto
from functools import cache, partial, wraps
from types import FrameType
from typing import Any, NamedTuple


class Role(Enum):
    TEST = auto()  # a block's own code, and what that started
    SERVER = auto()  # it handles a request that came over the network, or was started by code that does
    CHILD = auto()  # it acts for a child process
    OTHER = auto()  # a thread from before the block


class Origin(NamedTuple):
    block: Any = None
    role: Role = Role.OTHER
    served_ports: Collection[int] = ()  # a server's, where they are known
    child_port: int = 0  # a child's end of its connection to this process
    function: Any = None  # the run of the `@recorded` function that the code works for


origin: ContextVar[Origin] = ContextVar("llmcassette_origin", default=Origin())  # noqa: B039 - it is immutable

# A server runs a handler in a worker thread with a copy of its own context, which hides that thread's origin.
_thread = threading.local()

_QUEUES = (queue.Queue, queue.SimpleQueue, asyncio.Queue)
_SERVERS = (
    *("socketserver", "wsgiref", "werkzeug.serving", "waitress", "gevent.pywsgi", "cheroot"),
    *("uvicorn", "hypercorn", "daphne", "granian", "aiohttp.web", "tornado.web", "sanic"),
)
_INTERNET = (socket.AF_INET, socket.AF_INET6)
_REQUEST_NAMES = {"scope", "environ", "request"}  # as ASGI, WSGI and socketserver call what they hand a handler


def role() -> Role:
    if (found := origin.get().role) is Role.CHILD:
        return found
    if getattr(_thread, "role", None) is Role.SERVER:
        return Role.SERVER
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if _is_a_servers(frame.f_globals.get("__name__")):
            return Role.SERVER
        frame = frame.f_back
    return found


def served_ports() -> set[int]:
    """For code in the role of a server: the ports that its requests come to, as far as that shows."""
    ports = set(origin.get().served_ports)
    for frame in _frames_at_work():
        for name in _REQUEST_NAMES.intersection(frame.f_code.co_varnames):
            with suppress(OSError, LookupError, TypeError, ValueError):  # it is something else by that name
                ports.add(_port_in(frame.f_locals[name]))
    return ports


def _frames_at_work() -> Iterator[FrameType]:
    """The caller's. anyio's threads work for any event loop, so for those also the frames that wait in that loop."""
    frame: FrameType | None = sys._getframe()
    while frame:
        yield frame
        if frame.f_globals.get("__name__") == "anyio._backends._asyncio" and "future" in frame.f_locals:
            for task in asyncio.all_tasks(frame.f_locals["future"].get_loop()):
                waiting: Any = task.get_coro()
                while inner := getattr(waiting, "cr_frame", None):
                    yield inner
                    waiting = waiting.cr_await
        frame = frame.f_back


def _port_in(request: Any) -> int:
    if type(request) is dict:
        return int(request.get("SERVER_PORT") or request["server"][1])
    if issubclass(type(request), socket.socket):
        return int(request.getsockname()[1])
    raise TypeError


def takes_jobs() -> bool:
    """Whether the calling code is a worker that reads a queue, so that its job may come from anyone."""
    frame: FrameType | None = sys._getframe(1)
    # A pool's job and a task each have an origin of their own, so what runs them does not count.
    while frame and frame.f_code is not _run_job.__code__ and frame.f_globals is not vars(asyncio.events):
        names = frame.f_code.co_names
        if "get" in names or "get_nowait" in names:
            values = [*frame.f_locals.values(), *map(frame.f_globals.get, names)]
            this = frame.f_locals.get(frame.f_code.co_varnames[0]) if frame.f_code.co_argcount else None
            values += map(getattr(this, "__dict__", {}).get, names)
            # urllib3 keeps its connections in a LifoQueue.
            if any(issubclass(kind, _QUEUES) and kind is not queue.LifoQueue for kind in map(type, values)):
                return True
        frame = frame.f_back
    return False


@cache
def _is_a_servers(module: str | None) -> bool:
    return bool(module and module.startswith(_SERVERS))


@cache
def follow() -> None:
    """From now on, a thread and a pool's job inherit the origin of the code that starts them, as a task does."""
    start = threading.Thread.start
    submit: Callable[..., Any] = ThreadPoolExecutor.submit
    create_server = asyncio.BaseEventLoop.create_server

    @wraps(start)
    def start_thread(thread: threading.Thread) -> None:
        if (inherited := _inherited()) != Origin() and not thread.ident:
            vars(thread)["run"] = partial(_run_thread, thread, inherited, thread.run)
        start(thread)

    @wraps(submit)
    def submit_job(pool: ThreadPoolExecutor, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        # A subclass may run its jobs in another interpreter, where an origin means nothing.
        is_elsewhere = type(pool).__name__ == "InterpreterPoolExecutor"
        return submit(pool, job if is_elsewhere else partial(_run_job, _inherited(), job), *args, **kwargs)

    @wraps(create_server)
    async def create_marked_server(*args: Any, **kwargs: Any) -> Any:
        # Its handlers, and the tasks that they start, run in copies of the context that it listens in.
        ports: set[int] = set()
        token = origin.set(origin.get()._replace(role=Role.SERVER, served_ports=ports))
        try:
            server = await create_server(*args, **kwargs)
        finally:
            origin.reset(token)
        ports.update(one.getsockname()[1] for one in server.sockets if one.family in _INTERNET)
        return server

    for owner, name, patched in (
        (threading.Thread, "start", start_thread),
        (ThreadPoolExecutor, "submit", submit_job),
        (asyncio.BaseEventLoop, "create_server", create_marked_server),
    ):
        setattr(owner, name, patched)


def _inherited() -> Origin:
    own, own_role = origin.get(), role()
    return Origin(own.block, own_role, served_ports() if own_role is Role.SERVER else (), function=own.function)


def _run_thread(thread: threading.Thread, inherited: Origin, run: Callable[[], None]) -> None:
    __tracebackhide__ = True
    del vars(thread)["run"]
    _adopt(inherited)
    run()


def _run_job(inherited: Origin, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    _adopt(inherited)
    try:
        return job(*args, **kwargs)
    finally:
        _adopt(Origin())


def _adopt(inherited: Origin) -> None:
    origin.set(inherited)
    _thread.role = inherited.role
