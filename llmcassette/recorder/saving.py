"""Where a finished recording goes: into the cassette, into its `.new` file, or nowhere if nothing changed."""

import os
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from llmcassette.base.errors import CassetteError, CassetteFormatError
from llmcassette.base.exchange import Recording
from llmcassette.base.ids import RecordingId
from llmcassette.base.project import way_back
from llmcassette.base.text import printable
from llmcassette.comparison.sameness import differs_only_in_noise
from llmcassette.files.format.document import IMPORTED_TEST, PENDING_SUFFIX, Document
from llmcassette.files.storage import pending_path, update
from llmcassette.matching.canonical import is_stale
from llmcassette.matching.values import RunValues
from llmcassette.recorder import other_processes
from llmcassette.recorder.config import BlockReport, RecorderConfig
from llmcassette.recorder.other_processes import Presence
from llmcassette.recorder.pending import Pending
from llmcassette.recorder.player import Player, nearest_blocks
from llmcassette.redaction.scrubber import Scrubber


class Saver:
    """It is made when the block opens, so that it can tell what other processes have saved since."""

    def __init__(self, config: RecorderConfig, player: Player, scrubber: Scrubber) -> None:
        self.pending = Pending(config)
        self._config = config
        self._scrubber = scrubber
        self._masker, self._key = player.masker, player.masker.request_key
        self._when_opened = player.variants.get(config.test)
        # With no old recording, every save of another process changes the file, and so shows.
        needs_presence = self._when_opened and config.may_run_twice and not config.is_worker
        self._presence = Presence(config) if needs_presence else None

    def close(self) -> None:
        """Leaves nothing of this block's but what `save` or `save_for_review` wrote."""
        if self._presence:
            self._presence.leave()
        with suppress(CassetteError, OSError):
            self.pending.restore()

    def why_not_ours(self) -> CassetteError | None:
        config, theirs = self._config, self._when_opened.project if self._when_opened else ""
        if not theirs or theirs == way_back(config.root, config.path) or not (config.path.parent / theirs).is_dir():
            return None
        return CassetteError(
            printable(f"The project at {os.path.normpath(config.path.parent / theirs)} has a test of the same name in ")
            + printable(f"{config.shown_path}, so nothing was sent. Give this test's cassette another name.")
        )

    def save(self, recording: Recording, report: BlockReport) -> None:
        config = self._config
        if config.is_worker:
            recording.concurrent = True

        def changes(current: Document) -> dict[str, Recording | None]:
            config.in_turn.note_saving(current)
            old = current.recording(config.test)
            if old and self._must_join(old, recording):
                return self._joining(old, recording, report)
            report.previous = old.exchanges if old else []
            wanted = self._replacing(old, recording, current, report)
            if not wanted and self._presence and recording.exchanges:
                self._presence.tell_others_of_kept_calls()
            return wanted

        with _rescuing(recording, config.path, config.test, self.pending):
            if update(config.path, changes, self.pending.packer):
                report.wrote = config.path
        if report.sent or report.reused:
            try:
                self.pending.clear()
            except (CassetteError, OSError) as error:
                report.warnings.append(f"The recording was saved, but an older attempt could not be cleared: {error}")

    def _must_join(self, old: Recording, new: Recording) -> bool:
        config = self._config
        if other_processes.have_written(old, self._when_opened, config.run_started):
            return True
        if old.concurrent and config.mode.replays:  # what this process did not ask for, another one will
            return not config.is_shared_fixture or len({one.key for one in old.exchanges}) == len(old.exchanges)
        if config.is_worker:  # the process that started it may have recorded here just before
            return any(other_processes.is_since(config.run_started, one) for one in old.exchanges)
        drops_calls = not {one.key for one in old.exchanges} <= {one.key for one in new.exchanges}
        return drops_calls and self._presence is not None and self._presence.others_have_kept_calls

    def _joining(self, old: Recording, new: Recording, report: BlockReport) -> dict[str, Recording | None]:
        config = self._config
        asked, stored = (Counter(self._key(one.request) for one in side.exchanges) for side in (new, old))
        has_news = report.sent or report.reused or not old.concurrent
        if has_news and config.is_shared_fixture and asked == stored:
            report.wrote = config.path  # another worker has stored the same requests
            return {}
        if not has_news:
            return {}
        return {config.test: other_processes.joined(old, new)}

    def _replacing(
        self, old: Recording | None, new: Recording, current: Document, report: BlockReport
    ) -> dict[str, Recording | None]:
        config = self._config
        has_variants = len(current.variants(config.test)) > 1
        if old and (not new.exchanges or (not has_variants and self._would_serve(old, new))):
            # The new date tells the workers that start later that these calls belong to this run.
            renews = config.renews or (config.is_worker and bool(report.sent))
            new = _keeping_old_calls(_renewed(old, new) if renews else old, new)
        elif old is None and self._repeats_earlier_block(new, current):
            return {}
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
        return self._has_same_answers(old, new) and all(
            self._scrubber.is_clean(exchange) and not is_stale(exchange) for exchange in old.exchanges
        )

    def _has_same_answers(self, old: Recording, new: Recording) -> bool:
        """As replay would give them, with the masked values of the new calls."""
        played = list(map(RunValues(self._masker).as_answer_to, old.exchanges, new.exchanges))
        return len(old.exchanges) == len(new.exchanges) and differs_only_in_noise(played, new.exchanges, self._key)

    def _repeats_earlier_block(self, new: Recording, current: Document) -> bool:
        """A block with no recording replays that of the block before it, so the same need not be stored twice."""
        nearest = nearest_blocks(current, self._config.test)[:1]
        earlier = [one for one in nearest if RecordingId.parse(one).block < self._config.id.block]
        old = current.recording(earlier[0]) if earlier and len(current.variants(earlier[0])) == 1 else None
        return old is not None and self._would_serve(old, new) and _keeping_old_calls(old, new) is old

    def save_for_review(self, recording: Recording, report: BlockReport) -> None:
        """Keep what a failed test paid for, beside the cassette that it did not replace."""
        config, old = self._config, self._when_opened
        if config.mode.compares and old and self._has_same_answers(old, recording):
            return
        with _rescuing(recording, pending_path(config.path), config.test):
            self.pending.write(recording)
        self.pending.is_written = False  # it is there to stay
        report.wrote = pending_path(config.path)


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
    kept.own_server = old.own_server if new.own_server and old.own_server else new.own_server  # a path may hold an id
    # Nor is any rewritten only for what `diff` and `prune` would like to know.
    return old if replace(kept, ignore=old.ignore, mask=old.mask, project=old.project) == old else kept


def _is_kept_in(pending: Pending, recording: Recording) -> bool:
    try:
        pending.write(recording)
    except (CassetteError, OSError):
        return False
    pending.is_written = False  # it is there to stay
    return True


@contextmanager
def _rescuing(recording: Recording, path: Path, test: str, pending: Pending | None = None) -> Iterator[None]:
    """If `path` cannot be written, the recording goes to a temp folder, or to `pending` if the file is only in use."""
    try:
        yield
        return
    except OSError as error:
        problem = CassetteError(f"Cannot write {path}: {error.strerror or error}. The old cassette is unchanged.")
        if pending and isinstance(error, PermissionError) and _is_kept_in(pending, recording):
            advice = f"What this test recorded is in {pending_path(path)}. Keep it with `llmcassette accept`."
            raise CassetteError(f"{problem}\n{advice}") from None
    except CassetteError as error:
        problem = error
    # In the message itself, since not everything that shows an error shows its notes.
    try:
        spare = Path(tempfile.mkdtemp(prefix="llmcassette-")) / path.name.removesuffix(PENDING_SUFFIX)
        update(spare, lambda _: {test: recording})
        outcome = f"What this test recorded was saved to {spare} instead."
    except (CassetteError, OSError):
        outcome = "What this test recorded could not be saved anywhere else either."
    if isinstance(problem, CassetteFormatError):  # the file was damaged while the test ran
        raise CassetteFormatError(problem.path, problem.line, f"{problem.cause}\n{outcome}")
    raise CassetteError(f"{problem}\n{outcome}")
