"""What happens to a call, of whichever kind. Every transport asks `route`, and carries out the plan that it returns."""

import os
from typing import TypeVar, cast

from llmcassette.base.exchange import WireRequest
from llmcassette.base.modes import CHILD_VARIABLE
from llmcassette.recorder.http import Http
from llmcassette.recorder.placeholders import is_body_worth_checking, unrecorded_placeholder_error
from llmcassette.recorder.plans import Playback, Step, refusal, silence
from llmcassette.recorder.recorder import Asked, Kind, Recorder
from llmcassette.recorder.scope import Scope, Socket

_Open = TypeVar("_Open")


def route(scope: Scope | None, wire: WireRequest, kind: type[Kind[_Open]] = Http) -> _Open | Playback | Step:  # type: ignore[assignment]
    """The first step that applies decides. `scope` is None outside every block."""
    if scope is None:
        return let_through(scope, wire)
    if scope.mutes(wire.url):
        return silence()
    if scope.passes(wire.url) or kind.is_left_alone(scope, wire):
        return let_through(scope, wire)
    if not wire.is_body_read:  # only now, so that an upload which is let through still streams
        return Step.READ_BODY
    if not isinstance(scope, Recorder):
        return scope.refuse(scope.explain_miss(kind.decode(wire, scope.options)))
    asked = scope.decode(kind, wire)
    return cast("_Open | Playback | Step", scope.answer(asked) if isinstance(asked, Asked) else asked)


def route_socket(scope: Scope | None, wire: WireRequest) -> Socket | Playback | Step:
    from llmcassette.recorder.sockets.kind import WebSockets

    return route(scope, wire, WebSockets)


def takes_socket(scope: Scope, url: str) -> bool:
    from llmcassette.recorder.sockets.kind import WebSockets

    return not scope.passes(url) and not WebSockets.is_left_alone(scope, WireRequest("GET", url, {}))


def let_through(scope: Scope | None, wire: WireRequest) -> Playback | Step:
    if scope is None and CHILD_VARIABLE in os.environ:  # the parent judges it, and replays it with a placeholder key
        return Step.LET_THROUGH
    if scope and scope.mode.replays and is_body_worth_checking(wire):
        return Step.READ_BODY
    if scope:
        scope.learn_credentials(wire)
    if problem := unrecorded_placeholder_error(wire, is_passthrough=bool(scope and scope.passes(wire.url))):
        return scope.refuse(problem) if scope else refusal(problem)
    return Step.LET_THROUGH
