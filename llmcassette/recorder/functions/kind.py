"""A function's call as a kind of call. Like HTTP it is one request and one response, so little is left to say."""

import base64
import json
from dataclasses import replace
from typing import Any

from llmcassette.base import lineage
from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Exchange, Request, Response, WireRequest
from llmcassette.base.functions import function_in
from llmcassette.base.modes import Mode
from llmcassette.base.options import Options
from llmcassette.providers.json_lookup import object_at
from llmcassette.recorder.http import Http
from llmcassette.recorder.live import LiveCall
from llmcassette.recorder.plans import Capture, Playback
from llmcassette.recorder.recorder import Recorder
from llmcassette.recorder.scope import NoCassette, Scope

_BYTES = "\0bytes"
# These open a connection. The calls that go live need a real one, so mode `missing` runs them again.
_HANDSHAKES = [f"mcp.client.session.ClientSession.{name}" for name in ("initialize", "discover", "send_discover")]


def as_content(data: Any) -> bytes:
    """Between the route and a transport a body is JSON, which lacks the bytes that a cassette can hold."""
    return json.dumps(data, default=lambda raw: {_BYTES: base64.b64encode(raw).decode()}).encode()


def from_content(content: bytes) -> Any:
    return json.loads(content, object_hook=lambda one: base64.b64decode(one[_BYTES]) if _BYTES in one else one)


class Run(Capture):
    """Run the function, and report here how it ended."""

    def __init__(self, recorder: Recorder, call: LiveCall) -> None:
        super().__init__()
        self.inside = InsideFunction(recorder)
        self._recorder, self._call = recorder, call
        self._response = Response(None)

    def end_with(self, status: int, body: dict[str, Any]) -> Any:
        """Returns the body as it will be replayed, which is without its secrets."""
        with self._recorder.lock:
            if self.has_ended:  # with its block
                return body
            self._response = Response(status, body=self._judged_by_name(body))
            self.end()
            self._recorder.settle()
            return self._recorder.exchange_of(self._call).response.body

    def _judged_by_name(self, body: dict[str, Any]) -> dict[str, Any]:
        """What `get_password()` returns is a secret, just as a field of that name would be."""
        if not isinstance(body.get("returned"), str):
            return body
        name = function_in(self._call.request).rpartition(".")[2]
        field, redactor = {name: body["returned"]}, self._recorder.scrubber.redactor
        # `reset_password()` may only say "done", so for other names the value has to look like a secret too.
        is_getter = name.lstrip("_").startswith(("get", "fetch", "read", "load"))
        judged = (
            redactor.response(Response(None, body=field), self._call.request).body
            if is_getter
            else redactor.value(field)
        )
        return body | {"returned": next(iter(object_at(judged).values()))}

    def leave_out(self) -> None:
        self._call.is_filtered_out = True
        self.end()

    def so_far(self) -> tuple[Response, float]:
        unfinished, elapsed = super().so_far()
        return (self._response if self._response.status else unfinished), elapsed


class InsideFunction(Scope):
    """Replay will not run the function, so whatever it does goes through, and is stored only as its result."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__(Mode.LIVE, recorder.options)
        self.block = lineage.origin.get().block
        self.has_ended = False  # a thread or task that it started may live on, and work for others
        self._recorder = recorder

    def passes(self, url: str) -> bool:
        return True

    def learn_credentials(self, wire: WireRequest) -> None:
        self._recorder.learn_credentials(wire)

    def refuse(self, problem: CassetteError) -> Playback:
        return self._recorder.refuse(problem)


class Functions(Http):
    def __init__(self, recorder: Recorder) -> None:
        super().__init__(recorder)
        self.places: dict[str, object] = {}  # where each function that was called is defined, by its name

    @staticmethod
    def is_left_alone(scope: Scope, wire: WireRequest) -> bool:
        return isinstance(scope, NoCassette) or not scope.mode.reads

    @staticmethod
    def decode(wire: WireRequest, options: Options) -> Request:
        return Request(wire.method, wire.url, body=from_content(wire.content or b"{}"))

    def replay(self, request: Request, wire: WireRequest) -> Playback | None:
        if self.recorder.mode.sends and function_in(request) in _HANDSHAKES:
            return None
        return super().replay(request, wire)

    def playback(self, exchange: Exchange, wire: WireRequest) -> Playback:
        content = as_content(exchange.response.body)
        if b"\\u0000bytes" in content:
            exchange = replace(exchange, response=replace(exchange.response, body=json.loads(content)))
        return super().playback(exchange, wire)

    def send(self, request: Request, wire: WireRequest) -> Capture | Playback:
        call = self.recorder.sender.start(request, wire)
        if isinstance(call, CassetteError):
            return self.recorder.refuse(call)
        call.capture = Run(self.recorder, call)
        self.recorder.note(call)
        return call.capture
