"""The phases of a migration, what pytest's processes find in them, and the new files that are made of that."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Exchange, Recording, StoredMask
from llmcassette.base.options import Options
from llmcassette.commands.carry.guessing import Plan
from llmcassette.commands.carry.staging import digest_of
from llmcassette.files.format.document import IMPORTED_TEST, Document
from llmcassette.files.storage import overwrite
from llmcassette.guards.guards import aliases_in
from llmcassette.matching.masks import Masker
from llmcassette.vcr.old_files import is_another_request, our_path


@dataclass(slots=True)
class Use:
    """What one test did with one old file."""

    test: str
    path: Path
    size: int
    digest: str  # of the file; empty if there is none
    has_own_name: bool
    played: list[tuple[int | None, Exchange]]  # with its place in the old file, or None if that had no answer
    interactions: list[Exchange]  # all that the old file holds
    all_headers: list[dict[str, str]]  # of each of their responses
    masks: list[StoredMask]
    secrets: set[str]
    may_store: bool
    better_plan: Plan = field(default_factory=dict)  # if `diff` would pair the calls otherwise than vcrpy has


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
class Phase:
    name: str  # before, pair, keyless, re-pair, prove or recheck
    root: Path | None
    plugin: str
    plans: dict[tuple[str, Path], Plan] = field(default_factory=dict)  # by test and file


@dataclass
class NewFile:
    path: Path
    options: Options
    uses: list[Use] = field(default_factory=list)
    masks: dict[str, list[StoredMask]] = field(default_factory=dict)  # by test, besides those for the clock
    keeps_headers: bool = False

    @property
    def tests(self) -> set[str]:
        return {use.test for use in self.uses}

    def recordings(self) -> dict[str, Recording]:
        """What no test played is kept too: a warm cache may have spared a download, and it was paid for."""
        first = self.uses[0]
        played = {place for use in self.uses for place, _ in use.played}
        unplayed = [(place, one) for place, one in enumerate(first.interactions) if place not in played]
        if len(self.tests) == 1:
            recordings = {first.test: self._recording(first, [*self.uses[-1].played, *unplayed])}
        else:
            recordings = {use.test: self._recording(use, use.played) for use in self.uses}
            recordings[IMPORTED_TEST] = replace(self._recording(first, unplayed), imported_from="vcrpy", masks=[])
        return {test: recording for test, recording in recordings.items() if recording.exchanges}

    def document(self) -> Document:
        return Document(our_path(self.path), {}).replacing(dict(self.recordings()))

    def write(self) -> None:
        old, target = self.path.read_bytes() if self.path.is_file() else None, our_path(self.path)
        if digest_of(old) != self.uses[0].digest:
            raise CassetteError(f"{self.path} changed meanwhile, so it was left as it is. Run this again.")
        overwrite(old if target == self.path else None, self.document())
        if target != self.path and old is not None:
            self.path.unlink()

    def _recording(self, use: Use, calls: list[tuple[int | None, Exchange]] | list[tuple[int, Exchange]]) -> Recording:
        masks = use.masks + self.masks.get(use.test, [])
        masker = Masker(self.options, masks)
        exchanges = []
        for place, exchange in sorted(calls, key=lambda call: len(use.interactions) if call[0] is None else call[0]):
            if (
                place is not None
                and exchange.stale
                and not is_another_request(use.interactions[place], exchange.request, masker)
            ):
                exchange = replace(exchange, stale=False, answered=None)  # it differs only in what is now masked
            if place is not None and self.keeps_headers:
                headers = use.all_headers[place] | exchange.response.headers
                exchange = replace(exchange, response=replace(exchange.response, headers=headers))
            exchanges.append(exchange)
        return Recording(exchanges, allowed_aliases=sorted(aliases_in(exchanges)), masks=masks)
