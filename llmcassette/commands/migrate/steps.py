"""What the command tells each of its pytest runs, and what their processes tell it back."""

import hashlib
import os
from dataclasses import dataclass, field
from pathlib import Path

from llmcassette.base.exchange import Exchange, StoredMask
from llmcassette.vcr.old_files import our_path


def digest_of(content: bytes | None) -> str:
    return "" if content is None else hashlib.sha256(content).hexdigest()


@dataclass(slots=True)
class Use:
    """What one test did with one old file."""

    test: str
    path: Path
    size: int
    digest: str  # of the file, whose own bytes may hold secrets; empty if there is none
    has_own_name: bool
    played: list[tuple[int | None, Exchange]]  # with its place in the old file, or None if that had no answer
    interactions: list[Exchange]  # all that the old file holds
    all_headers: list[dict[str, str]]  # of each of their responses
    masks: list[StoredMask]
    secrets: set[str]
    may_store: bool


@dataclass(slots=True)
class Findings:
    pytest_root: Path | None = None
    plugin: str = ""
    uses: list[Use] = field(default_factory=list)
    masks: dict[str, list[StoredMask]] = field(default_factory=dict)  # that a test turned out to need
    errors: dict[str, str] = field(default_factory=dict)  # by test
    uncollected: dict[str, str] = field(default_factory=dict)  # the error of each module that did not load
    named_files: dict[str, set[str]] = field(default_factory=dict)  # for each marked test, the names in its marks
    direct_calls: dict[tuple[Path, int], set[Path]] = field(default_factory=dict)  # the files, by source and line
    not_honoured: set[str] = field(default_factory=set)

    def take_from(self, other: "Findings") -> None:
        """Moves what `other` has gathered to here."""
        self.pytest_root, self.plugin = other.pytest_root, other.plugin
        self.uses += other.uses
        self.masks |= other.masks
        self.named_files |= other.named_files
        self.not_honoured |= other.not_honoured
        for place, files in other.direct_calls.items():
            self.direct_calls.setdefault(place, set()).update(files)
        for taken in (other.uses, other.masks, other.named_files, other.not_honoured, other.direct_calls):
            taken.clear()


@dataclass(slots=True)
class Step:
    name: str  # before, pair, keyless, prove or recheck
    folder: Path  # the command's temporary one
    root: Path | None
    plugin: str

    def staged(self, path: Path) -> Path:
        """Where the new version of a cassette waits."""
        return self.folder / hashlib.sha256(os.fsencode(path)).hexdigest()[:20] / f"new{our_path(path).suffix}"
