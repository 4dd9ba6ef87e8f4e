"""`llmcassette show`."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from llmcassette.base.errors import CassetteError
from llmcassette.commands.output import Output, TestFilter, emit


class Format(StrEnum):
    TEXT = "text"
    HTML = "html"


def command(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A cassette or a .new file.")],
    test: TestFilter = "",
    output_format: Annotated[Format, typer.Option("--format")] = Format.TEXT,
    output: Output = None,
) -> None:
    """Show a cassette as a conversation."""
    from llmcassette.files import finding
    from llmcassette.files.payloads import beside_or_in_git
    from llmcassette.files.scrubbing import fit_to_show
    from llmcassette.files.storage import parse_document

    document = parse_document(path, path.read_bytes(), partial(beside_or_in_git, path))
    chosen = {name: recording for name, recording in document.recordings.items() if test in name}
    recordings = fit_to_show(chosen, finding.options_at(path))
    if test and not recordings:
        raise CassetteError(f"{path} has no test whose id contains {test!r}.")
    if output_format is Format.HTML:
        from llmcassette.reports import page

        emit(page.render_cassette(path.as_posix(), recordings), output, has_colours=False)
    else:
        from llmcassette.reports import text

        emit(text.render_cassette(recordings), output, has_colours=True)
