"""What `migrate` says: a summary that fits a screen, and then the details."""

import json
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from llmcassette.base.exchange import Exchange
from llmcassette.base.project import project_options
from llmcassette.base.text import count, first_of
from llmcassette.commands.carry.causes import causes_between, tests_by_cause
from llmcassette.commands.migrate.migrating import Migration
from llmcassette.comparison.differences import shorten
from llmcassette.files.finding import shown
from llmcassette.files.foreign import HARMLESS, needs_revoking
from llmcassette.matching.canonical import canonical
from llmcassette.matching.masks import Masker
from llmcassette.providers import as_model_call
from llmcassette.redaction.scrubber import safe_to_show
from llmcassette.reports.model import Line, Quoted, Report, Row, Section
from llmcassette.vcr.old_files import comparable, our_path


def report_of(migration: Migration, *, was_written: bool) -> Report:
    return _Reporter(migration, was_written=was_written).report()


class _Reporter:
    def __init__(self, migration: Migration, *, was_written: bool) -> None:
        self._migration = migration
        self._was_written = was_written
        self._recordings = [
            (file, test, recording) for file in migration.files for test, recording in file.recordings().items()
        ]
        self._renamed = [one.path for one in migration.files if one.uses[0].size and our_path(one.path) != one.path]
        self._stale = self._stale_by_cause()

    def report(self) -> Report:
        details = [
            Section(title, [Row(line) for line in self._safe(lines)]) for title, lines in self._details().items()
        ]
        advice = [*self._about_stale(), *self._about_secrets(), *self._about_the_rest()]
        return Report("Migration", self._verdict(), facts=self._proof(), advice=advice, details=details)

    def _safe(self, lines: list[str]) -> list[str]:
        """Errors and requests are redacted already. The name of a test or a file may hold a secret too."""
        return safe_to_show("\n".join(lines), project_options(self._migration.root)).split("\n") if lines else []

    def _quoted(self, text: str) -> Quoted:
        return Quoted("\n".join(self._safe([text])))

    def _verdict(self) -> str:
        migration = self._migration
        moved = {test for file in migration.files for test in file.tests} - migration.left.keys()
        old, new = migration.sizes
        size = f"{old - new:,} bytes saved" if new <= old else f"{new - old:,} bytes added"
        verb = "Moved" if self._was_written else "Would move"
        cassettes = count(len(migration.files), "cassette")
        if migration.files:
            return f"{verb} {count(len(moved), 'test')} in {cassettes}: {old:,} -> {new:,} bytes, {size}."
        return "No cassette can be moved." if migration.left else "These tests use no cassette in vcrpy's format."

    def _proof(self) -> str:
        passed = sum(outcome == "passed" for outcome in self._migration.before.values())
        if broken := self._migration.broken:
            return f"Of the {count(passed, 'test')} that passed before, {len(broken):,} fail now."
        return f"Every test that passed before passes now ({passed:,})."

    def _about_stale(self) -> Iterator[Line]:
        if stale := {test for tests in self._stale.values() for test in tests}:
            yield f"{count(len(stale), 'test')} passed on a stale answer, given to another request. [-then-] {{+now+}}"
            causes = [f"{count(len(tests), 'test')}: {shorten(cause, 200)}" for cause, tests in self._stale.items()]
            for line in first_of(causes, 4):
                yield ["  ", self._quoted(line)]
            yield "They still replay. `LLMCASSETTE_MODE=missing pytest` records them anew."
            yield ""

    def _about_secrets(self) -> Iterator[Line]:
        migration = self._migration
        secrets = Counter(kind for file in migration.files for kind in file.uses[0].secrets)
        kinds = [f"{kind} in {count(files, 'file')}" for kind, files in sorted(secrets.items())]
        yield ["Secrets removed: ", self._quoted("; ".join(kinds) or "none found"), "."]
        if needs_revoking(set(secrets)):
            yield "  Revoke the keys and secrets listed below if they were ever committed: git still has them."
        if exposed := sum(map(needs_revoking, migration.unmoved.values())):
            yield f"Secrets remain in {count(exposed, 'file')} that did not move, so `llmcassette check` fails."

    def _about_the_rest(self) -> Iterator[Line]:
        migration = self._migration
        if aliases := sorted({name for _, _, recording in self._recordings for name in recording.allowed_aliases}):
            names = self._quoted(", ".join(first_of(aliases, 6)))
            yield ["Aliases found, which stay allowed for these recordings: ", names, "."]
        findings = migration.findings
        masked = {test for _, test, recording in self._recordings if recording.masks}
        for number, noun, text in (
            (len(masked), "test", "Masked, since their requests vary with the run or the machine"),
            (len(migration.left), "test", "Left in vcrpy's format, and matched as before"),
            (len(migration.unmoved), "file", "Not moved, since no passing test could vouch for them"),
            (len(self._renamed), "file", "Renamed, since the new format is plain text"),
            (len(findings.uncollected), "module", "Not loaded by pytest"),
            (len(findings.direct_calls), "call", "Left to vcrpy, as direct uses of use_cassette"),
            (len(findings.not_honoured), "setting", "Not honoured"),
        ):
            if number:
                yield f"{text}: {count(number, noun)}."
        if self._was_written:
            where = self._quoted(shown(migration.root / "pyproject.toml"))
            yield ["Set vcr = true in ", where, ". Commit it with the cassettes."]
        else:
            yield "Nothing was written."

    def _details(self) -> dict[str, list[str]]:
        migration, findings = self._migration, self._migration.findings
        errors = {name: _first_line(findings.errors.get(migration.ids.get(name, ""), "")) for name in migration.broken}
        return {
            "Passed before, and fail now:": [f"{name}: {error or 'it did not run'}" for name, error in errors.items()],
            "Stale recordings, by cause:": [
                line for cause, tests in self._stale.items() for line in (cause, *(f"    {test}" for test in tests))
            ],
            "Secrets to revoke:": [
                f"{shown(file.path)}: {'; '.join(sorted(file.uses[0].secrets - HARMLESS))}"
                for file in migration.files
                if needs_revoking(file.uses[0].secrets)
            ],
            "Secrets that remain. Revoke them, and delete the file or run `llmcassette convert` on it:": [
                f"{shown(path)}: {'; '.join(sorted(kinds - HARMLESS))}"
                for path, kinds in sorted(migration.unmoved.items())
                if needs_revoking(kinds)
            ],
            "Masks, stored with the recording:": [
                f"{test}: {mask['mask']} in {mask['path'].removeprefix('body.')}"
                + (f", after {json.dumps(mask['after'], ensure_ascii=False)}" if mask["after"] else "")
                for _, test, recording in self._recordings
                for mask in recording.masks
            ],
            "Requests that had no recording, and still fail as a refused connection:": [
                f"{test}: {exchange.request.method} {shorten(exchange.request.url)}"
                for _, test, recording in self._recordings
                for exchange in {one.key: one for one in recording.exchanges if one.response.status is None}.values()
            ],
            "Left in vcrpy's format:": [f"{test}: {_first_line(why)}" for test, why in sorted(migration.left.items())],
            "Files that did not move:": first_of(sorted(map(shown, migration.unmoved)), 20),
            "Renamed:": first_of([f"{shown(path)} -> {our_path(path).name}" for path in self._renamed], 5),
            "Not loaded by pytest:": [f"{name}: {_first_line(why)}" for name, why in findings.uncollected.items()],
            "Direct uses of vcr.use_cassette, and what to write instead:": [
                f"{shown(source)}:{line}: llm_cassette({self._argument(sorted(files))})"
                for (source, line), files in sorted(findings.direct_calls.items())
            ],
            "Settings that are not honoured:": sorted(findings.not_honoured),
        }

    def _argument(self, files: list[Path]) -> str:
        """A cassette's name starts from the cassette folder."""
        folder = self._migration.root / project_options(self._migration.root).dir
        return json.dumps(Path(os.path.relpath(files[0], folder)).as_posix()) if files else ""

    def _stale_by_cause(self) -> dict[str, list[str]]:
        return tests_by_cause(
            (test, _causes(exchange, Masker(file.options, recording.masks)))
            for file, test, recording in self._recordings
            for exchange in recording.exchanges
        )


def _causes(exchange: Exchange, masker: Masker) -> dict[str, str]:
    if exchange.answered is None:
        return {}
    if as_model_call(exchange.request) and not as_model_call(exchange.answered):
        # vcrpy 7 stores no `json=` argument of aiohttp, and people break bodies when they edit them.
        return {"unknown": "the old request's body is missing or damaged, so what it asked is unknown"}
    old = replace(exchange, request=exchange.answered, key_version=1)
    then, now = (
        masker.comparable_with([old]).apply(canonical(one)) for one in (old.request, comparable(old, exchange.request))
    )
    return causes_between(then, now)


def _first_line(error: str) -> str:
    return shorten(error.strip().partition("\n")[0], 200)
