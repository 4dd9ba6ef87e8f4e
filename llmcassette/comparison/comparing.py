"""Pairs two recordings' calls, and sorts what differs in each pair into kinds."""

from llmcassette.base.exchange import Exchange
from llmcassette.comparison.answers import answer_changes
from llmcassette.comparison.changes import Change, Kind, Pair, Side
from llmcassette.comparison.echoes import Echoes
from llmcassette.comparison.pairing import pair_up
from llmcassette.comparison.requests import request_changes
from llmcassette.comparison.showing import gist
from llmcassette.matching.masks import Masker
from llmcassette.redaction.secrets import is_token_exchange


def compare(old: list[Exchange], new: list[Exchange], masker: Masker) -> list[Pair]:
    """Every call, changed or not. What `masker` hides is no change."""
    masker = masker.fair_to(old + new)
    pairs = pair_up(_sides(old, masker), _sides(new, masker))
    echoes = Echoes()
    for pair in pairs:
        if pair.old and pair.new:
            if pair.old.key != pair.new.key:
                pair.changes += request_changes(pair.old, pair.new, echoes, masker)
            echoes.learn(pair.old, pair.new)
            pair.changes += answer_changes(pair.old, pair.new, echoes)
        elif pair.new:
            pair.changes.append(Change(Kind.ADDED, "call", new=gist(pair.new)))
        elif pair.old:
            pair.changes.append(Change(Kind.REMOVED, "call", old=gist(pair.old)))
    return pairs


def _sides(exchanges: list[Exchange], masker: Masker) -> list[Side]:
    # A token is fetched by whichever test needs it first, so it comes and goes by chance.
    return [
        Side(number, exchange, masker.request_key(exchange.request))
        for number, exchange in enumerate(exchanges, 1)
        if not is_token_exchange(exchange.request)
    ]
