"""How a command runs pytest: it gives `run_pytest` a `Job`, and gets an `Outcome` for each test.

The two sides share a temporary folder that only this user can write to, so what is unpickled from it is our own. The
job goes in as one file. Each of pytest's processes appends its notes to a file of its own, so xdist needs nothing more.
This module does not import pytest, which is optional; `driven.py` is the side that runs inside it.
"""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from llmcassette.base.errors import CassetteError
from llmcassette.base.modes import Mode
from llmcassette.files.storage import is_locked, locked

if TYPE_CHECKING:
    import pytest

    from llmcassette.recorder.config import BlockReport

_Note = TypeVar("_Note")

# For `overrides`, beside `Job(mode=Mode.REPLAY)`: nothing is sent, and no live eval runs.
OFFLINE = ("--llm-mode=replay", "--llm-tier=pr", "--llm-offline")

# What a test that is still running gets, and after how many seconds. Ctrl-C may have reached pytest already.
_PATIENCE = [(signal.SIGTERM, 10)] if sys.platform == "win32" else [(signal.SIGINT, 2), (signal.SIGTERM, 15)]
_WATCHING_INTERVAL = 0.2  # seconds


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"
    NOT_RUN = "not run"


@dataclass(slots=True)
class Outcome:
    """One collected test, and how it ended."""

    name: str  # as pytest takes it on its command line
    id: str  # as a cassette spells it
    file: str
    fixtures: list[str]
    status: Status
    has_run: bool = False
    failure: str = ""  # the first line of its first error, as far as `Job.quote` lets it out; or else "failed"
    was_skipped: bool = False  # as a whole. An xfail and a skipped subtest have the same status.
    was_excused: bool = False  # by an xfail mark


@dataclass(slots=True)
class Opened:
    """One test's use of one cassette."""

    path: str
    test: str
    node: str | None  # the name of the test that was running, which differs for a fixture
    mode: Mode
    borrowed_from: list[str]
    variant: str  # the id of the recording that fitted, if a merge left the test several
    keys: list[str] | None  # of the calls replayed; None if that says nothing about the others
    has_recorded: bool  # it sent a call, or changed a file


@dataclass(slots=True)
class Uncollected:
    module: str
    error: str  # its last line, as far as `Job.quote` lets it out


@dataclass(slots=True)
class Filter:
    """Something that left tests out."""

    name: str


class Job:
    """What a command wants of one run. Each of pytest's processes gets a copy.

    The copy is registered as a plugin once the first conftest files are loaded, so a subclass can have pytest's hooks
    as methods.
    """

    options: Mapping[str, object] = {}  # attributes of `config.option`, which beat the project's own
    is_all_live = False  # every test runs as an eval does, whatever the tier
    has_summary = True  # whether the plugin prints its closing lines
    running: Outcome | None = None  # inside pytest, the test that is running
    channel: "Channel"  # inside pytest

    def __init__(self, *, only: Collection[str] | None = None, mode: Mode | None = None) -> None:
        self.only = None if only is None else frozenset(only)  # the names of the tests to run
        self.mode = mode  # it beats even a test's own

    def start(self, config: "pytest.Config") -> None:
        """Called before any conftest file is loaded."""

    def quote(self, error: str, node: "pytest.Item | pytest.Collector") -> str:
        """What may be written down of an error. It can hold anything, such as a key, so by default nothing may."""
        return ""

    def block_has_ended(self, report: "BlockReport") -> None:
        """Called for each use of a cassette, with its calls. That of a wider fixture ends during its last test."""

    def has_ended(self, outcome: Outcome) -> None:
        """Called after each test's teardown."""

    def tell(self, note: object) -> None:
        """Hands `note` to the command at once, so that Ctrl-C loses none. It is in a file meanwhile: no secrets."""
        self.channel.tell([note])


class PytestRun:
    """What all the processes of one run have told."""

    def __init__(self, exit_code: int, notes: list[object]) -> None:
        self.exit_code = exit_code
        self._notes = notes
        self.filters = list(dict.fromkeys(one.name for one in self.notes(Filter)))
        self.uncollected = {one.module: one.error for one in self.notes(Uncollected)}
        self.blocks = self.notes(Opened)
        self.tests: dict[str, Outcome] = {}  # by name
        for outcome in self.notes(Outcome):  # every xdist worker collects every test, and one of them runs it
            if outcome.has_run or outcome.name not in self.tests:
                self.tests[outcome.name] = outcome

    def notes(self, kind: type[_Note]) -> list[_Note]:
        return [note for note in self._notes if isinstance(note, kind)]

    def with_status(self, status: Status) -> list[str]:
        return [name for name, test in self.tests.items() if test.status is status]


class Interrupted(KeyboardInterrupt):
    """A signal stopped the command. `run` has what pytest had told by then."""

    def __init__(self, run: PytestRun) -> None:
        super().__init__()
        self.run = run


class Channel:
    """The shared folder. The command keeps it locked, and the system lets go of the lock even after a SIGKILL."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._job = folder / "job"
        self._stop = folder / "stop"
        self._ending = folder / "ending"
        self._leftover = folder / "leftover"
        self._read: dict[Path, tuple[int, list[object]]] = {}  # of each process's file: how far, and what it held

    @contextmanager
    def held(self, job: Job, leftover: Path) -> Iterator[None]:
        """`leftover` is the temporary folder that pytest removes if the command is killed. It holds this one."""
        self._job.write_bytes(pickle.dumps(job))
        self._leftover.write_bytes(os.fsencode(leftover))
        with locked(self._folder):
            yield

    def job(self) -> Job:
        job: Job = pickle.loads(self._job.read_bytes())
        job.channel = self
        return job

    def tell(self, notes: Sequence[object]) -> None:
        with (self._folder / f"{os.getpid()}.notes").open("ab") as file:
            file.write(b"".join(map(pickle.dumps, notes)))

    def notes(self) -> list[object]:
        self.new_notes()
        return [note for path in sorted(self._read) for note in self._read[path][1]]

    def new_notes(self) -> list[object]:
        """Those that have come since this was last asked."""
        new = []
        for path in sorted(self._folder.glob("*.notes")):
            position, notes = self._read.get(path, (0, []))
            # The last one may be half written, or its process was killed.
            with path.open("rb") as file, suppress(EOFError, pickle.UnpicklingError):
                file.seek(position)
                while True:
                    notes.append(note := pickle.load(file))
                    new.append(note)
                    position = file.tell()
            self._read[path] = position, notes
        return new

    def cut(self) -> None:
        self._stop.touch()

    @property
    def is_cut(self) -> bool:
        return self._stop.exists() or self._is_command_gone()

    def note_ending(self) -> None:
        """pytest is tearing down and saving, which an interrupt would only spoil."""
        if not self._is_command_gone():
            self._ending.touch()

    @property
    def is_ending(self) -> bool:
        return self._ending.exists()

    def clean_up_if_orphaned(self) -> None:
        if self._leftover.exists() and self._is_command_gone():
            shutil.rmtree(os.fsdecode(self._leftover.read_bytes()), ignore_errors=True)

    def _is_command_gone(self) -> bool:
        return not is_locked(self._folder)


def require_pytest() -> None:
    """A command calls it before it imports a job that imports pytest."""
    if find_spec("pytest") is None:
        raise CassetteError(f"pytest is not installed for {sys.executable}. Install llmcassette beside your tests.")


def run_pytest(
    job: Job,
    arguments: Sequence[str],
    *,
    overrides: Sequence[str] = (),
    folder: Path | None = None,
    variables: Mapping[str, str] | None = None,
    leaves_no_trace: bool = False,
    prints_to: int | None = None,
    errors_to: int | None = None,
    temporary: Path | None = None,
    on_note: Callable[[object], None] | None = None,
) -> PytestRun:
    """Runs pytest in a new process.

    `overrides` are flags that beat the user's `arguments`. `leaves_no_trace` keeps pytest, Python and the usual plugins
    from writing to the project. `prints_to` and `errors_to` take pytest's output, as `subprocess.DEVNULL` or a file's
    number. `temporary` is the command's own temporary folder, which pytest removes if the command
    is killed. `on_note` gets each note soon after it is told, to show progress.
    """
    require_pytest()
    with tempfile.TemporaryDirectory(prefix="llmcassette-", dir=temporary) as name:
        scratch = Path(name)
        command = [sys.executable, "-m", "pytest", f"--llm-job={scratch}"]
        environment = {**os.environ, **(variables or {})}
        if leaves_no_trace:
            command += ["-o", f"cache_dir={scratch / 'cache'}"]
            environment["PYTHONDONTWRITEBYTECODE"] = "1"
            environment["HYPOTHESIS_STORAGE_DIRECTORY"] = str(scratch / "hypothesis")
            environment["COVERAGE_FILE"] = str(scratch / "coverage")
        end_of_flags = arguments.index("--") if "--" in arguments else len(arguments)
        command += [*arguments[:end_of_flags], *overrides, *arguments[end_of_flags:]]
        sys.stdout.flush()
        channel = Channel(scratch)
        with channel.held(job, temporary or scratch):
            process = subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdin=None if prints_to is None else subprocess.DEVNULL,  # nobody would see a debugger's prompt
                stdout=prints_to,
                stderr=errors_to,
            )
            try:
                if on_note:
                    _watch(process, channel, on_note)
                process.wait()
            except KeyboardInterrupt:
                _stop(process, channel)
                raise Interrupted(PytestRun(process.returncode, channel.notes())) from None
        return PytestRun(process.returncode, channel.notes())


def _watch(process: "subprocess.Popen[bytes]", channel: Channel, on_note: Callable[[object], None]) -> None:
    while process.returncode is None:
        with suppress(subprocess.TimeoutExpired):
            process.wait(_WATCHING_INTERVAL)
        for note in channel.new_notes():
            on_note(note)


def _stop(process: "subprocess.Popen[bytes]", channel: Channel) -> None:
    """No call starts from now on. pytest gets time to save what was paid for, unless a second signal comes."""
    with suppress(KeyboardInterrupt):
        channel.cut()
        for number, seconds in _PATIENCE:
            with suppress(subprocess.TimeoutExpired):
                process.wait(seconds)
            if not channel.is_ending:
                process.send_signal(number)
        process.wait()
    process.kill()
    process.wait()
