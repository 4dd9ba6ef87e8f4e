"""`llmcassette show`."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from llmcassette.base.errors import CassetteError
from llmcassette.commands.output import Format, Output, TestFilter, emit
from llmcassette.files import finding
from llmcassette.files.payloads import beside_or_in_git
from llmcassette.files.scrubbing import fit_to_show
from llmcassette.files.storage import parse_document
from llmcassette.reports.model import Quoted, Report
from llmcassette.reports.sources import title_of
from llmcassette.reports.transcript import conversation


class ShowFormat(StrEnum):
    TEXT = "text"
    HTML = "html"


def command(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A cassette or a .new file.")],
    test: TestFilter = "",
    output_format: Annotated[ShowFormat, typer.Option("--format")] = ShowFormat.TEXT,
    output: Output = None,
) -> None:
    """Show a cassette as a conversation."""
    document = parse_document(path, path.read_bytes(), partial(beside_or_in_git, path))
    chosen = {name: recording for name, recording in document.recordings.items() if test in name}
    recordings = fit_to_show(chosen, finding.options_at(path))
    if test and not recordings:
        raise CassetteError(f"{path} has no test whose id contains {test!r}.")
    # The text has no path, date or id in it, so that as git's textconv it shows no noise.
    conversations = [conversation(title_of(name), recording) for name, recording in recordings.items()]
    emit(Report([Quoted(path.as_posix())], conversations=conversations), Format(output_format), output)
