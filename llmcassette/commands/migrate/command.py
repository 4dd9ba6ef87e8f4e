"""`llmcassette migrate`."""

from typing import Annotated

import typer

from llmcassette.commands.output import announce, emit
from llmcassette.pytest_plugin.driver import require_pytest

CONTEXT_SETTINGS = {"ignore_unknown_options": True}


def command(
    arguments: Annotated[list[str] | None, typer.Argument(metavar="PYTEST_ARGS", help="Such as -n auto.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Run and report, but write nothing.")] = False,
) -> None:
    """Move a pytest-recording or pytest-vcr suite to llmcassette.

    It needs no API key and no network, and edits no test. Exits 0 if every test that passed before passes now, else 1.
    """
    require_pytest()  # the next imports need it, and `--help` must work without
    from llmcassette.commands.migrate.migrating import migrate
    from llmcassette.commands.migrate.report import report_of

    migration = migrate(arguments or [], announce, write=not dry_run)
    typer.echo(err=True)
    emit(report_of(migration, was_written=not dry_run))
    if migration.broken:
        raise typer.Exit(1)
