"""An argument such as `key="a8Fk29dLq0Zx7Wm3"` may be a credential, or else name an entry in a cache.

It is redacted in case it is the one. In case it is the other, the call is also found by its digest, which gives away
nothing of a value so random, and replay puts the value back where the result repeated it.
"""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from llmcassette.base.exchange import Exchange, Request
from llmcassette.base.paths import JsonPath, leaves
from llmcassette.matching.blanks import says_it_is_a_dummy
from llmcassette.matching.canonical import canonical
from llmcassette.matching.masks import Masker
from llmcassette.providers.json_lookup import object_at
from llmcassette.redaction.names import Kind, meaning_of
from llmcassette.redaction.secrets import REDACTION, is_credential
from llmcassette.redaction.stand_ins import with_replaced

_DIGEST = "(digest)"  # no parameter can have this name


def _under_such_a_name(arguments: Any) -> Iterator[tuple[JsonPath, str, bool]]:
    """Each with whether it looks like a credential."""
    for path, value in leaves(arguments):
        meaning = meaning_of(next((step for step in reversed(path) if isinstance(step, str)), ""))
        if type(value) is str and meaning and meaning.noun == "key" and meaning.kind in (Kind.BARE, Kind.POSSIBLE):
            yield path, value, is_credential(meaning, value)


def with_digest(request: Request, masker: Masker) -> Request:
    """A value from the environment is a credential, of which each machine has its own."""
    keys = [one for _, one, is_random in _under_such_a_name(request.body) if is_random]
    if keys:
        compared = repr(masker.apply(canonical(request)))
        keys = [one for one in sorted(keys) if one in compared and one not in os.environ.values()]
    if not keys:
        return request
    digest = hashlib.sha256(ascii(keys).encode()).hexdigest()[:12]
    return replace(request, body=object_at(request.body) | {_DIGEST: digest})


def as_recorded(request: Request, recordings: list[Exchange]) -> Iterator[Request]:
    """`request` itself. With a dummy or a replayed placeholder for a key, then also with each recorded digest."""
    yield request
    arguments = object_at(request.body)
    keys = [one for _, one, _ in _under_such_a_name(arguments)]
    if _DIGEST not in arguments and any(not one or says_it_is_a_dummy(one) or REDACTION.fullmatch(one) for one in keys):
        stored = [object_at(one.request.body) for one in recordings if one.request.url == request.url]
        stored.sort(key=lambda body: any(body.get(name) != value for name, value in arguments.items()))
        for digest in dict.fromkeys(body[_DIGEST] for body in stored if _DIGEST in body):
            yield replace(request, body=arguments | {_DIGEST: digest})


def with_keys_of(request: Request, exchange: Exchange) -> Exchange:
    """`exchange` is the recording that `request` found."""
    if _DIGEST not in object_at(request.body):
        return exchange
    stored = dict(leaves(exchange.request.body))
    keys = {
        placeholder: value
        for path, value, is_random in _under_such_a_name(request.body)
        if is_random and REDACTION.fullmatch(placeholder := str(stored.get(path)))
    }
    return replace(exchange, response=with_replaced(exchange.response, keys))
