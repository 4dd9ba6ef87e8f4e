"""Removing a secret that an answer's log probabilities spell token by token."""

import codecs
import json
import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from itertools import accumulate
from typing import Any

from llmcassette.base.bodies import compact_json
from llmcassette.base.spans import Span, splice
from llmcassette.base.streams import Stream
from llmcassette.providers.logprobs import LOGPROBS_FIELDS, Token, tokens_in
from llmcassette.redaction.stream_text import indexes_in, splice_pieces

_FIELD = re.compile(rf'"(?:{"|".join(sorted(LOGPROBS_FIELDS))})": ?(?=\[\s*\{{|\{{)')


def rewrite_value(logprobs: Any, find: Callable[[str], list[Span]]) -> Any:
    """`logprobs` itself if `find` finds nothing in its tokens, else a copy with that replaced."""
    if not (spellings := _new_spellings(list(tokens_in(logprobs)), find)):
        return logprobs
    copy = deepcopy(logprobs)
    tokens = list(tokens_in(copy))
    for at, text in spellings.items():
        tokens[at].respell(text)
    return copy


def rewrite_events(stream: Stream, find: Callable[[str], list[Span]]) -> Stream:
    """The same for a stream, whose events each have a few of the tokens."""
    values: list[tuple[int, int, int, Any]] = []  # the event's number, the value's start and end there, and the value
    by_answer: dict[tuple[str, ...], list[tuple[int, Token]]] = defaultdict(list)  # each with its place in `values`
    for number, event in enumerate(stream.events):
        for field in _FIELD.finditer(event):
            with suppress(ValueError, RecursionError):
                value, end = json.JSONDecoder().raw_decode(event, field.end())
                by_answer[tuple(indexes_in(event))] += [(len(values), token) for token in tokens_in(value)]
                values.append((number, field.end(), end, value))
    changed = set()
    for tokens in by_answer.values():
        for at, text in _new_spellings([token for _, token in tokens], find).items():
            place, token = tokens[at]
            token.respell(text)
            changed.add(place)
    events = list(stream.events)
    for place in sorted(changed, reverse=True):  # from the end, so that the earlier positions still hold
        number, start, end, value = values[place]
        events[number] = splice(events[number], [(start, end, compact_json(value))])
    return Stream(stream.framing, events) if changed else stream


def _new_spellings(tokens: list[Token], find: Callable[[str], list[Span]]) -> dict[int, str]:
    """By their places, for the tokens that have a part in a secret."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    pieces = [decoder.decode(token.spelling) for token in tokens]
    if not (spans := find("".join(pieces))):
        return {}
    rows = zip(pieces, splice_pieces(pieces, spans), accumulate(map(len, pieces)), strict=True)
    # A token that holds only the first bytes of a character has no text of its own to change.
    return {
        at: new
        for at, (old, new, position) in enumerate(rows)
        if new != old or (not old and any(start <= position < end for start, end, _ in spans))
    }
