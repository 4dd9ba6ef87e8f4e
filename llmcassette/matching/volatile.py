"""Finds in a text what each named mask hides: UUIDs, temp paths and times."""

import re
import tempfile
from collections.abc import Callable, Iterator

from llmcassette.base.clock import real_time
from llmcassette.matching.dates import find_readings
from llmcassette.redaction.stream_text import Span

UUID = re.compile(
    r"(?<![0-9a-f])(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{12}4[0-9a-f]{3}[89ab][0-9a-f]{15})(?![0-9a-f])",
    re.IGNORECASE,
)

_EARLIEST_EPOCH = 1_420_070_400  # 2015
_SLASH = r"(?:/|\\+)"
_TEMP_ROOTS = [
    r"(?:/private)?/var/folders/[^/\s]+/[^/\s]+/T",
    r"(?:/private)?(?:/var)?/tmp",
    r"/home/runner/work/_temp",
    rf"[A-Za-z]:{_SLASH}(?:Users{_SLASH}[^\\/\n]+{_SLASH}AppData{_SLASH}Local{_SLASH}Temp|Windows{_SLASH}Temp|a{_SLASH}_temp|Temp)",
]
# pytest's numbered folders, and the random ones of `tempfile`.
_PYTEST_FOLDERS = rf"{_SLASH}pytest-of-[^\\/\n]+{_SLASH}pytest-\d+(?:{_SLASH}popen-gw\d+)?(?:{_SLASH}\w*\d(?![\w.]\w))?"
_RANDOM_FOLDER = rf"{_SLASH}tmp[a-z0-9_]{{8}}(?![a-z0-9_])"

Spans = Callable[[str], Iterator[Span]]


def _temp_paths(text: str) -> Iterator[Span]:
    roots = "|".join([re.escape(tempfile.gettempdir()), *_TEMP_ROOTS])
    pattern = (
        rf"(?:(?<![\w.])(?:{roots})(?![\w-])(?:(?:{_SLASH}[\w.-]+)*?{_PYTEST_FOLDERS})?|(?<![\w.])(?:[A-Za-z]:)?(?:{_SLASH}[\w.-]+){{0,12}}?{_PYTEST_FOLDERS})"
        rf"(?:{_RANDOM_FOLDER})*(?P<rest>(?:{_SLASH}[\w.-]+)*)"
    )
    if "/" in text or "\\" in text:
        for found in re.finditer(pattern, text):
            yield found.start(), found.end(), "<tmp_path>" + re.sub(_SLASH, "/", found["rest"])


def _timestamps(text: str) -> Iterator[Span]:
    readings = find_readings(text, 2000)
    return ((one.start, one.end, "<timestamp>") for one in readings if one.epoch is None or is_recent(one.epoch))


def is_recent(epoch: float | None) -> bool:
    """Most ten-digit numbers are not times but phone numbers, seeds or ids."""
    return epoch is not None and _EARLIEST_EPOCH <= epoch <= real_time() + 366 * 86400


def matches_of(pattern: re.Pattern[str], label: str) -> Spans:
    return lambda text: ((*found.span(), label) for found in pattern.finditer(text) if found[0])


# In this order, because a path or a UUID can hold digits that read as a date.
NAMED: dict[str, Spans] = {"tmp_path": _temp_paths, "uuid": matches_of(UUID, "<uuid>"), "timestamp": _timestamps}
