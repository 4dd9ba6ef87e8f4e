"""`llmcassette merge`: one file as git's merge driver, or all that git has left in conflict."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from llmcassette.base.errors import CassetteError
from llmcassette.base.text import count, first_of
from llmcassette.commands.output import say, track
from llmcassette.files import finding
from llmcassette.files.format.blobs import BLOB_FOLDER, BLOB_NAME, names_in
from llmcassette.files.format.document import has_cassette_name
from llmcassette.files.format.parsing import merge_conflict
from llmcassette.files.git import Repository, git
from llmcassette.files.merging import merge
from llmcassette.files.storage import locked, write_atomically


class Outcome(NamedTuple):
    path: Path
    undecided: list[str]  # the tests that keep both sides' recordings
    obstacle: str = ""  # why it is still in conflict


def as_driver(base: Path, ours: Path, theirs: Path, name: Path | None) -> Outcome:
    """The result replaces `ours`. `name` is the file that git has made these three copies of."""
    contents = [file.read_bytes() for file in (base, ours, theirs)]
    is_json = contents[1].lstrip(b"\xef\xbb\xbf \r\n").startswith(b"{")
    path = finding.absolute(name or ours.with_suffix(".json" if is_json else ".yaml"))
    try:
        merged = merge(path, contents[0] or None, contents[1], contents[2])  # a file that both added has an empty base
    except CassetteError as error:
        # Git's own merge leaves its usual marks, and is all that a file which is not ours needs.
        labels = ("-L", "ours", "-L", "base", "-L", "theirs")
        has_conflict = git(Path.cwd(), "merge-file", *labels, "--", *map(str, (ours, base, theirs))).returncode
        is_ours = any(finding.is_cassette(content, is_expected=False) for content in contents)
        return Outcome(name or ours, [], str(error) if has_conflict or is_ours else "")
    write_atomically(finding.absolute(ours), merged.content, ours)
    return Outcome(name or ours, merged.undecided)


def resolve_all(repository: Repository) -> list[Outcome]:
    """Git keeps all three versions until the last step, so after an interruption this can simply run again."""
    listed = repository.run("diff", "--name-only", "--diff-filter=U", "-z").split(b"\0")
    names = list(dict.fromkeys(os.fsdecode(name) for name in listed if name))
    cassettes = list(filter(has_cassette_name, names))
    stages = [repository.read(f":{stage}", cassettes) for stage in (1, 2, 3)]
    outcomes = [
        _resolve(repository.top / name, [stage.get(name) for stage in stages])
        for name in track(cassettes, "Merging")
        if any(finding.is_cassette(stage.get(name, b""), is_expected=False) for stage in stages)
    ]
    done = [outcome.path for outcome in outcomes if not outcome.obstacle]
    # A payload is named after its content, so either side's copy will do.
    done += [repository.top / name for name in names if _is_payload(Path(name))]
    _stage(repository, done)
    return outcomes


def restore_payloads(repository: Repository) -> list[Path]:
    """One side may have pruned a payload that the other's recording needs. Git sees no conflict in that."""
    tracked = dict.fromkeys(map(os.fsdecode, repository.run("ls-files", "-z").split(b"\0")))
    files = (repository.top / name for name in tracked if has_cassette_name(name))
    restored = []
    for cassette in (file for file in files if finding.holds_cassette(file, is_expected=False)):
        for name in sorted(names_in(cassette.read_bytes())):
            if not (payload := cassette.parent / BLOB_FOLDER / name).exists():
                with suppress(FileNotFoundError):  # a prompt may quote such a name; `check` reports a real loss
                    write_atomically(payload, repository.any_payload(name), cassette)
                    restored.append(payload)
    _stage(repository, restored)
    return restored


def _resolve(path: Path, versions: list[bytes | None]) -> Outcome:
    try:
        merged = merge(path, *versions)
    except CassetteError as error:
        return Outcome(path, [], str(error))
    now = path.read_bytes().replace(b"\r\n", b"\n") if path.exists() else None
    known = [version and version.replace(b"\r\n", b"\n") for version in (*versions, merged.content)]
    if now is not None and now not in known and not merge_conflict(now):
        return Outcome(path, [], "It was changed after git left it in conflict. To keep it so, `git add` it.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with locked(path.parent):
        if merged.is_empty and None in versions[1:]:  # one side deleted the file, and the other has added nothing
            path.unlink(missing_ok=True)
        else:
            write_atomically(path, merged.content, path)
    return Outcome(path, merged.undecided)


def _is_payload(path: Path) -> bool:
    return path.parent.name == BLOB_FOLDER and BLOB_NAME.fullmatch(path.name) is not None


def _stage(repository: Repository, paths: list[Path]) -> None:
    listed = b"".join(os.fsencode(path.relative_to(repository.top).as_posix()) + b"\0" for path in paths)
    repository.run("update-index", "--add", "--remove", "-z", "--stdin", given=listed)


def command(
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="BASE OURS THEIRS [PATH]",
            help="As git's merge driver: the result replaces OURS. PATH is the file that the three are copies of.",
        ),
    ] = None,
) -> None:
    """Merge cassettes test by test.

    With no arguments, it resolves each cassette that git has left in conflict, and brings back the payloads that a
    merge has lost. Exits 1 if a cassette stays in conflict.
    """
    if files and len(files) not in (3, 4):
        raise CassetteError("Give BASE, OURS and THEIRS, or no file at all.")
    if files:
        outcomes = [as_driver(files[0], files[1], files[2], files[3] if files[3:] else None)]
    elif repository := Repository.around(Path.cwd()):
        outcomes = resolve_all(repository)
        for payload in restore_payloads(repository):
            say(f"Restored and staged {finding.shown(payload)}.")
    else:
        raise CassetteError("This is not a git repository.")
    left = [outcome for outcome in outcomes if outcome.obstacle]
    for outcome in left:
        say(f"llmcassette: {finding.shown(outcome.path)} stays in conflict. {outcome.obstacle}")
    if not files:  # git lists the files that it merges, and a line more for each would bury its own
        say(f"Merged {count(len(outcomes) - len(left), 'cassette')}." if outcomes else "No cassette is in conflict.")
        if undecided := [test for outcome in outcomes for test in outcome.undecided]:
            say(f"Both sides' recordings were kept for {count(len(undecided), 'test')}:")
            for test in first_of(undecided, 5):
                say(f"  {test}")
            say("Each replays from the one that fits it. `LLMCASSETTE_MODE=missing pytest` drops the other.")
    if left:
        raise typer.Exit(1)
