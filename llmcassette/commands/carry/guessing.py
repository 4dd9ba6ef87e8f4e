"""Pairs a test's requests with its old calls while it runs. Each needs its answer before the later ones are known."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from llmcassette.base.exchange import Exchange, Request, Response
from llmcassette.comparison.changes import Side
from llmcassette.comparison.pairing import Pairing

# For each request's key, the numbers of the old calls that are to answer it, in turn.
Plan: TypeAlias = dict[str, list[int]]


class Review(NamedTuple):
    """Both are empty if every guess was right."""

    better_plan: Plan
    added: Request | None = None  # it got an answer, but replaces no old call


class _Step(NamedTuple):
    side: Side
    partner: Side | None
    is_certain: bool


class Guessing:
    def __init__(self, old: Iterable[Exchange], key: Callable[[Request], str], plan: Plan) -> None:
        self._key, self._plan = key, plan
        self._old = [Side(number, one, key(one.request)) for number, one in enumerate(old)]
        self._side_of = {side.exchange: side for side in self._old}
        self._pairing = Pairing(self._old)
        self._steps: list[_Step] = []
        self._taken: set[Side] = set()
        self._partners: dict[str, list[Side]] = defaultdict(list)  # by the key of today's request
        self._really_answered: dict[str, list[Side]] = defaultdict(list)  # the stale calls, by that request's key
        for side in self._old:
            if side.exchange.answered:
                self._really_answered[key(side.exchange.answered)].append(side)

    def note_match(self, old: Exchange) -> None:
        """It was replayed as usual."""
        if (partner := self._side_of.get(old)) and partner not in self._taken:
            self._take(replace(partner), partner, is_certain=True)

    def note_guess(self, request: Request, old: Exchange) -> None:
        """Another rule has chosen `old`."""
        if (partner := self._side_of[old]) not in self._taken:
            self._take(self._new_side(request), partner, is_certain=False)

    def guess(self, request: Request, *, may_repeat: bool) -> Exchange | None:
        side = self._new_side(request)
        earlier = self._partners[side.key]
        if partner := self._first_free(self._really_answered[side.key]):
            self._take(replace(partner), partner, is_certain=True)
        else:
            planned = [self._old[number] for number in self._plan.get(side.key, ()) if number < len(self._old)]
            samples = [one for one in self._old if one.key == earlier[0].key] if earlier else []
            partner = self._first_free([*planned, *samples])
            if partner is None and earlier and may_repeat:
                return earlier[0].exchange
            if partner is None:
                self._pairing.add([side])
                partner = self._pairing.old_of.get(side)
            self._take(side, partner, is_certain=False)
        earlier += [partner] if partner else []
        return partner.exchange if partner else None

    def _new_side(self, request: Request) -> Side:
        return Side(len(self._steps), Exchange(request, Response(None)), self._key(request))

    def _first_free(self, sides: list[Side]) -> Side | None:
        return next((side for side in sides if side not in self._taken), None)

    def _take(self, side: Side, partner: Side | None, *, is_certain: bool) -> None:
        self._steps.append(_Step(side, partner, is_certain))
        if partner:
            self._taken.add(partner)
            self._pairing.settle(side, partner)

    def review(self) -> Review:
        """Pairs all the requests as `diff` would. The first wrong answer decides: the later may follow from it."""
        pairing = Pairing(self._old)
        pairing.add([step.side for step in self._steps])
        guesses = [(step, pairing.old_of.get(step.side)) for step in self._steps if not step.is_certain]
        wrong = [(step.side, partner) for step, partner in guesses if _key_of(step.partner) != _key_of(partner)]
        if not wrong:
            return Review({})
        if wrong[0][1] is None:
            return Review({}, wrong[0][0].exchange.request)
        plan: Plan = defaultdict(list)
        for step, partner in guesses:
            plan[step.side.key] += [partner.number] if partner else []
        return Review(dict(plan))


def _key_of(side: Side | None) -> str | None:
    """Samples of one request can stand for each other."""
    return side.key if side else None
