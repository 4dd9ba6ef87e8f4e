"""`llmcassette convert`: rewrites another recorder's cassette in our format, once it is proven to replay the same."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import typer

from llmcassette.base.bodies import encode_body
from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Recording, Response
from llmcassette.base.options import DEFAULT_OPTIONS, Options
from llmcassette.base.text import count, printable
from llmcassette.commands.output import say
from llmcassette.files import finding
from llmcassette.files.foreign import ForeignDocument, Original, is_foreign, needs_revoking
from llmcassette.files.format.document import IMPORTED_TEST, Document
from llmcassette.files.storage import read_document, update_if_unchanged
from llmcassette.guards.guards import aliases_in
from llmcassette.matching.canonical import with_key
from llmcassette.matching.decoding import decode_request, plain_content
from llmcassette.matching.finder import Finder
from llmcassette.redaction.scrubber import Scrubber, safe_to_show
from llmcassette.redaction.secrets import REDACTION_PREFIX


@dataclass(frozen=True, slots=True)
class Converted:
    recording: Recording
    old_size: int
    new_size: int  # with the payload files that it needs
    aliases: set[str]
    had_secrets: bool


def convert(old: ForeignDocument, options: Options) -> Converted:
    """What `old` becomes in our format. Nothing is written."""
    for number, original in enumerate(old.imported.originals, 1):
        if cause := plain_content(original.wire)[1]:
            raise CassetteError(f"{old.path}: request {number} cannot be searched for secrets: {cause}.")
    # Only `redact` shapes what is stored. The others would loosen the proof below.
    options = DEFAULT_OPTIONS.model_copy(update={"redact": options.redact})
    recording = _redacted(old.imported.recording, options)
    new = old.replacing({IMPORTED_TEST: recording})
    _check_replay(old, recording, Document.parse(old.path, new.content, new.new_blobs.__getitem__), options)
    new_size = len(new.content) + sum(map(len, new.new_blobs.values()))
    aliases = aliases_in(recording.exchanges)
    had_secrets = needs_revoking(old.secret_kinds) or recording is not old.imported.recording
    return Converted(recording, len(old.content), new_size, aliases, had_secrets)


def _redacted(recording: Recording, options: Options) -> Recording:
    """Without the matches of the project's own patterns, which reading the file knew nothing of."""
    scrubber = Scrubber(options)
    scrubber.redactor.reserve_numbers(repr(recording))
    if not options.redact or all(map(scrubber.is_clean, recording.exchanges)):
        return recording
    exchanges = map(scrubber.again, recording.exchanges)
    return replace(recording, exchanges=list(map(with_key, exchanges)))


def _check_replay(old: ForeignDocument, recording: Recording, new: Document, options: Options) -> None:
    """Ask the new file for each original request, as a test would, and compare with the original response."""
    scrubber = Scrubber(options)
    finder = Finder(list(new.recordings.values()), options, scrubber, has_redactions=True)
    for original in old.imported.originals:
        scrubber.note(original.wire)
    for number, original in enumerate(old.imported.originals):
        found = finder.take(decode_request(original.wire), original.wire)
        if found is None or not (
            _is_same(finder.pool.exchanges[found].response, original, recording.exchanges[number].response)
        ):
            raise CassetteError(f"{old.path}: call {number + 1} would not replay the same once converted.")


def _is_same(response: Response, original: Original, redacted: Response) -> bool:
    if response.status != original.response.status:
        return False
    replayed = b"".join(encode_body(response.body))
    if REDACTION_PREFIX.encode() in replayed:  # the bytes had to change
        return replayed == b"".join(encode_body(redacted.body))
    if isinstance(response.body, dict | list):
        return json.dumps(json.loads(replayed)) == json.dumps(json.loads(original.content))
    return replayed == original.content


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
