"""A block's entry in the `.new` file: the answers that were paid for, and are not in the cassette."""

import os
from collections import Counter
from contextlib import suppress
from dataclasses import replace

from llmcassette import providers
from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Exchange, Recording, Request, WireRequest
from llmcassette.files.format.codec import RecordingPacker
from llmcassette.files.format.document import PENDING_SUFFIX, Document
from llmcassette.files.storage import pending_path, read_document, update
from llmcassette.guards.guards import Guards
from llmcassette.matching.canonical import is_stale
from llmcassette.matching.frames import without_unfit
from llmcassette.recorder import other_processes
from llmcassette.recorder.config import RecorderConfig
from llmcassette.recorder.other_processes import identity
from llmcassette.recorder.player import Player
from llmcassette.redaction.secrets import REDACTION_PREFIX


class Pending:
    def __init__(self, config: RecorderConfig) -> None:
        self._config = config
        self.earlier: Recording | None = None  # the entry as it was when the block opened
        self.packer = RecordingPacker()
        self.is_written = False
        self._own: set[object] = set()  # the identity of each call that this block has written here
        self._last_calls: set[Exchange] = set()
        self._last_entry: object = None  # as it was stored, if it held no other process's calls
        with suppress(CassetteError):  # a damaged file is reported when there is something to write to it
            if self._exists() and (document := read_document(pending_path(config.path))):
                self.earlier = document.recording(config.test)

    def _exists(self) -> bool:
        return os.access(f"{self._config.path}{PENDING_SUFFIX}", os.F_OK)

    def write(self, recording: Recording) -> None:
        recording = replace(recording, concurrent=self._config.is_worker)
        asked, asked_earlier = (Counter(one.key for one in calls) for calls in (recording.exchanges, self._earlier_run))
        # An earlier attempt that asked all this, and got further, is worth more.
        wanted = self.earlier if asked < asked_earlier else self._with_unreached(recording, asked)
        self._become(wanted)
        self.is_written = True

    def _with_unreached(self, recording: Recording, asked: Counter[str]) -> Recording:
        """Mode `missing` builds on an earlier attempt, so stopping early must not cost what that one paid for."""
        if not (self._config.mode.replays and recording.stopped_early):
            return recording
        models = _models_of(recording.exchanges)  # an upgrade's answers are not for this run
        left = [one for one in self._earlier_run if one.key not in asked and _models_of([one]) <= models]
        left = [one for one in left if not one.response.turn]  # a part of a connection is of no use
        return replace(recording, exchanges=recording.exchanges + left) if left else recording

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
        test, others = self._config.test, list[Exchange]()

        def changes(current: Document) -> dict[str, Recording | None]:
            if test not in current.tests:
                return {test: wanted} if wanted else {}
            if current.stored(test) != self._last_entry and (entry := current.recording(test)):
                others.extend(other_processes.without(entry.exchanges, self._own))
                if others:
                    theirs = replace(entry, exchanges=others)
                    return {test: other_processes.joined(theirs, wanted) if wanted else theirs}
            return {test: wanted}

        self._own.update(map(identity, self._earlier_run))
        update(pending_path(self._config.path), changes, self.packer)
        self._last_entry = None
        if wanted and wanted is not self.earlier:
            self._own.update(identity(one) for one in wanted.exchanges if one not in self._last_calls)
            self._last_calls, self._last_entry = set(wanted.exchanges), None if others else self.packer.stored


class FailedRun:
    """The answers in the entry that are as good as new ones, so that mode `missing` need not pay for them again."""

    def __init__(self, recording: Recording, player: Player, guards: Guards) -> None:
        self.recording = recording
        self.reused: set[Exchange] = set()
        self._player, self._guards = player, guards
        # A connection may turn out not to fit, and only pytest can then start again. A mask could hide its model.
        self._takes_connections = player.config.attempt.is_in_body and not player.masker
        self.finder = player.single_use_finder(
            replace(recording, exchanges=without_unfit(recording.exchanges, self._is_unfit))
        )
        self._usable = set(self.finder.pool.exchanges)

    def _is_unfit(self, exchange: Exchange) -> bool:
        is_unfit_turn = exchange.response.turn and (not self._takes_connections or self._names_an_alias(exchange))
        return bool(is_unfit_turn) or not _is_as_good_as_new(exchange)

    def _names_an_alias(self, exchange: Exchange) -> bool:
        """A run in mode `verify` had no guards."""
        return bool(self._guards.unpinned_model(exchange.request) or self._guards.after_response(exchange))

    def find(self, request: Request, wire: WireRequest) -> Exchange | None:
        if (number := self._player.take(self.finder, request, wire)) is None:
            return None
        exchange = self.finder.pool.exchanges[number]
        # An upgrade may have left it, and `ignore` may hide the model.
        is_same_model = providers.named_models(exchange.request) == providers.named_models(request)
        is_fit = is_same_model and not self._names_an_alias(exchange)
        return self._player.with_values(exchange, request) if is_fit else None

    def note_if_reused(self, exchange: Exchange) -> bool:
        exchange = exchange.original or exchange
        if exchange in self._usable:
            self.reused.add(exchange)
        return exchange in self._usable


def _is_as_good_as_new(exchange: Exchange) -> bool:
    """An error is worth asking again. So is what the server keeps, and a credential, which the file does not."""
    request, response = exchange.request, exchange.response
    is_whole = response.ok and not response.ending and not is_stale(exchange)
    is_kept_by_server = providers.is_resource(request) or providers.conversation_of(request)
    holds_secret = "set-cookie" in response.headers or REDACTION_PREFIX in repr(response)
    return is_whole and not is_kept_by_server and not holds_secret


def _models_of(exchanges: list[Exchange]) -> set[str]:
    return {name for one in exchanges for _, name in providers.named_models(one.request)}
