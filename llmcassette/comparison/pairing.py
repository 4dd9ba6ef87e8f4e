"""Which old call each new one stands for, though prompts were edited and calls inserted or reordered."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from urllib.parse import urlsplit

from llmcassette import providers
from llmcassette.base.urls import is_loopback
from llmcassette.comparison.changes import Pair, Side

_LEAST_LIKENESS = 0.4
_NEIGHBOURS = 25  # how far from its expected place an edited call is looked for, so that time stays linear
_WORD = re.compile(r"\w+")


def pair_up(old: list[Side], new: list[Side]) -> list[Pair]:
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
                    likeness = sum(map(_overlap, words[former], words[fresh])) / 2
                    scored.append((likeness, -abs(former.number - fresh.number), former, fresh))
        taken = set()
        for likeness, _, former, fresh in sorted(scored, key=lambda entry: entry[:2], reverse=True):
            if likeness >= _LEAST_LIKENESS and former not in taken and fresh not in self._old_of:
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
    host = urlsplit(request.url).hostname or ""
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


def _overlap(one: set[str], other: set[str]) -> float:
    shared = len(one & other)
    return 2 * shared / (len(one) + len(other)) if shared else 0
