"""Brings a call to the route, whether it is blocking or async."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

from llmcassette.base import grpc_form
from llmcassette.base.exchange import WireRequest
from llmcassette.base.headers import merged
from llmcassette.base.urls import host_and_port, is_this_machine
from llmcassette.base.websockets import WEBSOCKET
from llmcassette.interception import dispatch
from llmcassette.interception.backstop import rules
from llmcassette.interception.grpc_calls import credentials
from llmcassette.interception.grpc_calls.live import ConversationTap, ResponseTap
from llmcassette.interception.grpc_calls.messages import Codec, Status
from llmcassette.interception.grpc_calls.replayed import ConversationInbox, Inbox, ResponseInbox
from llmcassette.providers.model_calls import is_model_method
from llmcassette.recorder.plans import Capture, Playback
from llmcassette.recorder.recorder import Recorder
from llmcassette.recorder.route import let_through, route
from llmcassette.recorder.sockets.kind import WebSockets
from llmcassette.recorder.sockets.live import LiveSocket
from llmcassette.recorder.sockets.replayed import ReplayedSocket

_RESOLVERS = ("dns", "ipv4", "ipv6")
_UNKNOWN_HOST = "unknown.invalid:443"

_Inbox = TypeVar("_Inbox", bound=Inbox)


@dataclass(slots=True)
class Outgoing:
    """A call that the application is making."""

    target: str | bytes | None
    method: str
    metadata: Any
    timeout: float | None
    codec: Codec
    streams_requests: bool
    streams_responses: bool
    request: Any = None  # the message, unless there is a stream of them

    def plan(self) -> Inbox | ResponseTap | ConversationTap | None:
        """Where its answer comes from, or else what takes note of it. None if it is no cassette's business."""
        if dispatch.is_sending.get():
            return None
        scope = dispatch.current_scope()
        url = url_of(self.target, self.method)
        headers = merged(self.metadata or ())
        wire = WireRequest(WEBSOCKET if self.streams_requests else "POST", url, headers, read_timeout=self.timeout)
        plan: object
        data = None
        if scope is None or (_is_local(url) and not is_model_method(self.method) and not scope.mutes(url)):
            plan = let_through(scope, wire)
        elif self.streams_requests:
            plan = route(scope, wire, WebSockets)
        elif (data := self.codec.serialize(self.request)) is None:
            inbox = self.inbox(ResponseInbox)
            inbox.abort(Status("INTERNAL", "Exception serializing request!"))
            return inbox
        else:
            headers["content-type"] = grpc_form.ONE_MESSAGE
            plan = dispatch.plan_for(wire.with_body(self.codec.request_json(data)))
        if isinstance(plan, Playback):
            return self.inbox_of(plan)
        if isinstance(plan, ReplayedSocket):
            conversation = self.inbox(ConversationInbox)
            conversation.play(plan)
            return conversation
        credentials.expect(self.method, url, scope, is_recorded=isinstance(plan, Capture | LiveSocket))
        if isinstance(plan, Capture):
            return ResponseTap(self.codec, plan, data or b"", is_streamed=self.streams_responses)
        return ConversationTap(self.codec, plan) if isinstance(plan, LiveSocket) else None

    def inbox(self, kind: type[_Inbox]) -> _Inbox:
        return kind(self.codec, dispatch.current_scope(), self.method, is_streamed=self.streams_responses)

    def inbox_of(self, playback: Playback) -> Inbox:
        inbox = self.inbox(ResponseInbox)
        inbox.play(playback)
        return inbox


def needs_no_connection(target: str | bytes | None) -> bool:
    """Whether a channel counts as ready without connecting, since its calls will be replayed."""
    scope, url = dispatch.judging_scope(), url_of(target, "/")
    if scope is None or scope.passes(url) or not (scope.mode.replays or scope.mutes(url)):
        return False
    if scope.mutes(url) or not _is_local(url):
        return True
    # A server on this machine is the test's own, unless the recording shows that a model was there.
    players = scope.players if isinstance(scope, Recorder) else []
    recorded = (one.request.url for player in players for one in player.finder.pool.exchanges)
    return any(grpc_form.is_grpc(one) and _is_local(one) for one in recorded)


def _is_local(url: str) -> bool:
    return is_this_machine(host_and_port(url)[0])


def url_of(target: str | bytes | None, method: str) -> str:
    """Of several addresses, one on another machine counts."""
    urls = [f"{grpc_form.SCHEME}{address}/{method.removeprefix('/')}" for address in _addresses(target)]
    return urls[0] if len(urls) == 1 else min(urls, key=_is_local)


@lru_cache(maxsize=256)
def _addresses(target: str | bytes | None) -> list[str]:
    """A target is `host:port`, or else begins with the name of a resolver, as `dns:///host:port` does."""
    text = target.decode() if isinstance(target, bytes) else target or ""
    scheme, _, rest = text.partition(":")
    if scheme in ("unix", "unix-abstract"):
        return ["localhost"]
    if scheme in _RESOLVERS or rest.startswith("//"):
        text = rest.rpartition("/")[2]
    try:
        places = [host_and_port(f"https://{address}") for address in text.split(",")]
    except ValueError:
        return [_UNKNOWN_HOST]
    return [rules.address(host, port) if host else _UNKNOWN_HOST for host, port in places]
