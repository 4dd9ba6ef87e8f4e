"""Who set the calling code to work: the block that started its thread, task or job, and whether it serves requests."""

import asyncio
import queue
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from enum import Enum, auto
from functools import cache, partial, wraps
from types import FrameType
from typing import Any, NamedTuple


class Role(Enum):
    TEST = auto()  # a block's own code, and what that started
    SERVER = auto()  # it handles a request that came over the network, or was started by code that does
    OTHER = auto()  # a thread from before the block, or one that acts for a child process


class Origin(NamedTuple):
    block: Any = None
    role: Role = Role.OTHER


origin: ContextVar[Origin] = ContextVar("llmcassette_origin", default=Origin())  # noqa: B039 - it is immutable

# A server runs a handler in a worker thread with a copy of its own context, which hides that thread's origin.
_thread = threading.local()

_QUEUES = (queue.Queue, queue.SimpleQueue, asyncio.Queue)
_SERVERS = (
    *("socketserver", "wsgiref", "werkzeug.serving", "waitress", "gevent.pywsgi", "cheroot"),
    *("uvicorn", "hypercorn", "daphne", "granian", "aiohttp.web", "tornado.web", "sanic"),
)


def role() -> Role:
    found = Role.SERVER if getattr(_thread, "role", None) is Role.SERVER else origin.get().role
    frame: FrameType | None = sys._getframe(1)
    while frame:
        module_role = _role_of(frame.f_globals.get("__name__"))
        if module_role is Role.OTHER:
            return module_role
        found, frame = module_role or found, frame.f_back
    return found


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
def _role_of(module: str | None) -> Role | None:
    if module and module.startswith(_SERVERS):
        return Role.SERVER
    return Role.OTHER if module and module.startswith("llmcassette.children") else None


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
        token = origin.set(origin.get()._replace(role=Role.SERVER))
        try:
            return await create_server(*args, **kwargs)
        finally:
            origin.reset(token)

    for owner, name, patched in (
        (threading.Thread, "start", start_thread),
        (ThreadPoolExecutor, "submit", submit_job),
        (asyncio.BaseEventLoop, "create_server", create_marked_server),
    ):
        setattr(owner, name, patched)


def _inherited() -> Origin:
    return Origin(origin.get().block, role())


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
