"""Runs of the suite on files that are not written yet. Each test finds them at the paths where they will lie."""

import builtins
import hashlib
import io
import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from pathlib import Path
from typing import Any

import pytest

from llmcassette.api import naming
from llmcassette.base.errors import CassetteError
from llmcassette.base.modes import MODE_VARIABLE, Mode
from llmcassette.base.project import project_options
from llmcassette.base.text import first_of
from llmcassette.files import storage
from llmcassette.files.format.blobs import BLOB_FOLDER
from llmcassette.files.format.document import Document
from llmcassette.pytest_plugin.driver import Job, PytestRun, run_pytest
from llmcassette.recorder.session import current_session
from llmcassette.redaction.scrubber import safe_to_show

# Whatever the project's own options say: every test runs, and only pytest's dots are printed.
_FLAGS = ["-q", "--no-header", "--no-summary", "--llm-tier=pr"]
_FLAGS += ["--tb=native"]  # nobody sees the tracebacks, and pytest's own style takes seconds for one through an SDK
_RAN = (0, 1)
_STANDARD_ERROR = 2  # so that standard output holds only the report


def digest_of(content: bytes | None) -> str:
    """Tells whether a file has changed since a run read it. The file itself may hold secrets, so no note does."""
    return "" if content is None else hashlib.sha256(content).hexdigest()


class Stage:
    """The command's temporary folder, and the files that wait in it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.stand_ins: dict[str, str] = {}  # by the real path. One that does not exist stands for a deleted file.

    def put(self, document: Document) -> None:
        self._put(document.path, document.content if document.tests else None)
        for name, content in document.new_blobs.items():
            self._put(document.path.parent / BLOB_FOLDER / name, content)

    def remove(self, path: Path) -> None:
        self._put(path, None)

    def clear(self) -> None:
        shutil.rmtree(self.folder / "staged", ignore_errors=True)
        self.stand_ins = {}

    def _put(self, path: Path, content: bytes | None) -> None:
        real = os.path.realpath(path)
        staged = self.folder / "staged" / hashlib.sha256(os.fsencode(real)).hexdigest()[:20]
        self.stand_ins[real] = str(staged)
        staged.unlink(missing_ok=True)
        if content is not None:
            staged.parent.mkdir(exist_ok=True)
            staged.write_bytes(content)

    def run(self, job: "StagedJob", arguments: Sequence[str], overrides: Sequence[str] = ()) -> PytestRun:
        job.stand_ins = self.stand_ins
        run = run_pytest(
            job,
            [*_FLAGS, *arguments],
            overrides=[*overrides, "--maxfail=0"],
            variables={MODE_VARIABLE: Mode.REPLAY} if MODE_VARIABLE in os.environ else {},  # for a child's own cassette
            leaves_no_trace=True,
            prints_to=_STANDARD_ERROR,
            temporary=self.folder,
        )
        if run.exit_code not in _RAN or not run.tests:
            what = f"pytest did not run the suite (exit code {run.exit_code}), so nothing was changed."
            causes = [f"{module}: {why}" for module, why in run.uncollected.items()]
            raise CassetteError("\n  ".join([what, *first_of(causes, 5)]))
        return run


class StagedJob(Job):
    """It only replays, and whatever opens a staged file gets the new version: a test may read its own cassette."""

    has_summary = False  # the command has its own report
    stand_ins: Mapping[str, str] = {}

    def start(self, config: pytest.Config) -> None:
        current_session().forced_mode = Mode.REPLAY  # for the conftest files too
        config.known_args_namespace.no_cov = True  # pytest-cov would slow each run, and write reports to the project
        if self.stand_ins:
            self._suffixes = tuple({os.path.splitext(path)[1] for path in self.stand_ins})
            builtins.open = io.open = storage.open_file = self._redirecting(io.open)
            stat, os.stat = os.stat, self._redirecting(os.stat)
            for functions in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):  # `shutil` asks
                if stat in functions:
                    functions.add(os.stat)

    def quote(self, error: str, node: pytest.Item | pytest.Collector) -> str:
        return safe_to_show(error, project_options(naming.root_of(node.path)))

    def has_read(self, path: str) -> None:
        """Called with the real path of a staged file."""

    def _redirecting(self, function: Callable[..., Any]) -> Any:
        return wraps(function)(_Redirected(function, self._stand_in_for))

    def _stand_in_for(self, file: Any) -> Any:
        path = os.fsdecode(file) if isinstance(file, str | bytes | os.PathLike) else ""
        if not path.endswith(self._suffixes) or "\0" in path or (real := os.path.realpath(path)) not in self.stand_ins:
            return file
        self.has_read(real)
        return self.stand_ins[real]


class _Redirected:
    """Not a function, since a class may keep `open` as an attribute, and a function would become its method."""

    def __init__(self, function: Callable[..., Any], stand_in_for: Callable[[Any], Any]) -> None:
        self._function, self._stand_in_for = function, stand_in_for

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        paths = {name: self._stand_in_for(kwargs[name]) for name in kwargs.keys() & {"file", "path"}}
        return self._function(*map(self._stand_in_for, args[:1]), *args[1:], **kwargs | paths)
