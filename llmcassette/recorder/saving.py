"""Where a finished recording goes: into the cassette, into its `.new` file, or nowhere if nothing changed."""

import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Recording, Request
from llmcassette.base.modes import Mode
from llmcassette.base.text import count
from llmcassette.comparison.sameness import differs_only_in_noise
from llmcassette.fileformat.document import IMPORTED_TEST, Document
from llmcassette.recorder.config import RecorderConfig, Report
from llmcassette.redaction.scrubber import Scrubber
from llmcassette.storage.files import pending_path, update

# The requests that each test recorded earlier in this process, to notice a cassette opened inside a loop.
_recorded_this_run: dict[tuple[Path, str], list[str]] = {}


def save(recording: Recording, report: Report, key: Callable[[Request], str], scrubber: Scrubber) -> None:
    config = report.config
    replaced: list[str] = []

    def changes(current: Document) -> dict[str, Recording | None]:
        old = current.recording(config.test)
        replaced.extend(exchange.key for exchange in (old.exchanges if old else ()))
        new = recording
        if old and (
            not new.exchanges
            or (differs_only_in_noise(old.exchanges, new.exchanges, key) and all(map(scrubber.is_clean, old.exchanges)))
        ):
            new = _keeping_old_calls(old, new)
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

    if _update(config.path, changes, recording, config):
        report.wrote = config.path
        _warn_of_drops(set(replaced), recording, report)
    pending = pending_path(config.path)
    if report.sent and pending.exists():
        try:
            update(pending, lambda current: {config.test: None} if config.test in current.tests else {})
        except (CassetteError, OSError) as error:
            report.warnings.append(f"The recording was saved, but an older attempt could not be cleared: {error}")


def _keeping_old_calls(old: Recording, new: Recording) -> Recording:
    if not new.exchanges:
        return old
    if repr(old.remembered) != repr(new.remembered):
        return new
    # A literal that was allowed belongs to the request that held it, which is the old one.
    timestamps = old.allowed_timestamps or new.allowed_timestamps
    if (old.allowed_aliases, old.allowed_timestamps, old.imported_from) == (
        new.allowed_aliases,
        timestamps,
        new.imported_from,
    ):
        return old
    return replace(new, exchanges=old.exchanges, allowed_timestamps=timestamps)


def _warn_of_drops(replaced: set[str], recording: Recording, report: Report) -> None:
    config = report.config
    earlier = _recorded_this_run.get((config.path, config.test), [])
    kept = {exchange.key for exchange in recording.exchanges} if config.mode is Mode.MISSING else set()
    if dropped := [key for key in earlier if key in replaced and key not in kept]:
        report.warnings.append(
            f"This block dropped {count(len(dropped), 'call')} that the same test had just recorded in "
            f"{config.shown_path}: each recording block replaces its test's entries. Open the cassette once, "
            "outside any loop or @given, or give each block its own name."
        )
    _recorded_this_run[config.path, config.test] = [exchange.key for exchange in report.sent]


def save_for_review(recording: Recording, report: Report) -> None:
    """Keep what a failed test paid for, beside the cassette that it did not replace."""
    pending = pending_path(report.config.path)

    def changes(current: Document) -> dict[str, Recording | None]:
        earlier = current.recording(report.config.test)
        asked = [Counter(exchange.key for exchange in one.exchanges) for one in (recording, earlier or Recording())]
        # An earlier attempt that asked all this, and got further, is worth more.
        return {} if asked[0] < asked[1] else {report.config.test: recording}

    _update(pending, changes, recording, report.config)
    report.wrote = pending


def _update(
    path: Path, changes: Callable[[Document], dict[str, Recording | None]], recording: Recording, config: RecorderConfig
) -> bool:
    try:
        return update(path, changes)
    except OSError as error:
        problem = CassetteError(f"Cannot write {path}: {error.strerror or error}. The old cassette is unchanged.")
    except CassetteError as error:
        problem = error
    try:
        spare = Path(tempfile.mkdtemp(prefix="llmcassette-")) / config.path.name
        update(spare, lambda _: {config.test: recording})
        problem.add_note(f"What this test recorded was saved to {spare} instead.")
    except (CassetteError, OSError):
        problem.add_note("What this test recorded could not be saved anywhere else either.")
    raise problem from None
