"""`llmcassette convert`."""

from pathlib import Path
from typing import Annotated

import typer

from llmcassette.base.errors import CassetteError
from llmcassette.base.text import count, printable
from llmcassette.commands.output import say
from llmcassette.files import finding
from llmcassette.files.foreign.conversion import Converted, convert
from llmcassette.files.foreign.document import ForeignDocument
from llmcassette.files.foreign.reader import is_foreign
from llmcassette.files.format.document import IMPORTED_TEST
from llmcassette.files.storage import read_document, update_if_unchanged
from llmcassette.redaction.scrubber import safe_to_show


def command(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH", help="Cassettes of vcrpy or cassetter, or folders that hold them.")
    ],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check and report, but replace nothing.")] = False,
) -> None:
    """Rewrite vcrpy and cassetter cassettes in this format.

    Each is replaced in place, without its secrets.
    """
    for path in paths:
        if not path.exists():
            raise CassetteError(f"{path} does not exist.")
    files = dict.fromkeys(
        file
        for path in paths
        for file in ([path / name for name in finding.names_under(path)] if path.is_dir() else [path])
        if file in paths or (file.is_file() and not finding.is_pending(file))
    )
    done, failures = [], 0
    for file in files:
        try:
            result = _convert(file, write=not dry_run, must_be_cassette=file in paths)
        except (CassetteError, OSError) as error:
            failures += 1
            typer.echo(printable(safe_to_show(f"left as it is: {error}", finding.options_at(file))), err=True)
            continue
        if result:
            done.append(result)
            secrets = ", secrets removed" if result.had_secrets else ""
            sizes = f"{result.old_size:,} -> {result.new_size:,} bytes"
            say(f"{file}: {count(len(result.recording.exchanges), 'call')}, {sizes}{secrets}")
    if done:
        _sum_up(done, "Would convert" if dry_run else "Converted")
    elif not failures:
        say("Found no vcrpy or cassetter cassette to convert.")
    if failures:
        typer.echo(f"{count(failures, 'file')} could not be converted.", err=True)
        raise typer.Exit(2)


def _convert(file: Path, *, write: bool, must_be_cassette: bool) -> Converted | None:
    """None if there is nothing to convert: the file is ours already, or is no cassette and need not be one."""
    old = read_document(file.absolute()) if must_be_cassette or is_foreign(file.read_bytes()) else None
    if not isinstance(old, ForeignDocument):
        return None
    converted = convert(old, finding.options_at(file))
    if write:
        update_if_unchanged(old, {IMPORTED_TEST: converted.recording})
    return converted


def _sum_up(done: list[Converted], verb: str) -> None:
    old, new = sum(result.old_size for result in done), sum(result.new_size for result in done)
    change = f"{old - new:,} bytes saved" if new <= old else f"{new - old:,} bytes added"
    say(f"{verb} {count(len(done), 'cassette')}: {old:,} -> {new:,} bytes, {change}.")
    if aliases := sorted({alias for result in done for alias in result.aliases}):
        say(f"Aliases found: {', '.join(aliases)}.")
        say("They replay, but recording and `llmcassette check` want them pinned or allowed.")
    if any(result.had_secrets for result in done):
        say("Some files held credentials. If they were ever committed, replace those keys: git still has them.")
