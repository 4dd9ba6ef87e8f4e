"""Several processes that record under one owner at the same time. Each adds its calls, and none replaces another's."""

import hashlib
import os
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from llmcassette.base.clock import real_time
from llmcassette.base.exchange import Exchange, Recording
from llmcassette.recorder.config import RecorderConfig

_own_calls: Counter[tuple[str, str]] = Counter()  # the key and date of each call that this process has saved
_own_traces: set[float] = set()
_forked_at = 0.0


def _start_afresh() -> None:
    global _forked_at
    _forked_at = real_time()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)


def note_own(recording: Recording) -> None:
    """Call it after the save. Another process may have sent the very same request in the same millisecond."""
    _own_calls.update((exchange.key, exchange.recorded) for exchange in recording.exchanges)


def have_written(stored: Recording, when_opened: Recording | None, run_started: float) -> bool:
    """Whether `stored` is the work of a process that records beside this one."""
    if when_opened is None or _dates(stored) != _dates(when_opened):
        return True
    # A pool's worker may start its next job after the others have saved theirs.
    if not (stored.concurrent or _is_worker()):
        return False
    since = max(run_started, _forked_at)
    recent = Counter((one.key, one.recorded) for one in stored.exchanges if since < _sent_at(one) <= real_time())
    return any(times > _own_calls[call] for call, times in recent.items())


def _is_worker() -> bool:
    multiprocessing = sys.modules.get("multiprocessing")
    return bool(multiprocessing and multiprocessing.parent_process())


def note_kept(config: RecorderConfig) -> None:
    """A save that changes no byte leaves no trace in the cassette, so it leaves one in the temp folder."""
    with suppress(OSError):
        (trace := _trace(config)).touch()
        os.utime(trace, (real_time(),) * 2)  # the disk's own clock runs a tick behind
        _own_traces.add(trace.stat().st_mtime)


def have_kept(config: RecorderConfig, opened_at: float) -> bool:
    """Whether a process that records beside this one got the answers that are stored, and so left them as they are."""
    try:
        kept_at = _trace(config).stat().st_mtime
    except OSError:
        return False
    return kept_at not in _own_traces and kept_at > (max(config.run_started, _forked_at) if _is_worker() else opened_at)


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
