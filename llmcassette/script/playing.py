"""Plays a script's steps to the model calls of one recorder."""

import json
from collections import Counter
from collections.abc import Callable
from functools import partial

from llmcassette import providers
from llmcassette.base.calls import Call
from llmcassette.base.errors import CassetteConfigError, CassetteError
from llmcassette.base.exchange import Exchange, Request, Response, WireRequest
from llmcassette.base.text import count, first_of, printable
from llmcassette.base.websockets import WEBSOCKET
from llmcassette.comparison.differences import shorten
from llmcassette.matching.decoding import decode_request
from llmcassette.providers.writers import asks_for_text
from llmcassette.recorder.config import BlockReport
from llmcassette.recorder.http import Http
from llmcassette.recorder.plans import Capture, Playback, playback_of
from llmcassette.recorder.recorder import Answer, Asked, Part, Recorder
from llmcassette.script.responses import altered, delayed, response_to
from llmcassette.script.steps import Step


class PlayedScript(Part):
    """Its answers are among the recorder's exchanges, and are never saved, compared or judged."""

    def __init__(self, is_left_to_tests: Callable[[], bool], recorder: Recorder) -> None:
        """A block that spans tests gives each of them the whole script, and then need not use it up itself."""
        super().__init__(recorder)
        self._is_left_to_tests = is_left_to_tests
        self._steps: tuple[Step, ...] = recorder.options.script
        for number, step in enumerate(self._steps, 1):
            if not isinstance(step, Step):
                raise CassetteConfigError(
                    f"Script step {number} is {printable(shorten(repr(step)))}, which is not a step. Make one by "
                    "calling say, call_tool, refuse, fail or recorded from llmcassette.script."
                )
        self._uses_left = [step.options.get("times", 1) for step in self._steps]
        # By their index, the steps that are not used up, each with the text that it waits for, if any.
        whens = {index: step.options.get("when") for index, step in enumerate(self._steps) if self._uses_left[index]}
        self._waiting = {index: when if isinstance(when, str) else "" for index, when in whens.items()}
        self._answers_given: Counter[str] = Counter()
        self._left_to_cassette: Request | None = None  # by the latest `recorded` step

    def answer(self, rest: Callable[[Asked], Answer], asked: Asked) -> Answer:
        if asked.kind is not Http or not self._waiting:
            return rest(asked)
        sent = decode_request(asked.wire)  # the decoded request may lack what a suite's filters hide
        call = providers.as_model_call(sent)
        read = call and providers.read_call(Exchange(sent, Response(None)))
        if not call or not read:
            return rest(asked)
        try:
            step = self._take_step(read, call)
            if step is None:
                return rest(asked)
            if step.kind == "recorded":
                self._left_to_cassette = asked.request
                return self._altered(rest(asked), asked.wire, step)
            return self._play(step, asked, response_to(read, call, asked.wire, step, self._seed(step)))
        except CassetteConfigError as problem:
            return self.recorder.refuse(problem)

    def _take_step(self, asked: Call, call: providers.ModelCall) -> Step | None:
        last_message = asked.messages[-1]["content"] if asked.messages else ""
        for index in (index for index, text in self._waiting.items() if text in last_message):
            step = self._steps[index]
            if (asks_for_text(call) or not _is_text(step)) and _is_due(step, asked):
                self._uses_left[index] -= 1
                if not self._uses_left[index]:
                    del self._waiting[index]
                return step
        return None

    def _seed(self, step: Step) -> str:
        """Made of what the step says and not of its place, so that adding a fault before it changes no id."""
        when = step.options.get("when")
        calls = [(tool.name, tool.arguments) for tool in step.tool_calls]
        answer = json.dumps([step.text, calls, when if isinstance(when, str) else None])
        self._answers_given[answer] += 1
        return f"{answer} {self._answers_given[answer]}"

    def _play(self, step: Step, asked: Asked, response: Response) -> Playback:
        exchange = Exchange(self.recorder.scrubber.redactor.request(asked.request), response, scripted=True)
        self.recorder.note(exchange)
        playback = delayed(playback_of(exchange, asked.wire, lambda: None, pace=0), asked.wire, step)
        if playback.status is None:  # perhaps the client gave up during the delay
            exchange.response = Response(None, ending=playback.failure, error=playback.message)
        exchange.elapsed = max(playback.delay, 0.001)  # 0 would mean unknown
        return playback

    def _altered(self, plan: Answer, wire: WireRequest, step: Step) -> Answer:
        if isinstance(plan, Playback):
            return altered(plan, wire, step)
        if isinstance(plan, Capture) and (step.options.get("delay") or step.options.get("cut_after") is not None):
            # The cassette must get the whole answer in its own time, whatever the application is given.
            plan.instead = partial(self._altered_later, self.recorder.kind(Http).replay_of_last_sent(wire), wire, step)
        return plan

    def _altered_later(self, playback: Callable[[], Playback], wire: WireRequest, step: Step) -> Playback:
        try:
            return altered(playback(), wire, step)
        except CassetteConfigError as problem:
            return self.recorder.refuse(problem)

    def explain(self, miss: CassetteError, request: Request) -> CassetteError:
        call = providers.as_model_call(request)
        if call is None or request is self._left_to_cassette:
            return miss
        if request.method == WEBSOCKET:
            miss.add_note("The steps of a script do not answer a WebSocket.")
            return miss
        left = self._steps_left()
        if left and not asks_for_text(call) and not self.recorder.player.own:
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

    def conclude(
        self, rest: Callable[[BlockReport, str | None], None], report: BlockReport, failure: str | None
    ) -> None:
        if failure or not (left := self._steps_left()) or self._is_left_to_tests():
            return rest(report, failure)
        report.ended_well = False
        rest(report, CassetteError.__name__)
        raise CassetteError(
            f"The block ended with {count(len(left), 'step')} of its script unused:{_listed(left)}\n"
            f"It made {count(len(self.recorder.exchanges()), 'call')}. "
            "A step is used by a model call that fits it, and each retry by an SDK is a call."
        )


def _is_text(step: Step) -> bool:
    return step.kind in ("answer", "refusal") or step.after is not None


def _is_due(step: Step, asked: Call) -> bool:
    when = step.options.get("when")
    if not callable(when):
        return True
    try:
        return bool(when(asked))
    except Exception as error:  # an SDK would take it for a network failure, and retry
        step.reject(f"its `when` function raised {printable(repr(error))}")


def _listed(lines: list[str]) -> str:
    return "".join(f"\n  {line}" for line in first_of(lines))
