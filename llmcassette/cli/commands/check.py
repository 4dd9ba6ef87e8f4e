"""`llmcassette check`."""

import re
from datetime import timedelta
from typing import Annotated

import typer

from llmcassette.base.errors import CassetteError
from llmcassette.base.text import count
from llmcassette.cli.output import Paths, say, track

_DAYS = {"": 1, "d": 1, "w": 7, "y": 365}


def command(
    paths: Paths = None,
    max_age: Annotated[
        str | None, typer.Option(metavar="AGE", help="Also fail recordings older than this: 90 or 90d, 12w, 1y.")
    ] = None,
    fix: Annotated[bool, typer.Option("--fix", help="Remove secrets, and mark edited calls as stale.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Also fail on notes, such as stale calls.")] = False,
) -> None:
    """Find damaged files, secrets, aliases and pending recordings.

    Exits 0 if nothing is left to mend, 1 for findings and 2 for an error.
    """
    from llmcassette.review import check, finding

    oldest = None if max_age is None else _age(max_age)
    files = finding.find_cassettes(paths or [])
    lines, left, listed, undated = [], 0, 0, 0
    for path in track(files, "Checking"):
        result, name = check.check(path, oldest), finding.shown(path)
        if fix and (fixable := dict.fromkeys(found.rule for found in result.findings if found.is_fixable)):
            check.fix(path)
            revoke = ". If the secret was ever committed, revoke it." if "secret" in fixable else ""
            lines.append(f"{name}: fixed: {', '.join(fixable)}{revoke}")
            result = check.check(path, oldest)
        lines += [f"{name}{f':{one.line}' if one.line else ''}: {one.rule}: {one.message}" for one in result.findings]
        advice = 0 if strict else sum(one.is_advice for one in result.findings)
        left, listed = left + len(result.findings) - advice, listed + advice
        undated += result.undated
    for line in lines:
        say(line)
    noted = f" {count(listed, 'note')}, which --strict would fail on." if listed else ""
    unknown = f" The age of {count(undated, 'recording')} is unknown." if undated else ""
    say(f"Checked {count(len(files), 'file')}: {count(left, 'finding') if left else 'no findings'}.{noted}{unknown}")
    if left:
        raise typer.Exit(1)


def _age(text: str) -> timedelta:
    found = re.fullmatch(r"(\d{1,5}) ?([dwy]?)", text.strip().lower())
    if not found:
        raise CassetteError(f"--max-age takes days, weeks or years, as in 90d, 12w or 1y, not {text!r}.")
    return timedelta(days=int(found[1]) * _DAYS[found[2]])
