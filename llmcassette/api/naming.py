"""Whose block this is, and which file it uses."""

import hashlib
import inspect
import os
import re
import shlex
import sys
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from types import FrameType
from typing import Any

from llmcassette.api.running import Owner
from llmcassette.base.options import DEFAULT_OPTIONS
from llmcassette.base.project import project_root
from llmcassette.base.text import printable
from llmcassette.fileformat.document import SUFFIXES
from llmcassette.foreign.reader import plugin_file_name
from llmcassette.redaction.scrubber import Scrubber

_WINDOWS_DEVICE = re.compile(r"(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$)")
_LONGEST_NAME = 60


@lru_cache(maxsize=1024)
def _absolute(filename: str) -> Path:
    return Path(filename).absolute()


def source_file(frame: FrameType) -> Path:
    return _absolute(frame.f_code.co_filename)


def owner_of_function(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Owner:
    """The owner where no test runner names one. It is the same as pytest would give, so that either can replay."""
    if arguments and (owner := owner_of_test_case(arguments[0])):
        return owner
    function = inspect.unwrap(function)
    return _script_owner(_absolute(function.__code__.co_filename), function.__qualname__)


def owner_of_stack(frame: FrameType) -> Owner:
    if "unittest" in sys.modules:
        outer: FrameType | None = frame
        while outer:
            if outer.f_code.co_name == "run" and (owner := owner_of_test_case(outer.f_locals.get("self"))):
                return owner
            outer = outer.f_back
    return _script_owner(source_file(frame), frame.f_code.co_qualname)


def owner_of_test_case(case: object) -> Owner | None:
    unittest = sys.modules.get("unittest")
    if unittest is None or not isinstance(case, unittest.TestCase):
        return None
    kind, method = type(case), case.id().rpartition(".")[2]
    is_script = kind.__module__ == "__main__"
    command = (
        f"python {_quoted(sys.argv[0])} {kind.__qualname__}.{method}"
        if is_script
        else f"python -m unittest {case.id()}"
    )
    owner = Owner(
        _absolute(inspect.getfile(kind)), f"{kind.__qualname__.replace('.', '::')}::{method}", lambda: command
    )
    owner.has_failed = partial(_has_failed, case)
    return owner


def _has_failed(case: Any) -> bool:
    """Neither a sub-test's failure nor the test's reaches a block that a clean-up closes; the run's result has them."""
    result = getattr(getattr(case, "_outcome", None), "result", None)
    failures = [*getattr(result, "failures", ()), *getattr(result, "errors", ()), *getattr(result, "skipped", ())]
    return any(getattr(test, "test_case", test) is case for test, _ in failures)


def _script_owner(file: Path, qualified_name: str) -> Owner:
    name = qualified_name.replace(".<locals>", "").replace(".", "::").replace("<module>", "main")
    return Owner(file, name, lambda: f"python {' '.join(map(_quoted, sys.orig_argv[1:]))}", spans_tests=True)


def _quoted(argument: str) -> str:
    return printable(shlex.quote(argument))


@lru_cache(maxsize=1024)
def root_of(file: Path) -> Path:
    return project_root(file.parent)


@lru_cache(maxsize=1024)
def _file_id(file: Path) -> str:
    return file.relative_to(root_of(file)).as_posix()


def test_id(owner: Owner) -> str:
    """The same on every machine, and from whichever folder the tests are run."""
    name = f"{_file_id(owner.file)}::{_without_secrets(owner.name)}"
    if len(name) <= 300 and name.isprintable():
        return name
    return f"{printable(name[:140])}...{_digest(name)}"  # a key in the file has to be short


def _without_secrets(name: str) -> str:
    """A parametrized case may be named after an API key."""
    function, bracket, case = name.partition("[")
    if len(case) < 20 or (redacted := Scrubber(DEFAULT_OPTIONS).redactor.text(case)) == case:
        return name
    return f"{function}{bracket}{_digest(case)}-{redacted}"


def cassette_path(name: str | None, folder: Path, owner: Owner) -> Path:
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
    if re.fullmatch(r"[a-z0-9_]+", name) and len(name) <= _LONGEST_NAME and not _WINDOWS_DEVICE.match(name):
        return name
    return f"{re.sub(r'[^A-Za-z0-9_]+', '-', name)[:_LONGEST_NAME].strip('-')}-{_digest(name)}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:8]
