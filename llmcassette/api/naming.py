"""Whose block this is, and which file it uses."""

import ast
import hashlib
import inspect
import linecache
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache, partial
from pathlib import Path
from types import FrameType
from typing import Any, cast

from llmcassette.base.ids import RecordingId
from llmcassette.base.options import DEFAULT_OPTIONS
from llmcassette.base.project import project_root
from llmcassette.base.shell import command_line
from llmcassette.base.text import printable
from llmcassette.files import windows
from llmcassette.files.foreign import plugin_file_name
from llmcassette.files.format.document import SUFFIXES
from llmcassette.recorder.session import Owner, current_session
from llmcassette.redaction.scrubber import Scrubber

_LONGEST_NAME = 60
OWNER_ATTRIBUTE = "_llm_cassette_owner"


@lru_cache(maxsize=1024)
def _absolute(filename: str) -> Path:
    return Path(filename).absolute()


def source_file(frame: FrameType) -> Path:
    # A notebook's kernel starts in the notebook's folder. `prune` keeps what a file in angle brackets owns.
    return _absolute("<notebook>" if _is_in_notebook(frame) else frame.f_code.co_filename)


def _is_in_notebook(frame: FrameType) -> bool:
    """A cell is given the name of a file that does not exist, in the kernel's temp folder."""
    return "get_ipython" in frame.f_globals and not os.path.exists(frame.f_code.co_filename)


def _running_cell(frame: FrameType | None) -> Owner | None:
    """Cells are run again, and in any order, so each owns its calls. A cell is known by its code."""
    cell = None
    while frame and "IPython" in sys.modules:
        cell, frame = frame if _is_in_notebook(frame) else cell, frame.f_back
    if cell is None:
        return None
    text = "".join(linecache.getlines(cell.f_code.co_filename))
    with suppress(SyntaxError):  # a magic's
        text = ast.unparse(ast.parse(text))  # a comment or a blank line makes no other cell
    return _cell_owner(source_file(cell), _digest(text), cell.f_globals["get_ipython"]().execution_count)


@lru_cache(maxsize=1)
def _cell_owner(file: Path, digest: str, _execution: int) -> Owner:
    owner = Owner(file, f"cell_{digest}", str, spans_tests=True)
    owner.is_notebook_cell = True
    owner.when_done = lambda step: None  # a later run of the cell may have more blocks
    return owner


def owner_of_function(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Owner:
    """The owner where no test runner names one. It is the same as pytest would give, so that either can replay."""
    if owner := (owner_of_test_case(arguments[0]) if arguments else None) or _running_test_case(sys._getframe()):
        return owner
    function = inspect.unwrap(function)
    return _running_cell(sys._getframe()) or _script_owner(
        _absolute(function.__code__.co_filename), function.__qualname__
    )


def owner_of_stack(frame: FrameType) -> Owner:
    owner = _running_test_case(frame) or _running_cell(frame)
    return owner or _script_owner(source_file(frame), frame.f_code.co_qualname)


def _running_test_case(frame: FrameType | None) -> Owner | None:
    while frame and "unittest" in sys.modules:
        if frame.f_code.co_name == "run" and (owner := owner_of_test_case(frame.f_locals.get("self"))):
            return owner
        frame = frame.f_back
    return None


def owner_of_test_case(case: object) -> Owner | None:
    unittest = sys.modules.get("unittest")
    if unittest is None or not isinstance(case, unittest.TestCase):
        return None
    outcome = getattr(case, "_outcome", None)  # there is a new one for each run of the case
    if known := getattr(case, OWNER_ATTRIBUTE, None) or getattr(outcome, OWNER_ATTRIBUTE, None):
        return cast(Owner, known)
    kind, method = type(case), case.id().rpartition(".")[2]
    is_script = kind.__module__ == "__main__"
    command = (
        f"{command_line('python', sys.argv[0])} {kind.__qualname__}.{method}"
        if is_script
        else f"python -m unittest {case.id()}"
    )
    owner = Owner(
        _absolute(inspect.getfile(kind)), f"{kind.__qualname__.replace('.', '::')}::{method}", lambda: command
    )
    owner.has_failed, owner.when_done = partial(_has_failed, case), partial(_after_clean_ups, case)
    if outcome:
        setattr(outcome, OWNER_ATTRIBUTE, owner)
    return owner


def _after_clean_ups(case: Any, step: Callable[[], None]) -> None:
    case._cleanups.insert(0, (step, (), {}))  # they run from the last to the first


def _has_failed(case: Any) -> bool:
    """Neither a sub-test's failure nor the test's reaches a block that a clean-up closes; the run's result has them."""
    result = getattr(getattr(case, "_outcome", None), "result", None)
    failures = [*getattr(result, "failures", ()), *getattr(result, "errors", ()), *getattr(result, "skipped", ())]
    return any(getattr(test, "test_case", test) is case for test, _ in failures)


@cache  # one owner for the whole run, so that its blocks add up
def _script_owner(file: Path, qualified_name: str) -> Owner:
    name = qualified_name.replace(".<locals>", "").replace(".", "::").replace("<module>", "main")
    return Owner(file, name, lambda: command_line("python", *sys.orig_argv[1:]), spans_tests=True)


@lru_cache(maxsize=1024)
def root_of(file: Path) -> Path:
    root, planned = project_root(file.parent), current_session().planned_root
    if planned and file.is_relative_to(planned) and not (root / "pyproject.toml").is_file():
        return planned
    return root


@lru_cache(maxsize=1024)
def _file_id(file: Path) -> str:
    root = root_of(file)
    names = file.relative_to(root).parts
    return "/".join(_as_listed(root.joinpath(*names[:depth]), name) for depth, name in enumerate(names))


def _as_listed(folder: Path, name: str) -> str:
    """On Windows and macOS, `python Agent.py` runs `agent.py`, which must own the recording on every system."""
    with suppress(OSError):
        if os.path.exists(folder / name.swapcase()) and name not in (listed := os.listdir(folder)):
            return next((one for one in listed if one.lower() == name.lower()), name)
    return name


def test_id(owner: Owner, fixture: str = "") -> str:
    """The same on every machine, and from whichever folder the tests are run."""
    name = str(RecordingId(_file_id(owner.file), _without_secrets(owner.name)))
    if len(name) > 300 or not name.isprintable():  # a key in the file has to be short
        name = f"{printable(name[:140])}...{_digest(name)}"
    return str(RecordingId.parse(name)._replace(fixture=fixture)) if fixture else name


def _without_secrets(name: str) -> str:
    """A parametrized case may be named after an API key."""
    function, bracket, case = name.partition("[")
    if len(case) < 20 or (redacted := Scrubber(DEFAULT_OPTIONS).redactor.text(case)) == case:
        return name
    return f"{function}{bracket}{_digest(case)}-{redacted}"


def cassette_path(name: str | None, folder: Path, owner: Owner) -> Path:
    if name is None and owner.is_notebook_cell:  # one file, so that an edited cell still finds its calls
        name = "notebook"
    if name is None:
        module = _file_id(owner.file).removesuffix(".py")
        ours = folder.joinpath(*map(_legal, module.split("/")), _legal(_without_secrets(owner.name)) + ".yaml")
        return ours if os.path.exists(ours) or not os.path.exists(theirs := _pytest_recording_path(owner)) else theirs
    return folder / (name if name.lower().endswith(SUFFIXES) else name + ".yaml")


def _pytest_recording_path(owner: Owner) -> Path:
    """Where pytest-recording would have put this test's cassette."""
    return owner.file.parent / "cassettes" / owner.file.stem / plugin_file_name(owner.name)


def _legal(name: str) -> str:
    """A file name for any system. Where that loses anything, even case, a hash keeps it distinct."""
    if re.fullmatch(r"[a-z0-9_]+", name) and len(name) <= _LONGEST_NAME and not windows.DEVICE.match(name):
        return name
    return f"{re.sub(r'[^A-Za-z0-9_]+', '-', name)[:_LONGEST_NAME].strip('-')}-{_digest(name)}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:8]
