"""What files need on Windows, which locks no folder, replaces no open file, and has names that are not files."""

import hashlib
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from time import sleep  # by name, since the test may replace `time.sleep`
from typing import TypeVar

_Result = TypeVar("_Result")

DEVICE = re.compile(r"(?:con|prn|aux|nul|com\d|lpt\d) *(?:\.|$)", re.IGNORECASE)
_NO_NAME = re.compile(r'[<>:"|?*\x00-\x1f]|[ .]$')
LONGEST_PATH = 259
_PAUSES = [0.01] * 10 + [0.1] * 29  # three seconds
_WAIT_TIMEOUT = 0x102


def why_no_file(path: str) -> str | None:
    """Windows takes `aux.yaml` for a device, and `a:b.yaml` for a hidden part of the file `a`."""
    for name in re.split(r"[\\/]", os.path.splitdrive(path)[1]):
        if name not in (".", "..") and (DEVICE.match(name) or _NO_NAME.search(name)):
            return f"Windows allows no file or folder called {name!r}"
    return None


def why_too_long(length: int) -> str | None:
    if length <= LONGEST_PATH or allows_long_paths():
        return None
    return (
        f"its path is too long: it needs {length} characters, and Windows allows {LONGEST_PATH}. "
        "Move the project to a shorter path, or turn on LongPathsEnabled and git's core.longpaths"
    )


def patiently(step: Callable[[], _Result], path: os.PathLike[str]) -> _Result:
    """Takes `step` again while `path` is in use. A virus scanner or another worker holds it only for a moment."""
    if sys.platform == "win32":
        for pause in _PAUSES:
            try:
                return step()
            except PermissionError:
                if os.path.isdir(path):  # which gives the same error
                    raise
                sleep(pause)
        try:
            return step()
        except PermissionError as error:
            cause = "another program has it open, or access is denied"
            raise PermissionError(error.errno, cause, os.fspath(path)) from None
    return step()


if sys.platform == "win32":
    import ctypes
    from ctypes import wintypes

    _kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    _kernel.CreateMutexW.restype = wintypes.HANDLE

    @cache
    def allows_long_paths() -> bool:
        ask = getattr(ctypes.WinDLL("ntdll"), "RtlAreLongPathsEnabled", None)  # Wine and an old Windows have none
        return ask is not None and bool(ask() & 0xFF)

    @contextmanager
    def locked(folder: str, *, waits: bool = True) -> Iterator[bool]:
        """Yields whether it has the lock, a mutex that is named after the folder.

        That leaves no file behind, does not depend on anybody's temp folder, and ends with the process.
        """
        name = hashlib.sha256(os.fsencode(os.path.normcase(os.path.realpath(folder)))).hexdigest()
        mutex = wintypes.HANDLE(_kernel.CreateMutexW(None, False, f"Global\\llmcassette-{name}"))
        if not mutex:
            raise ctypes.WinError(ctypes.get_last_error())
        try:
            # In short steps, since Ctrl-C does not end a wait.
            while (outcome := _kernel.WaitForSingleObject(mutex, 100 if waits else 0)) == _WAIT_TIMEOUT and waits:
                pass
            if outcome < 0:
                raise ctypes.WinError(ctypes.get_last_error())
            yield outcome != _WAIT_TIMEOUT
        finally:
            _kernel.ReleaseMutex(mutex)  # it does nothing to one that this thread does not hold
            _kernel.CloseHandle(mutex)

else:

    def allows_long_paths() -> bool:
        return True
