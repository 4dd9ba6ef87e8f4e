"""Payload files: finding one, and finding those that no cassette beside them refers to any more."""

import os
from collections.abc import Mapping
from pathlib import Path

from llmcassette.files.format.blobs import BLOB_FOLDER, BLOB_NAME
from llmcassette.files.git import Repository
from llmcassette.files.storage import unused_blobs


def names_in(content: bytes) -> set[str]:
    return {found[0] for found in BLOB_NAME.finditer(content.decode("latin-1"))}


def orphans(folder: Path, planned: Mapping[Path, bytes] | None = None) -> list[Path]:
    """Those of the cassettes in `folder`, once the files in `planned` have the content given there."""
    blobs = folder / BLOB_FOLDER
    names = set(filter(BLOB_NAME.fullmatch, os.listdir(blobs))) if blobs.is_dir() else set()
    return unused_blobs(folder, names, planned)


def drop_if_orphaned(cassette: Path, former_content: bytes) -> None:
    """Delete the payloads that only the former content of `cassette` needed."""
    for path in unused_blobs(cassette.parent, names_in(former_content)):
        path.unlink(missing_ok=True)


def beside_or_in_git(cassette: Path, name: str) -> bytes:
    """Git gives its diff and merge drivers a temporary copy of a cassette, with no payloads beside it."""
    beside = cassette.parent / BLOB_FOLDER / name
    repository = None if beside.exists() else Repository.around(Path.cwd())
    return repository.any_payload(name) if repository else beside.read_bytes()
