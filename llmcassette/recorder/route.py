"""What happens to a request. Every transport asks `route`, and carries out the plan that it returns."""

import os

from llmcassette import providers
from llmcassette.base.exchange import Request, WireRequest
from llmcassette.base.modes import CHILD_VARIABLE
from llmcassette.base.urls import host_and_port, is_this_machine
from llmcassette.matching.decoding import decode_request
from llmcassette.recorder.placeholders import is_body_worth_checking, unrecorded_placeholder_error
from llmcassette.recorder.plans import Capture, Plan, Playback, Step, refusal, silence
from llmcassette.recorder.scope import Scope, Socket


def route(scope: Scope | None, wire: WireRequest) -> Plan:
    """The first step that applies decides. `scope` is None outside every block."""
    if scope is None:
        return let_through(scope, wire)
    if scope.mutes(wire.url):
        return silence()
    if scope.passes(wire.url) or _is_local_traffic(scope, wire) or scope.is_own_server(wire):
        return let_through(scope, wire)
    if not wire.is_body_read:  # only now, so that an upload which is let through still streams
        return Step.READ_BODY
    request = scope.request_in(wire)
    if not isinstance(request, Request):
        return request
    with scope.deciding(wire):
        return scope.script(request, wire) or from_cassette(scope, request, wire)


def from_cassette(scope: Scope, request: Request, wire: WireRequest) -> Playback | Capture:
    """The last steps of the route, which the mode decides: replay, send, refuse."""
    if scope.mode.replays and (playback := scope.replay(request, wire)):
        return playback
    if scope.mode.sends:
        return scope.send(request, wire)
    return scope.refuse(scope.explain_miss(request))


def route_socket(scope: Scope | None, wire: WireRequest) -> Socket | Playback | Step:
    """The same for the handshake of a WebSocket."""
    if scope and scope.mutes(wire.url):
        return silence()
    if scope is None or not takes_socket(scope, wire.url):
        return let_through(scope, wire)
    request = scope.handshake_in(wire)
    if not isinstance(request, Request):
        return request
    with scope.deciding(wire):
        return scope.open_socket(request, wire)


def takes_socket(scope: Scope, url: str) -> bool:
    """A WebSocket on this machine is the test's own, unless it is a model's."""
    return not scope.passes(url) and (
        providers.socket_at(url) is not None or not is_this_machine(host_and_port(url)[0])
    )


def _is_local_traffic(scope: Scope, wire: WireRequest) -> bool:
    """A request to this machine that is no model call, where the scope leaves those alone."""
    if not scope.spares_loopback(wire) or not is_this_machine(host_and_port(wire.url)[0]):
        return False
    if not providers.has_model_path(wire.url):
        return True
    return wire.is_body_read and not providers.as_model_call(decode_request(wire))


def let_through(scope: Scope | None, wire: WireRequest) -> Playback | Step:
    if scope is None and CHILD_VARIABLE in os.environ:  # the parent judges it, and replays it with a placeholder key
        return Step.LET_THROUGH
    if scope and scope.mode.replays and is_body_worth_checking(wire):
        return Step.READ_BODY
    if scope:
        scope.overhear(wire)
    if problem := unrecorded_placeholder_error(wire, is_passthrough=bool(scope and scope.passes(wire.url))):
        return scope.refuse(problem) if scope else refusal(problem)
    return Step.LET_THROUGH
