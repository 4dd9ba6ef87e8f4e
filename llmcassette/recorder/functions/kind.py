"""A function's call as a kind of call. Like HTTP it is one request and one response."""

import base64
import json
from collections import defaultdict
from dataclasses import replace
from typing import Any

from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Exchange, Request, Response, WireRequest
from llmcassette.base.functions import MODELS, function_in
from llmcassette.base.options import Options
from llmcassette.matching.finder import Finder
from llmcassette.providers.json_lookup import object_at
from llmcassette.recorder.config import BlockReport
from llmcassette.recorder.functions import lookup_keys
from llmcassette.recorder.functions.inside import Inside, live_recorder
from llmcassette.recorder.functions.receivers import Receiver, Receivers, Rivals
from llmcassette.recorder.http import Http
from llmcassette.recorder.live import LiveCall
from llmcassette.recorder.plans import Capture, Playback
from llmcassette.recorder.player import Player
from llmcassette.recorder.recorder import Recorder
from llmcassette.recorder.scope import NoCassette, Scope

_BYTES = "\0bytes"


def as_content(data: Any) -> bytes:
    """Between the route and a transport a body is JSON, which lacks the bytes that a cassette can hold."""
    return json.dumps(data, default=lambda raw: {_BYTES: base64.b64encode(raw).decode()}).encode()


def from_content(content: bytes) -> Any:
    return json.loads(content, object_hook=lambda one: base64.b64decode(one[_BYTES]) if _BYTES in one else one)


class Run(Capture):
    """Run the function, and report here how it ended."""

    def __init__(self, recorder: Recorder, call: LiveCall, inside: Inside, about_receiver: dict[str, Any]) -> None:
        super().__init__()
        self.inside = inside
        self._recorder, self._call, self._about_receiver = recorder, call, about_receiver
        self._response = Response(None)

    def end_with(self, status: int, body: dict[str, Any]) -> Any:
        """Returns the body as it will be replayed, which is without its secrets."""
        with self._recorder.lock:
            if self.has_ended:  # with its block
                return body
            models = {MODELS: sorted(self.inside.models)} if self.inside.models else {}
            self._response = Response(status, body=self._judged_by_name(body) | self._about_receiver | models)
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


class Functions(Http):
    def __init__(self, recorder: Recorder) -> None:
        super().__init__(recorder)
        self.places: dict[str, object] = {}  # where each function that was called is defined, by its name
        self.receivers = Receivers()
        self.receiver: Receiver | None = None  # of the call being routed. The transport sets it, under the lock.
        self._inner: Recorder | None = None
        self._rivals: dict[Finder, dict[str, Rivals]] = {}  # by their key

    @staticmethod
    def is_left_alone(scope: Scope, wire: WireRequest) -> bool:
        return isinstance(scope, NoCassette) or not scope.mode.reads

    @staticmethod
    def decode(wire: WireRequest, options: Options) -> Request:
        return Request(wire.method, wire.url, body=from_content(wire.content or b"{}"))

    def replay(self, request: Request, wire: WireRequest) -> Playback | None:
        recorder = self.recorder
        for player in recorder.players:
            for reading in lookup_keys.as_recorded(request, player.finder.pool.exchanges):
                if (found := player.find(reading, wire)) and (own := self._for_this_receiver(player, found, reading)):
                    return self._played(own, request, wire)
        if recorder.failed_run and (found := recorder.failed_run.find(request, wire)):
            return self._played(found, request, wire)
        return None

    def _for_this_receiver(self, player: Player, found: Exchange, request: Request) -> Exchange | None:
        """The player gives the recordings of one request in their order, whichever object each was made on."""
        stored, finder = found.original or found, player.finder
        if self.receiver is None or not stored.key:
            return found
        if finder not in self._rivals:
            by_key = defaultdict(list)
            for one in finder.pool.exchanges:
                by_key[one.key].append(one)
            self._rivals[finder] = {key: Rivals(alike) for key, alike in by_key.items()}
        rivals = self._rivals[finder][stored.key]
        chosen = stored if rivals.are_of_one_object else rivals.take(self.receiver, repeat=self.recorder.options.repeat)
        return found if chosen is stored else chosen and player.with_values(chosen, request)

    def _played(self, exchange: Exchange, request: Request, wire: WireRequest) -> Playback:
        self.recorder.note(exchange)
        return self.playback(lookup_keys.with_keys_of(request, exchange), wire)

    def playback(self, exchange: Exchange, wire: WireRequest) -> Playback:
        content = as_content(exchange.response.body)
        if b"\\u0000bytes" in content:
            exchange = replace(exchange, response=replace(exchange.response, body=json.loads(content)))
        return super().playback(exchange, wire)

    def send(self, request: Request, wire: WireRequest) -> Capture | Playback:
        call = self.recorder.sender.start(request, wire)
        if isinstance(call, CassetteError):
            return self.recorder.refuse(call)
        about = self.receivers.to_store(self.receiver, call.key) if self.receiver else {}
        call.capture = Run(self.recorder, call, self.inside(), about)
        self.recorder.note(call)
        return call.capture

    def inside(self) -> Inside:
        """For a function that is about to run."""
        with self.recorder.lock:
            self._inner = self._inner or live_recorder(self.recorder)
            return Inside(self._inner)

    def settle(self, *, even_unfinished: bool) -> None:
        if self._inner:
            self._inner.settle(even_unfinished=even_unfinished)

    def conclude(self, report: BlockReport) -> None:
        if self._inner:
            report.sent_by_functions = self._inner.ledger.sent
            for kind in self._inner.kinds.values():
                kind.conclude(report)
