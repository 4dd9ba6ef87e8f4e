"""The part of a recorder that answers a request which misses with the recorded call that it replaced."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

from llmcassette import providers
from llmcassette.base.clock import real_time
from llmcassette.base.errors import CassetteError, CassetteMiss
from llmcassette.base.exchange import KEY_VERSION, Exchange, Form, Request, Response
from llmcassette.base.functions import CALL
from llmcassette.base.paths import changed_at
from llmcassette.base.websockets import WEBSOCKET
from llmcassette.commands.carry.guessing import Guessing, Plan, Review
from llmcassette.comparison.differences import show
from llmcassette.comparison.misses import describe_request
from llmcassette.matching.blanks import Blanks
from llmcassette.matching.canonical import Canonical, canonical, is_stale, with_key
from llmcassette.matching.decoding import plain_content
from llmcassette.matching.masks import Masker
from llmcassette.providers.fields import OPERATION_HEADERS
from llmcassette.providers.json_lookup import items_at, object_at, text_at
from llmcassette.recorder.http import Http
from llmcassette.recorder.player import Player
from llmcassette.recorder.recorder import Answer, Asked, Part, Recorder
from llmcassette.redaction.secrets import is_token_exchange

# JSON-RPC's, with the tool that MCP calls; GraphQL's; and those of AWS's and MediaWiki's query APIs.
_PROCEDURE_FIELDS = [("method",), ("params", "name"), ("operationName",), ("Action",), ("action",)]


class Carrying(Part):
    """It carries single requests, over HTTP or gRPC.

    A function's result for other arguments is not stale but false, and a WebSocket's turns hang together.
    """

    def __init__(self, recorder: Recorder, plan: Plan) -> None:
        super().__init__(recorder)
        self.carried: dict[Exchange, Exchange] = {}  # each old call, and the same with today's request
        self.objections: list[CassetteError] = []
        self._plan = plan
        self._calls_seen = 0

    def sources(self) -> list[Player]:
        """Those whose calls may be carried."""
        return [player for player in self.recorder.players if player.own]

    def masker_for_pairing(self) -> Masker:
        return self.recorder.player.masker

    def objection(self, old: Exchange, request: Request, asked: Asked, masker: Masker) -> CassetteError | None:
        """Why `request`, which is redacted, may not have the answer of `old`."""
        comparable = masker.comparable_with([old])
        was, now = (_nature_of(one, comparable) for one in (old.request, request))
        if other := next((name for name in was if was[name] != now[name]), None):
            return CassetteMiss(f"An answer is not carried to another {other}: [-{was[other]}-]{{+{now[other]}+}}")
        if cause := plain_content(asked.wire)[1]:
            return CassetteError(f"The request cannot be searched for secrets: {cause}")
        return self.recorder.sender.guards.before_sending(request, masker.apply(canonical(request)), real_time())

    def open_players(self, rest: Callable[[], list[Player]]) -> list[Player]:
        recorder, players = self.recorder, rest()
        recorder.parts.sort(key=lambda part: part is self)  # last, so that a suite's filters see what it plays
        for player in players:  # new requests will stand beside old ones, and a new secret needs a number of its own
            if player.own and player.finder.has_redactions:
                recorder.scrubber.redactor.reserve_numbers(repr(player.own))
        return players

    def replay(self, rest: Callable[[Asked], Answer | None], asked: Asked) -> Answer | None:
        if (answer := rest(asked)) or asked.kind is not Http or not self.sources():
            return answer
        recorder = self.recorder
        request = recorder.scrubber.redactor.request(asked.request)
        if not self.carried and recorder.player.finder.samples_of(request) and not recorder.player.unused():
            return None  # it is only asked more often than it was recorded, which the usual miss says best
        if (old := self._caught_up().guess(request, may_repeat=recorder.options.repeat)) is None:
            return self._refuse(no_partner(request))
        player, place = self._places[old]
        if problem := self.objection(old, request, asked, player.masker):
            return self._refuse(problem)
        player.finder.pool.used.add(place)
        if old not in self.carried:
            self.carried[old] = self._with_request(old, request, player)
        played = replace(player.with_values(self.carried[old], asked.request))
        played.original = old
        recorder.note(played)
        return recorder.kind(Http).playback(played, asked.wire)

    def review(self) -> Review:
        return self._caught_up().review() if self.carried else Review({})

    def _refuse(self, problem: CassetteError) -> Answer:
        self.objections.append(problem)
        return self.recorder.refuse(problem)

    @cached_property
    def _places(self) -> dict[Exchange, tuple[Player, int]]:
        return {
            one: (player, place)
            for player in self.sources()
            for place, one in enumerate(player.finder.pool.exchanges)
            if one.request.method not in (WEBSOCKET, CALL) and not is_token_exchange(one.request)
        }

    @cached_property
    def _guessing(self) -> Guessing:
        return Guessing(self._places, self.masker_for_pairing().request_key, self._plan)

    def _caught_up(self) -> Guessing:
        calls = self.recorder.ledger.calls
        for call in calls[self._calls_seen :]:
            if isinstance(call, Exchange):
                self._guessing.note_match(call)
        self._calls_seen = len(calls)
        return self._guessing

    def _with_request(self, old: Exchange, request: Request, player: Player) -> Exchange:
        if self.recorder.options.mask:  # the answer may repeat a masked value, so the request keeps the old ones
            player.values.pair(old.request, request)
            request = player.values.as_recorded(request)
        request = self._without_dummies(request, old)
        # A stale call keeps the request that it really answered, however often it is carried.
        answered = old.answered if is_stale(old) else old.request
        if answered and player.masker.request_key(answered) == player.masker.request_key(request):
            return with_key(replace(old, request=answered, answered=None, stale=False, key_version=KEY_VERSION))
        return with_key(replace(old, request=request, answered=answered, stale=True, key_version=KEY_VERSION))

    def _without_dummies(self, request: Request, old: Exchange) -> Request:
        """A run with no keys sends dummies. Stored as they are, they would not match a run that has the real ones."""
        scrubber = self.recorder.scrubber
        body: Any = request.body
        blanks = Blanks.of(old, canonical(old.request), has_patterns=bool(scrubber.options.redact))
        if blanks and blanks.filled(canonical(request), scrubber.may_be_secret, is_one_to_one=False):
            for blank in (one for one in blanks.places if one.path[0] == "body"):
                body = changed_at(body, blank.path[1:], blank.in_place_of)
        return replace(request, body=Form(body) if isinstance(request.body, Form) else body)


def no_partner(request: Request) -> CassetteMiss:
    call = providers.read_call(Exchange(request, Response(None)))
    said = f", ending in {show(call.messages[-1]['content'])}" if call and call.messages else ""
    return CassetteMiss(f"A request has no recorded call to pair with: {describe_request(request)}{said}")


def _nature_of(request: Request, masker: Masker) -> dict[str, str]:
    """What has to stay the same for an answer to be an answer to this request at all."""
    form, model_call = masker.apply(canonical(request)), providers.as_model_call(request)
    operation = [form.target.get(name) for name in ("operation", "method", "url")]
    # The key has the main model, without its region or account.
    named = [name for _, name in providers.named_models(request)][1 if model_call and model_call.model else 0 :]
    models = [form.target.get("model"), form.target.get("deployment"), *named]
    if model_call is None:
        operation += _procedures_in(form)
        models = models if named else [text_at(form.body, "model")]  # it may be a model's API that we do not know
    is_stream = object_at(request.body).get("stream", model_call and model_call.defaults.get("stream"))
    return {
        "operation": " ".join(filter(None, operation)),
        "model": ", ".join(filter(None, models)),
        "kind of response": "a stream" if is_stream else "no stream",
    }


def _procedures_in(form: Canonical) -> list[str]:
    """Some protocols have one address for all that they do, and name the operation in a header, query or body."""
    messages = [dict(form.target.get("query", ())), *(items_at(form.body) or [form.body])]
    in_headers = [text_at(form.target, "headers", name) for name in sorted(OPERATION_HEADERS)]
    return in_headers + [text_at(message, *field) for message in messages for field in _PROCEDURE_FIELDS]
