"""The recorder of a block that has a script."""

import json
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

from llmcassette import providers
from llmcassette.base.calls import Call
from llmcassette.base.clock import frozen_time
from llmcassette.base.errors import CassetteConfigError, CassetteError
from llmcassette.base.exchange import Exchange, Recording, Request, Response, WireRequest
from llmcassette.base.text import count, first_of, printable
from llmcassette.comparison.differences import shorten
from llmcassette.guards.guards import content_of
from llmcassette.providers.writers import asks_for_text
from llmcassette.recorder.config import RecorderConfig, Report
from llmcassette.recorder.live import LiveCall
from llmcassette.recorder.plans import Capture, Playback, playback_of
from llmcassette.recorder.recorder import Recorder, trial
from llmcassette.recorder.route import from_cassette
from llmcassette.script.responses import altered, delayed, response_to
from llmcassette.script.steps import Step


class ScriptedRecorder(Recorder):
    """Scripted calls stay out of the lists that `Recorder` saves, compares and reports. Only `exchanges` has them."""

    def __init__(self, config: RecorderConfig, of_block: "list[ScriptedRecorder] | None" = None) -> None:
        """A block that spans tests has a recorder of its own, and then one for each test. They share `of_block`."""
        self._steps: tuple[Step, ...] = config.options.script
        for number, step in enumerate(self._steps, 1):
            if not isinstance(step, Step):
                raise CassetteConfigError(
                    f"Script step {number} is {printable(shorten(repr(step)))}, which is not a step. Make one by "
                    "calling say, call_tool, refuse, fail or recorded from llmcassette.script."
                )
        super().__init__(config)
        self._of_block = [] if of_block is None else of_block
        self._of_block.append(self)
        self._uses_left = [step.options.get("times", 1) for step in self._steps]
        self._answers_given: Counter[str] = Counter()
        self._left_to_cassette: Request | None = None  # by the latest `recorded` step
        self._timeline: list[tuple[Exchange | LiveCall, object]] = []  # every call, and the trial that made it

    def script(self, request: Request, wire: WireRequest) -> Playback | Capture | None:
        call = providers.as_model_call(request) if any(self._uses_left) else None
        asked = call and providers.read_call(Exchange(request, Response(None)))
        if not call or not asked:
            return None
        try:
            step = self._take_step(asked, call)
            if step is None:
                return None
            if step.kind == "recorded":
                return self._recorded(step, request, wire)
            return self._play(step, request, wire, response_to(asked, call, wire, step, self._seed(step)))
        except CassetteConfigError as problem:
            return self.refuse(problem)

    def _take_step(self, asked: Call, call: providers.ModelCall) -> Step | None:
        for index, step in enumerate(self._steps):
            if self._uses_left[index] and (asks_for_text(call) or not _is_text(step)) and _is_due(step, asked):
                self._uses_left[index] -= 1
                return step
        return None

    def _seed(self, step: Step) -> str:
        """Made of what the step says and not of its place, so that adding a fault before it changes no id."""
        when = step.options.get("when")
        calls = [(tool.name, tool.arguments) for tool in step.tool_calls]
        answer = json.dumps([step.text, calls, when if isinstance(when, str) else None])
        self._answers_given[answer] += 1
        return f"{answer} {self._answers_given[answer]}"

    def _play(self, step: Step, request: Request, wire: WireRequest, response: Response) -> Playback:
        exchange = Exchange(self._scrubber.redactor.request(request), response, scripted=True)
        playback = delayed(playback_of(exchange, wire, lambda: None, pace=0), wire, step)
        if playback.status is None:  # perhaps the client gave up during the delay
            exchange.response = Response(None, ending=playback.failure, error=playback.message)
        exchange.elapsed = max(playback.delay, 0.001)  # 0 would mean unknown
        self._timeline.append((exchange, trial.get()))
        return playback

    def _recorded(self, step: Step, request: Request, wire: WireRequest) -> Playback | Capture:
        self._left_to_cassette = request
        plan = from_cassette(self, request, wire)
        if isinstance(plan, Playback):
            return altered(plan, wire, step)
        if step.options.get("delay") or step.options.get("cut_after") is not None:
            # The cassette must get the whole answer in its own time, whatever the application is given.
            plan.instead = partial(self._replay_live_call, self._calls[-1], wire, step)
        return plan

    def _replay_live_call(self, call: Exchange | LiveCall, wire: WireRequest, step: Step) -> Playback:
        assert isinstance(call, LiveCall)
        with self.deciding(wire):
            exchange = call.exchange or self._sender.snapshot(call)
            try:
                return altered(playback_of(exchange, wire, lambda: None, pace=0), wire, step)
            except CassetteConfigError as problem:
                return self.refuse(problem)

    def explain_miss(self, request: Request) -> CassetteError:
        miss = super().explain_miss(request)
        call = providers.as_model_call(request)
        if call is None or request is self._left_to_cassette:
            return miss
        left = self._steps_left()
        if left and not asks_for_text(call) and not self._player.own:
            cause = f"it cannot answer {call.operation}, which gives no text, so the call went to the cassette"
            return CassetteConfigError(f"Script step {left[0]}: {cause}.\n\n{miss}")
        used_up = "The script is used up. Each retry by an SDK takes a step too."
        miss.add_note(f"No step of the script fits this call:{_listed(left)}" if left else used_up)
        return miss

    def _steps_left(self) -> list[str]:
        return [
            f"{step}" + (f", used {times - left} of {times} times" if left < times else "")
            for step, left in zip(self._steps, self._uses_left, strict=True)
            if left and (times := step.options.get("times", 1))
        ]

    def _conclude(self, report: Report, failure: str | None) -> None:
        report.scripted = len(self._timeline) - len(self._calls)
        left = self._steps_left()
        is_left_to_tests = self is self._of_block[0] and len(self._of_block) > 1  # each has the whole script
        if failure or not left or is_left_to_tests:
            return super()._conclude(report, failure)
        report.ended_well = False
        super()._conclude(report, CassetteError.__name__)  # what was paid for still goes to the `.new` file
        raise CassetteError(
            f"The block ended with {count(len(left), 'step')} of its script unused:{_listed(left)}\n"
            f"It made {count(len(self._timeline), 'call')}. "
            "A step is used by a model call that fits it, and each retry by an SDK is a call."
        )

    def _note(self, call: Exchange | LiveCall) -> None:
        super()._note(call)
        self._timeline.append((call, trial.get()))

    def exchanges(self, of_trial: object = None) -> list[Exchange]:
        with self._lock:
            unscripted, kept = iter(super().exchanges(of_trial)), set(self._kept(of_trial))
            calls = [call for call, maker in self._timeline if of_trial is None or maker is None or maker is of_trial]
            return [
                call if isinstance(call, Exchange) and call.scripted else next(unscripted)
                for call in calls
                if call in kept or (isinstance(call, Exchange) and call.scripted)
            ]

    def note_rate(self, name: str, passed: int, n: int, calls_before: int) -> None:
        super().note_rate(name, passed, n, sum(not one.scripted for one in self.exchanges()[:calls_before]))

    def _live_so_far(self) -> Recording:
        return Recording(super().exchanges(), rates=self._rates)

    def _supplied_values(self) -> Iterator[Any]:
        # A time in a scripted answer is written anew on each run, so it excuses none in a request that is recorded.
        yield [*self._remembered.values(), frozen_time()]
        yield from map(content_of, super().exchanges())


def _is_text(step: Step) -> bool:
    return step.kind in ("answer", "refusal") or step.after is not None


def _is_due(step: Step, asked: Call) -> bool:
    when = step.options.get("when")
    if when is None:
        return True
    if isinstance(when, str):
        return bool(asked.messages) and when in asked.messages[-1]["content"]
    try:
        return bool(when(asked))
    except Exception as error:  # an SDK would take it for a network failure, and retry
        step.reject(f"its `when` function raised {printable(repr(error))}")


def _listed(lines: list[str]) -> str:
    return "".join(f"\n  {line}" for line in first_of(lines))
