"""Payload files on disk: finding one, and finding those that no cassette beside them refers to any more."""

import os
from collections.abc import Mapping
from pathlib import Path

from llmcassette.files.format.blobs import BLOB_FOLDER, BLOB_NAME, LFS_POINTER, names_in
from llmcassette.files.format.document import has_cassette_name
from llmcassette.files.git import Repository


def orphans(folder: Path, planned: Mapping[Path, bytes] | None = None) -> list[Path]:
    """Those of the cassettes in `folder`, once the files in `planned` have the content given there."""
    blobs = folder / BLOB_FOLDER
    names = set(filter(BLOB_NAME.fullmatch, os.listdir(blobs))) if blobs.is_dir() else set()
    return _unused(folder, names, planned or {})


def drop_if_orphaned(cassette: Path, former_content: bytes, content: bytes = b"") -> None:
    """Delete the payloads that only the former content of `cassette` needed. Its `content` now may spare a search."""
    for path in _unused(cassette.parent, names_in(former_content) - names_in(content), {}):
        path.unlink(missing_ok=True)


def _unused(folder: Path, names: set[str], planned: Mapping[Path, bytes]) -> list[Path]:
    blobs = folder / BLOB_FOLDER
    if not names or blobs.is_symlink():
        return []
    for path in folder.iterdir():
        if has_cassette_name(path.name) and path.is_file():
            content = planned[path] if path in planned else path.read_bytes()
            if content.startswith(LFS_POINTER):  # it could refer to any of them
                return []
            names = names - names_in(content)
    return [blobs / name for name in sorted(names)]


def beside_or_in_git(cassette: Path, name: str) -> bytes:
    """Git gives its diff and merge drivers a temporary copy of a cassette, with no payloads beside it."""
    beside = cassette.parent / BLOB_FOLDER / name
    repository = None if beside.exists() else Repository.around(Path.cwd())
    return repository.any_payload(name) if repository else beside.read_bytes()
