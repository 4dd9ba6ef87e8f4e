"""Cassette files on disk. A change is locked, and is one atomic rename, so a kill or a full disk loses nothing old."""

import os
import shutil
import sys
import tempfile
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from llmcassette.base.clock import real_time
from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Recording
from llmcassette.storage.blobs import BLOB_FOLDER
from llmcassette.storage.document import PENDING_SUFFIX, Document, format_error
from llmcassette.storage.limits import MAX_FILE_BYTES, Damage, check_size, too_large

_CACHED_FILES = 4


class _Cached(NamedTuple):
    document: Document
    stamp: tuple[int, ...] | None  # None while the file is so fresh that an edit might not move its clock


# Tests that share a file parse it once.
_cache: dict[Path, _Cached] = {}
_cache_lock = threading.Lock()


def pending_path(path: Path) -> Path:
    """Where the recordings of failed tests wait for `llmcassette accept`."""
    return path.with_name(path.name + PENDING_SUFFIX)


def read_document(path: Path) -> Document | None:
    """The file at `path`, or None if there is none."""
    cached = _cache.get(path)
    try:
        with open(path, "rb", buffering=0) as file:
            stat = os.fstat(file.fileno())
            stamp = (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
            if cached and cached.stamp == stamp:
                return cached.document
            if stat.st_size > MAX_FILE_BYTES:
                raise format_error(path, b"", too_large())
            clock_tick = 0.05 if stat.st_mtime_ns % 10**9 else 2.0
            has_settled = real_time() - max(stat.st_mtime, stat.st_ctime) > clock_tick
            content = file.readall()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise CassetteError(f"Cannot read the cassette {path}: {error.strerror}.") from None
    document = cached.document if cached and cached.document.content == content else Document.parse(path, content)
    _keep(document, stamp if has_settled else None)
    return document


def _keep(document: Document, stamp: tuple[int, ...] | None) -> None:
    with _cache_lock:
        _cache.pop(document.path, None)
        _cache[document.path] = _Cached(document, stamp)
        if len(_cache) > _CACHED_FILES:
            del _cache[next(iter(_cache))]


def update(path: Path, changes: Callable[[Document], dict[str, Recording | None]]) -> bool:
    """Apply `changes` to the file as it is now, under a lock, and say whether there were any.

    A file with no test left is deleted. Raises OSError if the disk refuses, with the old file still in place.
    """
    target = path.resolve() if path.is_symlink() else path
    if not target.parent.is_dir():
        target.parent.mkdir(parents=True, exist_ok=True)
    with locked(target.parent):
        current = read_document(path) or Document(path, {})
        wanted = changes(current)
        if not wanted:
            return False
        changed = current.replacing(wanted)
        if not changed.tests:
            path.unlink(missing_ok=True)
            return True
        try:
            check_size(changed.content)
        except Damage as damage:
            raise CassetteError(f"{path} was not written: {damage.cause}. {damage.advice}") from None
        while changed.new_blobs:
            name, content = changed.new_blobs.popitem()
            blob = path.parent / BLOB_FOLDER / name
            if not blob.exists() or blob.read_bytes() != content:
                _write_atomically(blob, content, target)
        _write_atomically(target, changed.content, target)
        _keep(changed, None)
        return True


def unwritable_folder(path: Path) -> Path | None:
    """The folder that would stop `path` from being written, so that this is known before any call is paid for."""
    folder = next(parent for parent in path.parents if os.path.exists(parent))
    return None if os.path.isdir(folder) and os.access(folder, os.W_OK | os.X_OK) else folder


@contextmanager
def locked(folder: Path) -> Iterator[None]:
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


def _write_atomically(target: Path, content: bytes, cassette: Path) -> None:
    replaces_a_file = os.path.exists(target)
    if not replaces_a_file and _created_whole(target, content):
        return
    # The draft has to be on the same disk. Git never lists a file called `.git`, nor a folder with nothing else in
    # it, so not even a kill leaves anything to commit by mistake; the next write of this cassette clears it away.
    drafts = f"{target.parent}{os.sep}.writing-{zlib.crc32(os.fsencode(cassette.name)):08x}"
    draft = f"{drafts}{os.sep}.git"
    os.makedirs(drafts, exist_ok=True)
    try:
        with open(draft, "wb") as file:
            file.write(content)
            if replaces_a_file:  # only then could a power cut cost an old recording
                file.flush()
                os.fsync(file.fileno())
        if replaces_a_file:
            shutil.copymode(target, draft)
        os.replace(draft, target)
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
        with open(os.open(target.parent, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb") as file:
            file.write(content)
            file.flush()
            # Python follows the link only if it is also given a descriptor, which an absolute path then ignores.
            os.link(f"/proc/self/fd/{file.fileno()}", target, src_dir_fd=file.fileno())
    except OSError:
        return False
    return True
