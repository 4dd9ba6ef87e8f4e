"""`llmcassette diff`."""

from pathlib import Path
from typing import Annotated

import typer

from llmcassette.base.errors import CassetteError
from llmcassette.commands.output import Format, FormatOption, Output, emit, track
from llmcassette.comparison.changes import Kind
from llmcassette.files import finding
from llmcassette.reports import sources
from llmcassette.reports.changes import report_of
from llmcassette.reports.review import review


def command(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="PATH | OLD NEW", help="One path limits a git diff to it. Two files or folders are compared."
        ),
    ] = None,
    base: Annotated[
        str | None, typer.Option(metavar="REV", help="Compare with where this revision was left. Default: HEAD.")
    ] = None,
    head: Annotated[
        str | None, typer.Option(metavar="REV", help="Review this revision, not the working tree and .new files.")
    ] = None,
    output_format: FormatOption = Format.TEXT,
    fail_on: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KIND,...",
            help="Exit 1 only for these: behaviour, request, drift, added, removed, wording; or none.",
        ),
    ] = None,
    output: Output = None,
) -> None:
    """Show what changed in the cassettes.

    Exits 0 for no change, 1 for changes and 2 for an error.
    """
    paths = paths or []
    failing = _kinds(fail_on)
    if len(paths) > 2 or (len(paths) == 2 and (base or head)):
        raise CassetteError("Give either OLD and NEW, or --base and --head with at most one path.")
    if len(paths) == 2:
        versions = sources.from_paths(paths[0], paths[1], track)
    else:
        versions = sources.from_git("HEAD" if base is None else base, head, paths[0] if paths else None, track)
    result = review(versions, finding.options_at(paths[-1] if paths else Path.cwd()), track)
    emit(report_of(result), output_format, output)
    if any(result.counts[kind] for kind in failing):
        raise typer.Exit(1)


def _kinds(lists: list[str] | None) -> list[Kind]:

    if lists is None:
        return list(Kind)
    names = [name.strip().lower().replace("behavior", "behaviour") for name in ",".join(lists).split(",")]
    for name in names:
        if name not in (*Kind, "none"):
            raise CassetteError(f"Unknown kind {name!r} in --fail-on. The kinds are {', '.join(Kind)}; or give none.")
    return [Kind(name) for name in names if name != "none"]
