"""This run's values: where a recorded answer repeats a masked value of a request, replay gives the one sent now.

An old value stays wherever the new one is in doubt: if the two do not pair one to one, or if the answer may not be
repeating it (see `repeats.py`).
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import TypeAlias, TypeVar

from llmcassette import providers
from llmcassette.base.exchange import Exchange, Request
from llmcassette.base.spans import Span, splice
from llmcassette.matching.canonical import canonical, with_key
from llmcassette.matching.masks import TIMESTAMP, TMP_PATH, UUID, Masked, Masker
from llmcassette.matching.repeats import Repeats, token_starts, unescaped
from llmcassette.matching.rewriting import Find, rewritten
from llmcassette.redaction.secrets import REDACTION_PREFIX

Pair: TypeAlias = tuple[str, str]  # a recorded value, and what this run has in its place
_Part = TypeVar("_Part", Request, Exchange)

_RANDOM_FOLDER = re.compile(r"pytest-\d|[\\/]tmp\w{8}")


class RunValues:
    """The pairs that a block's replayed requests have shown so far."""

    def __init__(self, masker: Masker) -> None:
        self.has_changes = False  # some value is not the recorded one
        self._masker = masker
        self._repeats = Repeats()
        self._news: dict[str, set[str]] = defaultdict(set)  # by the recorded value
        self._olds: dict[str, set[str]] = defaultdict(set)  # by this run's
        self._times: set[str] = set()  # those of this run's values that are dates or times

    def pair(self, stored: Request, sent: Request) -> set[Pair]:
        """Learn from a request, which is redacted, and the recorded one that it has matched."""
        (was, _), (now, unmasked) = (self._masker.split(canonical(one)) for one in (stored, sent))
        pairs: set[Pair] = set()
        for label, olds in was.items():
            if len(olds) == len(now.get(label, ())):
                for twins in zip(olds, now[label], strict=True):
                    self._repeats.learn_names(*twins[0], *twins[1])
                    pairs |= (found := set(_pairs_of(label, *twins)))
                    if label == TIMESTAMP:
                        self._times.update(time for _, time in found)
        # A value that the request still has where no mask finds it means something else there.
        pairs |= {(old, old) for old in self._repeats.held_by(unmasked, dict(pairs))}
        pairs |= {(old, old) for old in dict(pairs).keys() - _one_to_one(pairs)}
        for old, new in pairs:
            self.has_changes |= old != new
            self._news[old].add(new)
            self._olds[new].add(old)
        # The same holds for an earlier request's value, but only in this answer.
        earlier = self._news.keys() - self._olds.keys()
        return pairs | {(old, old) for old in self._repeats.held_by(unmasked, earlier)}

    def put_into(self, stored: Exchange, own: set[Pair], sent: Request | None = None) -> Exchange:
        """`stored` as this run is to get it. The pairs of its `own` request count before those of earlier ones."""
        if not self.has_changes:
            return stored
        news = {old: next(iter(news)) for old, news in self._news.items() if len(news) == 1}
        news |= {old: old for old, _ in own} | _one_to_one(own)
        played = self._exchanged(stored, _with_response, news)
        played = replace(played, request=sent or self._exchanged(stored.request, _request_with, news))
        played.original = stored
        return played

    def as_answer_to(self, stored: Exchange, newer: Exchange) -> Exchange:
        """`stored` as replay would have given it to the run that made `newer`, so that the two can be compared."""
        if not self._masker.hides_text or (stored.request == newer.request and not self.has_changes):
            return stored
        return self.put_into(stored, self.pair(stored.request, newer.request))

    def as_recorded(self, request: Request) -> Request:
        """With the old values again. An application may send on what replay gave it to where no mask finds it."""
        return self._exchanged(request, _request_with, self._way_back())

    def as_stored(self, live: Exchange) -> Exchange:
        """A new call that will stand beside the replayed ones names a thing as they do, so that all replay together.

        It keeps its dates, since the answer may have worked out others from them.
        """
        olds = {new: old for new, old in self._way_back().items() if new not in self._times}
        stored = live if live.response.turn else self._exchanged(live, _with_both, olds)
        return live if stored is live else with_key(stored)

    def _way_back(self) -> dict[str, str]:
        olds = {new: next(iter(olds)) for new, olds in self._olds.items() if len(olds) == 1}
        return {new: old for new, old in olds.items() if len(self._news[old]) == 1}

    def _exchanged(self, part: _Part, rewrite: Callable[[_Part, Find], _Part], news: Mapping[str, str]) -> _Part:
        """`part` with `news` in place of their keys, or itself if it holds none."""
        if all(old == new for old, new in news.items()):
            return part
        held_among = partial(self._repeats.held_by, _text_of(part, rewrite))
        held = {old: news[old] for old in held_among(news)}
        # Two values of an answer never become one, as when it names tomorrow, and that is today by now.
        held |= {new: new for new in held_among(held.values()) - held.keys()}
        while merged := held.keys() - _one_to_one(set(held.items())):
            held |= {old: old for old in merged}
        if all(old == new for old, new in held.items()):
            return part
        return rewrite(part, partial(self._repeats.spans, held))


def _pairs_of(label: str, was: Masked, now: Masked) -> Iterator[Pair]:
    """The pair itself, and those that follow from it."""
    old, new = unescaped(*was), unescaped(*now)
    if REDACTION_PREFIX in old + new:
        return
    # An earlier answer may have it inside a longer token, which replay left as it was. That is no second meaning.
    if old != new or _has_token(now.text, now.value):
        yield old, new
    if label.startswith(TMP_PATH):  # the answer may name another file in the same folder
        files = re.compile(rf"(?:[\\/]+[^\\/]+){{{label.count('/')}}}\Z")
        if _RANDOM_FOLDER.search(folder := files.sub("", old)):
            yield folder, files.sub("", new)
        return
    if label != TIMESTAMP and any(map(str.isdigit, old)):
        for spelled in zip(_respelled(label, old), _respelled(label, new), strict=True):
            if spelled[0] != old and spelled[1] != new:
                yield spelled
    if label != UUID and old != new:  # the answer may repeat a longer token of the request, such as a file's name
        for token in _longer_tokens(old, was.text):
            if _has_token(now.text, token.replace(old, new)):
                yield token, token.replace(old, new)


def _respelled(label: str, value: str) -> list[str]:
    """A model may write an id in another case, as it does where `order-7` starts a sentence."""
    other = value.lower().replace("-", "") if label == UUID else value[0].upper() + value[1:]
    return [value.lower(), value.upper(), other]


def _longer_tokens(value: str, text: str) -> set[str]:
    if len(list(token_starts(value, text))) == text.count(value):
        return set()
    return set(re.findall(rf"(?a)(?<![\w-])[\w-]*?{re.escape(value)}[\w-]*", text))


def _has_token(text: str, value: str) -> bool:
    return any(True for _ in token_starts(value, text))


def _one_to_one(pairs: set[Pair]) -> dict[str, str]:
    olds, news = Counter(old for old, _ in pairs), Counter(new for _, new in pairs)
    return {old: new for old, new in pairs if olds[old] == news[new] == 1}


def _text_of(part: _Part, rewrite: Callable[[_Part, Find], _Part]) -> str:
    """All that `rewrite` would search."""
    texts: set[str] = set()

    def collect(text: str) -> list[Span]:
        texts.add(text)
        return []

    rewrite(part, collect)
    return "\0".join(texts)


def _with_response(exchange: Exchange, find: Find) -> Exchange:
    def header(value: str) -> str:
        changed = splice(value, find(value))
        return changed if changed.isascii() and changed.isprintable() else value

    response = exchange.response
    body = rewritten(response.body, find, is_users=providers.as_model_call(exchange.request) is None)
    headers = {name: header(value) for name, value in response.headers.items()}
    error = splice(response.error, find(response.error))
    return replace(exchange, response=replace(response, headers=headers, body=body, error=error))


def _request_with(request: Request, find: Find) -> Request:
    body = rewritten(request.body, find, is_users=providers.as_model_call(request) is None)
    headers = rewritten(request.headers, find, is_users=True)
    return replace(request, url=splice(request.url, find(request.url)), headers=headers, body=body)


def _with_both(exchange: Exchange, find: Find) -> Exchange:
    return replace(_with_response(exchange, find), request=_request_with(exchange.request, find))
