"""Locking a folder, and replacing a file so that it is never half written."""

import errno
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# A block is saved while its test runs, which may have replaced these two.
open_file, _replace = open, os.replace


def why_unwritable(path: str) -> str | None:
    """What would stop the absolute `path` from being written. It is asked before any call is paid for."""
    folder, name = os.path.split(path)
    missing = [name]
    while not os.path.exists(folder) and name:
        folder, name = os.path.split(folder)
        missing.append(name)
    if not os.path.isdir(folder) or not os.access(folder, os.W_OK | os.X_OK):
        return f"{folder} is not a writable folder"
    # The system checks a name's length as it looks the name up, but stops at the first folder that does not exist.
    for attempt in {path, *(os.path.join(folder, name) for name in missing)}:
        try:
            os.lstat(attempt)
        except OSError as error:
            if error.errno == errno.ENAMETOOLONG:
                return "its name is too long for this file system, with room left for the ending .new"
    return None


@contextmanager
def locked(folder: Path | str) -> Iterator[None]:
    if sys.platform == "win32":
        from filelock import FileLock

        # Windows cannot lock a folder, so the lock is a file, outside the repository.
        with FileLock(Path(tempfile.gettempdir(), f"llmcassette-{zlib.crc32(os.fsencode(folder).lower()):08x}.lock")):
            yield
        return
    import fcntl

    # Locking the folder itself leaves no file behind, holds across users and containers, and ends with the process.
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def write_atomically(target: Path, content: bytes, cassette: Path) -> None:
    replaces_a_file = os.path.exists(target)
    if not replaces_a_file and _created_whole(target, content):
        return
    # The draft has to be on the same disk. Git never lists a file called `.git`, nor a folder with nothing else in
    # it, so not even a kill leaves anything to commit by mistake; the next write of this cassette clears it away.
    drafts = f"{target.parent}{os.sep}.writing-{zlib.crc32(os.fsencode(cassette.name)):08x}"
    draft = f"{drafts}{os.sep}.git"
    os.makedirs(drafts, exist_ok=True)
    try:
        with open_file(draft, "wb") as file:
            file.write(content)
            if replaces_a_file:  # only then could a power cut cost an old recording
                file.flush()
                os.fsync(file.fileno())
        if replaces_a_file:
            shutil.copymode(target, draft)
        _replace(draft, target)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft)
        raise
    finally:
        with suppress(OSError):
            os.rmdir(drafts)


def _created_whole(target: Path, content: bytes) -> bool:
    """Linux can write a file that has no name yet, at a quarter of a draft folder's cost. Not every disk can."""
    if sys.platform != "linux":
        return False
    try:
        with open_file(os.open(os.path.dirname(target), os.O_TMPFILE | os.O_WRONLY, 0o666), "wb") as file:
            file.write(content)
            file.flush()
            # Python follows the link only if it is also given a descriptor, which an absolute path then ignores.
            os.link(f"/proc/self/fd/{file.fileno()}", target, src_dir_fd=file.fileno())
    except OSError:
        return False
    return True
