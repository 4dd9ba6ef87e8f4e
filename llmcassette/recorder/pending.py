"""A block's entry in the `.new` file: the answers that were paid for, and are not in the cassette."""

import os
from collections import Counter
from contextlib import suppress
from dataclasses import replace

from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Exchange, Recording
from llmcassette.files.format.document import PENDING_SUFFIX, Document
from llmcassette.files.storage import append_calls, pending_path, read_document, update
from llmcassette.recorder import other_processes
from llmcassette.recorder.config import RecorderConfig
from llmcassette.recorder.other_processes import identity, without


class Pending:
    def __init__(self, config: RecorderConfig) -> None:
        self._config = config
        self.earlier: Recording | None = None  # the entry as it was when the block opened
        self._own: set[object] = set()  # each call that this block has written here
        self.is_written = False
        self._is_only_own = False  # the entry is just what this block last wrote
        self._length = 0
        with suppress(CassetteError):  # a damaged file is reported when there is something to write to it
            if self._exists() and (document := read_document(pending_path(config.path))):
                self.earlier = document.recording(config.test)

    def _exists(self) -> bool:
        return os.access(f"{self._config.path}{PENDING_SUFFIX}", os.F_OK)

    def write(self, recording: Recording) -> None:
        asked, asked_earlier = (Counter(one.key for one in calls) for calls in (recording.exchanges, self._earlier_run))
        # An earlier attempt that asked all this, and got further, is worth more.
        self._become(self.earlier if asked < asked_earlier else recording)
        self._is_only_own = self._is_only_own and not asked < asked_earlier
        self.is_written = True

    def append(self, exchanges: list[Exchange], after: Exchange) -> bool:
        """Add to what `write` wrote, at a cost that does not grow with it. False if it must be written again whole."""
        self._own.update(map(identity, exchanges))
        path, test = pending_path(self._config.path), self._config.test
        self._is_only_own = self._is_only_own and append_calls(path, test, self._length, [after, *exchanges])
        self._length += len(exchanges)
        return self._is_only_own

    def clear(self) -> None:
        if self._exists():
            self._become(None)
        self.is_written = False

    def restore(self) -> None:
        """Take back what was written while the block ran."""
        if self.is_written:
            self._become(self.earlier)
        self.is_written = False

    @property
    def _earlier_run(self) -> list[Exchange]:
        """The calls of `earlier`, but for those of the processes that record beside this one."""
        if self.earlier is None:
            return []
        started, is_shared = self._config.run_started, self.earlier.concurrent
        return [one for one in self.earlier.exchanges if not (is_shared and other_processes.is_since(started, one))]

    def _become(self, wanted: Recording | None) -> None:
        def changes(current: Document) -> dict[str, Recording | None]:
            entry = current.recording(test)
            others = without(entry.exchanges, self._own) if entry else []
            self._is_only_own = not others
            if entry and others:
                theirs = replace(entry, exchanges=others)
                return {test: other_processes.joined(theirs, wanted) if wanted else theirs}
            return {test: wanted} if wanted or entry else {}

        test = self._config.test
        self._own.update(map(identity, self._earlier_run))
        self._length = len(wanted.exchanges) if wanted else 0
        update(pending_path(self._config.path), changes)
        if wanted and wanted is not self.earlier:
            self._own.update(map(identity, wanted.exchanges))
