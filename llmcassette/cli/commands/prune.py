"""`llmcassette prune`."""

from pathlib import Path
from typing import Annotated

import typer

from llmcassette.base.text import count
from llmcassette.cli.output import say, track

CONTEXT_SETTINGS = {"ignore_unknown_options": True}


def command(
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="PYTEST_ARGS", help="Such as -n auto. None may leave tests out.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Delete what is listed.")] = False,
) -> None:
    """List the recordings, files and payloads that no test uses.

    It replays the whole suite offline to find out, and judges only if that run is complete and green.
    """
    from llmcassette.base.project import project_root
    from llmcassette.fileformat.document import without_variant
    from llmcassette.review import prune
    from llmcassette.review.finding import shown
    from llmcassette.review.runs import run_pytest

    root = project_root(Path.cwd())
    run = run_pytest(["-q", "--llm-mode=replay", "--llm-offline", *(arguments or [])], folder=root)
    prune.refuse_if_partial(run)
    plan = prune.plan(root, run, track)
    lines = []
    for cut in plan.cuts:
        name = shown(cut.document.path)
        if cut.is_whole_file:
            lines.append(f"file       {name}")
            continue
        for test, left in cut.tests.items():
            if len(variants := cut.document.variants(without_variant(test))) > 1 and any(map(cut.tests.get, variants)):
                lines += [f"variant    {name}: the recording of {test} that does not fit it"] if left else []
                continue
            calls = len(cut.document.recordings[test].exchanges)
            part = (
                f"calls      {name}: {calls - len(left.exchanges)} of the {calls} of" if left else f"recording  {name}:"
            )
            lines.append(f"{part} {test}")
    lines += [f"payload    {shown(path)}" for path in plan.payloads]
    for line in ["", *lines]:
        say(line)
    if not lines:
        say("Nothing to prune.")
    elif yes:
        prune.carry_out(plan)
        say(f"Deleted {count(len(lines), 'unused item')}.")
    else:
        say(f"Found {count(len(lines), 'unused item')}. To delete, run again with --yes.")
