"""The session: what holds for a whole run, and whose blocks are being opened.

The pytest plugin imports this at start-up, so it stays light.
"""

from __future__ import annotations

import atexit
import opcode
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING

from llmcassette.base.clock import real_time
from llmcassette.base.modes import MODE_VARIABLE, Mode, parse_mode

if TYPE_CHECKING:
    from llmcassette.base.errors import CassetteError
    from llmcassette.base.exchange import Exchange, Request
    from llmcassette.recorder.config import BlockReport
    from llmcassette.recorder.in_turn import BlocksInTurn
    from llmcassette.recorder.recorder import MakePart, Recorder
    from llmcassette.recorder.scope import Scope

# A decorated function or class has its Spec under this name, where the pytest plugin finds it.
SPEC_ATTRIBUTE = "__llm_cassette__"
# A command that must send nothing sets it for the tests' children. It names a file that shows that one replayed.
REPLAY_LOG_VARIABLE = "_LLM_CASSETTE_REPLAY_LOG"
_OFFLINE_VARIABLE = "_LLM_CASSETTE_OFFLINE"  # set in the children of a run under `--llm-offline`


class Attempt:
    """One run of a test. pytest runs a test again to try its other variants, or to confirm a difference."""

    def __init__(self, variant: int = 0, *, is_last: bool = False, records_sockets: bool = False) -> None:
        self.variant = variant
        self.is_last = is_last
        self.records_sockets = records_sockets
        self.is_in_body = False  # pytest has set the test up, and can run it again


class Owner:
    """Whose recordings a block makes: a test, a fixture that outlives tests, or a function of a plain script."""

    def __init__(self, file: Path, name: str, command: Callable[[], str], *, spans_tests: bool = False) -> None:
        self.file = file
        self.name = name  # as pytest spells it after the file: `TestRefunds::test_partial[euro]`
        self.command = command  # gives the command that runs just this
        self.spans_tests = spans_tests
        self.failure: str | None = None  # a fixture's block is not shown the test's exception, so it looks here
        self.has_failed: Callable[[], bool] = lambda: False  # for failures that unittest catches before we see them
        self.covered: object = None  # the test's function, if the runner has opened its cassette already
        self.fixture = ""  # the function-scoped one that is being set up
        self.recorders: list[Recorder] = []  # those still open
        self.at_end: list[Callable[[], None]] = []
        self.after_teardown: list[Callable[[], None]] = []
        self.attempt = Attempt()
        self.process = os.getpid()
        self.is_fixture = False  # of pytest, and wider than a test
        self.is_notebook_cell = False
        self.blocks: dict[tuple[Path, str], BlocksInTurn] = {}  # by file and id
        self.when_done: Callable[[Callable[[], None]], object] = atexit.register  # has a step run after its last block
        # If another attempt may follow, the reports wait here until it is known which attempt counts.
        self.held_reports: list[BlockReport] | None = None

    def after_last_block(self, step: Callable[[bool], None]) -> None:
        """Have `step` told whether this owner passed."""
        script = _main_frame() if self.when_done is atexit.register else None

        def tell() -> None:
            if os.getpid() == self.process:
                step(not (self.failure or self.has_failed()) and (script is None or _has_returned(script)))

        self.when_done(tell)

    def unraised_problem(self) -> CassetteError | None:
        problems = [recorder.unraised_problem() for recorder in self.recorders]
        return next(filter(None, problems), None)


def _main_frame() -> FrameType:
    frame = sys._current_frames()[threading.main_thread().ident or 0]
    while frame.f_back:
        frame = frame.f_back
    return frame


def _has_returned(frame: FrameType) -> bool:
    """`atexit` does not learn the exit code, so only a script that ran to its last line has surely passed."""
    return opcode.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN")


class Session:
    """A test runner or a command sets it up, and everything beneath them reads it."""

    def __init__(self) -> None:
        self.owner: Owner | None = None
        self.mode: Mode | None = None  # `--llm-mode`, which an argument beats
        self.forced_mode: Mode | None = None  # beats even an argument
        self.offline = _OFFLINE_VARIABLE in os.environ
        self.outside_blocks: Scope | None = None  # judges the requests of code that has no cassette
        self.renews = False
        self.keeps = False  # `--llm-keep`
        self.confirmations = 0  # `--llm-confirm`
        self.parts: list[MakePart] = []  # for the recorders of each block that opens
        self.child_ports: set[int] = set()  # where this process's server for children listens
        # A folder that is about to get a `pyproject.toml`. Test ids start from the root, so `migrate` says it early.
        self.planned_root: Path | None = None
        self.started = real_time()
        self.process = os.getpid()
        self.before_sending: list[Callable[[Request], CassetteError | None]] = []
        self.after_receiving: list[Callable[[Exchange], None]] = []
        self.on_report: list[Callable[[BlockReport], None]] = []
        if log := os.environ.get(REPLAY_LOG_VARIABLE):
            self.forced_mode = Mode.REPLAY
            self.on_report.append(partial(_note_replay, Path(log)))

    def mode_for(self, chosen: Mode | None = None) -> Mode:
        """`chosen` is what a block's own arguments say."""
        from_environment = parse_mode(os.environ.get(MODE_VARIABLE), MODE_VARIABLE)
        return self.forced_mode or chosen or self.mode or from_environment or Mode.REPLAY

    def variables_for_children(self) -> dict[str, str]:
        """What keeps a child's own cassettes from sending when this run must not, whatever `env=` the child gets."""
        variables = {_OFFLINE_VARIABLE: "1"} if self.offline else {}
        if log := os.environ.get(REPLAY_LOG_VARIABLE):
            variables[REPLAY_LOG_VARIABLE] = log
        return variables

    def publish(self, reports: list[BlockReport]) -> None:
        for report in reports:
            for listener in self.on_report:
                listener(report)


def _note_replay(log: Path, report: BlockReport) -> None:
    if report.replayed:
        with suppress(OSError):  # the command may have ended
            log.touch()


_sessions = [Session()]


def current_session() -> Session:
    return _sessions[-1]


@contextmanager
def new_session() -> Iterator[Session]:
    """For the length of a pytest run, which may lie inside another."""
    outer = current_session()
    _sessions.append(session := Session())
    session.outside_blocks, session.child_ports = outer.outside_blocks, outer.child_ports
    try:
        yield session
    finally:
        _sessions.remove(session)
