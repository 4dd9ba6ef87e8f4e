"""`llmcassette record`."""

import os
import random
from typing import Annotated

import typer

from llmcassette.base.errors import CassetteError
from llmcassette.base.modes import Mode
from llmcassette.base.text import count
from llmcassette.commands.output import say
from llmcassette.pytest_plugin.driver import OFFLINE, Job, Opened, Status, run_pytest

CONTEXT_SETTINGS = {"ignore_unknown_options": True}

_SEEDS = 2**32
_TESTS_FAILED = 1


def command(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(metavar="PYTEST_ARGS", help="Add --llm-mode=missing to pay only for what changed."),
    ] = None,
) -> None:
    """Record, then prove that the recordings replay.

    The tests run again offline, in a new process with another hash seed. Exits 1 if either run has a failure.
    """
    arguments = arguments or []
    chosen = os.environ.get("PYTHONHASHSEED", "")
    seed = int(chosen) if chosen.isdecimal() else random.randrange(_SEEDS)
    recorded = run_pytest(Job(), ["--llm-mode=record", *arguments], variables={"PYTHONHASHSEED": str(seed)})
    if recorded.exit_code not in (0, _TESTS_FAILED):
        raise CassetteError(f"pytest exited with {recorded.exit_code}, so nothing was replayed.")
    writers = {block.node for block in recorded.blocks if block.mode in (Mode.RECORD, Mode.MISSING)}
    live = {block.node for block in recorded.blocks if block.mode in (Mode.LIVE, Mode.VERIFY)}
    tests = [name for name in recorded.with_status(Status.PASSED) if name not in live]
    if not writers or not tests:
        say("llmcassette: no test that passed has recorded anything, so there is nothing to replay.")
        raise typer.Exit(recorded.exit_code)
    seed = (seed + 1) % _SEEDS
    say()
    say(f"llmcassette: replaying {count(len(tests), 'test')} offline in a new process, with PYTHONHASHSEED={seed}")
    replay = Job(only=tests, mode=Mode.REPLAY)
    replayed = run_pytest(replay, arguments, overrides=OFFLINE, variables={"PYTHONHASHSEED": str(seed)})
    failed, gone = set(replayed.with_status(Status.FAILED)), writers - replayed.tests.keys()
    broken = [name for name in tests if name in failed or name in gone]
    if replayed.exit_code not in (0, _TESTS_FAILED) and not (broken and replayed.tests):
        raise CassetteError(f"The recordings were saved, but pytest exited with {replayed.exit_code} on replay.")
    say()
    if broken:
        say(f"llmcassette: {count(len(broken), 'test')} passed while recording, but not on replay:")
        for name in broken:
            say(f"  {name}" + ("    (its id differs from run to run)" if name in gone else ""))
        say("Something changes between runs, such as a random id, a temp path or a set's order. See the misses above.")
    elif not replayed.exit_code:
        say(f"llmcassette: {_outcome(writers.intersection(tests), recorded.blocks)}")
    if recorded.exit_code:
        say(f"llmcassette: {count(len(recorded.with_status(Status.FAILED)), 'test')} failed while recording.")
    if broken or recorded.exit_code or replayed.exit_code:
        raise typer.Exit(1)


def _outcome(tests: set[str | None], blocks: list[Opened]) -> str:
    """Mode `missing` records only what the cassettes lack."""
    recording = {block.node for block in blocks if block.mode is Mode.RECORD or block.has_recorded}
    if not recording:
        return f"no call was missing, and {count(len(tests), 'test')} replayed."
    others = f"; {len(tests - recording):,} more only replayed" if tests - recording else ""
    return f"{count(len(tests & recording), 'test')} recorded and replayed{others}."
