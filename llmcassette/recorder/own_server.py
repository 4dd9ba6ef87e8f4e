"""The application's own server on loopback. It is what the test is about, so it really runs on replay.

A server is known for one when a recorded call is made while it handles a request of the test.
"""

from contextlib import suppress
from urllib.parse import urlsplit

from llmcassette import providers
from llmcassette.base import lineage
from llmcassette.base.exchange import Recording, Request, WireRequest
from llmcassette.base.lineage import Role
from llmcassette.base.turns import WEBSOCKET
from llmcassette.base.urls import host_and_port, is_this_machine
from llmcassette.recorder.live import LiveCall


class OwnServer:
    def __init__(self, replayed: list[Recording]) -> None:
        self.ports: set[int] = set()
        self._routes: set[str] = set()
        self._known_routes = {route for recording in replayed for route in recording.own_server}
        recorded = [one.request for recording in replayed for one in recording.exchanges if self._known_routes]
        self._recorded_locally = [request for request in recorded if _local_port(request.url)]
        self._visits: list[LiveCall] = []  # the test's requests to this machine: the last, and those in flight
        self._listeners: dict[tuple[int, bool], bool] = {}

    def note_call(self, call: LiveCall | Request) -> None:
        """Call it from the code that makes a call, whether that is sent, replayed or scripted."""
        request = call.request if isinstance(call, LiveCall) else call
        may_be_a_visit = isinstance(call, LiveCall) and request.method != WEBSOCKET and _local_port(request.url)
        if not (self._visits or may_be_a_visit):
            return
        in_flight = [visit for visit in self._visits if not visit.capture.has_ended]
        role = lineage.role()
        if role is Role.TEST and not (in_flight and lineage.takes_jobs()):
            if may_be_a_visit and isinstance(call, LiveCall):
                self._visits = [*in_flight, call]
            return
        # A server may also answer first, and call the model in the background.
        answered = [visit for visit in self._visits[-1:] if role is Role.SERVER and not _is_model_call(visit.request)]
        for visit in in_flight or answered:
            port = _local_port(visit.request.url)
            if port != _local_port(request.url) and self._is_served_here(port, by_a_child_too=bool(in_flight)):
                self.ports.add(port)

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
        if not self._known_routes or lineage.role() is not Role.TEST:
            return False
        if any(_local_port(request.url) == _local_port(wire.url) for request in recorded):
            return False
        # A path may hold an id that is new on each run. With no other local service, it can only be for this one.
        is_only_service = not providers.has_model_path(wire.url) and all(map(_is_model_call, recorded))
        return is_only_service or _route(wire) in self._known_routes

    def routes(self, requests: list[Request]) -> list[str]:
        """What was asked of this server. `requests` are those that were sent before it was known."""
        return sorted(self._routes.union(_route(request) for request in requests if self.has(request)))

    def _is_served_here(self, port: int, *, by_a_child_too: bool) -> bool:
        if (port, by_a_child_too) not in self._listeners:
            self._listeners[port, by_a_child_too] = port in _listening_ports(with_children=by_a_child_too)
        return self._listeners[port, by_a_child_too]


def _listening_ports(*, with_children: bool) -> set[int]:
    import psutil  # few tests get here, and it is slow to import

    this = psutil.Process()
    ports: set[int] = set()
    for process in [this, *this.children(recursive=True)] if with_children else [this]:
        with suppress(psutil.Error):  # it has ended meanwhile
            ports.update(one.laddr.port for one in process.net_connections("tcp") if one.status == psutil.CONN_LISTEN)
    return ports


def _local_port(url: str) -> int:
    """0 for another machine."""
    host, port = host_and_port(url)
    return port if is_this_machine(host) else 0


def _route(request: Request | WireRequest) -> str:
    return f"{request.method} {urlsplit(request.url).path or '/'}"


def _is_model_call(request: Request) -> bool:
    return providers.as_model_call(request) is not None
