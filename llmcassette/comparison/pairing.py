"""Which call of a new run is which call of the old one. `diff` and `carry` both go by it."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from functools import cache
from typing import NamedTuple
from urllib.parse import urlsplit

from llmcassette import providers
from llmcassette.base.functions import function_in
from llmcassette.base.urls import is_loopback
from llmcassette.comparison.changes import Pair, Side
from llmcassette.comparison.differences import likeness
from llmcassette.providers.fields import PROMPT_FIELDS
from llmcassette.providers.json_lookup import object_at

_LEAST_LIKENESS = 0.4
_NEIGHBOURS = 25  # how far from its expected place an edited call is looked for, so that time stays linear
_FEW_PAIRS = 2500  # up to this many, each old call is compared with each new one
_WORD = re.compile(r"\w+")

_Trait = Callable[[Side], Hashable]  # None is no trait


class Pairing:
    """New calls may be added all at once, or one by one as a test makes them."""

    def __init__(self, old: list[Side]) -> None:
        self.old_of: dict[Side, Side] = {}
        self._old = old
        self._new: list[Side] = []
        self._features = cache(_features)

    def settle(self, new: Side, old: Side) -> None:
        """Add a call whose partner is known."""
        if new not in self.old_of:
            self._new.append(new)
        self.old_of[new] = old

    def add(self, new: list[Side]) -> None:
        self._new += new
        # Equal requests are samples, whose order may be chance: like answers go together first.
        self._in_order(lambda side: (side.key, _answer(side)))
        self._in_order(lambda side: (side.key, _outline(side)))
        self._in_order(lambda side: side.key)
        for said in (lambda side: _said_by(side, "system", "user"), lambda side: _said_by(side, "user")):
            self._by_likeness(said, least=0)
            self._in_order(said)
        self._by_likeness(_purpose, least=_LEAST_LIKENESS)
        self._by_place()

    def _unpaired(self, trait: _Trait) -> list[tuple[list[Side], list[Side]]]:
        """The old and the new calls that share a trait, for each such trait."""
        taken = set(self.old_of.values())
        old, new = [one for one in self._old if one not in taken], [one for one in self._new if one not in self.old_of]
        groups: dict[Hashable, tuple[list[Side], list[Side]]] = defaultdict(lambda: ([], []))
        for which, sides in enumerate((old, new) if old and new else ()):
            for side in sides:
                groups[trait(side)][which].append(side)
        return [group for shared, group in groups.items() if shared is not None and all(group)]

    def _in_order(self, trait: _Trait) -> None:
        for old, new in self._unpaired(trait):
            self.old_of.update(zip(new, old, strict=False))

    def _by_likeness(self, trait: _Trait, least: float) -> None:
        """The likest prompts first. Among equals the likest settings decide, such as the model, and then the order."""
        for old, new in self._unpaired(trait):
            if not least and len(old) == len(new) == 1:  # there is nothing to choose
                continue
            reach = len(old) if len(old) * len(new) <= _FEW_PAIRS else _NEIGHBOURS
            scored = []
            for place, fresh in enumerate(new):
                expected, now = place * len(old) // len(new), self._features(fresh)
                for at in range(max(0, expected - reach), min(len(old), expected + reach + 1)):
                    was = self._features(old[at])
                    score = (likeness(was.last_words, now.last_words) + likeness(was.words, now.words)) / 2
                    scored.append((score, likeness(was.settings, now.settings), -abs(at - place), old[at], fresh))
            taken = set()
            for score, _, _, former, fresh in sorted(scored, key=lambda entry: entry[:3], reverse=True):
                if score >= least and former not in taken and fresh not in self.old_of:
                    self.old_of[fresh] = former
                    taken.add(former)

    def _by_place(self) -> None:
        """A prompt that was rewritten whole is still the same call if it comes after the same one."""
        places: dict[Side, Side | None] = {}
        for sides, anchors in ((self._old, {one: one for one in self.old_of.values()}), (self._new, self.old_of)):
            anchor = None
            for side in sides:
                anchor = places[side] = anchors.get(side, anchor)
        self._in_order(lambda side: (places[side], _purpose(side)))

    def pairs(self) -> list[Pair]:
        """In the new recording's order, with each removed call after the one that it used to follow."""
        taken = set(self.old_of.values())
        removed_after: dict[Side | None, list[Pair]] = defaultdict(list)
        anchor = None
        for side in self._old:
            if side in taken:
                anchor = side
            else:
                removed_after[anchor].append(Pair(side, None))
        pairs = removed_after[None]
        for side in self._new:
            former = self.old_of.get(side)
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


class _Features(NamedTuple):
    last_words: set[str]  # those of the last message, which tells an agent's turns apart
    words: set[str]  # of the whole prompt
    settings: set[str]


def _features(side: Side) -> _Features:
    request = side.exchange.request
    texts = [message["content"] for message in side.call.messages] if side.call else []
    texts = texts or [repr(request.body), urlsplit(request.url).path]
    settings = {repr(field) for field in object_at(request.body).items() if field[0] not in PROMPT_FIELDS}
    address = urlsplit(request.url)._replace(scheme="", netloc="").geturl()
    return _Features(set(_WORD.findall(texts[-1])), set(_WORD.findall(" ".join(texts))), {address, *settings})
