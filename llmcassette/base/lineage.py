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
    takes_jobs: bool = False  # it waits on a queue, so its next job may come from any test


origin: ContextVar[Origin] = ContextVar("llmcassette_origin", default=Origin())  # noqa: B039 - it is immutable

# A server runs a handler in a worker thread with a copy of its own context, which hides that thread's origin.
_thread = threading.local()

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
    get, async_get = queue.Queue.get, asyncio.Queue.get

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

    @wraps(get)
    def take_job(jobs: queue.Queue[Any], block: bool = True, timeout: float | None = None) -> Any:
        if block:
            _note_worker()
        return get(jobs, block, timeout)

    @wraps(async_get)
    async def take_async_job(jobs: asyncio.Queue[Any]) -> Any:
        _note_worker()
        return await async_get(jobs)

    for owner, name, patched in (
        (threading.Thread, "start", start_thread),
        (ThreadPoolExecutor, "submit", submit_job),
        (queue.Queue, "get", take_job),
        (asyncio.Queue, "get", take_async_job),
    ):
        setattr(owner, name, patched)


def _inherited() -> Origin:
    return Origin(origin.get().block, role())


def _note_worker() -> None:
    if (own := origin.get()).block and not own.takes_jobs:
        origin.set(own._replace(takes_jobs=True))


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
