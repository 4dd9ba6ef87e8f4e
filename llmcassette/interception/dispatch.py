"""Connects the transports and the backstop to the scope that the calling code is in."""

from contextvars import ContextVar

from llmcassette.base.exchange import WireRequest
from llmcassette.recorder.open_blocks import find_scope
from llmcassette.recorder.plans import Instruction, Plan, Playback
from llmcassette.recorder.route import route
from llmcassette.recorder.scope import Scope
from llmcassette.recorder.session import current_session

# True while a transport sends a request that was already decided on, so that a client beneath it records nothing.
is_sending: ContextVar[bool] = ContextVar("llmcassette_is_sending", default=False)
# True while a transport sends a request that is no cassette's business, so that the backstop lets it connect.
is_let_through: ContextVar[bool] = ContextVar("llmcassette_is_let_through", default=False)
# True if the last request made here failed on replay, so that there is no server to wait for before a retry.
failed_offline: ContextVar[bool] = ContextVar("llmcassette_failed_offline", default=False)


class FlagOn:
    """Sets one of these flags for the length of a `with` block."""

    def __init__(self, flag: ContextVar[bool]) -> None:
        self._flag = flag

    def __enter__(self) -> None:
        self._token = self._flag.set(True)

    def __exit__(self, *_: object) -> None:
        self._flag.reset(self._token)


def current_scope() -> Scope | None:
    return find_scope() or current_session().outside_blocks


def is_decided() -> bool:
    """Whether the calling code is a transport, sending a request that the route has seen."""
    return is_sending.get() or is_let_through.get()


def judging_scope() -> Scope | None:
    """The scope, unless the calling code is such a transport."""
    return None if is_decided() else current_scope()


def offline_scope() -> Scope | None:
    """The scope, if the calling code must stay off the network."""
    scope = judging_scope()
    return None if scope is None or scope.mode.sends else scope


def plan_for(wire: WireRequest) -> Plan:
    if is_sending.get():
        return Instruction.LET_THROUGH
    plan = route(current_scope(), wire)
    has_failed = isinstance(plan, Playback) and bool(plan.failure or plan.status is None or plan.status >= 400)
    if has_failed != failed_offline.get():
        failed_offline.set(has_failed)
    return plan
