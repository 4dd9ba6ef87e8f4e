"""Reaching the files inside a gzip or zip archive, such as an uploaded `.jsonl.gz` or `.docx`."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Callable

SIGNATURES = (b"\x1f\x8b\x08", b"PK\x03\x04")
_LARGEST = 2**25  # unpacked


def with_files_changed(archive: bytes, change: Callable[[bytes], bytes]) -> bytes:
    """`archive` itself if no file changes, or if it cannot be opened.

    A new archive is not compressed, so that its bytes are the same on every machine.
    """
    try:
        return _in_zip(archive, change) if archive.startswith(b"PK") else _in_gzip(archive, change)
    except (OSError, EOFError, ValueError, RuntimeError, zlib.error, zipfile.BadZipFile):
        return archive


def _in_gzip(archive: bytes, change: Callable[[bytes], bytes]) -> bytes:
    plain = gzip.GzipFile(fileobj=io.BytesIO(archive)).read(_LARGEST + 1)
    if len(plain) > _LARGEST or (changed := change(plain)) == plain:
        return archive
    packed = io.BytesIO()
    with gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=0, mtime=0) as file:
        file.write(changed)
    return packed.getvalue()


def _in_zip(archive: bytes, change: Callable[[bytes], bytes]) -> bytes:
    with zipfile.ZipFile(io.BytesIO(archive)) as old:
        if sum(member.file_size for member in old.infolist()) > _LARGEST:
            return archive
        files = {member.filename: old.read(member) for member in old.infolist()}
    changed = {name: change(content) for name, content in files.items()}
    if changed == files:
        return archive
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as new:
        for name, content in changed.items():
            member = zipfile.ZipInfo(name)
            member.create_system = 3  # Windows would write its own number
            new.writestr(member, content)
    return packed.getvalue()
