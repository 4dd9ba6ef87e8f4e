"""The two sides of a diff: the files that differ between git revisions, or between two files or folders."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from llmcassette.base.errors import CassetteError, CassetteFormatError
from llmcassette.base.exchange import Recording
from llmcassette.base.ids import RecordingId
from llmcassette.files import finding
from llmcassette.files.format.blobs import ReadBlob
from llmcassette.files.format.document import IMPORTED_TEST, PENDING_SUFFIX, has_cassette_name
from llmcassette.files.git import Repository
from llmcassette.files.scrubbing import fit_to_show
from llmcassette.files.storage import parse_document, pending_path

# Yields the items that it is given, and may show progress meanwhile.
Track: TypeAlias = Callable[[list[Any], str], Iterable[Any]]


def untracked(items: list[Any], _doing: str) -> Iterable[Any]:
    return items


class StoredAt(NamedTuple):
    file: str
    test: str

    @property
    def test_place(self) -> "StoredAt":
        """The same for all of a test's variants."""
        return StoredAt(self.file, str(RecordingId.parse(self.test).first_variant))

    @property
    def name(self) -> str:
        """The test without its own file, which the cassette's path says well enough."""
        recording = RecordingId.parse(self.test)
        return str(recording._replace(file="")) if recording.file else ""


def title_of(test: str) -> str:
    return "(imported recording)" if test == IMPORTED_TEST else test


@dataclass(slots=True)
class Versions:
    """The recordings of the files that differ."""

    old_label: str
    new_label: str
    old: dict[StoredAt, Recording] = field(default_factory=dict)
    new: dict[StoredAt, Recording] = field(default_factory=dict)
    pending: set[StoredAt] = field(default_factory=set)  # those of `new` that come from a `.new` file


@dataclass(frozen=True, slots=True)
class _File:
    path: Path
    content: bytes
    label: str = ""  # for an error, where that is not the path
    read_blob: ReadBlob | None = None

    @classmethod
    def on_disk(cls, path: Path) -> "_File | None":
        return cls(path, path.read_bytes()) if path.is_file() else None

    def recordings(self, file: str) -> dict[StoredAt, Recording]:
        try:
            recordings = parse_document(self.path, self.content, self.read_blob).recordings
        except CassetteFormatError as error:
            raise CassetteFormatError(self.label or finding.shown(self.path), error.line, error.cause) from None
        recordings = fit_to_show(recordings, finding.options_at(self.path))
        return {StoredAt(file, test): recording for test, recording in recordings.items()}


def _add(versions: Versions, file: str, old: _File | None, new: _File | None, pending: _File | None) -> None:
    versions.old |= old.recordings(file) if old else {}
    versions.new |= new.recordings(file) if new else {}
    if pending:
        waiting = pending.recordings(file)
        versions.new |= waiting
        versions.pending.update(waiting)


def _any_is_cassette(*files: _File | None, is_expected: bool) -> bool:
    return any(file and finding.is_cassette(file.content, is_expected=is_expected) for file in files)


def from_git(base: str, head: str | None, within: Path | None, track: Track = untracked) -> Versions:
    """`head`, or else the working tree with its `.new` files, against the commit where it left `base`."""
    repository = Repository.around(Path.cwd())
    if repository is None:
        raise CassetteError("This is not a git repository. To compare two files or folders: llmcassette diff OLD NEW")
    top = repository.top
    base_commit = repository.merge_base(base, head or "HEAD")
    head_commit = repository.commit(head) if head else None
    names = repository.changed(base_commit, head_commit)
    scope = finding.settled_path(within.resolve()) if within else top
    if within and not scope.is_relative_to(top):
        raise CassetteError(f"{within} is outside this repository.")
    if head is None:
        folder = next(folder for folder in (scope, *scope.parents) if folder.is_dir())
        waiting = filter(finding.is_pending, finding.files_under(folder))
        names += [path.relative_to(top).as_posix() for path in waiting if path.is_relative_to(top)]
    names = sorted({name.removesuffix(PENDING_SUFFIX) for name in names if has_cassette_name(name)})
    names = [name for name in names if (top / name).is_relative_to(scope)]
    if within and not names and not within.exists():
        raise CassetteError(f"{within} does not exist. To compare with a revision, use --base {within}.")
    old = _committed(repository, base_commit, base, names)
    new = _committed(repository, head_commit, head, names) if head and head_commit else None
    versions = Versions(base, head or "the working tree")
    for name in track(names, "Reading"):
        path = top / name
        latest = (_File.on_disk(path), _File.on_disk(pending_path(path))) if new is None else (new.get(name), None)
        is_expected = finding.is_kept_with_cassettes(path) or scope != top
        if not path.is_symlink() and _any_is_cassette(old.get(name), *latest, is_expected=is_expected):
            _add(versions, name, old.get(name), *latest)
    return versions


def _committed(repository: Repository, commit: str, label: str, names: list[str]) -> dict[str, _File]:
    return {
        name: _File(repository.top / name, content, f"{label}:{name}", partial(repository.payload, commit, name))
        for name, content in repository.read(commit, names).items()
    }


def from_paths(old: Path, new: Path, track: Track = untracked) -> Versions:
    for path in (old, new):
        if not path.exists():
            raise CassetteError(f"{path} does not exist. To compare revisions, use --base and --head.")
    if old.is_dir() != new.is_dir():
        raise CassetteError(f"Give two files or two folders: only one of {old} and {new} is a folder.")
    versions = Versions(old.as_posix(), new.as_posix())
    if old.is_dir():
        _add_folders(versions, old, new, track)
        return versions
    was, now = (_File(path, path.read_bytes()) for path in (old, new))
    if finding.is_pending(new):  # it holds only the tests that failed; the others stay as they are
        _add(versions, finding.settled_path(new).as_posix(), was, was, now)
    else:
        _add(versions, new.as_posix(), was, now, None)
    return versions


def _add_folders(versions: Versions, old: Path, new: Path, track: Track) -> None:
    in_old, in_new = set(finding.names_under(old)), set(finding.names_under(new))
    are_projects = (new / "pyproject.toml").exists()
    for name in track(sorted({name.removesuffix(PENDING_SUFFIX) for name in in_old | in_new}), "Reading"):
        was = _content(old, name) if name in in_old else None
        now = _content(new, name) if name in in_new else None
        if was == now and name + PENDING_SUFFIX not in in_new:
            continue
        files = (
            None if was is None else _File(old / name, was),
            None if now is None else _File(new / name, now),
            _File.on_disk(pending_path(new / name)),
        )
        if _any_is_cassette(*files, is_expected=not are_projects or finding.is_kept_with_cassettes(new / name)):
            _add(versions, Path(name).as_posix(), *files)


def _content(folder: Path, name: str) -> bytes:
    with open(os.path.join(folder, name), "rb", buffering=0) as file:
        return file.readall()
