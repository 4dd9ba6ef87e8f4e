"""Where a finished recording goes: into the cassette, into its `.new` file, or nowhere if nothing changed."""

import os
import tempfile
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from llmcassette.base.clock import real_time
from llmcassette.base.errors import CassetteError, CassetteFormatError
from llmcassette.base.exchange import Recording
from llmcassette.base.text import count
from llmcassette.comparison.sameness import differs_only_in_noise
from llmcassette.fileformat.document import IMPORTED_TEST, PENDING_SUFFIX, Document
from llmcassette.matching.stored_keys import is_stale
from llmcassette.recorder import other_processes
from llmcassette.recorder.config import RecorderConfig, Report
from llmcassette.recorder.player import Player
from llmcassette.redaction.scrubber import Scrubber
from llmcassette.storage.files import pending_path, read_document, update

# The requests that each test recorded earlier in this process, to notice a cassette opened inside a loop.
_recorded_this_run: dict[tuple[Path, str], list[str]] = {}


class Saver:
    """It is made when the block opens, so that it can tell what other processes have saved since."""

    def __init__(self, config: RecorderConfig, player: Player, scrubber: Scrubber) -> None:
        self._config = config
        self._scrubber = scrubber
        self._key = player.masker.request_key
        self._opened_at = real_time()
        self._when_opened = player.variants.get(config.test)
        self._attempt_when_opened = None
        with suppress(CassetteError):  # a damaged `.new` file is reported when there is something to write to it
            if self._has_pending_file() and (waiting := read_document(self._pending)):
                self._attempt_when_opened = waiting.recording(config.test)

    @property
    def _pending(self) -> Path:
        return pending_path(self._config.path)

    def _has_pending_file(self) -> bool:
        return os.access(f"{self._config.path}{PENDING_SUFFIX}", os.F_OK)

    def save(self, recording: Recording, report: Report) -> None:
        config = self._config
        replaced: set[str] = set()

        def changes(current: Document) -> dict[str, Recording | None]:
            old = current.recording(config.test)
            if old and other_processes.have_written(old, self._when_opened, config.run_started):
                return {config.test: other_processes.joined(old, recording)}
            if old and old.concurrent and config.mode.replays:  # what this process did not ask for, another one will
                return {config.test: other_processes.joined(old, recording)} if report.sent else {}
            old_keys = {exchange.key for exchange in (old.exchanges if old else ())}
            drops_calls = not old_keys <= {exchange.key for exchange in recording.exchanges}
            if old and drops_calls and config.may_run_twice and other_processes.have_kept(config, self._opened_at):
                return {config.test: other_processes.joined(old, recording)}
            replaced.update(old_keys)
            report.previous = old.exchanges if old else []
            wanted = self._replacing(old, recording, current, report)
            if not wanted and config.may_run_twice and recording.exchanges:
                other_processes.note_kept(config)
            return wanted

        if _update(config.path, changes, recording, config):
            report.wrote = config.path
            _warn_of_drops(replaced, recording, report)
        if report.sent and self._has_pending_file():
            try:
                update(self._pending, self._without_older_attempt)
            except (CassetteError, OSError) as error:
                report.warnings.append(f"The recording was saved, but an older attempt could not be cleared: {error}")

    def _replacing(
        self, old: Recording | None, new: Recording, current: Document, report: Report
    ) -> dict[str, Recording | None]:
        config = self._config
        has_variants = len(current.variants(config.test)) > 1
        if old and (not new.exchanges or (not has_variants and self._would_serve(old, new))):
            new = _keeping_old_calls(_renewed(old, new) if config.renews else old, new)
        if new is old or (current.imported_from and not new.exchanges):
            return {}
        if config.is_only_user and new.exchanges and IMPORTED_TEST in current.tests:
            return {config.test: new, IMPORTED_TEST: None}
        if current.imported_from:
            report.warnings.append(
                f"{config.shown_path} is now in llmcassette's format. What {current.imported_from} had recorded "
                "stays in it for other tests, until `llmcassette prune` finds that none uses it."
            )
        return {config.test: new}

    def _would_serve(self, old: Recording, new: Recording) -> bool:
        """Whether the old calls give the same answers as the new ones, and hold nothing that must go."""
        return differs_only_in_noise(old.exchanges, new.exchanges, self._key) and all(
            self._scrubber.is_clean(exchange) and not is_stale(exchange) for exchange in old.exchanges
        )

    def _is_from_another_process(self, attempt: Recording) -> bool:
        return other_processes.have_written(attempt, self._attempt_when_opened, self._config.run_started)

    def _without_older_attempt(self, pending: Document) -> dict[str, Recording | None]:
        attempt = pending.recording(self._config.test)
        return {} if attempt is None or self._is_from_another_process(attempt) else {self._config.test: None}

    def save_for_review(self, recording: Recording, report: Report) -> None:
        """Keep what a failed test paid for, beside the cassette that it did not replace."""
        test = self._config.test

        def changes(current: Document) -> dict[str, Recording | None]:
            earlier = current.recording(test)
            if earlier and self._is_from_another_process(earlier):
                return {test: other_processes.joined(earlier, recording)}
            asked = [Counter(one.key for one in attempt.exchanges) for attempt in (recording, earlier or Recording())]
            # An earlier attempt that asked all this, and got further, is worth more.
            return {} if asked[0] < asked[1] else {test: recording}

        _update(self._pending, changes, recording, self._config)
        report.wrote = self._pending


def _renewed(old: Recording, new: Recording) -> Recording:
    """The old calls under the new date, so that the date is the only line that changes."""
    if not new.exchanges:
        return old
    date = min(exchange.recorded for exchange in new.exchanges)
    return replace(old, exchanges=[replace(one, recorded=max(one.recorded, date)) for one in old.exchanges])


def _keeping_old_calls(old: Recording, new: Recording) -> Recording:
    if not new.exchanges:
        return old
    if repr(old.remembered) != repr(new.remembered):
        return new
    # A literal that was allowed belongs to the request that held it, which is the old one.
    timestamps = old.allowed_timestamps or new.allowed_timestamps
    # A recording from before rates were stored is not rewritten just to add them.
    kept = replace(new, exchanges=old.exchanges, allowed_timestamps=timestamps, rates=new.rates if old.rates else {})
    # Nor is any rewritten only for what `diff` and `prune` would like to know.
    return old if replace(kept, ignore=old.ignore, mask=old.mask, project=old.project) == old else kept


def _warn_of_drops(replaced: set[str], recording: Recording, report: Report) -> None:
    config = report.config
    earlier = _recorded_this_run.get((config.path, config.test), [])
    kept = {exchange.key for exchange in recording.exchanges} if config.mode.replays else set()
    if dropped := [key for key in earlier if key in replaced and key not in kept]:
        report.warnings.append(
            f"This block dropped {count(len(dropped), 'call')} that the same test had just recorded in "
            f"{config.shown_path}: each recording block replaces its test's entries. Open the cassette once, "
            "outside any loop or @given, or give each block its own name."
        )
    _recorded_this_run[config.path, config.test] = [exchange.key for exchange in report.sent]


def _update(
    path: Path, changes: Callable[[Document], dict[str, Recording | None]], recording: Recording, config: RecorderConfig
) -> bool:
    try:
        has_changed = update(path, changes)
        other_processes.note_own(recording)
        return has_changed
    except OSError as error:
        problem = CassetteError(f"Cannot write {path}: {error.strerror or error}. The old cassette is unchanged.")
    except CassetteError as error:
        problem = error
    # In the message itself, since not everything that shows an error shows its notes.
    try:
        spare = Path(tempfile.mkdtemp(prefix="llmcassette-")) / config.path.name
        update(spare, lambda _: {config.test: recording})
        outcome = f"What this test recorded was saved to {spare} instead."
    except (CassetteError, OSError):
        outcome = "What this test recorded could not be saved anywhere else either."
    if isinstance(problem, CassetteFormatError):  # the file was damaged while the test ran
        raise CassetteFormatError(problem.path, problem.line, f"{problem.cause}\n{outcome}")
    raise CassetteError(f"{problem}\n{outcome}")
