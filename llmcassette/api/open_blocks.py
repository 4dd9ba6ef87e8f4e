"""Which cassette a request belongs to."""

from __future__ import annotations

import threading
import warnings
from contextvars import ContextVar
from typing import TYPE_CHECKING

from llmcassette.api import stragglers
from llmcassette.base.errors import CassetteError, CassetteMiss, CassetteWarning
from llmcassette.base.exchange import WireRequest
from llmcassette.base.text import printable
from llmcassette.base.urls import host_and_port, host_matches
from llmcassette.recorder.plans import Playback, refusal, silence

if TYPE_CHECKING:
    from llmcassette.api.block import Block
    from llmcassette.api.cassette import Cassette
    from llmcassette.transports.dispatch import Handler

_current: ContextVar[Block | None] = ContextVar("llmcassette_block", default=None)
_open: list[Block] = []
_lock = threading.Lock()


def push(block: Block) -> Block | None:
    """Make `block` the current one, and return the one that it is nested in."""
    parent = _first_open(_current.get())
    _current.set(block)
    with _lock:
        _open.append(block)
    return parent


def pop(block: Block) -> None:
    with _lock:
        _open.remove(block)
    # Not `reset`: an async fixture may end in another context than it began in.
    if _current.get() is block:
        _current.set(_first_open(block))


def _first_open(block: Block | None) -> Block | None:
    while block and not block.is_open:
        block = block.parent
    return block


def _innermost() -> list[Block]:
    """The blocks that code with no block of its own, such as a plain thread, could mean."""
    with _lock:
        parents = {_first_open(getattr(block, "parent", None)) for block in _open}
        return [block for block in _open if block not in parents]


def current_blocks() -> list[Block]:
    """The block that the calling code is in; several if that is ambiguous."""
    own = _first_open(_current.get())
    return [own] if own else _innermost()


def current_cassette() -> Cassette:
    """The cassette that is open here. Raises CassetteError if there is none."""
    blocks = current_blocks()
    if len(blocks) != 1:
        raise (
            _ambiguous(blocks) if blocks else CassetteError("No cassette is open. Call this inside llm_cassette(...).")
        )
    return blocks[0].cassette


def find_handler() -> Handler | None:
    started_in = _current.get()
    if started_in and started_in.is_open:
        return started_in.recorder()
    blocks = current_blocks()
    if len(blocks) > 1:
        return _Barred(blocks, _ambiguous(blocks))
    if not blocks:
        started_in = started_in or stragglers.outlived_block()
    if started_in and not started_in.mode.sends and (not blocks or blocks[0].mode.sends):
        return _Barred([started_in], _outlived(started_in))
    return blocks[0].recorder() if blocks else None


def _ambiguous(blocks: list[Block]) -> CassetteError:
    names = ", ".join(printable(block.cassette.path.name) for block in blocks)
    return CassetteError(
        f"Several cassettes are open side by side ({names}), and this thread or task was started in none of them, "
        "so nothing was sent. Start it with asyncio.to_thread(...) or contextvars.copy_context().run(...)."
    )


def _outlived(block: Block) -> CassetteMiss:
    return CassetteMiss(
        f"A task or thread made a request after the block of {printable(block.cassette.path.name)} that started it "
        "had ended, so nothing was sent. Wait for it inside the block."
    )


class _Barred:
    """Refuses the requests of code that has no cassette to use, but must not go live."""

    def __init__(self, blocks: list[Block], problem: CassetteError) -> None:
        self._blocks = blocks
        self._recorders = [block.recorder() for block in blocks]
        self._problem = problem
        # The strictest speaks for all.
        self.setting = min((recorder.setting for recorder in self._recorders), key=lambda setting: setting.mode.sends)

    def passes(self, url: str) -> bool:
        return all(recorder.passes(url) for recorder in self._recorders)

    def handle(self, wire: WireRequest) -> Playback:
        if any(host_matches(*host_and_port(wire.url), recorder.setting.options.mute) for recorder in self._recorders):
            return silence()
        return self.refuse(self._problem)

    def refuse(self, problem: CassetteError) -> Playback:
        for block, recorder in zip(self._blocks, self._recorders, strict=True):
            if block.is_open:
                recorder.refuse(problem)
            else:  # there is no block left to fail
                warnings.warn(str(problem), CassetteWarning, stacklevel=1)
        return refusal(problem)
