"""Several processes that record under one owner at the same time. Each adds its calls, and none replaces another's."""

import hashlib
import os
import sys
import tempfile
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from llmcassette.base.clock import real_time
from llmcassette.base.exchange import Exchange, Recording
from llmcassette.recorder.config import RecorderConfig

_own_dates: set[str] = set()  # of the calls that this process has saved
_forked_at = 0.0


def _start_afresh() -> None:
    global _forked_at
    _forked_at = real_time()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)


def note_own(recording: Recording) -> None:
    _own_dates.update(exchange.recorded for exchange in recording.exchanges)


def have_written(stored: Recording, when_opened: Recording | None, run_started: float) -> bool:
    """Whether `stored` is the work of a process that records beside this one."""
    if when_opened is None or _dates(stored) != _dates(when_opened):
        return True
    if not (stored.concurrent or _is_worker()):
        return False
    since = max(run_started, _forked_at)
    return any(one.recorded not in _own_dates and since < _sent_at(one) <= real_time() for one in stored.exchanges)


def _is_worker() -> bool:
    """A pool's worker may start its next job after the others have saved theirs."""
    multiprocessing = sys.modules.get("multiprocessing")
    return bool(multiprocessing and multiprocessing.parent_process())


def note_kept(config: RecorderConfig) -> None:
    """A save that changes no byte leaves no trace in the cassette, so it leaves one in the temp folder."""
    with suppress(OSError):
        _trace(config).touch()
        os.utime(_trace(config), (real_time(),) * 2)  # the disk's own clock runs a tick behind


def have_kept(config: RecorderConfig, opened_at: float) -> bool:
    """Whether a process that records beside this one got the answers that are stored, and so left them as they are."""
    try:
        return _trace(config).stat().st_mtime > (max(config.run_started, _forked_at) if _is_worker() else opened_at)
    except OSError:
        return False


def _trace(config: RecorderConfig) -> Path:
    owner = os.fsencode(f"{os.path.realpath(config.path)}\0{config.test}")
    return Path(tempfile.gettempdir(), f"llmcassette-kept-{hashlib.sha256(owner).hexdigest()[:16]}")


def joined(stored: Recording, own: Recording) -> Recording:
    present = set(map(_identity, stored.exchanges))  # in mode `missing`, both may hold a call that they replayed
    return replace(
        own,
        exchanges=stored.exchanges + [one for one in own.exchanges if _identity(one) not in present],
        remembered=own.remembered | stored.remembered,
        allowed_aliases=sorted({*stored.allowed_aliases, *own.allowed_aliases}),
        allowed_timestamps=sorted({*stored.allowed_timestamps, *own.allowed_timestamps}),
        concurrent=True,
    )


def _dates(recording: Recording) -> list[str]:
    return [exchange.recorded for exchange in recording.exchanges]


def _identity(exchange: Exchange) -> tuple[str, str, float, int]:
    return exchange.key, exchange.recorded, exchange.elapsed, hash(repr(exchange.response.body))


def _sent_at(exchange: Exchange) -> float:
    try:
        return datetime.fromisoformat(exchange.recorded).timestamp()
    except ValueError:
        return 0
