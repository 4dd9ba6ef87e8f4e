"""`llmcassette upgrade`."""

import math
from typing import Annotated

import typer

from llmcassette.base.errors import CassetteError
from llmcassette.commands.output import Format, FormatOption, Output, emit, refuse_cassette
from llmcassette.pytest_plugin.driver import require_pytest

_INTERRUPTED = 130


def command(
    models: Annotated[str, typer.Argument(metavar="OLD=NEW", help="The recorded model, and the one to try.")],
    arguments: Annotated[list[str] | None, typer.Argument(metavar="-- PYTEST_ARGS", help="Passed to pytest.")] = None,
    samples: Annotated[
        int | None,
        typer.Option(metavar="N", help="Sample every test, and one that differs up to N times on both models."),
    ] = None,
    budget: Annotated[float | None, typer.Option(metavar="USD", help="Send no more once this much is spent.")] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Send nothing. List the tests and the range of the cost.")
    ] = False,
    output_format: FormatOption = Format.TEXT,
    output: Output = None,
) -> None:
    """Try a new model on the tests, without editing any code.

    The cassettes stay as they are, and the new recordings wait in .new files. Exits 0 if nothing is worse, 1 if a test
    fails or behaviour differs, and 2 if there is no verdict.
    """
    require_pytest()  # the next imports need it, and `--help` must work without
    from llmcassette.commands.upgrade.report import report_of
    from llmcassette.commands.upgrade.stages import upgrade
    from llmcassette.commands.upgrade.swapping import Swap

    swap = Swap.parse(models)
    if samples is not None and samples < 1:
        raise CassetteError(f"--samples takes a number of runs, such as 10, not {samples}.")
    if budget is not None and not 0 <= budget < math.inf:
        raise CassetteError(f"--budget takes US dollars, such as 2.50, not {budget:g}.")
    if output:  # before the report is paid for
        refuse_cassette(output)
        if output.is_dir() or not output.parent.is_dir():
            raise CassetteError(f"--output needs a file in a folder that exists, not {output}.")
    result = upgrade(swap, arguments or [], samples=samples or 0, budget=budget, is_dry_run=dry_run)
    emit(report_of(result), output_format, output)
    if result.was_interrupted:
        raise typer.Exit(_INTERRUPTED)
    if cause := next((cause for cause in result.causes if not cause.is_rejection), None):
        raise CassetteError(f"There is no verdict. {cause.message}")
    raise typer.Exit(int(result.is_worse))
