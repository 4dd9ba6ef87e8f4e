"""What ties pytest's processes to the command that started them, so that they send nothing once it has stopped."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from llmcassette.files.storage import locked


class Lifeline:
    """A temporary folder that the command keeps locked. The system lets go of the lock even after a SIGKILL."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._stop = folder / "stop"
        self._ending = folder / "ending"
        self._leftover = folder / "leftover"

    @contextmanager
    def held(self, leftover: Path) -> Iterator[None]:
        """`leftover` is the temporary folder that pytest removes if the command is killed. It holds this one."""
        self._leftover.write_bytes(os.fsencode(leftover))
        with locked(self._folder):
            yield

    def cut(self) -> None:
        self._stop.touch()

    @property
    def is_cut(self) -> bool:
        return self._stop.exists() or self._is_command_gone()

    def note_ending(self) -> None:
        """pytest is tearing down and saving, which an interrupt would only spoil."""
        if not self._is_command_gone():
            self._ending.touch()

    @property
    def is_ending(self) -> bool:
        return self._ending.exists()

    def clean_up_if_orphaned(self) -> None:
        if self._leftover.exists() and self._is_command_gone():
            shutil.rmtree(os.fsdecode(self._leftover.read_bytes()), ignore_errors=True)

    def _is_command_gone(self) -> bool:
        if sys.platform == "win32":
            return False
        import fcntl

        try:
            descriptor = os.open(self._folder, os.O_RDONLY)
        except FileNotFoundError:
            return True
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        finally:
            os.close(descriptor)
        return True
