"""Threads that a replay block set to work, and that are still at it when the block ends."""

import sys
import threading
from concurrent.futures import thread as thread_pools
from types import FrameType
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

_Block = TypeVar("_Block")


def busy_threads() -> dict[threading.Thread, object]:
    """What each other thread is working on."""
    if threading.active_count() == 1:
        return {}
    frames, current = sys._current_frames(), threading.current_thread()
    del frames[threading.get_ident()]  # this function's own frame, which would keep all its callers' alive
    threads = [thread for thread in threading.enumerate() if thread is not current]
    return {thread: job for thread in threads if (job := _job(frames.get(thread.ident or 0)))}


def _job(frame: FrameType | None) -> object:
    """A pool's thread goes on to other work, so there it is the frame of one job, or None while idle; else True."""
    while frame:
        # A thread that is in `submit` or `shutdown` only uses the pool.
        if frame.f_globals is vars(thread_pools) and frame.f_code.co_name in ("run", "_worker"):
            return frame if frame.f_code.co_name == "run" else None
        frame = frame.f_back
    return True


class Stragglers(Generic[_Block]):
    def __init__(self) -> None:
        self._left_behind: WeakKeyDictionary[threading.Thread, tuple[object, _Block]] = WeakKeyDictionary()

    def note(self, block: _Block, busy_before: dict[threading.Thread, object]) -> None:
        for thread, job in busy_threads().items():
            # anyio's workers run each job in its caller's context, which already tells whose job it is.
            if busy_before.get(thread) is not job and not thread.name.startswith("AnyIO"):
                self._left_behind[thread] = (job, block)

    def outlived_block(self) -> _Block | None:
        """The block that has ended while the calling thread is still doing its work."""
        job, block = self._left_behind.get(threading.current_thread(), (None, None))
        return block if block and job is _job(sys._getframe()) else None
