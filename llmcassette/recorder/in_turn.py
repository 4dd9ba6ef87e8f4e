"""The blocks that one owner opens on one file, one after another. Each has a recording of its own."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

from llmcassette.base.exchange import Recording
from llmcassette.base.modes import Mode
from llmcassette.fileformat.document import Document, block_id, block_number, without_variant
from llmcassette.storage.files import update


class BlocksInTurn:
    def __init__(self, path: Path, test: str, if_owner_passes: Callable[[Callable[[], None]], None]) -> None:
        # Their recordings before this run's first save. A block may find its old calls under another's number.
        self.before: Document | None = None
        self._path, self._test = path, test
        self._if_owner_passes = if_owner_passes
        self._opened: Counter[Mode] = Counter()
        self._replayed = 0
        self._has_failed = False

    def next_id(self, mode: Mode) -> str:
        """Each mode counts for itself, so a test may record a cassette and then replay it."""
        if mode.writes and not any(other.writes for other in self._opened):
            self._opened[mode] = self._replayed  # `mode="record"` on a later block must spare the earlier ones
        self._opened[mode] += 1
        return block_id(self._test, self._opened[mode])

    def note_ended(self, mode: Mode, *, ended_well: bool) -> None:
        self._has_failed = self._has_failed or not ended_well
        self._replayed += mode is Mode.REPLAY and ended_well

    def note_saving(self, current: Document) -> None:
        if self.before is None:
            self.before = current.only(current.blocks_of(self._test))
            if self._left_over(current):
                self._if_owner_passes(self._drop_left_over)

    def _left_over(self, document: Document) -> list[str]:
        """The recordings of an earlier run that had more blocks than this one has had."""
        last = self._opened.total()
        return [one for one in document.blocks_of(self._test) if block_number(without_variant(one)) > last]

    def _drop_left_over(self) -> None:
        def changes(current: Document) -> dict[str, Recording | None]:
            # One that has changed is the work of another process.
            return {
                one: None
                for one in self._left_over(current)
                if before and one in before.tests and before.stored(one) == current.stored(one)
            }

        before = self.before
        if not self._has_failed and self._path.exists():
            update(self._path, changes)
