"""The gate for CI and pre-commit. A finding never quotes a secret."""

import codecs
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from pathlib import Path

from llmcassette import providers
from llmcassette.base.clock import real_time
from llmcassette.base.errors import CassetteFormatError
from llmcassette.base.exchange import Exchange, Recording
from llmcassette.base.options import Options
from llmcassette.base.text import count
from llmcassette.fileformat.comments import comments_in
from llmcassette.fileformat.document import IMPORTED_TEST, Document
from llmcassette.foreign.document import ForeignDocument
from llmcassette.foreign.found_secrets import needs_revoking
from llmcassette.guards.aliases import aliases_of
from llmcassette.matching.stored_keys import is_edited, with_key
from llmcassette.redaction.redactor import Redactor
from llmcassette.redaction.scrubber import safe_to_show
from llmcassette.review import finding, payloads
from llmcassette.review.scrubbing import marked_and_scrubbed, scrubbed
from llmcassette.storage.disk import locked, write_atomically
from llmcassette.storage.files import update

_ENCODED = re.compile(r"[A-Za-z0-9+/_=-]{200,}")  # any key shape can occur in these by chance
_FIX = "Run `llmcassette check --fix`"
_REVOKE = "If it was ever committed, revoke it"


@dataclass(frozen=True, slots=True)
class Finding:
    rule: str  # invalid, key, alias, secret, pending, age, stale, variants or vcrpy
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


def _named(test: str, options: Options) -> str:
    return "The imported recording" if test == IMPORTED_TEST else safe_to_show(test, options)


def fix(path: Path) -> None:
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
        removal += ", and so does `llmcassette migrate` once the file's tests pass" * options.vcr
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
    more = " and more" * (len(numbers) > 5)
    return f"call{'s' * (len(numbers) > 1)} {', '.join(numbers[:5])}{more}" if numbers else ""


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
    known_then: set[str] = set()
    for exchange in recording.exchanges:
        found = aliases_of(exchange)
        snapshots |= found
        known_then.update(name for name in found if providers.was_alias_in(exchange.key_version, exchange, name))
    for name, snapshot in snapshots.items():
        if name not in recording.allowed_aliases and not any(
            name == glob or fnmatchcase(name, glob) for glob in options.allow_aliases
        ):
            pin = f'"{snapshot}"' if snapshot else "a snapshot"
            advice = f'Record with {pin}, or add allow_aliases = ["{name}"] to [tool.llmcassette].'
            why = "which nobody allowed" if name in known_then else "which was not known as one when it was recorded"
            message = f'{test} uses the alias "{name}", {why}. {advice}'
            yield Finding("alias", message, is_advice=name not in known_then)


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
