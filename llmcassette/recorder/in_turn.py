"""The blocks that one owner opens on one file, one after another. Each has a recording of its own."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

from llmcassette.base.exchange import Recording
from llmcassette.base.ids import RecordingId
from llmcassette.base.modes import Mode
from llmcassette.files.format.document import Document
from llmcassette.files.storage import update


class BlocksInTurn:
    def __init__(self, path: Path, test: str, after_last_block: Callable[[Callable[[bool], None]], None]) -> None:
        # Their recordings before this run's first save. A block may find its old calls under another's number.
        self.before: Document | None = None
        self.ruled_out: set[int] = set()  # the variants that would have given an earlier block other answers
        self._path, self._test = path, test
        self._after_last_block = after_last_block
        self._opened: Counter[Mode] = Counter()
        self._replayed = 0
        self._has_failed = False

    def next_id(self, mode: Mode) -> str:
        """Each mode counts for itself, so a test may record a cassette and then replay it."""
        if mode.writes and not any(other.writes for other in self._opened):
            self._opened[mode] = self._replayed  # `mode="record"` on a later block must spare the earlier ones
        self._opened[mode] += 1
        return self._id_of(self._opened[mode])

    def _id_of(self, block: int) -> str:
        return self._test if block == 1 else str(RecordingId.parse(self._test)._replace(block=block))

    def note_ended(self, mode: Mode, *, ended_well: bool) -> None:
        self._has_failed = self._has_failed or not ended_well
        self._replayed += mode is Mode.REPLAY and ended_well

    def note_saving(self, current: Document) -> None:
        if self.before is None:
            self.before = current.only(current.blocks_of(self._test))
            if any(RecordingId.parse(one).block > 1 for one in self.before.tests):
                self._after_last_block(self._conclude)

    def _conclude(self, has_passed: bool) -> None:
        if self._path.exists():
            update(self._path, self._without_left_over if has_passed and not self._has_failed else self._with_displaced)

    def _without_left_over(self, current: Document) -> dict[str, Recording | None]:
        """An earlier run had more blocks. One that has changed meanwhile is the work of another process."""
        assert self.before
        later = [one for one in self.before.tests if RecordingId.parse(one).block > self._opened.total()]
        return {one: None for one in later if one in current.tests and self.before.stored(one) == current.stored(one)}

    def _with_displaced(self, current: Document) -> dict[str, Recording | None]:
        """A new block took an old one's number, and the run stopped before it came to that one."""
        assert self.before
        blocks = current.blocks_of(self._test)
        keys = {call.key for recording in current.only(blocks).recordings.values() for call in recording.exchanges}
        gone = [old for old in self.before.recordings.values() if keys.isdisjoint(call.key for call in old.exchanges)]
        last = max((RecordingId.parse(one).block for one in blocks), default=0)
        return {self._id_of(number): old for number, old in enumerate(gone, last + 1) if old.exchanges}
