"""One opening of a cassette: its recorders, and what the test hears when it ends."""

import os
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, cast

from llmcassette.api import naming
from llmcassette.api.cassette import Cassette
from llmcassette.api.spec import Spec
from llmcassette.base import api_keys, shell
from llmcassette.base.api_keys import missing_key, no_key_advice
from llmcassette.base.errors import CassetteWarning
from llmcassette.base.exchange import Exchange
from llmcassette.base.modes import MODE_VARIABLE, RENEW_VARIABLE, VARIANT_VARIABLE, Mode
from llmcassette.base.project import project_options
from llmcassette.children import launching
from llmcassette.children.cover import Cover
from llmcassette.files.storage import pending_path
from llmcassette.recorder import ending, open_blocks
from llmcassette.recorder.config import RecorderConfig
from llmcassette.recorder.in_turn import BlocksInTurn
from llmcassette.recorder.ledger import trial
from llmcassette.recorder.other_processes import start_of_parent
from llmcassette.recorder.recorder import MakePart, Recorder
from llmcassette.recorder.session import Attempt, Owner, current_session

REUSED_ADVICE = "Some answers came from an earlier failed run. Mode record, or `llmcassette reject`, asks afresh."


class Recorders:
    def __init__(self, spec: Spec, owner: Owner, fixture: str, parts: Sequence[MakePart]) -> None:
        self._spec = spec
        self._owner = owner
        self._fixture = fixture
        self._session = current_session()
        self.root = naming.root_of(spec.file)
        self._parts = [*self._session.parts, *parts]
        self.options = project_options(self.root).overridden_by(spec.options)
        self.mode = spec.resolve_mode()
        self.path = naming.cassette_path(spec.name, self.root / self.options.dir, owner)
        self.is_open = True
        self._lock = threading.Lock()
        self._recorders = {owner: self._start(owner)}

    def _start(self, owner: Owner) -> Recorder:
        session = self._session
        test = naming.test_id(owner, self._fixture)
        is_script = owner.spans_tests and not owner.is_fixture
        is_fork = os.getpid() != (session.process if is_script else owner.process)
        parent_started = start_of_parent() if is_script and not is_fork else None
        is_worker = is_fork or parent_started is not None
        in_turn = BlocksInTurn(self.path, test, _never if is_worker else owner.after_last_block)
        if not is_worker:  # which worker gets which job is chance, so their blocks all add to one recording
            in_turn = owner.blocks.setdefault((self.path, test), in_turn)
        config = RecorderConfig(
            self.path,
            self.root,
            in_turn.next_id(self.mode),
            self.mode,
            self.options,
            partial(_command_in, owner, self._spec.mode),
            in_turn,
            session.before_sending,
            session.after_receiving,
            parent_started or session.started,
            renews=session.renews or os.environ.get(RENEW_VARIABLE, "") not in ("", "0"),
            keeps=session.keeps,
            confirms=bool(session.confirmations) and owner is session.owner and not owner.spans_tests,
            attempt=_chosen_variant() or owner.attempt,
            may_run_twice=owner.spans_tests or owner is not session.owner,
            is_worker=is_worker,
            is_shared_fixture=owner.is_fixture and not is_worker,
            is_only_user=self._spec.name is None and not self._owner.spans_tests,
            own_options=self._spec.options,
        )
        parts = self._parts
        if self.options.script:
            from llmcassette.script.playing import PlayedScript  # it brings a writer for each API

            parts = [partial(PlayedScript, partial(self._has_recorders_for_tests, owner)), *parts]
        recorder = Recorder(config, parts)
        owner.recorders.append(recorder)
        if ending.may_need_another_run(recorder) and owner is session.owner and not owner.spans_tests:
            owner.held_reports = owner.held_reports or []
        return recorder

    def _has_recorders_for_tests(self, owner: Owner) -> bool:
        return owner is self._owner and len(self._recorders) > 1

    def current(self) -> Recorder:
        """A block that spans tests, as a module's fixture does, keeps each test's calls apart."""
        test = self._session.owner if self._owner.spans_tests and self.is_open else None
        if test is None or test.spans_tests:
            return self._recorders[self._owner]
        with self._lock:
            if test not in self._recorders:
                self._recorders[test] = self._start(test)
                test.at_end.append(partial(self._finish, test, None))
            return self._recorders[test]

    def exchanges(self) -> list[Exchange]:
        return self.current().exchanges(trial.get())

    def remember(self, name: str, make: Callable[[], Any]) -> Any:
        return self.current().remember(name, make)

    def finish(self, error: BaseException | None) -> None:
        __tracebackhide__ = True
        try:
            for test in self._recorders.keys() - {self._owner}:
                self._finish(test, error)
        finally:
            self._finish(self._owner, error)

    def _finish(self, owner: Owner, error: BaseException | None) -> None:
        __tracebackhide__ = True
        recorder = self._recorders[owner]
        if recorder not in owner.recorders:
            return
        owner.recorders.remove(recorder)
        report, problem = ending.finish(
            recorder, _failure(error) or owner.failure or ("a failure" if owner.has_failed() else None)
        )
        if owner.held_reports is None:
            self._session.publish([report])
        else:
            owner.held_reports.append(report)
        if error is not None and self.mode.sends and (variable := missing_key(str(error), report.turned_away_by)):
            (problem or error).add_note(no_key_advice(variable))
        if error is not None and report.wrote and not report.ended_well:
            (problem or error).add_note(
                f"The cassette is unchanged; what was recorded is in {report.config.shown_path}.new."
            )
        if error is not None and report.reused:
            (problem or error).add_note(REUSED_ADVICE)
        if problem is not None and problem is not error:
            if isinstance(error, KeyboardInterrupt) or (error is not None and problem not in recorder.problems):
                error.add_note(f"Also, {type(problem).__name__}: {problem}")
            else:
                raise problem from None
        for warning in report.warnings:
            warnings.warn_explicit(warning, CassetteWarning, str(owner.file), 0)


def _never(step: Callable[[bool], None]) -> None:
    return None


def _command_in(owner: Owner, own_mode: Mode | None, mode: Mode) -> str:
    command = f"%env {MODE_VARIABLE}={mode}" if owner.is_notebook_cell else shell.in_mode(mode, owner.command())
    return shell.after_command(command, f'after removing mode="{own_mode}", which would win') if own_mode else command


def _failure(error: BaseException | None) -> str | None:
    ended_well = error is None or isinstance(error, GeneratorExit) or (isinstance(error, SystemExit) and not error.code)
    return None if ended_well else type(error).__name__


def _chosen_variant() -> Attempt | None:
    number = os.environ.get(VARIANT_VARIABLE, "")
    return Attempt(int(number) - 1) if number.isdecimal() else None


class Block:
    """Nothing that it holds refers back to it, so a finished block's recordings are freed at once."""

    def __init__(self, spec: Spec, owner: Owner, fixture: str = "", parts: Sequence[MakePart] = ()) -> None:
        """`fixture` keeps this block's recording apart from the owner's others in the same file."""
        self._recorders = recorders = Recorders(spec, owner, fixture, parts)
        self.owner, self.mode, self.path = owner, recorders.mode, recorders.path
        options = recorders.options
        self._children = Cover(recorders.current, options, self.mode, recorders.root, recorders.path)
        self.cassette = Cassette(recorders.path, self.mode, recorders.exchanges, recorders.remember, self._children.env)
        self.covers_children = options.subprocesses
        self.is_disowned = False
        launching.watch()
        self._placeholders = api_keys.fill_for(self.mode, options.placeholder_env, recorders.root, self._has_file)
        self.parent = open_blocks.push(self)

    def _has_file(self) -> bool:
        return self._recorders.path.exists() or pending_path(self._recorders.path).exists()

    @property
    def is_open(self) -> bool:
        return self._recorders.is_open

    @is_open.setter
    def is_open(self, is_open: bool) -> None:
        self._recorders.is_open = is_open

    def recorder(self) -> Recorder:
        return self._recorders.current()

    def child_variables(self, env: Mapping[str, str]) -> dict[str, str]:
        return self._children.variables(env)

    def leave(self) -> None:
        """Stop intercepting. `close` may follow later, once it is known how the test ended."""
        if self.is_open:
            self._children.close()  # first, so that a child's last request still finds its test
            self.is_open = False
            open_blocks.pop(self)
            api_keys.release(self._placeholders)

    def close(self, error: BaseException | None) -> None:
        """Raises what the cassette refused, in place of whatever the SDK or the application made of it."""
        __tracebackhide__ = True
        if self.is_disowned:
            return
        self.leave()
        self._recorders.finish(error)


def current_cassette() -> Cassette:
    """The cassette that is open here. Raises CassetteError if there is none."""
    return cast(Block, open_blocks.only_block()).cassette
