"""What every transport asks before it lets a request out."""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Protocol, TypeAlias

from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import WireRequest
from llmcassette.base.placeholder import placeholder_error
from llmcassette.recorder.plans import Capture, Playback, refusal
from llmcassette.recorder.setting import Setting


class Handler(Protocol):
    """A recorder, or what stands in for one where a request has no cassette that it may use."""

    @property
    def setting(self) -> Setting: ...

    def passes(self, url: str) -> bool: ...

    def handle(self, wire: WireRequest) -> Playback | Capture: ...

    def refuse(self, problem: CassetteError) -> Playback: ...


FindHandler: TypeAlias = Callable[[], Handler | None]


def _no_handler() -> None:
    return None


find_handler: FindHandler = _no_handler

# True while a transport sends a request that was already decided on, so that a client beneath it records nothing.
is_sending: ContextVar[bool] = ContextVar("llmcassette_is_sending", default=False)


def route(url: str, header_values: Callable[[], Iterable[str]]) -> Handler | Playback | None:
    """Who decides on this request, or its answer if that is already clear, or None to leave it alone.

    This comes before the body is read, so that an upload which is none of our business still streams.
    """
    if is_sending.get():
        return None
    handler = find_handler()
    if handler and not handler.passes(url):
        return handler
    if problem := placeholder_error(url, header_values()):
        return handler.refuse(problem) if handler else refusal(problem)
    return None
