"""Spares the wait before an SDK retries a replayed failure, where no response header can shorten it."""

from types import ModuleType
from typing import Any

from llmcassette.interception import dispatch
from llmcassette.interception.patching import wrap


def patch(module: Any) -> None:
    """`module` is where an SDK retries. Only its own view of the modules that sleep changes."""
    for name in ("time", "asyncio", "anyio"):
        if isinstance(real := getattr(module, name, None), ModuleType):
            setattr(module, name, _Impatient(real))


def patch_tenacity(tenacity: Any) -> None:
    """For google-genai alone: an application's own retries may stop by the clock."""

    def around(original: Any) -> Any:
        def wait(strategy: Any, retry_state: Any) -> Any:
            is_googles = str(getattr(getattr(retry_state, "fn", None), "__module__", "")).startswith("google.genai.")
            return 0.0 if is_googles and _is_spared() else original(strategy, retry_state)

        return wait

    wrap(tenacity.wait_exponential_jitter, "__call__", around)


def _is_spared() -> bool:
    """True once for each replayed failure."""
    if spared := dispatch.failed_offline.get():
        dispatch.failed_offline.set(False)
    return spared


class _Impatient:
    def __init__(self, real: ModuleType) -> None:
        self._real = real

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def sleep(self, seconds: float, *args: Any) -> Any:
        return self._real.sleep(0 if _is_spared() else seconds, *args)
