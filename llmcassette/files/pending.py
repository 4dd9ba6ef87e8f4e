"""Promoting and dropping what failed tests recorded."""

from dataclasses import replace
from pathlib import Path

from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Recording
from llmcassette.files import finding, payloads
from llmcassette.files.format.document import Document
from llmcassette.files.storage import delete, pending_path, update


def find_pending(paths: list[Path]) -> list[Path]:
    """A cassette's path stands for its `.new` file, whether or not the cassette exists yet."""
    named = [pending_path(path) if not path.is_dir() and pending_path(path).exists() else path for path in paths]
    found = [path for path in finding.find_cassettes(named) if finding.is_pending(path)]
    for path in found:
        if not _is_ours(path):
            raise CassetteError(f"{finding.shown(path)} is not a recording, nor beside one. Nothing was changed.")
    return found


def _is_ours(pending: Path) -> bool:
    """Other tools leave `.new` files too, and `reject` deletes even one that it cannot read."""
    return finding.is_kept_with_cassettes(pending) or any(
        finding.holds_cassette(path, is_expected=False) for path in (pending, finding.settled_path(pending))
    )


def accept(pending: Path, test_filter: str) -> dict[str, Recording]:
    """The cassette is written before the `.new` file is cleared, so an interruption loses nothing."""
    document = finding.must_read(pending)
    chosen = {test: recording for test, recording in document.recordings.items() if test_filter in test}
    if chosen:
        accepted = {test: replace(recording, stopped_early="") for test, recording in chosen.items()}
        update(finding.settled_path(pending), lambda _: dict(accepted))
        _clear(document, list(chosen))
    return chosen


def reject(pending: Path, test_filter: str) -> list[str] | None:
    """The tests that were dropped, or None for the whole file, which goes even if it is damaged."""
    content = pending.read_bytes()
    tests = None
    if test_filter:
        document = finding.must_read(pending)
        tests = [test for test in document.tests if test_filter in test]
        _clear(document, tests)
    else:
        delete(pending)
    payloads.drop_if_orphaned(pending, content)
    return tests


def _clear(seen: Document, tests: list[str]) -> None:
    def changes(current: Document) -> dict[str, Recording | None]:
        # A test that has failed again meanwhile has left something that nobody has seen.
        is_same = current.content == seen.content
        return {test: None for test in tests if is_same or repr(current.recording(test)) == repr(seen.recording(test))}

    update(seen.path, changes)
