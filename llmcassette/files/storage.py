"""Cassette files on disk: reading one, and changing some of its tests."""

import errno
import os
import shutil
import sys
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from llmcassette.base.clock import real_time
from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Recording
from llmcassette.files import windows
from llmcassette.files.foreign import ForeignDocument, is_foreign
from llmcassette.files.format.blobs import BLOB_FOLDER, ReadBlob, load_blob
from llmcassette.files.format.codec import RecordingPacker
from llmcassette.files.format.document import PENDING_SUFFIX, Document
from llmcassette.files.format.limits import MAX_FILE_BYTES, Damage, check_size, too_large
from llmcassette.files.format.parsing import format_error
from llmcassette.files.payloads import drop_if_orphaned

# A block is saved while its test runs, which may have replaced these two.
open_file, _replace = open, os.replace
_CACHED_FILES = 4
_LONGEST_PAYLOAD = len(f"/{BLOB_FOLDER}/{'0' * 32}.webp")


class _Cached(NamedTuple):
    document: Document
    stamp: tuple[int, ...] | None  # None while the file is so fresh that an edit might not move its clock


# Tests that share a file parse it once.
_cache: dict[str, _Cached] = {}
_cache_lock = threading.Lock()


def pending_path(path: Path) -> Path:
    """Where the recordings of failed tests wait for `llmcassette accept`."""
    return path.with_name(path.name + PENDING_SUFFIX)


def parse_document(path: Path, content: bytes, read_blob: ReadBlob | None = None) -> Document:
    """`content` as the file at `path`, whichever recorder wrote it."""
    if not content.startswith(b"llmcassette:") and is_foreign(content):
        return ForeignDocument(path, content)
    return Document.parse(path, content, read_blob)


def read_document(path: Path) -> Document | None:
    """The file at `path`, or None if there is none."""
    cached = _cache.get(str(path))
    if sys.platform == "win32" and (cause := _why_not_on_windows(str(path), len(str(path)))):
        raise CassetteError(f"Cannot use the cassette {path}: {cause}.")
    try:
        with windows.patiently(lambda: open_file(path, "rb", buffering=0), path) as file:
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
    document = cached.document if cached and cached.document.content == content else parse_document(path, content)
    _keep(document, stamp if has_settled else None)
    return document


def _keep(document: Document, stamp: tuple[int, ...] | None) -> None:
    with _cache_lock:
        _cache.pop(name := str(document.path), None)
        _cache[name] = _Cached(document, stamp)
        if len(_cache) > _CACHED_FILES:
            del _cache[next(iter(_cache))]


def update(
    path: Path, changes: Callable[[Document], dict[str, Recording | None]], packer: RecordingPacker | None = None
) -> bool:
    """Apply `changes` to the file as it is now, under a lock, and say whether there were any.

    A file with no test left is deleted. Raises OSError if the disk refuses, with the old file still in place.
    """
    target = path.resolve() if os.path.islink(path) else path
    if not os.path.isdir(folder := os.path.dirname(target) or os.curdir):
        os.makedirs(folder, exist_ok=True)
    with locked(folder):
        current = read_document(path) or Document(path, {})
        wanted = changes(current)
        if not wanted:
            return False
        changed = current.replacing(wanted, packer)
        _write(changed, target)
        if path.name.endswith(PENDING_SUFFIX):
            drop_if_orphaned(path, current.content, changed.content)
        return True


def update_if_unchanged(seen: Document, changes: dict[str, Recording | None]) -> None:
    """For changes that were worked out from `seen`, and so are wrong for any other content."""

    def checked(current: Document) -> dict[str, Recording | None]:
        if current.content != seen.content:
            raise _changed_meanwhile(seen.path)
        return changes

    update(seen.path, checked)


def overwrite(seen: bytes | None, changed: Document) -> None:
    """Replace a file in any format, or none, which still holds `seen`."""
    target = changed.path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with locked(target.parent):
        if (target.read_bytes() if target.exists() else None) != seen:
            raise _changed_meanwhile(changed.path)
        _write(changed, target)


def _changed_meanwhile(path: Path) -> CassetteError:
    return CassetteError(f"{path} changed meanwhile, so it was left as it is. Run this again.")


def _write(changed: Document, target: Path) -> None:
    path = changed.path
    if not changed.tests:
        delete(path)
        return
    try:
        check_size(changed.content)
    except Damage as damage:
        raise CassetteError(f"{path} was not written: {damage.cause}. {damage.advice}") from None
    while changed.new_blobs:
        name, content = changed.new_blobs.popitem()
        blob = path.parent / BLOB_FOLDER / name
        if not _holds_payload(blob, content):
            write_atomically(blob, content, target)
    write_atomically(target, changed.content, target)
    _keep(changed, None)


def _holds_payload(blob: Path, content: bytes) -> bool:
    """Another system's zlib may have packed the same payload into other bytes, and those stay."""
    try:
        if (stored := blob.read_bytes()) != content:
            load_blob(blob.name, lambda _: stored)
    except (FileNotFoundError, ValueError):
        return False
    return True


def delete(path: Path) -> None:
    windows.patiently(partial(path.unlink, missing_ok=True), path)


@contextmanager
def locked(folder: Path | str) -> Iterator[None]:
    if sys.platform == "win32":
        with windows.locked(os.fspath(folder)):
            yield
        return
    import fcntl  # Windows has none

    # Locking the folder itself leaves no file behind, holds across users and containers, and ends with the process.
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def is_locked(folder: Path) -> bool:
    """Whether another process holds the folder's lock."""
    if sys.platform == "win32":
        with windows.locked(os.fspath(folder), waits=False) as is_ours:
            return not is_ours
    import fcntl  # Windows has none

    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False


def write_atomically(target: Path, content: bytes, cassette: Path) -> None:
    """`target` is `cassette` or one of its payloads, and the caller holds the lock of that cassette's folder."""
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
        if replaces_a_file and sys.platform != "win32":  # there a read-only draft could never be cleared away
            shutil.copymode(target, draft)
        windows.patiently(partial(_replace, draft, target), target)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft)
        raise
    finally:
        with suppress(OSError):
            os.rmdir(drafts)


def _created_whole(target: Path, content: bytes) -> bool:
    """Linux can write a file that has no name yet, on most disks. A draft folder costs a tenth of a first recording."""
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


def why_unwritable(path: str) -> str | None:
    """What would stop the absolute `path` from being written. It is asked before any call is paid for."""
    cassette = path.removesuffix(PENDING_SUFFIX)
    if sys.platform == "win32":
        if cause := _why_not_on_windows(cassette, max(len(path), len(os.path.dirname(path)) + _LONGEST_PAYLOAD)):
            return cause
        if os.path.isfile(cassette) and not os.access(cassette, os.W_OK):
            return "it is read-only"
    if other := _in_another_case(cassette):
        return f"this disk takes it for {other}, though others would not. Give it just that name, or quite another"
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


def _why_not_on_windows(path: str, length_needed: int) -> str | None:
    return windows.why_no_file(path) or windows.why_too_long(length_needed)


def _in_another_case(path: str) -> str | None:
    """The name of the file that `path` leads to, if the two differ in case. Windows and macOS ignore that."""
    folder, name = os.path.split(path)
    if not (os.path.exists(os.path.join(folder, name.swapcase())) and os.path.exists(path)):
        return None
    alike = [one for one in os.listdir(folder) if one.lower() == name.lower()]
    return alike[0] if alike and name not in alike else None
