"""`llmcassette merge`."""

from pathlib import Path
from typing import Annotated

import typer

from llmcassette.base.errors import CassetteError
from llmcassette.base.text import count, first_of
from llmcassette.cli.output import say, track


def command(
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="BASE OURS THEIRS [PATH]",
            help="As git's merge driver: the result replaces OURS. PATH is the file that the three are copies of.",
        ),
    ] = None,
) -> None:
    """Merge cassettes test by test.

    With no arguments, it resolves each cassette that git has left in conflict, and brings back the payloads that a
    merge has lost. Exits 1 if a cassette stays in conflict.
    """
    from llmcassette.review import conflicts
    from llmcassette.review.finding import shown
    from llmcassette.review.git import Repository

    if files and len(files) not in (3, 4):
        raise CassetteError("Give BASE, OURS and THEIRS, or no file at all.")
    if files:
        outcomes = [conflicts.as_driver(files[0], files[1], files[2], files[3] if files[3:] else None)]
    elif repository := Repository.around(Path.cwd()):
        outcomes = conflicts.resolve_all(repository, track)
        for payload in conflicts.restore_payloads(repository):
            say(f"Restored and staged {shown(payload)}.")
    else:
        raise CassetteError("This is not a git repository.")
    left = [outcome for outcome in outcomes if outcome.obstacle]
    for outcome in left:
        say(f"llmcassette: {shown(outcome.path)} stays in conflict. {outcome.obstacle}")
    if not files:  # git lists the files that it merges, and a line more for each would bury its own
        say(f"Merged {count(len(outcomes) - len(left), 'cassette')}." if outcomes else "No cassette is in conflict.")
        if undecided := [test for outcome in outcomes for test in outcome.undecided]:
            say(f"Both sides' recordings were kept for {count(len(undecided), 'test')}:")
            for test in first_of(undecided, 5):
                say(f"  {test}")
            say("Each replays from the one that fits it. `LLMCASSETTE_MODE=missing pytest` drops the other.")
    if left:
        raise typer.Exit(1)
