"""What the command tells each of its pytest runs, and what their processes tell it back."""

import hashlib
import os
import pickle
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


@dataclass(slots=True)
class Step:
    name: str  # before, pair, keyless, prove or recheck
    folder: Path  # only this user can write there, so what is unpickled from it is our own
    root: Path | None
    plugin: str

    @staticmethod
    def load(file: Path) -> "Step":
        step: Step = pickle.loads(file.read_bytes())
        return step

    def write(self) -> Path:
        (file := self.folder / f"{self.name}.step").write_bytes(pickle.dumps(self))
        return file

    def staged(self, path: Path) -> Path:
        """Where the new version of a cassette waits."""
        return self.folder / hashlib.sha256(os.fsencode(path)).hexdigest()[:20] / f"new{our_path(path).suffix}"

    def save(self, findings: Findings) -> None:
        (self.folder / f"{self.name}-{os.getpid()}.findings").write_bytes(pickle.dumps(findings))

    def gather(self) -> Findings:
        """Those of all the run's processes."""
        merged = Findings()
        for file in sorted(self.folder.glob(f"{self.name}-*.findings")):
            one = pickle.loads(file.read_bytes())
            merged.pytest_root, merged.plugin = one.pytest_root, one.plugin
            merged.uses += one.uses
            for place, files in one.direct_calls.items():
                merged.direct_calls.setdefault(place, set()).update(files)
            for name in ("masks", "errors", "uncollected", "named_files", "not_honoured"):
                getattr(merged, name).update(getattr(one, name))
        return merged
