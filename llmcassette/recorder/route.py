"""What happens to a call, of whichever kind. Every transport asks `route`, and carries out the plan that it returns."""

import os
from typing import TypeVar, cast

from llmcassette.base.exchange import WireRequest
from llmcassette.base.functions import function_in
from llmcassette.base.modes import CHILD_VARIABLE
from llmcassette.recorder.http import Http
from llmcassette.recorder.placeholders import is_body_worth_checking, unrecorded_placeholder_error
from llmcassette.recorder.plans import Instruction, Playback, refusal, silence
from llmcassette.recorder.recorder import Asked, Kind, Recorder
from llmcassette.recorder.scope import Scope

_Open = TypeVar("_Open")


def route(scope: Scope | None, wire: WireRequest, kind: type[Kind[_Open]] = Http) -> _Open | Playback | Instruction:  # type: ignore[assignment]
    """The first step that applies decides. `scope` is None outside every block."""
    if scope is None:
        return let_through(scope, wire)
    has_host = not function_in(wire)  # so that not even `*` in those options reaches a function
    if has_host and scope.mutes(wire.url):
        return silence()
    if (has_host and scope.passes(wire.url)) or kind.is_left_alone(scope, wire):
        return let_through(scope, wire)
    if not wire.is_body_read:  # only now, so that an upload which is let through still streams
        return Instruction.READ_BODY
    if not isinstance(scope, Recorder):
        return scope.refuse(scope.explain_miss(kind.decode(wire, scope.options)))
    asked = scope.decode(kind, wire)
    return cast("_Open | Playback | Instruction", scope.answer(asked) if isinstance(asked, Asked) else asked)


def let_through(scope: Scope | None, wire: WireRequest) -> Playback | Instruction:
    if scope is None and CHILD_VARIABLE in os.environ:  # the parent judges it, and replays it with a placeholder key
        return Instruction.LET_THROUGH
    if scope and scope.mode.replays and is_body_worth_checking(wire):
        return Instruction.READ_BODY
    if scope:
        scope.learn_credentials(wire)
    if problem := unrecorded_placeholder_error(wire, is_passthrough=bool(scope and scope.passes(wire.url))):
        return scope.refuse(problem) if scope else refusal(problem)
    return Instruction.LET_THROUGH
