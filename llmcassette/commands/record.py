"""`llmcassette record`."""

import os
import random
from typing import TYPE_CHECKING, Annotated

import typer

from llmcassette.base.errors import CassetteError
from llmcassette.base.text import count
from llmcassette.commands.output import say

if TYPE_CHECKING:
    from llmcassette.commands.runs import Opened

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
    from llmcassette.commands.runs import run_pytest

    arguments = arguments or []
    chosen = os.environ.get("PYTHONHASHSEED", "")
    seed = int(chosen) if chosen.isdecimal() else random.randrange(_SEEDS)
    recorded = run_pytest(["--llm-mode=record", *arguments], variables={"PYTHONHASHSEED": str(seed)})
    if recorded.exit_code not in (0, _TESTS_FAILED):
        raise CassetteError(f"pytest exited with {recorded.exit_code}, so nothing was replayed.")
    writers = {block.node for block in recorded.blocks if block.mode in ("record", "missing")}
    live = {block.node for block in recorded.blocks if block.mode in ("live", "verify")}
    tests = [name for name in recorded.with_outcome("passed") if name not in live]
    if not writers or not tests:
        say("llmcassette: no test that passed has recorded anything, so there is nothing to replay.")
        raise typer.Exit(recorded.exit_code)
    seed = (seed + 1) % _SEEDS
    say()
    say(f"llmcassette: replaying {count(len(tests), 'test')} offline in a new process, with PYTHONHASHSEED={seed}")
    # Whatever was asked for the first run, the second sends nothing and runs no live evals.
    offline = ["--llm-mode=replay", "--llm-tier=pr", "--llm-offline"]
    at = arguments.index("--") if "--" in arguments else len(arguments)
    replayed = run_pytest(
        [*arguments[:at], *offline, *arguments[at:]], variables={"PYTHONHASHSEED": str(seed)}, replay_only=tests
    )
    outcomes = {name: replayed.tests[name].outcome if name in replayed.tests else "gone" for name in tests}
    broken = [
        name for name, outcome in outcomes.items() if outcome == "failed" or (outcome == "gone" and name in writers)
    ]
    if replayed.exit_code not in (0, _TESTS_FAILED) and not (broken and replayed.tests):
        raise CassetteError(f"The recordings were saved, but pytest exited with {replayed.exit_code} on replay.")
    say()
    if broken:
        say(f"llmcassette: {count(len(broken), 'test')} passed while recording, but not on replay:")
        for name in broken:
            say(f"  {name}" + ("    (its id differs from run to run)" if outcomes[name] == "gone" else ""))
        say("Something changes between runs, such as a random id, a temp path or a set's order. See the misses above.")
    elif not replayed.exit_code:
        say(f"llmcassette: {_outcome(writers.intersection(tests), recorded.blocks)}")
    if recorded.exit_code:
        say(f"llmcassette: {count(len(recorded.with_outcome('failed')), 'test')} failed while recording.")
    if broken or recorded.exit_code or replayed.exit_code:
        raise typer.Exit(1)


def _outcome(tests: set[str | None], blocks: list["Opened"]) -> str:
    """Mode `missing` records only what the cassettes lack."""
    recording = {block.node for block in blocks if block.mode == "record" or block.has_recorded}
    if not recording:
        return f"no call was missing, and {count(len(tests), 'test')} replayed."
    others = f"; {len(tests - recording):,} more only replayed" if tests - recording else ""
    return f"{count(len(tests & recording), 'test')} recorded and replayed{others}."
