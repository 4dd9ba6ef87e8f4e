"""Pairs two recordings' calls, and sorts what differs in each pair into kinds."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from urllib.parse import urlsplit

from llmcassette import providers
from llmcassette.base.distributions import fisher_exact
from llmcassette.base.exchange import Exchange, RecordedRate, Recording
from llmcassette.base.functions import function_in
from llmcassette.base.urls import is_loopback
from llmcassette.comparison.answers import answer_changes
from llmcassette.comparison.changes import Aspect, Change, Kind, Pair, Side
from llmcassette.comparison.requests import Echoes, request_changes
from llmcassette.comparison.sequences import likeness
from llmcassette.comparison.showing import gist
from llmcassette.comparison.varies import Varies, excused
from llmcassette.matching.masks import Masker
from llmcassette.redaction.secrets import REDACTION_PREFIX, is_token_exchange

_LEAST_LIKENESS = 0.4
_NEIGHBOURS = 25  # how far from its expected place an edited call is looked for, so that time stays linear
_WORD = re.compile(r"\w+")
_STALE = Change(Kind.BEHAVIOUR, "stale", new="the request was edited, and no model has seen it", aspect=Aspect.STALE)
_SIGNIFICANT = 0.05


def compare(
    old: Recording, new: Recording, masker: Masker, varies: Varies, counts: Callable[[Exchange], object] = bool
) -> list[Pair]:
    """Every call that `counts`. What `masker` hides is no change, and what `varies` allows is wording."""
    masker = masker.comparable_with(old.exchanges + new.exchanges)
    pairs = _pair_up(_sides(old, masker, counts), _sides(new, masker, counts))
    echoes = Echoes()
    for pair in pairs:
        if pair.old and pair.new:
            if pair.old.key != pair.new.key:
                pair.changes += request_changes(pair.old, pair.new, echoes, masker)
            echoes.learn(pair.old, pair.new)
            found = list(answer_changes(pair.old, pair.new, echoes, masker))
            echoes.learn_values(found)
            pair.changes += (excused(change, varies) for change in found)
        elif pair.new:
            pair.changes.append(Change(Kind.ADDED, "call", new=gist(pair.new)))
        elif pair.old:
            pair.changes.append(Change(Kind.REMOVED, "call", old=gist(pair.old)))
    for name in sorted(old.rates.keys() & new.rates.keys()):
        _compare_rate(name, old.rates[name], new.rates[name], pairs)
    for pair in filter(_is_newly_stale, pairs):
        pair.changes.insert(0, _STALE)
    return pairs


def _sides(recording: Recording, masker: Masker, counts: Callable[[Exchange], object]) -> list[Side]:
    # A token is fetched by whichever test needs it first, so it comes and goes by chance.
    return [
        Side(number, exchange, masker.request_key(exchange.request))
        for number, exchange in enumerate(recording.exchanges, 1)
        if counts(exchange) and not is_token_exchange(exchange.request)
    ]


def _is_newly_stale(pair: Pair) -> bool:
    if pair.old is None or pair.new is None:
        return pair.new is not None and pair.new.exchange.stale
    was, now = pair.old.exchange, pair.new.exchange
    if pair.old.key == pair.new.key:
        return now.stale and not was.stale
    # Another request with the very same answer and date was edited too, whatever was done to its key.
    is_same_call = was.recorded and _answer_and_date(was) == _answer_and_date(now)
    redactions = [repr(exchange.request).count(REDACTION_PREFIX) for exchange in (was, now)]
    return now.stale or bool(is_same_call and redactions[0] == redactions[1])


def _answer_and_date(exchange: Exchange) -> object:
    return exchange.response, exchange.recorded, exchange.elapsed


def _compare_rate(name: str, old: RecordedRate, new: RecordedRate, pairs: list[Pair]) -> None:
    """Samples differ by chance, so one change of the rate takes the place of all the changes in their answers."""
    samples = [pair for pair in pairs if _is_sample(pair.new, new) or (not pair.new and _is_sample(pair.old, old))]
    has_changed = (old["passed"], old["n"]) != (new["passed"], new["n"])
    for pair in samples:
        kept = [change for change in pair.changes if change.kind in (Kind.REQUEST, Kind.DRIFT)]
        has_changed |= len(kept) < len(pair.changes)
        pair.changes = kept
    if samples and has_changed:
        p_value = fisher_exact(old["passed"], old["n"], new["passed"], new["n"])
        kind, verdict = (Kind.BEHAVIOUR, "significant") if p_value < _SIGNIFICANT else (Kind.WORDING, "not significant")
        was, now = (f"{rate['passed']}/{rate['n']} ({rate['passed'] / rate['n']:.0%})" for rate in (old, new))
        samples[0].changes.append(Change(kind, f"{name}, {verdict} (p = {p_value:.2g})", was, now, part=name))


def _is_sample(side: Side | None, rate: RecordedRate) -> bool:
    return side is not None and rate["first"] <= side.number <= rate["last"]


def _pair_up(old: list[Side], new: list[Side]) -> list[Pair]:
    """In the new recording's order, with each removed call after the one that it used to follow."""
    pairing = _Pairing(old, new)
    # Equal requests are samples, whose order may be chance: like answers go together first.
    pairing.by(lambda side: (side.key, _answer(side)))
    pairing.by(lambda side: (side.key, _outline(side)))
    pairing.by(lambda side: side.key)
    pairing.by(lambda side: _said_by(side, "system", "user"))
    pairing.by(lambda side: _said_by(side, "user"))
    pairing.by_likeness()
    pairing.by_place()
    return pairing.pairs()


class _Pairing:
    def __init__(self, old: list[Side], new: list[Side]) -> None:
        self._old, self._new = old, new
        self._old_of: dict[Side, Side] = {}

    def _unpaired(self) -> tuple[list[Side], list[Side]]:
        taken = set(self._old_of.values())
        return [one for one in self._old if one not in taken], [one for one in self._new if one not in self._old_of]

    def by(self, trait: Callable[[Side], Hashable]) -> None:
        """Pair, in order, the calls that share a trait. None is no trait."""
        old, new = self._unpaired()
        if not old or not new:
            return
        waiting: dict[Hashable, deque[Side]] = defaultdict(deque)
        for side in old:
            waiting[trait(side)].append(side)
        waiting.pop(None, None)
        for side in new:
            if queue := waiting.get(trait(side)):
                self._old_of[side] = queue.popleft()

    def by_likeness(self) -> None:
        old, new = self._unpaired()
        if not old or not new:
            return
        words = {side: _words(side) for side in old + new}
        purposes = {side: _purpose(side) for side in old + new}
        scored = []
        for place, fresh in enumerate(new):
            expected = place * len(old) // len(new)
            for former in old[max(0, expected - _NEIGHBOURS) : expected + _NEIGHBOURS + 1]:
                if purposes[former] == purposes[fresh]:
                    score = sum(map(likeness, words[former], words[fresh])) / 2
                    scored.append((score, -abs(former.number - fresh.number), former, fresh))
        taken = set()
        for score, _, former, fresh in sorted(scored, key=lambda entry: entry[:2], reverse=True):
            if score >= _LEAST_LIKENESS and former not in taken and fresh not in self._old_of:
                self._old_of[fresh] = former
                taken.add(former)

    def by_place(self) -> None:
        """A prompt that was rewritten whole is still the same call if it comes after the same one."""
        places: dict[Side, Side | None] = {}
        for sides, anchors in ((self._old, {one: one for one in self._old_of.values()}), (self._new, self._old_of)):
            anchor = None
            for side in sides:
                anchor = places[side] = anchors.get(side, anchor)
        self.by(lambda side: (places[side], _purpose(side)))

    def pairs(self) -> list[Pair]:
        taken = set(self._old_of.values())
        removed_after: dict[Side | None, list[Pair]] = defaultdict(list)
        anchor = None
        for side in self._old:
            if side in taken:
                anchor = side
            else:
                removed_after[anchor].append(Pair(side, None))
        pairs = removed_after[None]
        for side in self._new:
            former = self._old_of.get(side)
            pairs += [Pair(former, side), *(removed_after[former] if former else ())]
        return pairs


def _answer(side: Side) -> Hashable:
    return _outline(side), side.call.text if side.call else repr(side.exchange.response.body)


def _outline(side: Side) -> Hashable:
    call = side.call
    tools = repr([(tool.name, tool.arguments) for tool in call.tool_calls]) if call else ""
    return side.exchange.response.status, call and call.finish_reason, tools


def _purpose(side: Side) -> Hashable:
    """Calls of different purposes are never paired. Moving to another provider keeps the purpose."""
    request = side.exchange.request
    if model_call := providers.as_model_call(request):
        return next(
            (task for task in ("embed", "rerank", "moderat", "count") if task in model_call.operation.lower()), ""
        )
    host = function_in(request) or urlsplit(request.url).hostname or ""
    return request.method, "" if is_loopback(host) else host


def _said_by(side: Side, *roles: str) -> Hashable:
    """The turn of a conversation, whatever the model and the tools have said in it."""
    if side.call is None:
        return None
    said = tuple(message["content"] for message in side.call.messages if message["role"] in roles)
    turns = sum(message["role"] == "assistant" for message in side.call.messages)
    return (_purpose(side), said, turns) if said else None


def _words(side: Side) -> tuple[set[str], set[str]]:
    """Those of the last message, which tells an agent's turns apart, and those of the whole prompt."""
    request = side.exchange.request
    texts = [message["content"] for message in side.call.messages] if side.call else []
    texts = texts or [repr(request.body), urlsplit(request.url).path]
    return set(_WORD.findall(texts[-1])), set(_WORD.findall(" ".join(texts)))
