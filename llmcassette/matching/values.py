"""This run's values: where a recorded answer repeats a masked value of a request, replay gives the one sent now.

An old value stays wherever the new one is in doubt: if the two do not pair one to one, if the old one could be in the
answer by chance, or if it is only a part of a longer token there.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from json.encoder import encode_basestring
from typing import TypeAlias, TypeVar

from llmcassette import providers
from llmcassette.base.exchange import Exchange, Request
from llmcassette.base.spans import Span, splice
from llmcassette.matching.canonical import canonical, with_key
from llmcassette.matching.masks import TIMESTAMP, TMP_PATH, UUID, Masked, Masker
from llmcassette.matching.rewriting import Find, rewritten
from llmcassette.providers.json_lookup import parse_json
from llmcassette.redaction.secrets import REDACTION_PREFIX, is_base64

Pair: TypeAlias = tuple[str, str]  # a recorded value, and what this run has in its place
_Part = TypeVar("_Part", Request, Exchange)

# Not `\w`, since Chinese and Japanese put no space around an id.
_LETTER = "0-9A-Za-z\xc0-\xd6\xd8-\xf6\xf8-\u052f"
_AFTER_AN_ESCAPE = r"(?<=\\[nrt])"  # in JSON, the n of \n is no letter
_UUID_STARTS, _UUID_ENDS = re.compile(rf"{_AFTER_AN_ESCAPE}|(?<![0-9A-Za-z])"), re.compile("(?![0-9A-Za-z])")
_STARTS = re.compile(rf"{_AFTER_AN_ESCAPE}|(?<![{_LETTER}])(?<![{_LETTER}][-_])(?!(?<=\d[.:])\d)")
# A date may go on with a time of day, but a number not with decimals.
_ENDS = re.compile(rf"(?<=-\d\d)T\d\d:|(?![-_]?[{_LETTER}])(?!(?<=\d)(?:[.:]\d|,\d\d?(?!\d)))")
_ONE_MORE_LABEL = re.compile(r"\.\w")
_UUID_LENGTHS = (32, 36)
_HEX = re.compile("[0-9A-Fa-f-]+")
_RANDOM_LETTERS = re.compile("[a-z][A-Z]|^[a-f]{8}")
_RANDOM_FOLDER = re.compile(r"pytest-\d|[\\/]tmp\w{8}")
_JSON_OPENING = re.compile(r'[{\[]\s*"')
_QUOTE = re.compile(r'\\.|(")')


class RunValues:
    """The pairs that a block's replayed requests have shown so far."""

    def __init__(self, masker: Masker) -> None:
        self.has_changes = False  # some value is not the recorded one
        self._masker = masker
        self._news: dict[str, set[str]] = defaultdict(set)  # by the recorded value
        self._olds: dict[str, set[str]] = defaultdict(set)  # by this run's
        self._times: set[str] = set()  # those of this run's values that are dates or times

    def pair(self, stored: Request, sent: Request) -> set[Pair]:
        """Learn from a request, which is redacted, and the recorded one that it has matched."""
        (was, _), (now, unmasked) = (self._masker.split(canonical(one)) for one in (stored, sent))
        pairs: set[Pair] = set()
        for label, olds in was.items():
            if len(olds) == len(now.get(label, ())):
                found = {pair for one in zip(olds, now[label], strict=True) for pair in _pairs_of(label, *one)}
                self._times.update(new for _, new in found if label == TIMESTAMP)
                pairs |= found
        # A value that the request still has where no mask finds it means something else there.
        pairs |= {(old, old) for old, new in pairs if old != new and _holds(unmasked, old)}
        pairs |= {(old, old) for old in dict(pairs).keys() - _one_to_one(pairs)}
        for old, new in pairs:
            self.has_changes |= old != new
            self._news[old].add(new)
            self._olds[new].add(old)
        return pairs

    def put_into(self, stored: Exchange, own: set[Pair], sent: Request | None = None) -> Exchange:
        """`stored` as this run is to get it. The pairs of its `own` request count before those of earlier ones."""
        if not self.has_changes:
            return stored
        news = {old: next(iter(news)) for old, news in self._news.items() if len(news) == 1}
        news |= {old: old for old, _ in own} | _one_to_one(own)
        played = _exchanged(stored, _with_response, news)
        played = replace(played, request=sent or _exchanged(stored.request, _request_with, news))
        played.original = stored
        return played

    def as_answer_to(self, stored: Exchange, newer: Exchange) -> Exchange:
        """`stored` as replay would have given it to the run that made `newer`, so that the two can be compared."""
        if not self._masker.hides_text or (stored.request == newer.request and not self.has_changes):
            return stored
        return self.put_into(stored, self.pair(stored.request, newer.request))

    def as_recorded(self, request: Request) -> Request:
        """With the old values again. An application may send on what replay gave it to where no mask finds it."""
        return _exchanged(request, _request_with, self._way_back())

    def as_stored(self, live: Exchange) -> Exchange:
        """A new call that will stand beside the replayed ones names a thing as they do, so that all replay together.

        It keeps its dates, since the answer may have worked out others from them.
        """
        olds = {new: old for new, old in self._way_back().items() if new not in self._times}
        stored = live if live.response.turn else _exchanged(live, _with_both, olds)
        return live if stored is live else with_key(stored)

    def _way_back(self) -> dict[str, str]:
        olds = {new: next(iter(olds)) for new, olds in self._olds.items() if len(olds) == 1}
        return {new: old for new, old in olds.items() if len(self._news[old]) == 1 and is_distinctive(new)}


def is_distinctive(value: str) -> bool:
    """Whether an answer that holds `value` must have it from a request. It may say 42, 10:30 or "open" anyway."""
    digits = sum(map(str.isdigit, value))
    if value.isalpha():
        return len(value) >= 12 or (len(value) >= 6 and _RANDOM_LETTERS.search(value) is not None)
    if not any(map(str.isalpha, value)):
        return digits >= (3 if value.startswith("#") else 5)
    return len(value) >= 7 or (digits > 0 and len(value) >= (4 if value.isalnum() else 3))


def _pairs_of(label: str, was: Masked, now: Masked) -> Iterator[Pair]:
    """The pair itself, and those that follow from it."""
    old, new = _unescaped(was), _unescaped(now)
    if REDACTION_PREFIX in old + new:
        return
    # An earlier answer may have it inside a longer token, which replay left as it was. That is no second meaning.
    if old != new or _holds(now.text, now.value):
        yield old, new
    if label == UUID:
        for spell in (str.lower, str.upper, lambda uuid: uuid.lower().replace("-", "")):
            if spell(old) != old and spell(new) != new:
                yield spell(old), spell(new)
    elif label.startswith(TMP_PATH):  # the answer may name another file in the same folder
        files = re.compile(rf"(?:[\\/]+[^\\/]+){{{label.count('/')}}}\Z")
        if _RANDOM_FOLDER.search(folder := files.sub("", old)):
            yield folder, files.sub("", new)
    elif old != new:  # the answer may repeat a longer token of the request, such as a file's name
        for token in _tokens_with(old, was.text):
            if _holds(now.text, token.replace(old, new)):
                yield token, token.replace(old, new)


def _tokens_with(value: str, text: str) -> set[str]:
    if sum(1 for _ in _places_of(value, text)) == text.count(value):
        return set()
    return set(re.findall(rf"(?a)(?<![\w-])[\w-]*?{re.escape(value)}[\w-]*", text))


def _unescaped(masked: Masked) -> str:
    """A Windows path has each backslash twice in a tool's arguments."""
    value, text = masked
    return str(parse_json(f'"{value}"')) if "\\" in value and _json_place(text, text.find(value)) == "string" else value


def _one_to_one(pairs: set[Pair]) -> dict[str, str]:
    olds, news = Counter(old for old, _ in pairs), Counter(new for _, new in pairs)
    return {old: new for old, new in pairs if olds[old] == news[new] == 1}


def _exchanged(part: _Part, rewrite: Callable[[_Part, Find], _Part], news: Mapping[str, str]) -> _Part:
    """`part` with `news` in place of their keys, or itself if it holds none."""
    if all(old == new for old, new in news.items()):
        return part
    texts: set[str] = set()

    def collect(text: str) -> list[Span]:
        texts.add(text)
        return []

    rewrite(part, collect)
    whole = "\0".join(texts)
    held = {old: new if is_distinctive(old) else old for old, new in news.items() if _may_hold(whole, old)}
    # Two values of an answer never become one, as when it names tomorrow, and that is today by now.
    held |= {new: new for new in held.values() if new not in held and _holds(whole, new)}
    while merged := held.keys() - _one_to_one(set(held.items())):
        held |= {old: old for old in merged}
    return part if all(old == new for old, new in held.items()) else rewrite(part, partial(_spans_in, held))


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


def _spans_in(news: Mapping[str, str], text: str) -> list[Span]:
    """All at once, since one pair's new value may be another's old one. Of two that overlap, the longer counts."""
    found = [] if is_base64(text) else [span for pair in news.items() for span in _spans_of(*pair, text)]
    spans: list[Span] = []
    for span in sorted(found, key=lambda span: (span[0], -span[1])):
        if not spans or span[0] >= spans[-1][1]:
            spans.append(span)
    return spans


def _spans_of(old: str, new: str, text: str) -> Iterator[Span]:
    """Text that is JSON, such as a tool call's arguments, stays JSON."""
    for spelling in {old, _escaped(old)}:
        for start in _places_of(spelling, text):
            is_plain = _escaped(old + new) == old + new and not old[0].isdigit()
            place = "" if is_plain else _json_place(text, start)
            is_number = place == "between strings" and _is_number(old)
            if not is_number or _is_number(new):
                yield start, start + len(spelling), _escaped(new) if place == "string" else new


def _places_of(value: str, text: str) -> Iterable[int]:
    """Where `value` starts as a token of its own. A UUID is itself even after `ticket_`."""
    is_uuid = len(value) in _UUID_LENGTHS and _HEX.fullmatch(value)
    starts, ends = (_UUID_STARTS, _UUID_ENDS) if is_uuid else (_STARTS, _ENDS)
    start = text.find(value)
    while start >= 0:
        end = start + len(value)
        goes_on = "." in value and _ONE_MORE_LABEL.match(text, end)  # as a host or a version does
        if starts.match(text, start) and ends.match(text, end) and not goes_on:
            yield start
        start = text.find(value, end)


def _holds(text: str, value: str) -> bool:
    return any(True for _ in _places_of(value, text))


def _may_hold(text: str, value: str) -> bool:
    """It is asked of every value so far, and few are there, so the quick looks come first."""
    return (value in text and _holds(text, value)) or ("\\" in text and _holds(text, _escaped(value)))


def _json_place(text: str, at: int) -> str:
    """`string` or `between strings` if JSON has begun before `at`; else empty."""
    if not (opening := _JSON_OPENING.search(text, 0, at)):
        return ""
    quotes = sum(map(bool, _QUOTE.findall(text, opening.start(), at)))
    return "string" if quotes % 2 else "between strings"


def _escaped(value: str) -> str:
    return encode_basestring(value)[1:-1]


def _is_number(text: str) -> bool:
    return type(parse_json(text)) in (int, float)
