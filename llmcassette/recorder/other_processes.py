"""Several processes that record under one owner in one run. Each adds its calls, and none replaces another's."""

import hashlib
import os
import sys
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from llmcassette.base.clock import real_time
from llmcassette.base.exchange import Exchange, Recording
from llmcassette.recorder.config import RecorderConfig


def start_of_parent() -> float | None:
    """When the process began that started this one through `multiprocessing`, if one did."""
    multiprocessing = sys.modules.get("multiprocessing")
    if not (parent := multiprocessing and multiprocessing.parent_process()):
        return None
    import psutil  # only a worker needs it, and it is slow to import

    try:
        started: float = psutil.Process(parent.pid).create_time()
    except psutil.Error:
        return real_time()
    if sys.platform == "linux":  # there psutil counts from a boot time in whole seconds
        started += real_time() - time.clock_gettime(time.CLOCK_BOOTTIME) - psutil.boot_time()
    return started


def have_written(stored: Recording, when_opened: Recording | None, run_started: float) -> bool:
    """Whether `stored` is the work of a process that records beside this one."""
    if when_opened is None or _dates(stored) != _dates(when_opened):
        return True
    # A pool's worker may start its next job after the others have saved theirs.
    return stored.concurrent and any(is_since(run_started, one) for one in stored.exchanges)


def is_since(start: float, exchange: Exchange) -> bool:
    try:
        return start < datetime.fromisoformat(exchange.recorded).timestamp() <= real_time()
    except ValueError:
        return False


class Presence:
    """A save that changes no byte leaves no trace in the cassette, so processes tell each other of it here.

    Each has an empty file in the temp folder for as long as its block is open.
    """

    def __init__(self, config: RecorderConfig) -> None:
        owner = os.fsencode(f"{os.path.realpath(config.path)}\0{config.test}")
        self._folder = Path(tempfile.gettempdir(), f"llmcassette-open-{hashlib.sha256(owner).hexdigest()[:16]}")
        self._file = self._folder / str(os.getpid())
        for _ in range(3):  # the last to leave may remove the folder between these two steps
            with suppress(OSError):
                self._folder.mkdir(exist_ok=True)
                self._file.write_bytes(b"")
                break

    def tell_others_of_kept_calls(self) -> None:
        with suppress(OSError):
            for other in set(self._folder.iterdir()) - {self._file}:
                with suppress(OSError):  # it has left meanwhile
                    os.truncate(other, 1)

    @property
    def others_have_kept_calls(self) -> bool:
        return self._file.exists() and self._file.stat().st_size > 0

    def leave(self) -> None:
        with suppress(OSError):
            self._file.unlink()
            self._folder.rmdir()


def joined(stored: Recording, own: Recording) -> Recording:
    return replace(
        own,
        # In mode `missing`, both may hold a call that they replayed.
        exchanges=stored.exchanges + without(own.exchanges, set(map(identity, stored.exchanges))),
        remembered=own.remembered | stored.remembered,
        allowed_aliases=sorted({*stored.allowed_aliases, *own.allowed_aliases}),
        allowed_timestamps=sorted({*stored.allowed_timestamps, *own.allowed_timestamps}),
        own_server=sorted({*stored.own_server, *own.own_server}),
        concurrent=True,
    )


def without(exchanges: Iterable[Exchange], identities: set[object]) -> list[Exchange]:
    return [one for one in exchanges if identity(one) not in identities]


def identity(exchange: Exchange) -> object:
    """Two processes may send the very same request in the same millisecond."""
    return exchange.key, exchange.recorded, exchange.elapsed, hash(repr(exchange.response.body))


def _dates(recording: Recording) -> list[str]:
    return [exchange.recorded for exchange in recording.exchanges]
