"""JUnit files gathered into runs, and each test's results across them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from llmcassette.base.clock import real_time
from llmcassette.base.errors import CassetteError
from llmcassette.commands.output import track
from llmcassette.commands.trend.junit import Case, JUnitFile, Sample, read_junit

OUTCOME = "outcome"  # the measure of a plain test: a rate of one sample in each run

_ONE_RUN = timedelta(hours=12)
_LARGEST_CLOCK_ERROR = 15 * 3600  # seconds. A local time with no zone can be 14 hours ahead.
_OUTCOMES = {True: Sample(1, 1.0), False: Sample(1, 0.0)}


@dataclass(slots=True)
class Run:
    time: datetime
    cases: dict[str, Case] = field(default_factory=dict)


class Point(NamedTuple):
    run: int  # its index in the history
    sample: Sample
    case: Case


@dataclass(slots=True, eq=False)
class Series:
    dataset: str  # empty outside the eval tier
    test: str
    measure: str
    points: list[Point]

    @property
    def is_of_scores(self) -> bool:
        return self.measure.startswith("scores")


@dataclass(slots=True)
class History:
    runs: list[Run]
    series: list[Series]
    notes: dict[Path, str]  # on files that were passed over, or have no timestamp

    def day(self, run: int) -> str:
        return f"{self.runs[run].time:%Y-%m-%d}"


def read_history(paths: list[Path]) -> History:
    notes: dict[Path, str] = {}
    files = sorted(_read(track(_xml_files(paths), "Reading"), notes), key=lambda file: (file.time, file.path))
    runs = _runs(files)
    if not runs:
        causes = [f"{path}: {note}." for path, note in notes.items()]
        raise CassetteError(" ".join(["No JUnit file with a test that ran was found.", *causes[:3]]))
    return History(runs, _series(runs), notes)


def _xml_files(paths: list[Path]) -> list[Path]:
    found: list[Path] = []
    for path in paths:
        if not path.exists():
            raise CassetteError(f"{path} does not exist.")
        found += sorted(one for one in path.rglob("*.[xX][mM][lL]") if not one.is_dir()) if path.is_dir() else [path]
    return list({path.resolve(): path for path in found}.values())


def _read(paths: Iterable[Path], notes: dict[Path, str]) -> Iterator[JUnitFile]:
    seen: dict[bytes, Path] = {}
    for path in paths:
        try:
            content = path.read_bytes()
            file = read_junit(path, content)
        except (OSError, ValueError) as error:
            notes[path] = f"passed over: {getattr(error, 'strerror', None) or error}"
            continue
        if file.time.timestamp() > real_time() + _LARGEST_CLOCK_ERROR:  # it would hide every later run
            notes[path] = f"passed over: it is dated {file.time.date()}, which is in the future"
            continue
        if not file.is_dated:
            notes[path] = "it has no timestamp, so the time of its last change is used"
        elif (first := seen.setdefault(sha256(content).digest(), path)) != path:
            notes[path] = f"passed over: it is a copy of {first}"
            continue
        yield file


def _runs(files: list[JUnitFile]) -> list[Run]:
    """The shards of one run start at about the same time, and have no test in common."""
    runs: list[Run] = []
    for file in filter(lambda file: file.cases, files):
        if not runs or file.time - runs[-1].time > _ONE_RUN or not runs[-1].cases.keys().isdisjoint(file.cases):
            runs.append(Run(file.time))
        runs[-1].cases |= file.cases
    return runs


def _series(runs: list[Run]) -> list[Series]:
    points: dict[tuple[str, str, str], list[Point]] = defaultdict(list)
    plain = set()
    for index, run in enumerate(runs):
        for test, case in run.cases.items():
            for measure, sample in case.measured.items():
                points[case.dataset, test, measure].append(Point(index, sample, case))
            if case.passed is not None:
                points[case.dataset, test, OUTCOME].append(Point(index, _OUTCOMES[case.passed], case))
            if not case.measured:
                plain.add((case.dataset, test))
    # A test's outcome only repeats what it measured, unless it has ended without measuring.
    keys = (key for key in points if key[2] != OUTCOME or key[:2] in plain)
    return [Series(*key, points[key]) for key in sorted(keys, key=lambda key: (not key[0], key))]
