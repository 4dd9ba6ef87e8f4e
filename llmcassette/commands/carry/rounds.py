"""The runs of `carry`. Each reads what the earlier ones staged, and the last, which changes nothing, is the proof."""

import os
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

from llmcassette.base.errors import CassetteError, CassetteMiss
from llmcassette.base.exchange import Recording
from llmcassette.base.ids import RecordingId
from llmcassette.base.text import count
from llmcassette.commands.carry.guessing import Plan
from llmcassette.commands.carry.job import NO_RECORDING, Block, CarryJob, FirstMiss, Merged, Place, Read, Update
from llmcassette.commands.carry.orphans import Orphan, Orphans, Search, contested
from llmcassette.commands.carry.staging import Stage, digest_of
from llmcassette.files import finding, payloads
from llmcassette.files.format.blobs import BLOB_FOLDER
from llmcassette.files.format.document import Document
from llmcassette.files.storage import overwrite, read_document
from llmcassette.pytest_plugin.driver import OFFLINE, PytestRun, Status

_MERGED = "A merge left it several recordings, and none fits. Delete all but one first."
_MOST_PLANS = 3  # for one block


@dataclass
class Mend:
    """What is to change for one owner in one file."""

    recordings: dict[Place, Recording] = field(default_factory=dict)
    updates: dict[Place, Update] = field(default_factory=dict)
    orphan: Orphan | None = None
    dropped: int = 0  # calls that the test no longer makes, where that alone would fail it

    @property
    def paths(self) -> set[str]:
        places = [*self.recordings, *([self.orphan.place] if self.orphan else [])]
        return {os.path.realpath(place.path) for place in places}


@dataclass
class Result:
    mends: dict[Place, Mend]  # by owner
    passing: list[str]  # the tests that missed, and pass now
    left: dict[str, str]  # why each of the others does not
    failing: list[str]  # those that fail, but not on a miss


def carry(arguments: list[str], announce: Callable[[str], None], *, write: bool) -> Result:
    with tempfile.TemporaryDirectory(prefix="llmcassette-") as folder:
        rounds = _Rounds(Stage(Path(folder)), arguments)
        announce("running the suite offline, and pairing the requests that miss")
        changed = rounds.run(None)
        while changed:
            only = changed if rounds.is_undecided else None
            announce(f"trying {count(len(only), 'test')} another way" if only else "proving it on a strict replay")
            changed = rounds.run(only) or (only or set())
    if write:
        rounds.write()
    return rounds.result()


class _Rounds:
    def __init__(self, stage: Stage, arguments: list[str]) -> None:
        self._stage, self._arguments = stage, arguments
        self._on_disk = cache(lambda path: read_document(path) or Document(path, {}))
        self._staged: dict[Path, Document] = {}
        self._mends: dict[Place, Mend] = {}
        self._searches: dict[Place, Search] = {}
        self._claims: dict[Place, Search] = {}  # the searches that found one, until all the others have ended too
        self._searched: set[Place] = set()
        self._heirs: dict[Place, Place] = {}  # by the owner whose recording turned out to be another's
        self._plans: dict[Place, Plan] = {}
        self._plans_tried: Counter[Place] = Counter()
        self._strict: set[Place] = set()
        self._obstacles: dict[Place, str] = {}  # of the owners that were given up
        self._missed: set[Place] = set()
        self._first: PytestRun | None = None
        self._passed_at_first: set[str] = set()
        self._orphans = cache(self._orphans_of)
        self._users = cache(self._users_of)
        self.is_undecided = False  # the next run only tries something out

    def run(self, only: set[str] | None) -> set[str]:
        """Gives the tests that have to run again."""
        self._put_on_stage()
        run = self._last = self._stage.run(CarryJob(only, self._strict, self._plans), self._arguments, OFFLINE)
        self._first = self._first or run
        self._outcomes = self._first.tests | run.tests
        # A test whose id is new on each run could never be proven.
        fleeting = {test.id for name, test in run.tests.items() if name not in self._first.tests}
        blocks: dict[Place, list[Block]] = defaultdict(list)
        for block in run.notes(Block):
            blocks[block.place.owner].append(block)
        missed = {owner for owner in blocks if any(block.has_missed for block in blocks[owner])}
        missed = {owner for owner in missed if owner.test not in fleeting}
        self._missed, self.is_undecided = self._missed | missed, False
        self._passing = set(run.with_status(Status.PASSED)).difference(*map(self._users, missed))
        if run is self._first:
            self._passed_at_first = self._passing
        again: set[str] = set()
        for owner in sorted((missed | self._searches.keys()) - self._obstacles.keys()):
            if self._advance(owner, blocks[owner]):
                again |= self._users(owner)
            if owner in self._obstacles:
                self._strict |= {block.place for block in blocks[owner]}
        if not self._searches:
            again |= self._withdraw_contested_claims()
        if only is None:
            again |= self._withdraw_what_failed(blocks, again)
        return again

    def _users_of(self, owner: Place) -> set[str]:
        """The tests that depend on a recording: its own, those that use its fixture, or else those of its module."""
        maker, tests = RecordingId.parse(owner.test), self._outcomes
        if own := self._names_by_id.get(owner.test):
            return {own}
        fixture = maker.function.removeprefix("fixture ")
        users = {name for name, test in tests.items() if fixture in test.fixtures} or set(tests)
        return {name for name in users if RecordingId.parse(tests[name].id).file == maker.file} or users

    @cached_property
    def _names_by_id(self) -> dict[str, str]:
        return {test.id: name for name, test in self._outcomes.items()}

    def _orphans_of(self, root: Path) -> Orphans:
        assert self._first
        return Orphans(root, self._first, self._missed, has_whole_files=not any("::" in one for one in self._arguments))

    # One step for one owner. Each says whether its tests have to run again.

    def _advance(self, owner: Place, blocks: list[Block]) -> bool:
        if owner in self._searches:
            return self._go_on_searching(owner, blocks)
        miss = next((block.first_miss for block in blocks if block.first_miss), None)
        if miss and owner not in self._searched:
            self._searched.add(owner)
            if self._start_searching(owner, miss):
                return True
        if replanned := {block.place: block.better_plan for block in blocks if block.better_plan}:
            self._plans_tried.update(replanned.keys())
            if max(self._plans_tried[place] for place in replanned) > _MOST_PLANS:
                return self._give_up(owner, "Its requests pair another way on each run.")
            self._plans |= replanned
            self.is_undecided = True
            return True
        if obstacle := next((block.obstacle for block in blocks if block.obstacle), ""):
            return self._give_up(owner, obstacle)
        updates = {block.place._replace(path=one.path): one for block in blocks for one in block.updates}
        if not updates:
            return self._give_up(owner, "One of its blocks has no recording of its own.")
        mend = self._mends.setdefault(owner, Mend())
        for place, update in updates.items():
            seen = self._staged.get(place.path) or self._on_disk(place.path)
            if digest_of(seen.content) != update.digest:
                raise _changed_meanwhile(place.path)
            mend.updates[place], mend.recordings[place] = update, update.recording
        self._strict |= {block.place for block in blocks if block.updates}
        return True

    def _give_up(self, owner: Place, obstacle: str) -> bool:
        self._obstacles[owner] = obstacle
        mend = self._mends.pop(owner, None)
        # What was staged for it may be why another test has passed, or has failed.
        return bool(mend and self._readers_of(mend) & (self._passing | self._passed_at_first))

    def _readers_of(self, mend: Mend) -> set[str]:
        paths = mend.paths
        return {read.test for read in self._last.notes(Read) if read.path in paths}

    def _start_searching(self, owner: Place, miss: FirstMiss) -> bool:
        """An answer to the very same request is better than a stale one, so this comes before any carrying."""
        document, orphans = self._on_disk(owner.path), self._orphans(miss.root)
        if not miss.has_recording and any(Place(owner.path, test).owner == owner for test in document.tests):
            return False  # only one of its blocks has none
        if not miss.has_recording and (lender := orphans.lender_of(owner, miss, document)):
            self._take(owner, lender, miss.root)
            return True
        if not (candidates := orphans.candidates(owner, miss)):
            return False
        self._searches[owner] = Search(owner, miss, candidates)
        return self._go_on_searching(owner, [])

    def _go_on_searching(self, owner: Place, blocks: list[Block]) -> bool:
        search, on_trial = self._searches[owner], self._mends.get(owner, Mend())
        if on_trial.orphan and not any(block.has_missed for block in blocks):
            search.note_fit(on_trial.orphan, is_used_up=not any(block.unused for block in blocks))
        for miss in (block.first_miss for block in blocks if block.first_miss):
            search.note_miss(miss.request)
        self._strict -= on_trial.recordings.keys()
        if orphan := search.next_to_try():
            self.is_undecided |= on_trial.orphan is not None
        elif orphan := self._searches.pop(owner).claim():
            self._heirs[orphan.place], self._claims[owner] = owner, search
        elif not search.fits and search.miss.has_recording:  # then it is its own after all
            del self._mends[owner]
            return True
        else:
            return self._give_up(owner, _several_fit(search) if search.fits else NO_RECORDING)
        self._take(owner, orphan, search.miss.root)
        self._strict |= self._mends[owner].recordings.keys()  # only an exact fit shows that it is the same test
        return orphan is not on_trial.orphan

    def _take(self, owner: Place, orphan: Orphan, root: Path) -> None:
        if self._on_disk(orphan.place.path).content != orphan.document.content:
            raise _changed_meanwhile(orphan.place.path)
        recordings = orphan.as_those_of(owner, root)
        self._mends[owner] = Mend({Place(owner.path, test): one for test, one in recordings.items()}, orphan=orphan)

    def _withdraw_contested_claims(self) -> set[str]:
        claims, self._claims = self._claims, {}
        again: set[str] = set()
        for owner in contested(claims):
            if self._give_up(owner, _several_fit(claims[owner])):
                again |= self._users(owner)
        return again

    def _withdraw_what_failed(self, blocks: dict[Place, list[Block]], unfinished: set[str]) -> set[str]:
        again: set[str] = set()
        broken = self._passed_at_first - self._passing
        for owner, mend in list(self._mends.items()):
            users = self._users(owner)
            if users & unfinished:
                continue
            if victims := broken and broken & self._readers_of(mend):
                self._give_up(owner, f"Its new recording would break {min(victims)}.")
                again |= users
            elif owner in self._heirs and not mend.orphan:
                self._give_up(owner, f"The recording under its id is that of {self._heirs[owner].test}.")
                again |= users
            elif not users & self._passing:
                is_mended = any(block.was_told_of_unused for block in blocks[owner]) and _drop_unused(mend)
                failure = self._outcomes[min(users)].failure
                if is_mended or self._give_up(owner, f"It fails on the recorded answers: {failure}"):
                    again |= users
        return again

    # The files.

    def _documents(self, *, removes_orphans: bool) -> dict[Path, Document]:
        changes: dict[Path, dict[str, Recording | None]] = defaultdict(dict)
        origins: dict[Path, list[Document]] = defaultdict(list)
        for owner, mend in self._mends.items():
            for place, recording in mend.recordings.items():
                changes[place.path][place.test] = recording
            if (orphan := mend.orphan) and orphan.is_gone and (removes_orphans or orphan.place.path == owner.path):
                changes[orphan.place.path] |= dict.fromkeys(orphan.recordings)
            origins[owner.path] += [orphan.document] if orphan else []
        return {path: self._on_disk(path).replacing(changes[path], comments_of=origins[path]) for path in changes}

    def _parked(self) -> dict[Path, Document]:
        """Cases that trade ids overwrite each other. So each first gets its recording beside its own, as an orphan."""
        parked: dict[Path, Document] = {}
        for owner, mend in self._mends.items():
            for place, recording in mend.recordings.items() if mend.orphan and not mend.orphan.is_gone else ():
                test = RecordingId.parse(place.test)
                document = parked.get(owner.path) or self._on_disk(owner.path)
                parked[owner.path] = document.replacing({str(test._replace(name=f"{test.name}[moving]")): recording})
        return parked

    def _put_on_stage(self) -> None:
        self._stage.clear()
        self._staged = self._documents(removes_orphans=True)
        for document in self._staged.values():
            self._stage.put(document)

    def write(self) -> None:
        """An orphan goes only once all that moves is in its new place."""
        written: dict[Path, Document] = {}
        origins = {mend.orphan.place.path for mend in self._mends.values() if mend.orphan}
        first = [self._parked(), self._documents(removes_orphans=False)] if origins else []
        for step in (*first, self._documents(removes_orphans=True)):
            for path, document in step.items():
                if (seen := written.get(path) or self._on_disk(path)).content != document.content:
                    overwrite(seen.content or None, document)
                written[path] = document
        for path in origins:
            payloads.drop_if_orphaned(path, self._on_disk(path).content)
            for folder in (path.parent / BLOB_FOLDER, path.parent):
                with suppress(OSError):  # it is not empty
                    folder.rmdir()

    def result(self) -> Result:
        tests = self._outcomes
        reasons = {name: self._obstacles.get(owner, "") for owner in self._missed for name in self._users(owner)}
        reasons |= {name: why for owner, why in self._obstacles.items() for name in self._users(owner)}
        failed = {name: tests[name].failure for name in self._last.with_status(Status.FAILED)}
        merged = {name for one in self._last.notes(Merged) for name in self._users(one.owner)}
        for name, failure in failed.items():
            if CassetteMiss.__name__ in failure:  # also where nothing could pair, as in a child's own cassette
                reasons.setdefault(name, _MERGED if name in merged else "")
        left = {
            name: reasons[name] or tests[name].failure
            for name in sorted(reasons.keys() - self._passing)
            if tests[name].status is not Status.SKIPPED
        }
        return Result(self._mends, sorted(reasons.keys() & self._passing), left, sorted(failed.keys() - left.keys()))


def _several_fit(search: Search) -> str:
    names = " and ".join(sorted(f"{one.place.test} in {finding.shown(one.place.path)}" for one in search.fits))
    return f"Several orphaned recordings fit: {names}. Delete those that were not its own."


def _changed_meanwhile(path: Path) -> CassetteError:
    return CassetteError(f"{path} changed meanwhile, so nothing was written. Run this again.")


def _drop_unused(mend: Mend) -> bool:
    """They were paid for, so they go only where the project makes an unused call a failure."""
    before = mend.dropped
    for place, update in mend.updates.items():
        kept = [one for one in update.recording.exchanges if one not in update.unused]
        mend.recordings[place] = replace(update.recording, exchanges=kept)
        mend.dropped += len(update.unused)
        update.unused = []
    return mend.dropped > before
