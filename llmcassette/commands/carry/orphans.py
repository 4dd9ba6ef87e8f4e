"""The recordings of tests that no longer exist, and which of them a moved or renamed test takes along."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Recording, Request
from llmcassette.base.ids import RecordingId
from llmcassette.base.project import way_back
from llmcassette.commands.carry.job import FirstMiss, Place
from llmcassette.comparison.differences import likeness
from llmcassette.files import finding
from llmcassette.files.foreign import ForeignDocument
from llmcassette.files.format.document import IMPORTED_TEST, Document
from llmcassette.matching.masks import Masker
from llmcassette.pytest_plugin.driver import PytestRun

_MOST_TRIED = 6  # each takes a run of pytest


@dataclass(eq=False)
class Orphan:
    place: Place
    document: Document
    recordings: dict[str, Recording]  # of all its owner's blocks in that file
    is_gone: bool = True  # or else its id is now that of another case, as when `case0` was taken out
    has_namesake: bool = False  # a test of its name misses, as after a move to another module

    def as_those_of(self, heir: Place, root: Path) -> dict[str, Recording]:
        file, name = RecordingId.parse(heir.test)[:2]
        return {
            str(RecordingId.parse(test)._replace(file=file, name=name)): replace(one, project=way_back(root, heir.path))
            for test, one in self.recordings.items()
        }

    def remembers(self, names: list[str]) -> bool:
        return any(one.remembered.keys() >= {*names} for one in self.recordings.values())

    @property
    def requests(self) -> list[Request]:
        return [one.request for recording in self.recordings.values() for one in recording.exchanges]


class Orphans:
    """Those of one project. In any doubt a test still exists, and keeps its recording."""

    def __init__(self, root: Path, run: PytestRun, missed: set[Place], *, has_whole_files: bool) -> None:
        """`has_whole_files` says that pytest collected every test of each file that it looked at."""
        self._root, self._run, self._has_whole_files = root, run, has_whole_files
        self._missed_cases = {owner for owner in missed if RecordingId.parse(owner.test).case}
        self._missed_names = set(map(_name_of, missed))
        self._collected = {test.id for test in run.tests.values()}
        self._functions = {(one.file, one.function) for one in map(RecordingId.parse, self._collected)}
        self._files = {file for file, _ in self._functions}
        self._source = cache(self._read_source)
        self._by_key: dict[str, dict[str, list[Orphan]]] = {}

    @cached_property
    def _all(self) -> list[Orphan]:
        orphans = []
        for path in finding.find_cassettes([self._root]):
            with suppress(CassetteError):  # `check` says what is wrong with it
                orphans += [] if finding.is_pending(path) else self._in(finding.must_read(path))
        return orphans

    def _in(self, document: Document) -> list[Orphan]:
        by_owner: dict[Place, dict[str, Recording]] = defaultdict(dict)
        for test in document.tests:
            owner = Place(document.path, test).owner
            recording = document.recording(test) if owner in self._missed_cases or self._is_gone(owner.test) else None
            if recording and recording.project == way_back(self._root, document.path):  # else it is another project's
                by_owner[owner][test] = recording
        return [
            Orphan(owner, document, found, owner not in self._missed_cases, _name_of(owner) in self._missed_names)
            for owner, found in by_owner.items()
        ]

    def _read_source(self, file: str) -> str | None:
        path = self._root / file
        return path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else None

    def _is_gone(self, owner: str) -> bool:
        test = RecordingId.parse(owner)
        if owner in self._collected or not test.file or test.file.startswith("<"):
            return False
        if (source := self._source(test.file)) is None:
            return True
        if self._has_whole_files and (test.file, test.function) in self._functions:  # another class, or other ids
            return True
        if test.function == "main" or re.search(
            rf"\bdef {re.escape(test.function.removeprefix('fixture '))}\b", source
        ):
            return False
        # Where pytest has not looked, a class may inherit the function from elsewhere.
        is_seen = self._has_whole_files and test.file in self._files
        return is_seen or not any(name in source for name in test.name.partition("[")[0].split("::")[:-1])

    def candidates(self, heir: Place, miss: FirstMiss) -> list[Orphan]:
        """Those that may fit. A request that holds a remembered value is not known until a recording gives that."""
        shape = repr((miss.options.ignore, miss.options.mask))
        key = Masker(miss.options).request_key
        if shape not in self._by_key:
            self._by_key[shape] = defaultdict(list)
            for orphan in self._all:
                for one in set(map(key, orphan.requests)):
                    self._by_key[shape][one].append(orphan)
        found = [*self._by_key[shape][key(miss.request)]]
        if not miss.has_recording:
            found += self._by_name[_name_of(heir)]
            found += (one for one in self._all if miss.remembers and one.remembers(miss.remembers))
        others = (one for one in dict.fromkeys(found) if one.place != heir)
        return [one for one in others if one.is_gone or _function_of(one.place) == _function_of(heir)]

    @cached_property
    def _by_name(self) -> dict[str, list[Orphan]]:
        by_name = defaultdict(list)
        for orphan in self._all:
            by_name[_name_of(orphan.place)].append(orphan)
        return by_name

    @cached_property
    def _users(self) -> dict[str, set[str]]:
        """The owners that opened each file."""
        users = defaultdict(set)
        for block in self._run.blocks:
            users[block.path].add(str(RecordingId.parse(block.test).owner))
        return users

    def lender_of(self, heir: Place, miss: FirstMiss, document: Document) -> Orphan | None:
        """The one recording in a file that this test alone opens, which it has borrowed so far."""
        if self._users[os.path.realpath(heir.path)] != {heir.test} or (self._run.filters and not miss.is_only_user):
            return None
        if isinstance(document, ForeignDocument) and document.imported.left_out:  # it cannot be rewritten
            return None
        if document.tests == [IMPORTED_TEST]:
            return Orphan(Place(heir.path, IMPORTED_TEST), document, dict(document.recordings))
        orphans = [one for one in self._in(document) if one.is_gone]
        return orphans[0] if len(orphans) == 1 and len(orphans[0].recordings) == len(document.tests) else None


def _name_of(place: Place) -> str:
    return RecordingId.parse(place.test).name


def _function_of(place: Place) -> str:
    return place.test.partition("[")[0]


class Search:
    """Only a replay shows whether an orphan fits, since a test's later requests depend on the earlier answers."""

    def __init__(self, heir: Place, miss: FirstMiss, candidates: list[Orphan]) -> None:
        self.miss = miss
        self._heir, self._untried = heir, candidates
        self._asked = _words_of(miss.request)
        self._words = cache(lambda orphan: set[str]().union(*map(_words_of, orphan.requests)))
        self._fits: dict[Orphan, tuple[bool, bool]] = {}
        self._tried = 0

    def next_to_try(self) -> Orphan | None:
        namesakes = [one for one in self._untried if self._is_namesake(one)]
        if (True, True) in self._fits.values() and not namesakes:  # those that moved along with it need no trial
            self._untried = [one for one in self._untried if not one.has_namesake]
        if not self._untried or self._tried == _MOST_TRIED:
            return None
        self._tried += 1
        self._untried.remove(orphan := max(namesakes or self._untried, key=self._likeness))
        return orphan

    def note_fit(self, orphan: Orphan, *, is_used_up: bool) -> None:
        self._fits[orphan] = is_used_up, self._is_namesake(orphan)

    def note_miss(self, request: Request) -> None:
        self._asked |= _words_of(request)

    @property
    def fits(self) -> list[Orphan]:
        return list(self._fits)

    def claim(self) -> Orphan | None:
        """The one with no calls to spare, or else with the test's name, if there is one. See `contested`."""
        best = [orphan for orphan, rank in self._fits.items() if rank == max(self._fits.values())]
        return best[0] if len(best) == 1 else None

    def _is_namesake(self, orphan: Orphan) -> bool:
        return _name_of(orphan.place) == _name_of(self._heir)

    def _likeness(self, orphan: Orphan) -> tuple[int, float]:
        return len(self._asked & self._words(orphan)), likeness(self._asked, self._words(orphan))


def contested(searches: dict[Place, Search]) -> list[Place]:
    """The tests whose claim may be to another's recording. It stands only if other tests take all else that fits."""
    standing = dict(searches)
    while True:
        claimed = {search.claim() for search in standing.values()}
        if not (doubtful := [heir for heir, search in standing.items() if not claimed.issuperset(search.fits)]):
            return sorted(searches.keys() - standing.keys())
        for heir in doubtful:
            del standing[heir]


def _words_of(request: Request) -> set[str]:
    return set(re.findall(r"\w+", f"{request.url} {request.body!r}"))
