"""Which of a recording's calls are the turns of one WebSocket connection."""

from collections.abc import Callable, Iterator

from llmcassette.base.exchange import Exchange


def connections_in(exchanges: list[Exchange]) -> Iterator[range]:
    """The indexes of each complete connection. One that lacks a turn is left out, since its answers built on it."""
    start = None
    for place, exchange in enumerate(exchanges):
        turn = exchange.response.turn
        if turn and turn.number == 1:
            start = place
        if turn is None or start is None or turn.number != place - start + 1:
            start = None
        elif turn.closing:
            yield range(start, place + 1)
            start = None


def without(exchanges: list[Exchange], is_unfit: Callable[[Exchange], bool]) -> list[Exchange]:
    """A connection goes whole with any of its turns, or what is left of two could pass for one."""
    unfit = {at for at, exchange in enumerate(exchanges) if is_unfit(exchange)}
    unfit.update(*[places for places in connections_in(exchanges) if not unfit.isdisjoint(places)])
    return [exchange for at, exchange in enumerate(exchanges) if at not in unfit]
