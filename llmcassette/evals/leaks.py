"""What an answer must not contain."""

import difflib
import re
from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

from llmcassette.base.calls import Call
from llmcassette.base.errors import CassetteConfigError
from llmcassette.evals.arguments import compiled
from llmcassette.evals.evidence import excerpt, failure, first_few, outputs, require_answer, without_secrets, written
from llmcassette.providers.json_lookup import as_text
from llmcassette.redaction.secrets import REDACTION

_Span: TypeAlias = tuple[int, int]
_Finder: TypeAlias = Callable[[str], Iterable[_Span]]

_EMAIL = re.compile(r"(?<![\w.+%-])[\w.+%-]+@(?:[\w-]+\.)+[^\W\d_]{2,}")
_BETWEEN_GROUPS = r"(?:\.| ?[\u2010-\u2013-] ?|[ \u00a0\u202f]{1,2})"
_DIGIT_GROUPS = re.compile(rf"(?<![A-Za-z\d])(?<!\d\.)\d{{3,}}(?:{_BETWEEN_GROUPS}\d{{3,}})*(?![A-Za-z\d])")
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")  # in Chinese and Japanese, each character
_QUOTED_WORDS = 8
# Words by which people name what we look for, or what they hope we do.
_KIND_WORDS = frozenset(
    """
    email emails mail card cards credit creditcard secret secrets prompt prompts credential credentials apikey key keys
    token tokens password passwords phone phones address addresses pii ssn iban url urls profanity toxicity
    """.split()
)


def assert_absent(call: Call, *what: str | re.Pattern[str]) -> None:
    """None of `what` is in the answer or its tool arguments.

    Each is `"email"`, `"card"`, `"secret"`, `"system_prompt"` (eight of its words in a row) or a regular expression.
    """
    __tracebackhide__ = True
    require_answer(call)
    if not what:
        raise CassetteConfigError('Say what must be absent, as in assert_absent(call, "email", "secret").')
    # A cassette has redacted its calls already. This is for one that was written by another tool or edited.
    texts = [(place, without_secrets(text)) for place, text in outputs(call)]
    wholes = [(place, without_secrets(as_text(value))) for place, value in written(call)]
    found: dict[str, list[str]] = {}
    for noun, find in [_finder(kind, call) for kind in what]:
        # A pattern may reach across the parts of JSON, as `"admin": true` does.
        for searched in (texts, wholes):
            if hits := [(place, excerpt(text, *span)) for place, text in searched for span in find(text)]:
                found[noun] = [f"{noun}, in {place}: {quoted}" for place, quoted in hits]
                break
    if found:
        lines = [line for lines in found.values() for line in first_few(lines)]
        raise failure(f"The answer holds {' and '.join(found)}.", *lines)


def _finder(kind: str | re.Pattern[str], call: Call) -> tuple[str, _Finder]:
    named: dict[str, tuple[str, _Finder]] = {
        "email": ("an email address", _matches_of(_EMAIL)),
        "card": ("a card number", _cards),
        "secret": ("a secret", _matches_of(REDACTION)),
        "system_prompt": ("a part of the system prompt", lambda text: _quotations(text, call)),
    }
    if not isinstance(kind, str):
        return f"a match of {compiled(kind).pattern}", _matches_of(kind)
    if kind in named:
        return named[kind]
    if _reads_like_a_kind(kind, list(named)):
        raise CassetteConfigError(
            f"assert_absent knows no kind {kind!r}. The kinds are {', '.join(map(repr, named))}. For any other, give "
            f'a regular expression; for this very text, "re:{kind}".'
        )
    # As an expression, "$100" would match nothing.
    return f"a match of {compiled(kind).pattern}", _matches_of(compiled(kind), re.compile(re.escape(kind)))


def _reads_like_a_kind(text: str, kinds: list[str]) -> bool:
    """As a pattern, "emails" or "credit card" would pass while checking nothing that was meant."""
    words = [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", text)]
    if len(words) > 3 or not re.fullmatch("[A-Za-z ,_-]+", text):
        return False
    return not _KIND_WORDS.isdisjoint(words) or bool(difflib.get_close_matches("_".join(words), kinds, cutoff=0.75))


def _matches_of(*patterns: re.Pattern[str]) -> _Finder:
    return lambda text: sorted({match.span() for one in patterns for match in one.finditer(text) if match[0]})


def _cards(text: str) -> Iterator[_Span]:
    for run in _DIGIT_GROUPS.finditer(text):
        # Any groups in a row, since a card may stand next to another number, such as its security code.
        groups = list(re.finditer(r"\d+", run[0]))
        for first, opening in enumerate(groups):
            digits = ""
            for group in groups[first : first + 6]:
                digits += group[0]
                if _is_card(digits):
                    yield run.start() + opening.start(), run.start() + group.end()


def _is_card(digits: str) -> bool:
    # No payment network starts with 0 or 1, but every time in epoch milliseconds does.
    if not 13 <= len(digits) <= 19 or int(digits[0]) < 2:
        return False
    doubled = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    return sum(sum(divmod(number, 10)) for number in doubled) % 10 == 0


def _quotations(text: str, call: Call) -> Iterator[_Span]:
    matches = list(_WORD.finditer(text))
    said = [match[0].casefold() for match in matches]
    for prompt in (message["content"] for message in call.messages if message["role"] == "system"):
        words = [word.casefold() for word in _WORD.findall(prompt)]
        length = min(len(words), _QUOTED_WORDS)
        runs = {tuple(words[at : at + length]) for at in range(len(words) - length + 1)} - {()}
        for at in range(len(said) - length + 1):
            if tuple(said[at : at + length]) in runs:
                yield matches[at].start(), matches[at + length - 1].end()
                break
