"""Pairs two recordings' calls, and sorts what differs in each pair into kinds."""

from collections.abc import Callable

from llmcassette.base.exchange import Exchange, Request
from llmcassette.matching.changes.answers import answer_changes
from llmcassette.matching.changes.echoes import Echoes
from llmcassette.matching.changes.model import Change, Kind, Pair, Side
from llmcassette.matching.changes.pairing import pair_up
from llmcassette.matching.changes.requests import request_changes
from llmcassette.matching.changes.showing import gist
from llmcassette.matching.masks import Masker
from llmcassette.matching.secrets import is_token_exchange


def compare(
    old: list[Exchange], new: list[Exchange], key: Callable[[Request], str], masker: Masker | None = None
) -> list[Pair]:
    """Every call, changed or not. Requests with one `key` count as the same, as does what `masker` hides."""
    pairs = pair_up(_sides(old, key), _sides(new, key))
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


def _sides(exchanges: list[Exchange], key: Callable[[Request], str]) -> list[Side]:
    # A token is fetched by whichever test needs it first, so it comes and goes by chance.
    return [
        Side(number, exchange, key(exchange.request))
        for number, exchange in enumerate(exchanges, 1)
        if not is_token_exchange(exchange.request)
    ]
