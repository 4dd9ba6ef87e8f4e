"""What every transport asks before it lets a request out."""

from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from typing import Any, Protocol, TypeAlias

from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Ending, WireRequest
from llmcassette.base.modes import Mode
from llmcassette.base.options import Options
from llmcassette.base.placeholder import placeholder_error
from llmcassette.recorder.plans import Capture, Playback, refusal


class Rules(Protocol):
    @property
    def mode(self) -> Mode: ...

    @property
    def options(self) -> Options: ...


class Handler(Protocol):
    """A recorder, or what stands in for one where a request has no cassette that it may use."""

    @property
    def setting(self) -> Rules: ...

    def passes(self, url: str) -> bool: ...

    def handle(self, wire: WireRequest) -> Playback | Capture: ...

    def refuse(self, problem: CassetteError) -> Playback: ...


FindHandler: TypeAlias = Callable[[], Handler | None]


def _no_handler() -> None:
    return None


find_handler: FindHandler = _no_handler
outside_blocks: Handler | None = None  # set by `pytest --llm-offline`

# True while a transport sends a request that was already decided on, so that a client beneath it records nothing.
is_sending: ContextVar[bool] = ContextVar("llmcassette_is_sending", default=False)
# True while a transport sends a request that is no cassette's business, so that the backstop lets it connect.
is_let_through: ContextVar[bool] = ContextVar("llmcassette_is_let_through", default=False)
# True if the last request made here failed on replay, so that there is no server to wait for before a retry.
failed_offline: ContextVar[bool] = ContextVar("llmcassette_failed_offline", default=False)


class Raised:
    """Holds one of these flags up for the length of a `with` block."""

    def __init__(self, flag: ContextVar[bool]) -> None:
        self._flag = flag

    def __enter__(self) -> None:
        self._token = self._flag.set(True)

    def __exit__(self, *_: object) -> None:
        self._flag.reset(self._token)


def current_handler() -> Handler | None:
    return find_handler() or outside_blocks


def offline_handler() -> Handler | None:
    """The handler, if the calling code must stay off the network."""
    if is_sending.get() or is_let_through.get():
        return None
    handler = current_handler()
    return None if handler is None or handler.setting.mode.sends else handler


def route(url: str, header_values: Callable[[], Iterable[str]]) -> Handler | Playback | None:
    """Who decides on this request, or its answer if that is already clear, or None to leave it alone.

    This comes before the body is read, so that an upload which is none of our business still streams.
    """
    if is_sending.get():
        return None
    if failed_offline.get():
        failed_offline.set(False)
    handler = find_handler() or outside_blocks
    if handler and not handler.passes(url):
        return handler
    if problem := placeholder_error(url, header_values()):
        return handler.refuse(problem) if handler else refusal(problem)
    return None


def decide(handler: Handler, wire: WireRequest) -> Playback | Capture:
    plan = handler.handle(wire)
    if isinstance(plan, Playback) and (plan.failure or plan.status is None or plan.status >= 400):
        failed_offline.set(True)
    return plan


def note_failure(capture: Capture, error: BaseException, endings: Mapping[Ending, Any], message: str) -> None:
    """End `capture` with the first of `endings` whose exception classes cover `error`."""
    if isinstance(error, GeneratorExit):
        capture.end("abandoned")
    elif not isinstance(error, Exception):
        capture.end("cancelled")
    else:
        known = (ending for ending, classes in endings.items() if isinstance(error, classes))
        capture.end(next(known, "read_error"), message)
