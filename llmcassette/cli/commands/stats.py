"""`llmcassette stats`."""

import json
from enum import StrEnum
from typing import Annotated

import typer

from llmcassette.cli.output import Paths, say, track


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


def command(
    paths: Paths = None,
    top: Annotated[
        int, typer.Option(min=0, metavar="N", help="How many files to list, costliest first; 0 is all.")
    ] = 20,
    output_format: Annotated[Format, typer.Option("--format")] = Format.TEXT,
) -> None:
    """Count calls, tokens, cost and size, by model and by file."""
    from llmcassette.review import finding, stats

    gathered = stats.gather(finding.find_cassettes(paths or []), track)
    if output_format is Format.JSON:
        typer.echo(json.dumps(stats.as_json(gathered), indent=2))
    elif gathered.by_file:
        typer.echo(stats.as_text(gathered, top), nl=False)
    else:
        say("Found no cassettes.")
