"""How a plan is carried out, whichever library made the request.

It is written once, as a coroutine. The methods of a blocking library's translator never really wait for anything, so
`run_blocking` takes that coroutine to its end with no event loop.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from llmcassette.base.exchange import CONNECT_FAILURES, Ending, WireRequest
from llmcassette.interception import dispatch
from llmcassette.recorder.plans import Capture, Instruction, Plan, Playback


def without_errno(error: Exception) -> str:
    """Replay puts a number back in front of these words."""
    return getattr(error, "strerror", None) or str(error)


@dataclass(frozen=True)
class Failures:
    """How a library's exceptions are stored."""

    endings: Mapping[Ending, Any]  # an exception gets the first ending whose classes cover it
    message: Callable[[Exception], str] = without_errno

    def note(self, capture: Capture, error: BaseException) -> None:
        if isinstance(error, GeneratorExit):
            capture.end("abandoned")
        elif not isinstance(error, Exception):
            capture.end("cancelled")
        else:
            known = (ending for ending, classes in self.endings.items() if isinstance(error, classes))
            capture.end(next(known, "read_error"), self.message(error))

    @contextmanager
    def noted_in(self, capture: Capture) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.note(capture, error)
            raise


SOCKET_FAILURES = Failures({"connect_timeout": TimeoutError, "connect_error": OSError})  # while a plain one connects


class Translator(ABC):
    """One request in one library's terms. A *response* is whatever the patched function must return."""

    wire: WireRequest

    async def respond(self) -> Any:
        return await self.carry_out(dispatch.plan_for(self.wire))

    async def carry_out(self, plan: Plan) -> Any:
        if plan is Instruction.READ_BODY:
            plan = dispatch.plan_for(self.wire.with_body(await self.read_body()))
        if isinstance(plan, Instruction):
            with dispatch.FlagOn(dispatch.is_let_through):
                return await self.send()
        if isinstance(plan, Capture):
            if plan.rewritten:
                await self.rewrite(plan.rewritten)
            with sending(plan, self.sending_failures()):
                sent = await self.send_to_capture()
            response = await self.captured(plan, sent)
            if not plan.instead:
                return response
            with sending(plan, self.sending_failures()):
                await self.read_whole(response)
            plan = plan.instead()
        # A client tells these from later failures by where they are raised, and retries or wraps them accordingly.
        if plan.status is None and plan.failure in CONNECT_FAILURES:
            await self.pause(plan.delay)
            raise self.error(plan)
        return await self.replayed(plan)

    @abstractmethod
    async def read_body(self) -> bytes:
        """The request's body. The request can still be sent afterwards."""

    @abstractmethod
    async def rewrite(self, wire: WireRequest) -> None:
        """Make this the request that is sent."""

    @abstractmethod
    async def send(self) -> Any:
        """Do what the library would do without llmcassette."""

    async def send_to_capture(self) -> Any:
        """The same, but what it returns goes to `captured`."""
        return await self.send()

    @abstractmethod
    def sending_failures(self) -> Failures: ...

    @abstractmethod
    async def captured(self, capture: Capture, sent: Any) -> Any:
        """A response that tells `capture` of all that its reader gets."""

    @abstractmethod
    async def read_whole(self, response: Any) -> None:
        """Read and close what `captured` returned, in place of the caller."""

    @abstractmethod
    async def replayed(self, playback: Playback) -> Any:
        """A response that gives `playback`, with its waits and its failure."""

    @abstractmethod
    def error(self, playback: Playback) -> Exception:
        """The library's own exception for the failure of `playback`."""

    async def pause(self, seconds: float) -> None:
        pause(seconds)


def run_blocking(steps: Coroutine[Any, Any, Any]) -> Any:
    """What `steps` returns, or None if it is suspended. Then another call takes it further."""
    try:
        steps.send(None)
    except StopIteration as end:
        return end.value
    return None


def pause(seconds: float) -> None:
    if seconds:  # even `sleep(0)` is a system call, and a stream has thousands of events
        time.sleep(seconds)


@contextmanager
def sending(capture: Capture, failures: Failures) -> Iterator[None]:
    """Held while the request of `capture` goes out."""
    with dispatch.FlagOn(dispatch.is_sending), failures.noted_in(capture):
        yield


def copied(chunks: Iterable[bytes], capture: Capture, failures: Failures) -> Iterator[bytes]:
    """The chunks of a live body, each noted in `capture` as its reader gets it."""
    with failures.noted_in(capture):
        capture.is_waiting = True
        for chunk in chunks:
            capture.feed(chunk)
            capture.is_waiting = False
            yield chunk
            capture.is_waiting = True
    capture.end()
