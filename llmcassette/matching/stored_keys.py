"""The key that is stored with a call. Replay never trusts it; it shows whether the request was edited since."""

from dataclasses import replace

from llmcassette.base.exchange import Exchange
from llmcassette.matching.canonical import request_key


def with_key(exchange: Exchange) -> Exchange:
    return replace(exchange, key=request_key(exchange.request, exchange.key_version))


def is_edited(exchange: Exchange) -> bool:
    """A call that was written by hand has no key, and so cannot disagree with it."""
    if not exchange.key or exchange.key == request_key(exchange.request, exchange.key_version):
        return False
    return exchange.key_version == 1 or exchange.key != request_key(exchange.request, 1)


def is_stale(exchange: Exchange) -> bool:
    """Whether the answer was given to another request than the one that is stored."""
    return exchange.stale or is_edited(exchange)
