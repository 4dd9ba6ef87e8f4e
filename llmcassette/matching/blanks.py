"""The places where a recorded request has a placeholder, and what another request may hold there.

A placeholder for a whole credential stands for any value, since CI has a dummy where the recording had a secret. In
running text, such as a prompt, it stands only for a secret. What a `redact` pattern took out may be data, which has no
dummy unless it says that it is one.
"""

import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from llmcassette import providers
from llmcassette.base.exchange import Exchange
from llmcassette.base.paths import JsonPath, changed_at, leaves, value_at_path
from llmcassette.matching.canonical import Canonical
from llmcassette.matching.masks import as_tree, from_tree
from llmcassette.providers.fields import READ_BY_THE_MODEL
from llmcassette.redaction.fields import meaning_at
from llmcassette.redaction.names import Kind, Meaning, groups_credentials, meaning_of
from llmcassette.redaction.secrets import (
    REDACTION,
    REDACTION_PREFIX,
    has_digit,
    header_meaning,
    looks_random,
    without_scheme,
)

# A whole value inside a string, in a query, a link's password, JSON or XML: what stands before it, with its name if it
# has one, what the value may be, and what follows it.
_WHOLE_VALUES = [
    (r"(?P<name>[\w-]*)=", r'[^\s&;#"]*', r'\Z|[&;#"]'),
    (r":", r"[^\s@/]*", r"@"),
    (r"""(?:(?P<name>[\w-]+)\\*["']? ?[:=] ?\\*)?["]""", r'[^"]*', r'\\*"'),
    (r"Bearer ", r'[^\s"]*', r'\Z|\\*"'),
    (r"(?:(?P<name>[\w-]+)(?: [^<>]*)?)?>", r"[^<]*", r"<"),
]
_NAME_REACH = 100
# Elsewhere, as in a path, another word may name another thing, so a dummy has to say that it is one.
_DUMMY = re.compile(r"(?:[\w:.-]*[\d_:.-])?(?:dummy|fake|test|placeholder)(?:[\d_:.-][\w:.-]*)?", re.IGNORECASE)
_LONG_WORD = re.compile(r"[\w.~+/=:-]{12,}")
_PROMPT_NAME = re.compile(r"\w*prompt|inputs?|instructions?|question|text", re.IGNORECASE)  # in an API that is unknown


class _Blank(NamedTuple):
    path: JsonPath
    stored: str | bytes
    is_prompt: bool
    has_credentials_name: bool

    def in_place_of(self, sent: Any) -> str | bytes:
        return self.stored


class _Gap(NamedTuple):
    placeholder: str
    sent: str | None  # None for a null, a number or a boolean
    is_whole: bool
    has_credentials_name: bool


@dataclass(frozen=True, slots=True)
class Blanks:
    places: tuple[_Blank, ...]
    parameters: frozenset[str]  # a model call's key leaves out those that hold a placeholder
    may_be_data: bool  # the test has `redact` patterns
    is_version_1: bool  # that release took any long word with a digit for a secret

    @classmethod
    def of(cls, exchange: Exchange, form: Canonical, *, has_patterns: bool) -> "Blanks":
        """`form` is that of the exchange's request, as it is compared."""
        tree = as_tree(form)
        holders = [
            (path, leaf) for path, leaf in leaves(tree) if REDACTION_PREFIX in _as_text(leaf) and not _is_model(path)
        ]
        prompts = _are_prompts(exchange, holders) if holders else []
        query = parse_qsl(urlsplit(exchange.request.url).query) if "operation" in form.target else []
        return cls(
            tuple(
                _Blank(path, leaf, is_prompt, _has_credentials_name(tree, path))
                for (path, leaf), is_prompt in zip(holders, prompts, strict=True)
            ),
            frozenset(name for name, value in query if REDACTION.fullmatch(value)),
            may_be_data=has_patterns,
            is_version_1=exchange.key_version == 1,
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
        dummies: set[str] = set()
        in_text: set[tuple[str, str]] = set()
        for blank in self.places:
            gaps = _gaps(blank, tree)
            if gaps is None:
                return None
            for gap in gaps:
                if blank.is_prompt or not self._takes_as_dummy(gap):
                    in_text.add((gap.placeholder, gap.sent or ""))
                elif gap.sent:
                    dummies.add(gap.sent)
        if not all(sent in dummies or self._may_be_late_secret(sent) or is_secret(sent) for _, sent in in_text):
            return None
        if is_one_to_one and any(len(set(side)) < len(in_text) for side in zip(*in_text, strict=True)):
            return None
        for blank in self.places:
            tree = changed_at(tree, blank.path, blank.in_place_of)
        return from_tree(tree, form)

    def _takes_as_dummy(self, gap: _Gap) -> bool:
        if gap.sent and says_it_is_a_dummy(gap.sent):
            return True
        if not gap.is_whole:
            return False
        if gap.has_credentials_name or gap.sent == "":
            return True
        return not self.may_be_data and not re.search(r"\s", gap.sent or "")

    def _may_be_late_secret(self, word: str) -> bool:
        """A credential is removed from a whole recording, also from requests that were made before any carried it."""
        if not (_LONG_WORD.fullmatch(word) and has_digit(word)):
            return False
        return self.is_version_1 or (looks_random(word) and not self.may_be_data)


def says_it_is_a_dummy(value: str) -> bool:
    return len(value) < 100 and _DUMMY.fullmatch(value) is not None


def _gaps(blank: _Blank, tree: dict[str, Any]) -> list[_Gap] | None:
    """What `tree` holds in the place of each placeholder. None if the text around them differs."""
    try:
        value = value_at_path(tree, blank.path)
    except LookupError:
        return None
    stored, sent = _as_text(blank.stored), _as_text(value)
    is_text = isinstance(value, str | bytes)
    if not blank.is_prompt and REDACTION.fullmatch(placeholder := without_scheme(stored)):
        if isinstance(value, dict | list):
            return None
        is_named = blank.has_credentials_name or placeholder != stored
        return [_Gap(placeholder, without_scheme(sent) if is_text else None, True, is_named)]
    before, *afters = REDACTION.split(stored)[::2]
    if not is_text or not sent.startswith(before) or not sent.endswith(afters[-1]):
        return None
    gaps, start = [], len(before)
    for number, (found, after) in enumerate(zip(REDACTION.finditer(stored), afters, strict=True), 1):
        redacted = REDACTION.match(sent, start)
        end = (
            len(sent) - len(after) if number == len(afters) else sent.find(after, redacted.end() if redacted else start)
        )
        if end < start:
            return None
        gaps.append(_gap_in_text(blank, found, sent[start:end]))
        start = end + len(after)
    return gaps


def _gap_in_text(blank: _Blank, placeholder: re.Match[str], sent: str) -> _Gap:
    stored, (start, end) = placeholder.string, placeholder.span()
    for before, value, after in _WHOLE_VALUES:
        opening = re.search(rf"{before}\Z", stored[max(start - _NAME_REACH, 0) : start])
        if opening and re.fullmatch(value, sent) and re.compile(after).match(stored, end):
            # A link's password and a bearer token need no name.
            is_named = "name" not in opening.re.groupindex or _is_credentials(meaning_of(opening["name"] or ""))
            return _Gap(placeholder[0], sent, True, is_named or blank.has_credentials_name)
    return _Gap(placeholder[0], sent, False, False)


def _has_credentials_name(tree: dict[str, Any], path: JsonPath) -> bool:
    if path[0] == "query":
        return _is_credentials(meaning_of(tree["query"][path[1]][0]))
    if path[0] == "headers":
        return _is_credentials(header_meaning(str(path[1])))
    return _is_credentials(meaning_at(value_at_path(tree, path[:-1]), path[-1], _last_name(path[:-1])))


def _is_credentials(meaning: Meaning | None) -> bool:
    return meaning is not None and meaning.kind not in (Kind.HANDLE, Kind.VALUE)


def _is_model(path: JsonPath) -> bool:
    """One model never answers for another."""
    return path in (("model",), ("deployment",), ("body", "model"))


def _last_name(path: JsonPath) -> str:
    return next((step for step in reversed(path) if isinstance(step, str)), "")


def _as_text(leaf: Any) -> str:
    return leaf if isinstance(leaf, str) else leaf.decode("latin-1") if isinstance(leaf, bytes) else ""


def _are_prompts(exchange: Exchange, holders: list[tuple[JsonPath, Any]]) -> list[bool]:
    """For each value of a request, whether a model may read it."""
    request = exchange.request
    call = providers.read_call(exchange)
    if not (call or providers.picks_a_model(request) or providers.is_resource(request)):
        return [path[0] == "body" and _PROMPT_NAME.fullmatch(_last_name(path)) is not None for path, _ in holders]
    said = "\n".join(_as_text(leaf) for _, leaf in leaves(list(call.messages))) if call else ""
    return [
        path[0] == "body"
        and (not READ_BY_THE_MODEL.isdisjoint(path) or not (_is_setting(path) or (said and _is_unsaid(leaf, said))))
        for path, leaf in holders
    ]


def _is_unsaid(leaf: Any, said: str) -> bool:
    return not any(found[0] in said for found in REDACTION.finditer(_as_text(leaf)))


def _is_setting(path: JsonPath) -> bool:
    names = [step for step in path[-2:] if isinstance(step, str)]
    return any(meaning_of(name) or groups_credentials(name) or name.endswith(("headers", "url")) for name in names)
