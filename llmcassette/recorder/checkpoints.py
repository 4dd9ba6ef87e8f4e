"""Saves what open blocks have paid for while they run, since a killed process gets no chance to.

One thread does it, and only while some block has live calls. So no signal handler is needed.
"""

import os
import threading
from _thread import allocate_lock, start_new_thread
from dataclasses import replace
from typing import Protocol

from llmcassette.base.clock import stopwatch
from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Recording
from llmcassette.recorder.ledger import Ledger
from llmcassette.recorder.pending import Pending
from llmcassette.recorder.sender import Sender
from llmcassette.redaction.scrubber import Scrubber

_INTERVAL = 0.3  # seconds; an answer waits for two of these at most
_KILLED = "The run was killed, or is still going, so later calls may be missing."

_saving = threading.RLock()
_open: dict["Checkpoints", float] = {}  # each with the time at which it began
_is_running = False


class Recorded(Protocol):
    """What this module needs of a recorder."""

    lock: "threading.RLock"
    problems: list[CassetteError]
    ledger: Ledger
    scrubber: Scrubber

    @property
    def sender(self) -> Sender: ...

    def settle(self) -> None: ...

    def recording(self) -> Recording: ...


class Checkpoints:
    """Those of one block, from now until `stop`."""

    def __init__(self, recorder: Recorded, pending: Pending) -> None:
        global _is_running
        self._recorder, self._pending = recorder, pending
        self._saved: object = None  # what the file was last written from
        _open[self] = stopwatch()
        if not _is_running:
            _is_running = True
            start_new_thread(_run, ())  # tests replace `threading.Thread`, count its threads, and join them all

    def stop(self) -> None:
        """Waits for a save that is under way."""
        with _saving:
            _open.pop(self, None)

    def save(self) -> None:
        recorder = self._recorder
        if not recorder.lock.acquire(timeout=0.2):  # its holder may be waiting to fork
            return
        try:
            recorder.settle()
            recording = self._if_changed()
        except Exception as error:  # from a hook of the user's, which would else have raised in the test
            recorder.problems.append(CassetteError(f"A response could not be prepared for the cassette: {error!r}"))
            return
        finally:
            recorder.lock.release()
        try:
            if recording:
                self._pending.write(recording)
        except (CassetteError, OSError):  # the save at the block's end reports it
            self._saved = None

    def _if_changed(self) -> Recording | None:
        recorder, ledger = self._recorder, self._recorder.ledger
        known, aliases = recorder.scrubber.redactor.credentials_known, recorder.sender.guards.allowed_aliases
        state = ledger.ended(), known, len(ledger.remembered), len(aliases)
        if state == self._saved or not ledger.has_paid:
            return None
        self._saved = state
        return replace(recorder.recording(), stopped_early=_KILLED)


def _run() -> None:
    global _is_running
    pause = allocate_lock()  # tests replace `time.sleep`
    pause.acquire()
    while True:
        pause.acquire(timeout=_INTERVAL)
        with _saving:
            _save_all()
            _is_running = False
            if not _open:  # whoever adds one from here on starts a new thread
                return
            _is_running = True


def _save_all() -> None:
    for checkpoints, began in list(_open.items()):
        if stopwatch() - began > _INTERVAL:  # most blocks are over by then
            checkpoints.save()


def _forget_parents() -> None:
    global _saving, _is_running
    _saving, _is_running = threading.RLock(), False
    _open.clear()


# A fork in the middle of a save would inherit locks that nobody releases.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _saving.acquire(), after_in_parent=lambda: _saving.release(), after_in_child=_forget_parents
    )
