"""The part of a recorder that answers a request which misses with the recorded call that it replaced."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

from llmcassette import providers
from llmcassette.base.clock import real_time
from llmcassette.base.errors import CassetteError, CassetteMiss
from llmcassette.base.exchange import KEY_VERSION, Exchange, Form, Request, Response
from llmcassette.base.paths import changed_at
from llmcassette.base.websockets import WEBSOCKET
from llmcassette.comparison.changes import Side
from llmcassette.comparison.misses import describe_request
from llmcassette.comparison.pairing import Pairing
from llmcassette.matching.blanks import Blanks
from llmcassette.matching.canonical import canonical, is_stale, with_key
from llmcassette.matching.decoding import plain_content
from llmcassette.matching.masks import Masker
from llmcassette.providers.json_lookup import object_at
from llmcassette.recorder.http import Http
from llmcassette.recorder.player import Player
from llmcassette.recorder.recorder import Answer, Asked, Part, Recorder
from llmcassette.redaction.secrets import is_token_exchange

# For each request's key, the numbers of the old calls that are to answer it, in turn.
Plan: TypeAlias = dict[str, list[int]]


@dataclass(slots=True)
class _Step:
    side: Side
    partner: Side | None
    has_missed: bool


class Carrying(Part):
    """It has to answer before it knows the later requests. `review` says afterwards whether it chose right."""

    def __init__(self, recorder: Recorder, plan: Plan | None = None) -> None:
        super().__init__(recorder)
        self.carried: dict[Exchange, Exchange] = {}  # each old call, and the same with today's request
        self.objections: list[CassetteError] = []
        self._plan = plan or {}
        self._steps: list[_Step] = []
        self._seen = 0  # of the ledger's calls
        self._partners: dict[str, list[Side]] = defaultdict(list)  # by the key of the request that missed

    def sources(self) -> list[Player]:
        """Those whose calls may be carried."""
        return [player for player in self.recorder.players if player.own]

    def open_players(self, rest: Callable[[], list[Player]]) -> list[Player]:
        players = rest()
        for player in players:  # new requests will stand beside old ones, and a new secret needs a number of its own
            if player.own and player.finder.has_redactions:
                self.recorder.scrubber.redactor.reserve_numbers(repr(player.own))
        return players

    def objection(self, asked: Asked, request: Request, old: Exchange | None) -> CassetteError | None:
        """Why `request`, which is redacted, may not have the answer of `old`."""
        if asked.kind is not Http and not providers.as_model_call(request):
            return CassetteMiss(f"Only HTTP and model calls are carried: {describe_request(request)}")
        if old is None:
            return no_partner(request)
        was, now = (_nature_of(one, self._masker) for one in (old.request, request))
        if other := next((name for name in was if was[name] != now[name]), None):
            return CassetteMiss(f"An answer is not carried to another {other}: [-{was[other]}-]{{+{now[other]}+}}")
        if cause := plain_content(asked.wire)[1]:
            return CassetteError(f"The request cannot be searched for secrets: {cause}")
        guards = self.recorder.sender.guards
        return guards.before_sending(request, self._masker.apply(canonical(request)), real_time())

    @cached_property
    def _masker(self) -> Masker:
        return self.recorder.player.masker

    @cached_property
    def _old(self) -> dict[Exchange, Side]:
        calls = (one for player in self.sources() for one in player.finder.pool.exchanges)
        wanted = (one for one in calls if one.request.method != WEBSOCKET and not is_token_exchange(one.request))
        return {one: Side(number, one, self._masker.request_key(one.request)) for number, one in enumerate(wanted)}

    @cached_property
    def _answered(self) -> dict[str, list[Side]]:
        """The stale calls, by the key of the request that they really answered."""
        sides = defaultdict(list)
        for exchange, side in self._old.items():
            if exchange.answered:
                sides[self._masker.request_key(exchange.answered)].append(side)
        return sides

    @cached_property
    def _pairing(self) -> Pairing:
        return Pairing(list(self._old.values()))

    def replay(self, rest: Callable[[Asked], Answer | None], asked: Asked) -> Answer | None:
        if (answer := rest(asked)) or asked.request.method == WEBSOCKET or not self.sources():
            return answer
        recorder = self.recorder
        request = recorder.scrubber.redactor.request(asked.request)
        partner = self._choose(request)
        if partner is None and recorder.player.finder.samples_of(request):
            return None  # it was asked more often than it was recorded, which the usual miss says best
        if problem := self.objection(asked, request, partner.exchange if partner else None):
            self.objections.append(problem)
            return recorder.refuse(problem)
        assert partner
        # Each kind of call plays its own answers, so it is asked for the old request.
        answer = rest(asked._replace(request=partner.exchange.request))
        calls, old = recorder.ledger.calls, partner.exchange
        new = self.carried.setdefault(old, self._with_request(old, request))
        calls[self._seen :] = [new] * len(calls[self._seen :])  # a test may look at `cassette.calls`
        self._seen = len(calls)
        return answer

    def _choose(self, request: Request) -> Side | None:
        self._catch_up()
        side = Side(len(self._steps), Exchange(request, Response(None)), self._masker.request_key(request))
        taken, earlier, old = set(self._pairing.old_of.values()), self._partners[side.key], list(self._old.values())
        planned = [old[number] for number in self._plan.get(side.key, ()) if number < len(old)]
        samples = [one for one in old if earlier and one.key == earlier[0].key]
        partner = next((one for one in (*self._answered[side.key], *planned, *samples) if one not in taken), None)
        if partner is None and earlier and self.recorder.options.repeat:
            return earlier[0]
        if partner:
            self._pairing.settle(side, partner)
        else:
            self._pairing.add([side])
            partner = self._pairing.old_of.get(side)
        if partner:
            earlier.append(partner)
        if partner in self._answered[side.key]:  # as certain as an exact match
            self._steps.append(_Step(replace(partner), partner, has_missed=False))
        else:
            self._steps.append(_Step(side, partner, has_missed=True))
        return partner

    def _catch_up(self) -> None:
        """The calls that were replayed as usual are their own partners."""
        calls, taken = self.recorder.ledger.calls, set(self._pairing.old_of.values())
        for call in calls[self._seen :]:
            if isinstance(call, Exchange) and (partner := self._old.get(call)) and partner not in taken:
                self._steps.append(_Step(side := replace(partner), partner, has_missed=False))
                self._pairing.settle(side, partner)
                taken.add(partner)
        self._seen = len(calls)

    def _with_request(self, old: Exchange, request: Request) -> Exchange:
        # A stale call keeps the request that it really answered, however often it is carried.
        answered = old.answered if is_stale(old) else old.request
        key = self._masker.request_key
        is_back = answered is not None and key(answered) == key(request)
        new = replace(old, request=self._without_dummies(request, old), key_version=KEY_VERSION, stale=not is_back)
        return with_key(replace(new, answered=None if is_back else answered))

    def _without_dummies(self, request: Request, old: Exchange) -> Request:
        """A run with no keys sends dummies. Stored as they are, they would not match a run that has the real ones."""
        scrubber, body = self.recorder.scrubber, request.body
        blanks = Blanks.of(old, canonical(old.request), has_patterns=bool(scrubber.options.redact))
        if blanks and blanks.filled(canonical(request), scrubber.may_be_secret, is_one_to_one=False):
            for blank in (one for one in blanks.places if one.path[0] == "body"):
                body = changed_at(body, blank.path[1:], blank.in_place_of)
        return replace(request, body=Form(body) if isinstance(request.body, Form) else body)  # type: ignore[arg-type]

    def review(self) -> tuple[Plan, Request | None]:
        """When the block ends, all its requests are paired as `diff` would. Only the first wrong answer counts.

        Gives the plan for another run if that request has another partner, and the request itself if it has none.
        """
        pairing = Pairing(list(self._old.values()))
        if self._steps:
            self._catch_up()
            pairing.add([step.side for step in self._steps])
        missed = [(step, pairing.old_of.get(step.side)) for step in self._steps if step.has_missed]
        for step, partner in missed:
            if _key_of(step.partner) != _key_of(partner):
                break
        else:
            return {}, None
        if partner is None:
            return {}, step.side.exchange.request
        plan: Plan = {}
        for step, partner in missed:
            plan.setdefault(step.side.key, []).extend([partner.number] if partner else [])
        return plan, None


def no_partner(request: Request) -> CassetteMiss:
    return CassetteMiss(f"A request has no recorded call to pair with: {describe_request(request)}")


def _key_of(side: Side | None) -> str | None:
    return side.key if side else None


def _nature_of(request: Request, masker: Masker) -> dict[str, str]:
    """What has to stay the same for an answer to be an answer to this request at all."""
    target, model_call = masker.apply(canonical(request)).target, providers.as_model_call(request)
    # The key names the main model without its region or account.
    others = providers.named_models(request)[1 if model_call and model_call.model else 0 :]
    models = [target.get("model"), target.get("deployment"), *(name for _, name in others)]
    is_stream = object_at(request.body).get("stream", model_call and model_call.defaults.get("stream"))
    return {
        "operation": " ".join(target[name] for name in ("operation", "method", "url") if name in target),
        "model": ", ".join(filter(None, models)),
        "kind of response": "a stream" if is_stream else "no stream",
    }
