"""One JUnit file, whichever tool wrote it."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from llmcassette.base.distributions import student_t

_XDIST_GROUP = re.compile(r"@[^\[\]\s]+$")
_NODES_CLASS = "test"  # `node --test` gives every test this one
_MEASURE = re.compile(r"(llm\.(?:rate|scores)(?:\..+)?)\.n")
_FAILED = frozenset({"failure", "error"})
_NOT_RUN = ("notrun", "skipped", "disabled")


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
    for key in _measures(tuple(values)):
        if values.get(f"{key}.mode") != "replay":  # that is the same measurement again, and no new evidence
            read = _rate if key.startswith("llm.rate") else _scores
            case.measured[key.removeprefix("llm.")] = read(values, key)


@lru_cache(maxsize=1024)
def _measures(names: tuple[str, ...]) -> list[str]:
    return [found[1] for found in map(_MEASURE.fullmatch, names) if found]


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
