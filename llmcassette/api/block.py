"""One opening of a cassette, from entering the block to leaving it."""

import os
import threading
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from llmcassette.api import children, naming, open_blocks, placeholders, running, stragglers
from llmcassette.api.cassette import Cassette
from llmcassette.api.running import Attempt, Owner
from llmcassette.api.spec import Spec
from llmcassette.base.errors import CassetteWarning
from llmcassette.base.exchange import Exchange
from llmcassette.base.modes import MODE_VARIABLE, RENEW_VARIABLE, VARIANT_VARIABLE, Mode
from llmcassette.base.placeholder import KEY_VARIABLES, missing_key, no_key_advice
from llmcassette.base.project import project_options
from llmcassette.children import launching
from llmcassette.children.cover import Cover, require_trustme
from llmcassette.recorder.config import RecorderConfig
from llmcassette.recorder.recorder import Recorder, trial

RecorderKind = Callable[[RecorderConfig], Recorder]


class Block:
    def __init__(self, spec: Spec, owner: Owner, part: str = "", kind: RecorderKind = Recorder) -> None:
        """`part` keeps this block's recording apart from the owner's others in the same file."""
        self._spec = spec
        self._part = part
        self._run = running.run
        self._root = naming.root_of(spec.file)
        self._options = project_options(self._root).overridden_by(spec.options)
        self._kind = self._run.recorder_kind(kind)
        self.mode = spec.resolve_mode()
        path = naming.cassette_path(spec.name, self._root / self._options.dir, owner)
        self.cassette = Cassette(path, self.mode, self._exchanges, self._remember, self._env)
        self.covers_children = self._options.subprocesses
        if self.covers_children:
            require_trustme()
        self._cover = Cover(self.recorder)
        self.is_disowned = False
        self.owner = owner
        self._lock = threading.Lock()
        self._recorders = {owner: self._start_recorder(owner)}
        children.watch()
        if self.covers_children:
            launching.patch_imported_names()
        variables = [*KEY_VARIABLES.values(), *((name,) for name in self._options.placeholder_env)]
        self._placeholders = placeholders.fill(variables) if self.mode is Mode.REPLAY else []
        self._busy_before = stragglers.busy_threads() if self.mode is Mode.REPLAY else None
        self.is_open = True
        self.parent = open_blocks.push(self)

    def _start_recorder(self, owner: Owner) -> Recorder:
        run = self._run
        command = partial(self._record_command, owner)
        test = naming.test_id(owner)
        # Blocks that are open together would each replace what the other recorded.
        rivals = sum(
            other.config.path == self.cassette.path and other.config.mode is self.mode for other in owner.recorders
        )
        if self._part or rivals:
            test += f"#{self._part or rivals + 1}"
        config = RecorderConfig(
            self.cassette.path,
            self._root,
            test,
            self.mode,
            self._options,
            command,
            run.before_sending,
            run.after_receiving,
            run.started,
            renews=run.renews or os.environ.get(RENEW_VARIABLE, "") not in ("", "0"),
            keeps=run.keeps,
            confirms=bool(run.confirmations) and owner is run.owner and not owner.spans_tests,
            attempt=_chosen_variant() or owner.attempt,
            is_only_user=self._spec.name is None and not self.owner.spans_tests,
        )
        recorder = self._kind(config)
        if self._options.script:
            from llmcassette.script.playing import PlayedScript

            recorder.steps = PlayedScript(recorder, partial(self._has_recorders_for_tests, owner))
        owner.recorders.append(recorder)
        if recorder.may_need_another_run and owner is run.owner and not owner.spans_tests:
            owner.held_reports = owner.held_reports or []
        return recorder

    def _has_recorders_for_tests(self, owner: Owner) -> bool:
        return owner is self.owner and len(self._recorders) > 1

    def _record_command(self, owner: Owner) -> str:
        command = f"{MODE_VARIABLE}=record {owner.command()}"
        return (
            f'{command}    # after removing mode="{self._spec.mode}", which would win' if self._spec.mode else command
        )

    def recorder(self) -> Recorder:
        """A block that spans tests, as a module's fixture does, keeps each test's calls apart."""
        test = self._run.owner if self.owner.spans_tests and self.is_open else None
        if test is None or test.spans_tests:
            return self._recorders[self.owner]
        with self._lock:
            if test not in self._recorders:
                self._recorders[test] = self._start_recorder(test)
                test.at_end.append(partial(self._finish, test, None))
            return self._recorders[test]

    def _exchanges(self) -> list[Exchange]:
        return self.recorder().exchanges(trial.get())

    def _remember(self, name: str, make: Callable[[], Any]) -> Any:
        return self.recorder().remember(name, make)

    def _env(self) -> dict[str, str]:
        return self.child_variables(os.environ)

    def child_variables(self, env: Mapping[str, str]) -> dict[str, str]:
        return self._cover.variables(env, self._options.placeholder_env if self.mode is Mode.REPLAY else None)

    def leave(self) -> None:
        """Stop intercepting. `close` may follow later, once it is known how the test ended."""
        if self.is_open:
            self._cover.close()  # first, so that a child's last request still finds its test
            self.is_open = False
            open_blocks.pop(self)
            placeholders.release(self._placeholders)
            if self._busy_before is not None:
                open_blocks.stragglers.note(self, self._busy_before)

    def close(self, error: BaseException | None) -> None:
        """Raises what the cassette refused, in place of whatever the SDK or the application made of it."""
        __tracebackhide__ = True
        if self.is_disowned:
            return
        self.leave()
        try:
            for test in self._recorders.keys() - {self.owner}:
                self._finish(test, error)
        finally:
            self._finish(self.owner, error)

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


def _failure(error: BaseException | None) -> str | None:
    ended_well = error is None or isinstance(error, GeneratorExit) or (isinstance(error, SystemExit) and not error.code)
    return None if ended_well else type(error).__name__


def _chosen_variant() -> Attempt | None:
    number = os.environ.get(VARIANT_VARIABLE, "")
    return Attempt(int(number) - 1) if number.isdecimal() else None
