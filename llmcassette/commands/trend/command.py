"""`llmcassette trend`."""

import gc
from pathlib import Path
from typing import Annotated

import typer

from llmcassette.base.errors import CassetteError
from llmcassette.base.text import printable
from llmcassette.commands.output import Format, Output, emit, track


def command(
    paths: Annotated[
        list[Path], typer.Argument(metavar="JUNIT_XML_OR_FOLDER...", help="A folder is searched for .xml files.")
    ],
    output_format: Annotated[Format, typer.Option("--format")] = Format.TEXT,
    output: Output = None,
) -> None:
    """Flag what has got worse across the JUnit files of many runs.

    Exits 0 if nothing is flagged, 1 if something is, and 2 for an error.
    """
    from llmcassette.commands.trend import formats
    from llmcassette.commands.trend.falls import find_falls
    from llmcassette.commands.trend.history import read_history
    from llmcassette.commands.trend.summary import Trend

    if output and output.suffix.lower() == ".xml":
        raise CassetteError(f"The report is not XML, and could overwrite a JUnit file as {output}. Name another file.")
    gc.disable()  # a year of files makes millions of objects and no cycle, and searching them takes seconds
    try:
        history = read_history(paths, track)
    finally:
        gc.enable()
    trend = Trend(history, find_falls(history))
    for path, note in history.notes.items() if output else ():  # otherwise the report is in view, and names them
        typer.echo(printable(f"llmcassette: {path}: {note}"), err=True)
    emit(getattr(formats, f"as_{output_format}")(trend), output, has_colours=output_format is Format.TEXT)
    raise typer.Exit(1 if trend.falls else 0)
