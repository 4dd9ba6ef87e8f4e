"""Sorts what differs between two recordings into kinds, pair by pair."""

from collections.abc import Callable
from dataclasses import replace

from llmcassette.base.distributions import fisher_exact
from llmcassette.base.exchange import Exchange, RecordedRate, Recording
from llmcassette.comparison.answers import answer_changes
from llmcassette.comparison.changes import Aspect, Change, Kind, Pair, Side, gist
from llmcassette.comparison.pairing import Pairing
from llmcassette.comparison.requests import Echoes, request_changes
from llmcassette.comparison.varies import Varies, excused
from llmcassette.matching.masks import Masker
from llmcassette.matching.values import RunValues
from llmcassette.redaction.secrets import REDACTION_PREFIX, is_token_exchange

_STALE = Change(Kind.BEHAVIOUR, "stale", new="the request was edited, and no model has seen it", aspect=Aspect.STALE)
_SIGNIFICANT = 0.05


def compare(
    old: Recording, new: Recording, masker: Masker, varies: Varies, counts: Callable[[Exchange], object] = bool
) -> list[Pair]:
    """Every call that `counts`. What `masker` hides is no change, and what `varies` allows is wording."""
    masker = masker.comparable_with(old.exchanges + new.exchanges)
    pairing = Pairing(_sides(old, masker, counts))
    pairing.add(_sides(new, masker, counts))
    pairs = pairing.pairs()
    echoes, values = Echoes(), RunValues(masker)
    for pair in pairs:
        if pair.old and pair.new:
            played = values.as_answer_to(pair.old.exchange, pair.new.exchange)
            was = replace(pair.old, exchange=played) if played.original else pair.old
            if was.key != pair.new.key:
                pair.changes += request_changes(was, pair.new, echoes, masker)
            echoes.learn(was, pair.new)
            found = list(answer_changes(was, pair.new, echoes, masker))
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
