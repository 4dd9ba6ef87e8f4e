"""Saves what open blocks have paid for while they run, since a killed process gets no chance to.

One thread does it, and only while some block has live calls. So no signal handler is needed.
"""

import os
import threading
from _thread import allocate_lock, start_new_thread
from collections.abc import Callable

from llmcassette.base.clock import stopwatch

_INTERVAL = 0.3  # seconds; an answer waits for two of these at most

_saving = threading.RLock()
_savers: dict[Callable[[], None], float] = {}  # each with the time at which it was added
_is_running = False


def add(save: Callable[[], None]) -> None:
    """Have `save` called a few times a second."""
    global _is_running
    _savers.setdefault(save, stopwatch())
    if not _is_running:
        _is_running = True
        # Not a `threading.Thread`: tests replace that class, count its threads, and join them all.
        start_new_thread(_run, ())


def remove(save: Callable[[], None]) -> None:
    """Waits for a call of `save` that is under way."""
    if save in _savers:
        with _saving:
            _savers.pop(save, None)


def _run() -> None:
    global _is_running
    pause = allocate_lock()  # tests replace `time.sleep`
    pause.acquire()
    while True:
        pause.acquire(timeout=_INTERVAL)
        with _saving:
            _save_all()
            _is_running = False
            if not _savers:  # whoever adds one from here on starts a new thread
                return
            _is_running = True


def _save_all() -> None:
    for save, added_at in list(_savers.items()):
        if stopwatch() - added_at > _INTERVAL:  # most blocks are over by then
            save()


def _forget_parents() -> None:
    global _saving, _is_running
    _saving, _is_running = threading.RLock(), False
    _savers.clear()


# A fork in the middle of a save would inherit locks that nobody releases.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _saving.acquire(), after_in_parent=lambda: _saving.release(), after_in_child=_forget_parents
    )
