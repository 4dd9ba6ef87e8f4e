"""HTTP as a kind of call: one request, and one response."""

from collections.abc import Callable
from functools import partial

from llmcassette import providers
from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Exchange, Request, WireRequest
from llmcassette.base.options import Options
from llmcassette.base.urls import host_and_port, is_this_machine
from llmcassette.matching.decoding import decode_request
from llmcassette.recorder import explanation
from llmcassette.recorder.plans import Capture, Playback, made_up_token, playback_of
from llmcassette.recorder.recorder import Kind
from llmcassette.recorder.scope import Scope
from llmcassette.redaction.secrets import REDACTION_PREFIX, is_token_exchange


class Http(Kind[Capture]):
    @staticmethod
    def is_left_alone(scope: Scope, wire: WireRequest) -> bool:
        if not is_this_machine(host_and_port(wire.url)[0]):
            return False
        return (scope.spares_loopback(wire) and not _may_be_model_call(wire)) or scope.is_own_server(wire)

    @staticmethod
    def decode(wire: WireRequest, options: Options) -> Request:
        return decode_request(wire, options.match_headers)

    def replay(self, request: Request, wire: WireRequest) -> Playback | None:
        recorder = self.recorder
        if recorder.mode.sends and is_token_exchange(request):  # the calls that go live need a real token
            return None
        for player in recorder.players:
            if exchange := player.find(request, wire):
                recorder.note(exchange)
                if recorder.mode.sends and (link := recorder.sender.chains.follows_live_call(request)):
                    redactor = recorder.scrubber.redactor
                    miss = explanation.broken_chain(redactor.request(request), redactor.text(link), recorder.config)
                    return recorder.refuse(miss)
                return self.playback(exchange, wire)
        if is_token_exchange(request):  # one that was cached while recording has no recording, and replay needs none
            return made_up_token(f"{REDACTION_PREFIX}0__")
        if recorder.failed_run and (exchange := recorder.failed_run.find(request, wire)):
            recorder.note(exchange)
            return self.playback(exchange, wire)
        return None

    def playback(self, exchange: Exchange, wire: WireRequest) -> Playback:
        played = self.recorder.scrubber.as_replayed(exchange)
        return playback_of(played, wire, partial(self._read_too_far, exchange), self.recorder.options.pace)

    def _read_too_far(self, exchange: Exchange) -> None:
        self.recorder.problems.append(problem := explanation.read_too_far(exchange.request, self.recorder.config))
        raise problem

    def send(self, request: Request, wire: WireRequest) -> Capture | Playback:
        call = self.recorder.sender.start(request, wire)
        if isinstance(call, CassetteError):
            return self.recorder.refuse(call)
        self.recorder.note(call)
        return call.capture

    def replay_of_last_sent(self, wire: WireRequest) -> Callable[[], Playback]:
        """For an application that is to get a copy of the live answer, once that has come in whole."""
        recorder, call = self.recorder, self.recorder.ledger.calls[-1]

        def playback() -> Playback:
            with recorder.lock:
                recorder.settle()
                return playback_of(recorder.scrubber.as_replayed(recorder.exchange_of(call)), wire, lambda: None, 0)

        return playback


def _may_be_model_call(wire: WireRequest) -> bool:
    """Until its body is read, only the path tells."""
    if not providers.has_model_path(wire.url):
        return False
    return not wire.is_body_read or providers.as_model_call(decode_request(wire)) is not None
