"""The recorders of one block: how each is set up, which one is current, and what the test hears when it finishes."""

import os
import threading
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

from llmcassette.api import naming, running
from llmcassette.api.running import Attempt, Owner
from llmcassette.api.spec import Spec
from llmcassette.base.errors import CassetteWarning
from llmcassette.base.exchange import Exchange
from llmcassette.base.modes import MODE_VARIABLE, RENEW_VARIABLE, VARIANT_VARIABLE, Mode
from llmcassette.base.placeholder import missing_key, no_key_advice
from llmcassette.base.project import project_options
from llmcassette.children.cover import require_trustme
from llmcassette.recorder.config import RecorderConfig
from llmcassette.recorder.recorder import Recorder, trial

RecorderKind = Callable[[RecorderConfig], Recorder]


class Recorders:
    def __init__(self, spec: Spec, owner: Owner, part: str, kind: RecorderKind) -> None:
        self._spec = spec
        self._owner = owner
        self._part = part
        self._run = running.run
        self.root = naming.root_of(spec.file)
        self._kind = self._run.recorder_kind(kind)
        self.options = project_options(self.root).overridden_by(spec.options)
        self.mode = spec.resolve_mode()
        self.path = naming.cassette_path(spec.name, self.root / self.options.dir, owner)
        if self.options.subprocesses:
            require_trustme()
        self.is_open = True
        self._lock = threading.Lock()
        self._recorders = {owner: self._start(owner)}

    def _start(self, owner: Owner) -> Recorder:
        run = self._run
        command = partial(_record_command, owner, self._spec.mode)
        test = naming.test_id(owner)
        # Blocks that are open together would each replace what the other recorded.
        rivals = sum(other.config.path == self.path and other.config.mode is self.mode for other in owner.recorders)
        if self._part or rivals:
            test += f"#{self._part or rivals + 1}"
        config = RecorderConfig(
            self.path,
            self.root,
            test,
            self.mode,
            self.options,
            command,
            run.before_sending,
            run.after_receiving,
            run.started,
            renews=run.renews or os.environ.get(RENEW_VARIABLE, "") not in ("", "0"),
            keeps=run.keeps,
            confirms=bool(run.confirmations) and owner is run.owner and not owner.spans_tests,
            attempt=_chosen_variant() or owner.attempt,
            may_run_twice=owner.spans_tests or owner is not run.owner,
            is_only_user=self._spec.name is None and not self._owner.spans_tests,
            own_options=self._spec.options,
        )
        recorder = self._kind(config)
        if self.options.script:
            from llmcassette.script.playing import PlayedScript

            recorder.steps = PlayedScript(recorder, partial(self._has_recorders_for_tests, owner))
        owner.recorders.append(recorder)
        if recorder.may_need_another_run and owner is run.owner and not owner.spans_tests:
            owner.held_reports = owner.held_reports or []
        return recorder

    def _has_recorders_for_tests(self, owner: Owner) -> bool:
        return owner is self._owner and len(self._recorders) > 1

    def current(self) -> Recorder:
        """A block that spans tests, as a module's fixture does, keeps each test's calls apart."""
        test = self._run.owner if self._owner.spans_tests and self.is_open else None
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
        report, problem = recorder.finish(
            _failure(error) or owner.failure or ("a failure" if owner.has_failed() else None)
        )
        if owner.held_reports is None:
            self._run.publish([report])
        else:
            owner.held_reports.append(report)
        if error is not None and self.mode.sends and (variable := missing_key(str(error), report.turned_away_by)):
            (problem or error).add_note(no_key_advice(variable))
        if error is not None and report.wrote and not report.ended_well:
            (problem or error).add_note(
                f"The cassette is unchanged; what was recorded is in {report.config.shown_path}.new."
            )
        if problem is not None and problem is not error:
            if isinstance(error, KeyboardInterrupt) or (error is not None and problem not in recorder.problems):
                error.add_note(f"Also, {type(problem).__name__}: {problem}")
            else:
                raise problem from None
        for warning in report.warnings:
            warnings.warn_explicit(warning, CassetteWarning, str(owner.file), 0)


def _record_command(owner: Owner, own_mode: Mode | None) -> str:
    command = f"{MODE_VARIABLE}=record {owner.command()}"
    return f'{command}    # after removing mode="{own_mode}", which would win' if own_mode else command


def _failure(error: BaseException | None) -> str | None:
    ended_well = error is None or isinstance(error, GeneratorExit) or (isinstance(error, SystemExit) and not error.code)
    return None if ended_well else type(error).__name__


def _chosen_variant() -> Attempt | None:
    number = os.environ.get(VARIANT_VARIABLE, "")
    return Attempt(int(number) - 1) if number.isdecimal() else None
