"""`llmcassette carry`."""

from typing import Annotated

import typer

from llmcassette.commands.output import announce, emit
from llmcassette.pytest_plugin.driver import require_pytest

CONTEXT_SETTINGS = {"ignore_unknown_options": True}


def command(
    arguments: Annotated[list[str] | None, typer.Argument(metavar="PYTEST_ARGS", help="Such as -n auto.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Run and report, but write nothing.")] = False,
) -> None:
    """Carry recorded answers over to changed requests and renamed tests.

    It needs no API key and no network. An answer that goes to another request is marked stale. Exits 0 if every test
    that missed now passes, else 1.
    """
    require_pytest()  # the next imports need it, and `--help` must work without
    from llmcassette.commands.carry.report import report_of
    from llmcassette.commands.carry.rounds import carry

    result = carry(arguments or [], announce, write=not dry_run)
    typer.echo(err=True)
    emit(report_of(result, was_written=not dry_run))
    if result.left:
        raise typer.Exit(1)
