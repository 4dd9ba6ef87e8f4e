"""`llmcassette check`: the gate for CI and pre-commit. A finding never quotes a secret."""

import codecs
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Annotated

import typer

from llmcassette.base.clock import real_time
from llmcassette.base.errors import CassetteError, CassetteFormatError
from llmcassette.base.exchange import Exchange, Recording
from llmcassette.base.options import Options
from llmcassette.base.project import project_root
from llmcassette.base.text import count
from llmcassette.commands.output import Paths, say, track
from llmcassette.files import finding, payloads, windows
from llmcassette.files.foreign import ForeignDocument, needs_revoking
from llmcassette.files.format.comments import comments_in
from llmcassette.files.format.document import IMPORTED_TEST, Document
from llmcassette.files.scrubbing import marked_and_scrubbed, scrubbed
from llmcassette.files.storage import locked, update, write_atomically
from llmcassette.guards.guards import aliases_of
from llmcassette.matching.canonical import is_edited, with_key
from llmcassette.redaction.redactor import Redactor
from llmcassette.redaction.scrubber import safe_to_show

_ENCODED = re.compile(r"[A-Za-z0-9+/_=-]{200,}")  # any key shape can occur in these by chance
_FIX = "Run `llmcassette check --fix`"
_REVOKE = "If it was ever committed, revoke it"


@dataclass(frozen=True, slots=True)
class Finding:
    rule: str  # invalid, key, alias, secret, pending, age, stale, variants, vcrpy or name
    message: str
    line: int | None = None
    is_fixable: bool = False
    is_advice: bool = False  # it is listed, but fails only `--strict`


@dataclass(slots=True)
class Checked:
    findings: list[Finding] = field(default_factory=list)
    undated: int = 0  # tests whose age was asked about, and is unknown


def check(path: Path, max_age: timedelta | None) -> Checked:
    result, options = Checked(), finding.options_at(path)
    if finding.is_pending(path):
        advice = "See it with `llmcassette diff`, then `llmcassette accept` or `llmcassette reject` it."
        result.findings.append(Finding("pending", f"A failed test left this recording. {advice}"))
    try:
        document = finding.must_read(path)
        recordings = document.recordings
    except CassetteFormatError as error:
        result.findings.append(Finding("invalid", safe_to_show(error.cause.strip(), options), error.line))
        return result
    result.findings += _secrets(document, options)
    result.findings += _unportable_name(path)
    if options.vcr and document.imported_from:  # its aliases are allowed when it is migrated
        advice = "It is matched as loosely as before. Run `llmcassette migrate` once its tests pass."
        result.findings.append(Finding("vcrpy", f"It is still in vcrpy's format. {advice}", is_advice=True))
        return result
    for test, recording in recordings.items():
        name = _named(test, options)
        result.findings += _keys(name, recording)
        result.findings += _stale(name, recording)
        if variants := document.variants(test)[1:]:
            kept = f"{name} has {len(variants) + 1} recordings from a merge"
            advice = "Mode missing or `llmcassette prune` keeps the one that fits."
            result.findings.append(Finding("variants", f"{kept}. {advice}", is_advice=True))
        result.findings += _aliases(name, recording, options)
        if max_age is not None and recording.exchanges:
            dates = [date for exchange in recording.exchanges if (date := _recorded_at(exchange))]
            result.undated += not dates
            result.findings += _age(name, min(dates), max_age) if dates else ()
    result.findings = list(dict.fromkeys(result.findings))
    return result


def _unportable_name(path: Path) -> Iterator[Finding]:
    """One that a checkout on Windows or macOS could not have."""
    root = project_root(path.parent)
    if cause := windows.why_no_file(str(path.relative_to(root))):
        yield Finding("name", f"{cause}, so git cannot check it out there. Rename it.", is_advice=True)
    if others := set(_names_by_lower_case(path.parent)[path.name.lower()]) - {path.name}:
        twin = f"Its name differs only in case from {min(others)}, and Windows and macOS keep just one of the two."
        yield Finding("name", f"{twin} Rename one.", is_advice=True)


@cache
def _names_by_lower_case(folder: Path) -> dict[str, list[str]]:
    names = defaultdict(list)
    for path in folder.iterdir():
        names[path.name.lower()].append(path.name)
    return names


def _named(test: str, options: Options) -> str:
    return "The imported recording" if test == IMPORTED_TEST else safe_to_show(test, options)


def mend(path: Path) -> None:
    """Remove secrets, and mark edited calls as stale."""
    options = finding.options_at(path)

    def changes(current: Document) -> dict[str, Recording | None]:
        return {test: _fixed(recording, options) for test, recording in current.recordings.items()}

    before = path.read_bytes()
    update(path, changes)
    payloads.drop_if_orphaned(path, before)  # a payload that held a secret has been written under a new name
    target = path.resolve()
    with locked(target.parent):
        content = target.read_bytes()
        if (clean := _with_comments_scrubbed(content, options)) != content:
            write_atomically(target, clean, target)


def _with_comments_scrubbed(content: bytes, options: Options) -> bytes:
    is_json = content.lstrip(codecs.BOM_UTF8 + b" \r\n").startswith(b"{")
    for comment in comments_in(content) if b"#" in content and not is_json else ():
        content = content.replace(comment.text.encode(), f"#{safe_to_show(comment.text[1:], options)}".encode())
    return content


def _fixed(recording: Recording, options: Options) -> Recording:
    clean = marked_and_scrubbed(recording, options)
    return replace(clean, exchanges=[with_key(one) if one.key else one for one in clean.exchanges])


def _secrets(document: Document, options: Options) -> Iterator[Finding]:
    if isinstance(document, ForeignDocument):
        removal = f"`llmcassette convert {finding.shown(document.path)}` removes it"
        if options.vcr:
            removal += ", and so does `llmcassette migrate` once the file's tests pass"
        matches_pattern = any(scrubbed(one, options) is not one for one in document.recordings.values())
        if needs_revoking(document.secret_kinds) or matches_pattern:
            advice = f"{removal}. {_REVOKE}."
            yield Finding("secret", f"This {document.imported_from} cassette holds a credential. {advice}")
        elif document.secret_kinds:
            kinds = " and ".join(sorted(document.secret_kinds))
            yield Finding("secret", f"It holds {kinds}. {removal}.", is_advice=True)
        return
    holders = [test for test, recording in document.recordings.items() if scrubbed(recording, options) is not recording]
    # The text as it stands also has comments and test ids.
    text = _ENCODED.sub("", document.content.decode(errors="replace"))
    spans = Redactor().spans(text)
    line = text.count("\n", 0, spans[0][0]) + 1 if spans else None
    if any(Redactor().spans(test) for test in document.tests):
        yield Finding("secret", f"A test's id holds a secret. Give its parameter an id. {_REVOKE}.", line)
        spans = []
    if holders or spans or _with_comments_scrubbed(document.content, options) != document.content:
        where = _named(holders[0], options) if holders else "The file"
        others = f" (and {count(len(holders) - 1, 'other test')})" if holders[1:] else ""
        yield Finding("secret", f"{where}{others} holds a secret. {_FIX}. {_REVOKE}.", line, is_fixable=True)


def _calls(recording: Recording, is_meant: Callable[[Exchange], bool]) -> str:
    """Such as `calls 1, 3`; empty if none is meant."""
    numbers = [str(number) for number, one in enumerate(recording.exchanges, 1) if is_meant(one)]
    if not numbers:
        return ""
    listed = f"{'call' if len(numbers) == 1 else 'calls'} {', '.join(numbers[:5])}"
    return f"{listed} and more" if len(numbers) > 5 else listed


def _keys(test: str, recording: Recording) -> Iterator[Finding]:
    if calls := _calls(recording, is_edited):
        advice = f"Record it with mode missing. Or {_FIX.lower()}, which marks it as stale."
        yield Finding("key", f"{test}, {calls}: the key does not match the edited request. {advice}", is_fixable=True)


def _stale(test: str, recording: Recording) -> Iterator[Finding]:
    if calls := _calls(recording, lambda exchange: exchange.stale):
        message = f"{test}, {calls}: the answer was given to another request. Mode missing records it anew."
        yield Finding("stale", message, is_advice=True)


def _aliases(test: str, recording: Recording, options: Options) -> Iterator[Finding]:
    if options.allow_aliases is True:
        return
    snapshots: dict[str, str | None] = {}
    for exchange in recording.exchanges:
        snapshots |= aliases_of(exchange)
    for name, snapshot in snapshots.items():
        if name not in recording.allowed_aliases and not any(
            name == glob or fnmatchcase(name, glob) for glob in options.allow_aliases
        ):
            pin = f'"{snapshot}"' if snapshot else "a snapshot"
            advice = f'Record with {pin}, or add allow_aliases = ["{name}"] to [tool.llmcassette].'
            yield Finding("alias", f'{test} uses the alias "{name}", which nobody allowed. {advice}')


def _recorded_at(exchange: Exchange) -> datetime | None:
    try:
        date = datetime.fromisoformat(exchange.recorded)
    except ValueError:
        return None
    return date if date.tzinfo else date.replace(tzinfo=UTC)


def _age(test: str, recorded: datetime, max_age: timedelta) -> Iterator[Finding]:
    age = datetime.fromtimestamp(real_time(), UTC) - recorded
    if age > max_age:
        advice = "Record it again with `llmcassette record --llm-renew`, which sets the date even if no answer changes."
        yield Finding("age", f"{test} was recorded {count(age.days, 'day')} ago. {advice}")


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
    oldest = None if max_age is None else _parse_age(max_age)
    files = finding.find_cassettes(paths or [])
    lines, left, listed, undated = [], 0, 0, 0
    for path in track(files, "Checking"):
        result, name = check(path, oldest), finding.shown(path)
        if fix and (fixable := dict.fromkeys(found.rule for found in result.findings if found.is_fixable)):
            mend(path)
            revoke = ". If the secret was ever committed, revoke it." if "secret" in fixable else ""
            lines.append(f"{name}: fixed: {', '.join(fixable)}{revoke}")
            result = check(path, oldest)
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


def _parse_age(text: str) -> timedelta:
    found = re.fullmatch(r"(\d{1,5}) ?([dwy]?)", text.strip().lower())
    if not found:
        raise CassetteError(f"--max-age takes days, weeks or years, as in 90d, 12w or 1y, not {text!r}.")
    return timedelta(days=int(found[1]) * _DAYS[found[2]])
