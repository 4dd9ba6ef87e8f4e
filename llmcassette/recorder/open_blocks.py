"""Which cassette a request belongs to."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Protocol

from llmcassette.base import lineage
from llmcassette.base.errors import CassetteError, CassetteMiss, CassetteWarning
from llmcassette.base.lineage import Origin, Role
from llmcassette.base.modes import Mode
from llmcassette.base.text import printable
from llmcassette.recorder.recorder import Recorder
from llmcassette.recorder.scope import Barred, Scope
from llmcassette.recorder.session import Owner


class OpenBlock(Protocol):
    """What this module needs to know of a block."""

    path: Path
    mode: Mode
    covers_children: bool | None
    is_disowned: bool  # this process is a fork, and the block is its parent's
    is_open: bool
    owner: Owner
    parent: OpenBlock | None

    def recorder(self) -> Recorder: ...

    def child_variables(self, env: Mapping[str, str]) -> dict[str, str]: ...


_current: ContextVar[OpenBlock | None] = ContextVar("llmcassette_block", default=None)
_open: list[OpenBlock] = []
_lock = threading.Lock()


def push(block: OpenBlock) -> OpenBlock | None:
    """Make `block` the current one, and return the one that it is nested in."""
    parent = _first_open(_current.get())
    lineage.follow()
    _current.set(block)
    _set_origin(block)
    with _lock:
        _open.append(block)
    return parent


def pop(block: OpenBlock) -> None:
    with _lock:
        _open.remove(block)
    # Not `reset`: an async fixture may end in another context than it began in.
    if _current.get() is block:
        _current.set(outer := _first_open(block))
        _set_origin(outer)


def _set_origin(block: OpenBlock | None) -> None:
    lineage.origin.set(Origin(block, Role.TEST if block else Role.OTHER, function=lineage.origin.get().function))


def disown() -> None:
    """In a fork whose requests go to its parent's server, and so must pass by its own copies of the blocks."""
    global _lock
    _lock = threading.Lock()  # a thread that the fork lacks may have held it
    for block in _open:
        block.is_open, block.is_disowned = False, True
    _open.clear()
    _current.set(None)
    lineage.origin.set(Origin())


def _first_open(block: OpenBlock | None) -> OpenBlock | None:
    while block and not block.is_open:
        block = block.parent
    return block


def _innermost() -> list[OpenBlock]:
    """The blocks that code with no block of its own, such as a plain thread, could mean."""
    with _lock:
        parents = {_first_open(getattr(block, "parent", None)) for block in _open}
        return [block for block in _open if block not in parents]


def current_blocks() -> list[OpenBlock]:
    """The block that the calling code is in; several if that is ambiguous."""
    own = _first_open(_current.get())
    return [own] if own else _innermost()


def covering_block() -> OpenBlock | None:
    """The nearest block around the calling code with `subprocesses=True`."""
    blocks = current_blocks()
    for start in blocks:
        block: OpenBlock | None = start
        while block and not block.covers_children:
            block = _first_open(block.parent)
        if block and len(blocks) > 1:
            raise _ambiguous(blocks)
        if block:
            return block
    return None


def only_block() -> OpenBlock:
    """The block that is open here. Raises CassetteError if there is none, or several."""
    blocks = current_blocks()
    if not blocks:
        raise CassetteError("No cassette is open. Call this inside llm_cassette(...).")
    if len(blocks) > 1:
        raise _ambiguous(blocks)
    return blocks[0]


def running_function() -> Recorder | None:
    """The scope inside the `@recorded` function that the calling code works for, unless that has opened a block."""
    origin = lineage.origin.get()
    inside = origin.function
    return inside.scope if inside and not inside.has_ended and inside.block is origin.block else None


def find_scope() -> Scope | None:
    if inside := running_function():
        return inside
    started_in = _current.get()
    if started_in and started_in.is_open:
        return started_in.recorder()
    blocks = current_blocks()
    if ended := _outlived_block(blocks):
        if not ended.mode.sends:
            return Barred([ended.recorder()], CassetteMiss(_outlived(ended, "nothing was sent")), have_ended=True)
        if blocks:
            warnings.warn(_outlived(ended, "it is live and not recorded"), CassetteWarning, stacklevel=1)
        return None
    if len(blocks) > 1:
        return Barred([block.recorder() for block in blocks], _ambiguous(blocks), have_ended=False)
    return blocks[0].recorder() if blocks else None


def _outlived_block(open_now: list[OpenBlock]) -> OpenBlock | None:
    """The block that started the calling code and has ended, unless that code now works for one of `open_now`."""
    block: OpenBlock | None = lineage.origin.get().block
    if block is None or block.is_open or block.is_disowned:
        return None
    if not open_now:
        # anyio's workers run each job in its caller's context, so a job that has none here is nobody's.
        return block if _current.get() or not threading.current_thread().name.startswith("AnyIO") else None
    if _current.get() and open_now[0].mode.sends and not block.mode.sends:
        return block
    owner = block.owner
    is_from_an_earlier_test = not owner.spans_tests and all(other.owner is not owner for other in open_now)
    serves_any_test = lineage.role() is not Role.TEST or lineage.takes_jobs()
    return block if is_from_an_earlier_test and not (serves_any_test or owner.recorders) else None


def _ambiguous(blocks: list[OpenBlock]) -> CassetteError:
    names = ", ".join(printable(block.path.name) for block in blocks)
    return CassetteError(
        f"Several cassettes are open side by side ({names}), and this thread or task was started in none of them, "
        "so nothing was sent. Start it with asyncio.to_thread(...) or contextvars.copy_context().run(...)."
    )


def _outlived(block: OpenBlock, outcome: str) -> str:
    return (
        f"A task or thread made a request after the block of {printable(block.path.name)} that started it "
        f"had ended, so {outcome}. Wait for it inside the block. If several tests share it, start it in a fixture of "
        "wider scope."
    )
