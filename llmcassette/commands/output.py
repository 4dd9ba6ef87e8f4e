"""What the commands print, and their progress."""

import os
import sys
from collections.abc import Iterable
from enum import StrEnum
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from llmcassette.base.errors import CassetteError
from llmcassette.base.text import printable
from llmcassette.files.finding import holds_cassette

if TYPE_CHECKING:  # `check` and the merge driver have no report, and should start quickly
    from llmcassette.reports.model import Report

_MANY = 20


class Format(StrEnum):
    """Each has a module of its name in `reports`."""

    TEXT = "text"
    MARKDOWN = "markdown"
    JSON = "json"
    HTML = "html"


FormatOption = Annotated[Format, typer.Option("--format")]
Output = Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write to this file.")]
Paths = Annotated[
    list[Path] | None, typer.Argument(metavar="PATH", help="Files or folders; by default, the whole project.")
]
TestFilter = Annotated[str, typer.Option("--test", metavar="TEXT", help="Only the tests whose id contains this.")]


def say(line: str = "") -> None:
    typer.echo(printable(line))


def announce(line: str) -> None:
    """Beside the report, on standard error."""
    typer.echo(printable(f"llmcassette: {line}"), err=True)


def say_nothing_pending(test_filter: str) -> None:
    if test_filter:
        raise CassetteError(f"No .new file has a test whose id contains {test_filter!r}.")
    say("There are no .new files.")


def refuse_cassette(output: Path) -> None:
    if holds_cassette(output, is_expected=False):
        raise CassetteError(f"{output} is a cassette, which --output would overwrite. Name another file.")


def emit(report: "Report", output_format: Format = Format.TEXT, file: Path | None = None) -> None:
    """Text is coloured in a terminal, and plain anywhere else. Any other format is a document, and always UTF-8."""
    # Only the renderer that is asked for is loaded, since that of HTML is slow to import.
    text = import_module(f"llmcassette.reports.{output_format}").render(report)
    if file is not None:
        refuse_cassette(file)
        with file.open("w", encoding="utf-8", newline="\n") as opened:
            typer.echo(text, opened, nl=False, color=False)
    elif output_format is Format.TEXT:
        wanted = False if os.environ.get("NO_COLOR") else True if os.environ.get("FORCE_COLOR") else None
        typer.echo(text, nl=False, color=wanted)
    else:
        typer.echo(text.encode(), nl=False)


def track(items: list[Any], doing: str) -> Iterable[Any]:
    if len(items) < _MANY or not sys.stderr.isatty():
        return items
    # Imported here, so that a short command does not wait for it.
    from rich import progress
    from rich.console import Console

    return progress.track(items, doing, console=Console(stderr=True), transient=True)
