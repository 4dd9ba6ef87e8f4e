"""`llmcassette trend`."""

import gc
from pathlib import Path
from typing import Annotated

import typer

from llmcassette.base.errors import CassetteError
from llmcassette.base.text import printable
from llmcassette.commands.output import Format, FormatOption, Output, emit
from llmcassette.commands.trend.falls import find_falls
from llmcassette.commands.trend.history import read_history
from llmcassette.commands.trend.report import report_of


def command(
    paths: Annotated[
        list[Path], typer.Argument(metavar="JUNIT_XML_OR_FOLDER...", help="A folder is searched for .xml files.")
    ],
    output_format: FormatOption = Format.TEXT,
    output: Output = None,
) -> None:
    """Flag what has got worse across the JUnit files of many runs.

    Exits 0 if nothing is flagged, 1 if something is, and 2 for an error.
    """
    if output and output.suffix.lower() == ".xml":
        raise CassetteError(f"The report is not XML, and could overwrite a JUnit file as {output}. Name another file.")
    gc.disable()  # a year of files makes millions of objects and no cycle, and searching them is a fifth of the time
    try:
        history = read_history(paths)
    finally:
        gc.enable()
    falls = find_falls(history)
    for path, note in history.notes.items() if output else ():  # otherwise the report is in view, and names them
        typer.echo(printable(f"llmcassette: {path}: {note}"), err=True)
    emit(report_of(history, falls), output_format, output)
    raise typer.Exit(1 if falls else 0)
