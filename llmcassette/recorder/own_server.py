"""The application's own server on loopback. It is what the test is about, so it really runs on replay.

A server is known for one when a recorded call is made while it handles a request of the test. A model call
that was wrongly taken for such a request would be live on replay, so there the server itself must be the caller.
"""

from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from llmcassette import providers
from llmcassette.base import lineage
from llmcassette.base.exchange import Recording, Request, WireRequest
from llmcassette.base.lineage import Role
from llmcassette.base.urls import host_and_port, is_this_machine
from llmcassette.base.websockets import WEBSOCKET
from llmcassette.recorder.live import LiveCall

if TYPE_CHECKING:
    from psutil import Process


class _Visit(NamedTuple):
    """A request that the test, or a child of it, has sent to this machine."""

    call: LiveCall
    port: int
    child_port: int  # as in `Origin`


class OwnServer:
    def __init__(self, replayed: list[Recording]) -> None:
        self.ports: set[int] = set()
        self._routes: set[str] = set()
        self._known_routes = {route for recording in replayed for route in recording.own_server}
        recorded = [one.request for recording in replayed for one in recording.exchanges if self._known_routes]
        self._recorded_locally = [request for request in recorded if _local_port(request.url)]
        self._in_flight: list[_Visit] = []
        self._last_port = 0  # of the test's last visit that was no model call
        self._listeners: dict[tuple[int, bool], bool] = {}

    def note_call(self, call: LiveCall | Request) -> None:
        """Call it from the code that makes a call, whether that is sent, replayed or scripted."""
        request = call.request if isinstance(call, LiveCall) else call
        port = _local_port(request.url)
        may_be_a_visit = isinstance(call, LiveCall) and request.method != WEBSOCKET and port
        if not (self._in_flight or self._last_port or may_be_a_visit):
            return
        self._in_flight = [visit for visit in self._in_flight if not visit.call.capture.has_ended]
        role = lineage.role()
        is_the_tests = role is Role.TEST and not (self._in_flight and lineage.takes_jobs())
        if not is_the_tests:
            self._find_cause_of_call(role, port)
        if isinstance(call, LiveCall) and may_be_a_visit and (is_the_tests or role is Role.CHILD):
            self._in_flight.append(_Visit(call, port, lineage.origin.get().child_port))
            if is_the_tests and not _is_model_call(request):
                self._last_port = port

    def _find_cause_of_call(self, role: Role, called_port: int) -> None:
        known = {0, called_port, *self.ports}
        visits = [visit for visit in self._in_flight if visit.port not in known]
        if not visits and self._last_port in known:
            return
        callers = lineage.served_ports() if role is Role.SERVER else _ports_of_child(lineage.origin.get().child_port)
        for visit in visits:
            if _is_model_call(visit.call.request):
                # What one server asks of another is recorded, whichever process it runs in.
                is_cause = visit.port in callers and not _ports_of_child(visit.child_port)
            else:  # the server may have handed the work to any thread or process
                is_cause = not visit.child_port and self._is_served_here(visit.port, by_a_child_too=True)
            if is_cause:
                self.ports.add(visit.port)
        # A server may also answer first, and call the model in the background.
        is_unnamed_server = role is Role.SERVER and not callers and not self._in_flight
        if self._last_port not in known and (
            self._last_port in callers
            or (is_unnamed_server and self._is_served_here(self._last_port, by_a_child_too=False))
        ):
            self.ports.add(self._last_port)

    def has(self, request: Request) -> bool:
        return bool(self.ports) and _local_port(request.url) in self.ports

    def takes(self, wire: WireRequest) -> bool:
        """Whether `wire` is for this server, whose port may be another on each run."""
        if not (self.ports or self._known_routes) or not (port := _local_port(wire.url)):
            return False
        if port not in self.ports and self._is_expected(wire) and self._is_served_here(port, by_a_child_too=True):
            self.ports.add(port)
        if port in self.ports:
            self._routes.add(_route(wire))
        return port in self.ports

    def _is_expected(self, wire: WireRequest) -> bool:
        recorded = self._recorded_locally
        if not self._known_routes or lineage.role() not in (Role.TEST, Role.CHILD):
            return False
        if any(_local_port(request.url) == _local_port(wire.url) for request in recorded):
            return False
        # A path may hold an id that is new on each run. With no other local service, it can only be for this one.
        is_only_service = not providers.has_model_path(wire.url) and all(map(_is_model_call, recorded))
        is_known = is_only_service or _route(wire) in self._known_routes
        return is_known and not _ports_of_child(lineage.origin.get().child_port)  # a gateway calls on by the same route

    def routes(self, requests: list[Request]) -> list[str]:
        """What was asked of this server. `requests` are those that were sent before it was known."""
        return sorted(self._routes.union(_route(request) for request in requests if self.has(request)))

    def _is_served_here(self, port: int, *, by_a_child_too: bool) -> bool:
        if (port, by_a_child_too) not in self._listeners:
            this, *children = _family()
            processes = [this, *children] if by_a_child_too else [this]
            self._listeners[port, by_a_child_too] = port in _ports_of(processes, listening=True)
        return self._listeners[port, by_a_child_too]


def is_served_by_a_child(url: str) -> bool:
    port = _local_port(url)
    return bool(port) and port in _ports_of(_family()[1:], listening=True)


def _ports_of_child(child_port: int) -> set[int]:
    """Those on which the child with that end of a connection listens, or a child that started it."""
    if not child_port:
        return set()
    import psutil

    children = _family()[1:]
    for child in children:
        if child_port in _ports_of([child], listening=False):
            with suppress(psutil.Error):  # it has ended meanwhile
                return _ports_of([child, *(one for one in child.parents() if one in children)], listening=True)
    return set()


def _family() -> list["Process"]:
    """This process, and then all those beneath it."""
    import psutil  # few tests get here, and it is slow to import

    this = psutil.Process()
    return [this, *this.children(recursive=True)]


def _ports_of(processes: list["Process"], *, listening: bool) -> set[int]:
    import psutil

    ports: set[int] = set()
    for process in processes:
        with suppress(psutil.Error):  # it has ended meanwhile
            connections = process.net_connections("tcp")
            ports.update(one.laddr.port for one in connections if (one.status == psutil.CONN_LISTEN) == listening)
    return ports


def _local_port(url: str) -> int:
    """0 for another machine."""
    host, port = host_and_port(url)
    return port if is_this_machine(host) else 0


def _route(request: Request | WireRequest) -> str:
    return f"{request.method} {urlsplit(request.url).path or '/'}"


def _is_model_call(request: Request) -> bool:
    return providers.as_model_call(request) is not None
