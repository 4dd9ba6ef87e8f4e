"""Brings a call to the route, whether it is blocking or async."""

from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar, cast

from llmcassette.base import grpc_form
from llmcassette.base.exchange import WireRequest
from llmcassette.base.headers import merged
from llmcassette.base.urls import host_and_port, is_this_machine
from llmcassette.base.websockets import WEBSOCKET
from llmcassette.interception import dispatch
from llmcassette.interception.grpc_calls import credentials
from llmcassette.interception.grpc_calls.live import ConversationTap, PassingTap, ResponseTap, Tap
from llmcassette.interception.grpc_calls.messages import Codec, Status
from llmcassette.interception.grpc_calls.replayed import ConversationInbox, Inbox, ResponseInbox
from llmcassette.providers.model_calls import is_model_method
from llmcassette.recorder.plans import Capture, Playback
from llmcassette.recorder.recorder import Recorder
from llmcassette.recorder.route import let_through, route
from llmcassette.recorder.scope import Scope
from llmcassette.recorder.sockets.kind import WebSockets
from llmcassette.recorder.sockets.live import LiveSocket
from llmcassette.recorder.sockets.replayed import ReplayedSocket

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
    _scope: Scope | None = None

    def plan(self) -> Inbox | Tap | None:
        """Where its answer comes from, or else what takes note of it. None if it is no cassette's business."""
        if dispatch.is_sending.get():
            return None
        self._scope = scope = dispatch.current_scope()
        url = grpc_form.url_of(self.target, self.method)
        is_local = _is_local(url)
        headers = merged(self.metadata) if self.metadata else {}
        wire = WireRequest(WEBSOCKET if self.streams_requests else "POST", url, headers, read_timeout=self.timeout)
        if isinstance(scope, Recorder):
            self.codec.redacted = partial(_redacted, scope, wire)
        plan: object
        data = None
        if scope is None or (is_local and not is_model_method(self.method) and not scope.mutes(url)):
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
        if isinstance(plan, LiveSocket):
            return ConversationTap(self.codec, plan, cast("Recorder", scope))
        return PassingTap(scope, wire) if scope and self.streams_requests and not is_local else None

    def inbox(self, kind: type[_Inbox]) -> _Inbox:
        return kind(self.codec, self._scope, self.method, is_streamed=self.streams_responses)

    def inbox_of(self, playback: Playback) -> Inbox:
        inbox = self.inbox(ResponseInbox)
        inbox.play(playback)
        return inbox


def _redacted(recorder: Recorder, wire: WireRequest, data: bytes) -> bytes:
    with recorder.lock:
        recorder.learn_credentials(wire)
        return bytes(recorder.scrubber.redactor.value(data))


def needs_no_connection(target: str | bytes | None) -> bool:
    """Whether a channel counts as ready without connecting, since its calls will be replayed."""
    scope, url = dispatch.judging_scope(), grpc_form.url_of(target, "/")
    if scope is None or scope.passes(url) or not (scope.mode.replays or scope.mutes(url)):
        return False
    if scope.mutes(url) or not _is_local(url):
        return True
    # A server on this machine is the test's own, unless the recording shows that a model was at its port.
    players = scope.players if isinstance(scope, Recorder) else []
    urls = filter(grpc_form.is_grpc, {one.request.url for player in players for one in player.finder.pool.exchanges})
    ports = {host_and_port(one)[1] for one in urls if _is_local(one)}
    return host_and_port(url)[1] in ports


def _is_local(url: str) -> bool:
    return is_this_machine(host_and_port(url)[0])
