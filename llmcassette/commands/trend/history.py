"""JUnit files, whichever tool wrote them, gathered into runs, and each test's results across them."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from llmcassette.base.clock import real_time
from llmcassette.base.distributions import student_t
from llmcassette.base.errors import CassetteError
from llmcassette.commands.output import track

_XDIST_GROUP = re.compile(r"@[^\[\]\s]+$")
_NODES_CLASS = "test"  # `node --test` gives every test this one
_MEASURE = re.compile(r"(llm\.(?:rate|scores)(?:\..+)?)\.n")
_FAILED = frozenset({"failure", "error"})
_NOT_RUN = ("notrun", "skipped", "disabled")

OUTCOME = "outcome"  # the measure of a plain test: a rate of one sample in each run

_ONE_RUN = timedelta(hours=12)
_LARGEST_CLOCK_ERROR = 15 * 3600  # seconds. A local time with no zone can be 14 hours ahead.


class Sample(NamedTuple):
    """What one run measured. The mean of a rate is the share that passed."""

    n: int
    mean: float
    deviation: float = 0.0  # of scores


@dataclass(slots=True)
class Case:
    passed: bool | None = None  # None if it was skipped
    dataset: str = ""
    served: str = ""
    dollars: float | None = None
    measured: dict[str, Sample] = field(default_factory=dict)  # by `rate`, `rate.name`, `scores.name` and so on


@dataclass(slots=True)
class JUnitFile:
    path: Path
    time: datetime
    is_dated: bool  # if not, `time` is when the file was last changed
    cases: dict[str, Case]


def read_junit(path: Path, content: bytes) -> JUnitFile:
    """Raises ValueError, with the cause, for a file that is damaged or of another kind."""
    try:
        root = ElementTree.fromstring(content.lstrip())
    except (ElementTree.ParseError, LookupError) as error:
        raise ValueError(f"it is not well-formed XML ({error})" if content.strip() else "it is empty") from None
    prefix, brace, kind = root.tag.rpartition("}")
    if kind not in ("testsuites", "testsuite"):
        raise ValueError(f"it is not a JUnit file, since it starts with <{kind}>")
    for element in root.iter() if brace else ():
        element.tag = element.tag.removeprefix(prefix + brace)
    cases: dict[str, Case] = {}
    for name, element in _named_cases(root):
        _add(cases.setdefault(name, Case()), element, name)
    times = [time for suite in (root, *root.iter("testsuite")) if (time := _time(suite.get("timestamp", "")))]
    time = min(times) if times else datetime.fromtimestamp(path.stat().st_mtime, UTC)
    ran = {name: case for name, case in cases.items() if case.passed is not None or case.measured}
    return JUnitFile(path, time, bool(times), ran)


def _named_cases(root: ElementTree.Element) -> Iterator[tuple[str, ElementTree.Element]]:
    """A test is named by its class. Its suites come first where the class does not tell it from another."""
    found = [(suites, _name_in_class(suites, element), element) for suites, element in _cases_in_suites(root)]
    places = Counter(name for _, name in {(suites, name) for suites, name, _ in found})
    seen: Counter[str] = Counter()
    for suites, name, element in found:
        if element.get("classname") == _NODES_CLASS and suites != ("pytest",):
            seen[name := "::".join([*suites, element.get("name", "")])] += 1
            yield f"{name} ({seen[name]})" if seen[name] > 1 else name, element  # it names no file either
        else:
            yield "::".join([*suites, name]) if places[name] > 1 else name, element


def _cases_in_suites(root: ElementTree.Element) -> Iterator[tuple[tuple[str, ...], ElementTree.Element]]:
    """Each case, with the names of the suites around it."""
    waiting: list[tuple[tuple[str, ...], ElementTree.Element]] = [((), root)]
    while waiting:
        suites, parent = waiting.pop()
        if parent.tag == "testsuite" and (name := parent.get("name")):
            suites = (*suites, name)
        yield from ((suites, child) for child in parent if child.tag == "testcase")
        waiting += [(suites, child) for child in reversed(parent) if child.tag != "testcase"]


def _name_in_class(suites: tuple[str, ...], element: ElementTree.Element) -> str:
    name = element.get("name", "")
    if suites == ("pytest",) or name.startswith("test_"):  # a project may give pytest's suite another name
        name = _XDIST_GROUP.sub("", name)
    return "::".join(filter(None, [element.get("classname", suites[-1] if suites else ""), name]))


def _time(text: str) -> datetime | None:
    with suppress(ValueError, OverflowError):
        time = datetime.fromisoformat(text.strip())
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    return None


def _add(case: Case, element: ElementTree.Element, test: str) -> None:
    """pytest writes a test twice if its teardown fails too."""
    tags = {child.tag for child in element}
    if tags & _FAILED:
        case.passed = False
    elif case.passed is None and "skipped" not in tags and element.get("status") not in _NOT_RUN:
        case.passed = True
    if "properties" in tags:
        try:
            _add_properties(case, {one.get("name", ""): one.get("value", "") for one in element.iter("property")})
        except (KeyError, ValueError, ArithmeticError):
            raise ValueError(f"the llm.* properties of {test} are incomplete or impossible") from None


def _add_properties(case: Case, values: dict[str, str]) -> None:
    case.dataset, case.served = values.get("llm.dataset", case.dataset), values.get("llm.served_models", case.served)
    if "llm.cost_usd" in values and values.get("llm.unpriced_calls", "0") == "0":
        case.dollars = _number(values["llm.cost_usd"])
    for key in (found[1] for found in map(_MEASURE.fullmatch, values) if found):
        if values.get(f"{key}.mode") != "replay":  # that is the same measurement again, and no new evidence
            read = _rate if key.startswith("llm.rate") else _scores
            case.measured[key.removeprefix("llm.")] = read(values, key)


def _rate(values: dict[str, str], key: str) -> Sample:
    passed, n = int(values[f"{key}.passed"]), int(values[f"{key}.n"])
    if not 0 <= passed <= n < 10**9:
        raise ValueError
    return Sample(n, passed / n)


def _scores(values: dict[str, str], key: str) -> Sample:
    """The file has the interval of the mean, which gives the standard deviation back."""
    n, mean = int(values[f"{key}.n"]), _number(values[f"{key}.mean"])
    confidence = _number(values.get(f"{key}.confidence", "0.95"))
    if not (0 < n < 10**9 and 0 < confidence < 1):
        raise ValueError
    if n == 1:
        return Sample(n, mean)
    margin = (_number(values[f"{key}.high"]) - _number(values[f"{key}.low"])) / 2
    return Sample(n, mean, margin * math.sqrt(n) / student_t(n - 1, confidence))


def _number(text: str) -> float:
    if not abs(number := float(text)) < 1e100:
        raise ValueError
    return number


@dataclass(slots=True)
class SuiteRun:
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
    runs: list[SuiteRun]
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


def _runs(files: list[JUnitFile]) -> list[SuiteRun]:
    """The shards of one run start at about the same time, and have no test in common."""
    runs: list[SuiteRun] = []
    for file in filter(lambda file: file.cases, files):
        if not runs or file.time - runs[-1].time > _ONE_RUN or not runs[-1].cases.keys().isdisjoint(file.cases):
            runs.append(SuiteRun(file.time))
        runs[-1].cases |= file.cases
    return runs


def _series(runs: list[SuiteRun]) -> list[Series]:
    points: dict[tuple[str, str, str], list[Point]] = defaultdict(list)
    plain = set()
    for index, run in enumerate(runs):
        for test, case in run.cases.items():
            for measure, sample in case.measured.items():
                points[case.dataset, test, measure].append(Point(index, sample, case))
            if case.passed is not None:
                points[case.dataset, test, OUTCOME].append(Point(index, Sample(1, float(case.passed)), case))
            if not case.measured:
                plain.add((case.dataset, test))
    # A test's outcome only repeats what it measured, unless it has ended without measuring.
    keys = (key for key in points if key[2] != OUTCOME or key[:2] in plain)
    return [Series(*key, points[key]) for key in sorted(keys, key=lambda key: (not key[0], key))]
