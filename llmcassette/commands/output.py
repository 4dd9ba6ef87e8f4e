"""What the commands print, and their progress."""

import os
import sys
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from llmcassette.base.errors import CassetteError
from llmcassette.base.text import printable

_MANY = 20


class Format(StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"
    JSON = "json"
    HTML = "html"


Output = Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write to this file.")]
Paths = Annotated[
    list[Path] | None, typer.Argument(metavar="PATH", help="Files or folders; by default, the whole project.")
]
TestFilter = Annotated[str, typer.Option("--test", metavar="TEXT", help="Only the tests whose id contains this.")]


def say(line: str = "") -> None:
    typer.echo(printable(line))


def say_nothing_pending(test_filter: str) -> None:
    if test_filter:
        raise CassetteError(f"No .new file has a test whose id contains {test_filter!r}.")
    say("There are no .new files.")


def refuse_cassette(output: Path) -> None:
    from llmcassette.files.finding import holds_cassette

    if holds_cassette(output, is_expected=False):
        raise CassetteError(f"{output} is a cassette, which --output would overwrite. Name another file.")


def emit(text: str, file: Path | None, *, has_colours: bool) -> None:
    """Coloured text is for a terminal, and is plain anywhere else. Any other is a document, and is always UTF-8."""
    if file is not None:
        refuse_cassette(file)
        with file.open("w", encoding="utf-8", newline="\n") as opened:
            typer.echo(text, opened, nl=False, color=False)
    elif has_colours:
        wanted = False if os.environ.get("NO_COLOR") else True if os.environ.get("FORCE_COLOR") else None
        typer.echo(text, nl=False, color=wanted)
    else:
        typer.echo(text.encode(), nl=False)


def track(items: list[Any], doing: str) -> Iterable[Any]:
    if len(items) < _MANY or not sys.stderr.isatty():
        return items
    from rich import progress
    from rich.console import Console

    return progress.track(items, doing, console=Console(stderr=True), transient=True)
