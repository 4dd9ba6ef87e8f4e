"""The real clock, even while freezegun or time-machine has replaced it."""

import sys
import time


def real_time() -> float:
    time_machine = sys.modules.get("time_machine")
    if time_machine and time_machine.escape_hatch.is_travelling():
        return float(time_machine.escape_hatch.time.time())
    freezegun = sys.modules.get("freezegun.api")
    return float(freezegun.real_time() if freezegun else time.time())


def stopwatch() -> float:
    freezegun = sys.modules.get("freezegun.api")
    return float(freezegun.real_perf_counter() if freezegun else time.perf_counter())


_IMPORTED_AT = real_time()


def frozen_time() -> float | None:
    """What the application's clock reads, if it is frozen elsewhere than at a moment of this run."""
    shown = time.time()
    return None if _IMPORTED_AT - 60 <= shown <= real_time() + 60 else shown
