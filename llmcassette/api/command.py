"""The block of `llmcassette run` and `llmcassette serve`, which have no test to own it or to fail."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from llmcassette.api.block import Block
from llmcassette.api.spec import Spec
from llmcassette.base.errors import CassetteError, CassetteWarning
from llmcassette.base.modes import parse_mode
from llmcassette.base.project import project_root
from llmcassette.base.shell import command_line
from llmcassette.base.text import printable
from llmcassette.recorder.config import BlockReport
from llmcassette.recorder.recorder import Part
from llmcassette.recorder.session import Owner, current_session

_WHERE_OPTIONS_GO = "\nFor this command, write such an option under [tool.llmcassette] in pyproject.toml."


class _Announcer(Part):
    """Says what is refused at once, since the command may run for hours."""

    _announced = 0

    def note_refusal(self, problem: CassetteError) -> None:
        self.announce()

    def announce(self) -> None:
        fresh, self._announced = self.recorder.problems[self._announced :], len(self.recorder.problems)
        for problem in fresh:
            where = _WHERE_OPTIONS_GO if problem.suggests_option else ""
            _say(f"{type(problem).__name__}: {problem}{where}\n")


@contextmanager
def command_block(cassette: str, mode: str | None, **options: object) -> Iterator[Block]:
    """Afterwards, the block's recorder has `problems` if it refused anything."""
    # `prune` keeps the recordings of an owner whose file is in angle brackets.
    file = project_root(Path.cwd()) / "<command>"
    name = os.path.abspath(cassette) if os.path.dirname(cassette) or os.path.isfile(cassette) else cassette
    current_session().mode = parse_mode(mode, "--mode")
    current_session().on_report.append(_sum_up)
    spec = Spec.parse(file, name, None, {"subprocesses": True, **options})
    block = Block(spec, Owner(file, "run", _own_command_line), parts=[_Announcer])
    try:
        yield block
    except BaseException as error:
        current_session().on_report.remove(_sum_up)
        _close(block, error)
        raise
    _close(block, None)


def _close(block: Block, error: BaseException | None) -> None:
    recorder = block.recorder()
    announcer = recorder.part(_Announcer)
    assert announcer
    with warnings.catch_warnings(action="ignore", category=CassetteWarning):  # they are in the report
        try:
            block.close(error)
        except CassetteError as problem:
            if problem not in recorder.problems:
                recorder.problems.append(problem)
            if problem.also:
                _say(f"Also: {problem.also}")
    announcer.announce()


def _own_command_line() -> str:
    """Without `--mode`, which would win over the variable that messages put before it."""
    arguments = sys.argv[1:]
    for at, argument in enumerate(arguments[: arguments.index("--") if "--" in arguments else None]):
        if argument.partition("=")[0] == "--mode":
            del arguments[at : at + (1 if "=" in argument else 2)]
            break
    return command_line("llmcassette", *arguments)


def _sum_up(report: BlockReport) -> None:
    config = report.config
    sent = "recorded" if config.mode.writes and report.ended_well else "sent live"
    totals = {"replayed": len(report.replayed), sent: len(report.sent), "refused": report.refused}
    parts = [f"{number:,} {name}" for name, number in totals.items() if number]
    for warning in report.warnings:
        _say(warning)
    _say(f"{printable(config.shown_path)}: {', '.join(parts) or 'no calls'}")
    if report.wrote and report.wrote != config.path:
        _say(
            f"the cassette is unchanged. What was recorded is in {printable(config.shown(report.wrote))}.\n"
            "See it with `llmcassette diff`, and keep it with `llmcassette accept`."
        )


def _say(text: str) -> None:
    print(f"llmcassette: {text}", file=sys.stderr)  # standard output is the command's own
