"""The places where a recorded request has a placeholder, and what another request may hold there.

A placeholder for a whole value stands for any value, since CI has a dummy where the recording had a secret. In running
text, such as a prompt, it stands only for a secret.
"""

import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from llmcassette import providers
from llmcassette.base.exchange import Exchange
from llmcassette.base.paths import JsonPath, leaves
from llmcassette.matching.canonical import Canonical
from llmcassette.matching.masks import as_tree, changed_at, from_tree
from llmcassette.providers.noise import MAYBE_USER_DATA
from llmcassette.redaction.names import groups_credentials, meaning_of
from llmcassette.redaction.secrets import REDACTION, REDACTION_PREFIX, has_digit, looks_random, without_scheme

# A whole value inside a string, in a query, a link's password, JSON or XML: what stands before it, the
# characters that it cannot hold, and what follows it.
_WHOLE_VALUES = [
    ("=", '&;#"', r'\Z|[&;#"]'),
    (":", "@/", "@"),
    ('"', '"', r'\\*"'),
    ("Bearer ", '"', r'\Z|\\*"'),
    (">", "<", "<"),
]
# Elsewhere, as in a path, another word may name another thing, so a dummy has to say that it is one.
_DUMMY = re.compile(r"(?:[\w:.-]*[\d_:.-])?(?:dummy|fake|test|placeholder)(?:[\d_:.-][\w:.-]*)?", re.IGNORECASE)
_LONG_WORD = re.compile(r"[\w.~+/=:-]{12,}")
_READ_BY_THE_MODEL = MAYBE_USER_DATA - {"parameters", "metadata"}  # those two also hold a data source's settings


class _Blank(NamedTuple):
    path: JsonPath
    stored: str | bytes
    is_prompt: bool

    def in_place_of(self, sent: Any) -> str | bytes:
        return self.stored


@dataclass(frozen=True, slots=True)
class Blanks:
    places: tuple[_Blank, ...]
    parameters: frozenset[str]  # a model call's key leaves out those that hold a placeholder
    is_version_1: bool  # that release took any long word with a digit for a secret

    @classmethod
    def of(cls, exchange: Exchange, form: Canonical) -> "Blanks":
        """`form` is that of the exchange's request, as it is compared."""
        holders = [(path, leaf) for path, leaf in leaves(as_tree(form)) if REDACTION_PREFIX in _as_text(leaf)]
        prompts = _are_prompts(exchange, holders) if holders else []
        query = parse_qsl(urlsplit(exchange.request.url).query) if "operation" in form.target else []
        return cls(
            tuple(_Blank(*holder, is_prompt) for holder, is_prompt in zip(holders, prompts, strict=True)),
            frozenset(name for name, value in query if REDACTION.fullmatch(value)),
            exchange.key_version == 1,
        )

    def __bool__(self) -> bool:
        return bool(self.places or self.parameters)

    def identity(self) -> Hashable:
        """Equal for blanks that differ only in how their placeholders are numbered."""
        numbers: dict[str, int] = {}
        places = tuple(
            one._replace(stored=REDACTION.sub(lambda found: f"\0{numbers.setdefault(found[0], len(numbers))}", text))
            if isinstance(text := one.stored, str)
            else one
            for one in self.places
        )
        return replace(self, places=places)

    def filled(self, form: Canonical, is_secret: Callable[[str], bool], *, is_one_to_one: bool) -> Canonical | None:
        """`form` with the recorded placeholders, or None if it holds something there that they cannot stand for.

        With `is_one_to_one`, two secrets in running text have to stay two.
        """
        tree = as_tree(form)
        if self.parameters and (query := [pair for pair in tree.pop("query", ()) if pair[0] not in self.parameters]):
            tree["query"] = query
        values: set[str] = set()
        in_text: set[tuple[str, str]] = set()
        for blank in self.places:
            gaps = _gaps(blank, tree)
            if gaps is None:
                return None
            values.update(gap.sent for gap in gaps if gap.is_whole and gap.sent)
            in_text.update((gap.placeholder, gap.sent) for gap in gaps if not gap.is_whole)
        if not all(sent in values or self._may_be_secret(sent) or is_secret(sent) for _, sent in in_text):
            return None
        if is_one_to_one and any(len(set(side)) < len(in_text) for side in zip(*in_text, strict=True)):
            return None
        for blank in self.places:
            tree = changed_at(tree, blank.path, blank.in_place_of)
        return from_tree(tree, form)

    def _may_be_secret(self, word: str) -> bool:
        """A credential is removed from a whole recording, also from requests that were made before any carried it."""
        is_long = _LONG_WORD.fullmatch(word) is not None and has_digit(word)
        return is_long and (self.is_version_1 or looks_random(word))


class _Gap(NamedTuple):
    placeholder: str
    sent: str
    is_whole: bool


def _gaps(blank: _Blank, tree: dict[str, Any]) -> list[_Gap] | None:
    """What `tree` holds in the place of each placeholder. None if the text around them differs."""
    value: Any = tree
    try:
        for step in blank.path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    stored, sent = _as_text(blank.stored), _as_text(value)
    if not blank.is_prompt and REDACTION.fullmatch(placeholder := without_scheme(stored)):
        return None if isinstance(value, dict | list) else [_Gap(placeholder, without_scheme(sent), is_whole=True)]
    before, *afters = REDACTION.split(stored)[::2]
    if not isinstance(value, str | bytes) or not sent.startswith(before) or not sent.endswith(afters[-1]):
        return None
    gaps, start = [], len(before)
    for number, (found, after) in enumerate(zip(REDACTION.finditer(stored), afters, strict=True), 1):
        redacted = REDACTION.match(sent, start)
        end = (
            len(sent) - len(after) if number == len(afters) else sent.find(after, redacted.end() if redacted else start)
        )
        if end < start:
            return None
        gaps.append(_Gap(found[0], sent[start:end], not blank.is_prompt and _is_whole_value(found, sent[start:end])))
        start = end + len(after)
    return gaps


def _is_whole_value(placeholder: re.Match[str], sent: str) -> bool:
    stored = placeholder.string
    return (len(sent) < 100 and _DUMMY.fullmatch(sent) is not None) or any(
        stored.endswith(before, 0, placeholder.start())
        and re.compile(after).match(stored, placeholder.end())
        and set(ends).isdisjoint(sent)
        for before, ends, after in _WHOLE_VALUES
    )


def _as_text(leaf: Any) -> str:
    return leaf if isinstance(leaf, str) else leaf.decode("latin-1") if isinstance(leaf, bytes) else ""


def _are_prompts(exchange: Exchange, holders: list[tuple[JsonPath, Any]]) -> list[bool]:
    """For each value of a request, whether a model may read it."""
    request = exchange.request
    call = providers.read_call(exchange)
    if not (call or providers.picks_a_model(request) or providers.is_resource(request)):
        return [False] * len(holders)
    said = "\n".join(_as_text(leaf) for _, leaf in leaves(list(call.messages))) if call else ""
    return [
        path[0] == "body"
        and (not _READ_BY_THE_MODEL.isdisjoint(path) or not (_is_setting(path) or (said and _is_unsaid(leaf, said))))
        for path, leaf in holders
    ]


def _is_unsaid(leaf: Any, said: str) -> bool:
    return not any(found[0] in said for found in REDACTION.finditer(_as_text(leaf)))


def _is_setting(path: JsonPath) -> bool:
    names = [step for step in path[-2:] if isinstance(step, str)]
    return any(meaning_of(name) or groups_credentials(name) or name.endswith(("headers", "url")) for name in names)
