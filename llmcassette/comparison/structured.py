"""What a program reads in an answer: JSON, and short texts that pick a choice, such as a label, a verdict or a number.

In JSON, the shape, numbers, booleans and labels are behaviour, and free text is wording.
"""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from llmcassette.base.bodies import too_deep
from llmcassette.base.paths import format_path, leaves
from llmcassette.comparison.changes import WHOLE_ANSWER, Aspect, Change, Kind
from llmcassette.comparison.differences import ABSENT, Difference, differences
from llmcassette.comparison.languages import UNSPACED
from llmcassette.comparison.sentences import THINKING

_FENCED = re.compile(r"```\w*\s(.*)```", re.DOTALL)
_START_OF_JSON = re.compile(r"(?:^|\n|</?\w+>)[ \t]*(?=[{\[])|: (?=\{)")
_MORE_JSON = tuple(",{}[]")
_MOST_STARTS = 20  # each costs a parse

_SENTENCE_END = (".", "!", "?", "。", "！", "？")
_DECORATION = " \t\r\n\"'`*_“”" + "".join(_SENTENCE_END)
_MARKUP = re.compile(rf"{THINKING.pattern}|</?\w+>", re.DOTALL)
_MOST_WORDS = 3
_LONGEST_CHOICE = 100
# In a script without spaces, two characters are counted as one word.
_WORD = re.compile(rf"[{UNSPACED}]{{1,2}}|[^\s{UNSPACED}]+")
_VERDICT = re.compile(r"yes|no|true|false|[-+$€£]*\d[\d.,:/-]* ?[%$€£]?")

# Each word is also known with the endings and the negative prefixes below.
_DECISION_WORDS = """
    approve deny pass fail accept reject allow block safe valid escalate grant refuse decline permit permission forbid
    forbidden prohibit ban authorize authorise confirm verify verification flag succeed success correct wrong
    eligible eligibility qualify comply compliant compliance agree proceed abort halt revoke suspend dismiss defer
    pending uphold upheld overturn veto guilty innocent legal harmful harmless toxic benign malicious spam fraud
    fraudulent positive negative neutral relevant lgtm
""".split()
_ENDINGS = """
    s es ed ing al als ies ied ial able ance ion ions ation ate ates ated ating ity ty ure ures ful fully ly
""".split()
_NEGATIVE_PREFIX = "(?:un|in|im|il|ir|non|dis|mis)"
_NEGATIONS = frozenset({"not", "no", "non", "never", "un", "dis"})
_YES = frozenset({"yes", "true", "yeah", "yep", "sure", "ok", "okay", "certainly", "absolutely"})
_NO = frozenset({"no", "false", "nope", "nah"})
_BARE_VERDICTS = {"yes": _YES, "true": _YES, "no": _NO, "false": _NO}


@dataclass(frozen=True, slots=True)
class Structured:
    value: Any
    is_fenced: bool
    prose: str = ""  # what stands around it

    @property
    def format(self) -> str:
        return "JSON in a code fence" if self.is_fenced else "bare JSON"


def parse_structured(text: str) -> Structured | None:
    fenced = _FENCED.fullmatch(text.strip())
    value = _parsed(fenced[1] if fenced else text)
    return _embedded(text) if value is ABSENT else Structured(value, bool(fenced))


def _parsed(text: str) -> Any:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return ABSENT
    return ABSENT if isinstance(value, str) or (isinstance(value, dict | list) and too_deep(value)) else value


def _embedded(text: str) -> Structured | None:
    """JSON as applications pick it out of an answer: from code fences, line by line, or from between prose."""
    parts = text.split("```")
    blocks = {at: _parsed(re.sub("^[A-Za-z]+", "", parts[at])) for at in range(1, len(parts) - 1, 2)}
    if found := {at: value for at, value in blocks.items() if isinstance(value, dict | list)}:
        values = list(found.values())
        prose = "".join(part for at, part in enumerate(parts) if at not in found)
        return Structured(values if values[1:] else values[0], True, prose.strip())
    lines = [line for line in text.split("\n") if line.strip()]
    if lines and all(isinstance(_parsed(line), dict) for line in lines):
        return Structured(list(map(_parsed, lines)), False)
    for start in islice(_START_OF_JSON.finditer(text), _MOST_STARTS):
        try:
            value, end = json.JSONDecoder().raw_decode(text, start.end())
        except (ValueError, RecursionError):
            continue
        before, after = text[: start.end()].strip(), text[end:].strip()
        # Not a citation such as `[1]`, nor a part of larger JSON that is broken.
        stands_alone = not after or (_holds_objects(value) and not after.startswith(_MORE_JSON))
        if stands_alone and not too_deep(value):
            return Structured(value, False, f"{before} {after}".strip())
    return None


def _holds_objects(value: Any) -> bool:
    return bool(value) and (isinstance(value, dict) or isinstance(value[0], dict))


def structured_changes(name: str, old: Any, new: Any, schemas: list[Any]) -> Iterator[Change]:
    labels = labels_in(schemas)
    for one in differences(old, new, by_position=True):
        aspect = aspect_of(one, labels)
        kind = Kind.WORDING if aspect is Aspect.PROSE else Kind.BEHAVIOUR
        subject = f"{name} {format_path(one.path)}".strip()
        yield Change(kind, subject, one.old, one.new, aspect, one.path or WHOLE_ANSWER)


def labels_in(schemas: list[Any]) -> set[Any]:
    return {leaf for path, leaf in leaves(schemas) if "enum" in path[-2:] or "const" in path[-1:]}


def aspect_of(difference: Difference, labels: set[Any]) -> Aspect:
    values = (difference.old, difference.new)
    kinds = set(map(type, values))
    if kinds <= {int, float}:
        return Aspect.NUMBER
    if kinds == {str}:
        is_prose = all(text.strip() and text not in labels for text in values) and not are_labels(*values)
        return Aspect.PROSE if is_prose else Aspect.LABEL
    return Aspect.LABEL if kinds == {bool} else Aspect.SHAPE


def are_labels(old: str, new: str) -> bool:
    """Whether two strings in JSON are labels. A short string there is usually meant for a program to read."""
    lengths = [len(_WORD.findall(text)) for text in (old, new)]
    ends_a_sentence = [text.rstrip().endswith(_SENTENCE_END) for text in (old, new)]
    if any(length == 1 and not ends for length, ends in zip(lengths, ends_a_sentence, strict=True)):
        return True
    return (max(lengths) <= _MOST_WORDS and not any(ends_a_sentence)) or are_other_choices(old, new, ())


def are_other_choices(old: str, new: str, prompts: Iterable[str]) -> bool:
    """Whether two whole answers make different choices. Being short is not enough: "Hello" and "Hi" do not."""
    old, new = (_MARKUP.sub("", text).strip(_DECORATION).casefold() for text in (old, new))
    if min(len(old), len(new)) > _LONGEST_CHOICE:
        return False
    if _decision_changed(_words(old), _words(new)):
        return True
    choices = {old, new} - {""}
    if len(choices) < 2 or any(len(one) > _LONGEST_CHOICE or len(_WORD.findall(one)) > _MOST_WORDS for one in choices):
        return False
    if all(map(_VERDICT.fullmatch, choices)):
        return True
    # They are choices if one prompt names both. The longer is tried first, so "not spam" does not count as "spam".
    either = "|".join(map(re.escape, sorted(choices, key=len, reverse=True)))
    mention = re.compile(rf"(?<![^\W{UNSPACED}])(?:{either})(?![^\W{UNSPACED}])")
    return any(set(mention.findall(prompt.casefold())) == choices for prompt in prompts)


def _words(text: str) -> list[str]:
    """The words without punctuation, and with "n't" written out."""
    text = text.replace("’", "'").replace("won't", "will not")
    return re.findall(r"[^\W_]+", re.sub(r"\bcan(?:'t|not)", "can not", text).replace("n't", " not"))


def _decision_changed(old: list[str], new: list[str]) -> bool:
    shorter, longer = sorted((old, new), key=_length)
    if not shorter or _length(shorter) > _MOST_WORDS or "".join(old) == "".join(new):
        return False
    if _length(longer) > _MOST_WORDS:
        # A lone decision that grows into a sentence is the same one only if the sentence repeats it, not negated.
        is_repeated = shorter[0] in longer and _NEGATIONS.isdisjoint(longer)
        return len(shorter) == 1 and _is_decision(shorter[0]) and not is_repeated
    return any(map(_is_decision, old + new)) or _leaves_verdict(old, new) or _leaves_verdict(new, old)


def _length(words: list[str]) -> int:
    """A "not" is free, since it may have been part of another word."""
    return len(words) - words.count("not")


def _is_decision(word: str) -> bool:
    # Before an ending, the last letter may be dropped ("approv-al", "den-ied") or doubled ("flag-g-ed").
    stems = "|".join(one + ("?" if one[-1] in "ey" else "{1,2}") for one in _DECISION_WORDS)
    forms = f"{'|'.join(_DECISION_WORDS)}|(?:{stems})(?:{'|'.join(_ENDINGS)})"
    return re.fullmatch(f"{_NEGATIVE_PREFIX}?(?:{forms})", word) is not None


def _leaves_verdict(one: list[str], other: list[str]) -> bool:
    """Whether `one` is a bare yes or no, and `other` does not start with a word that means the same."""
    synonyms = _BARE_VERDICTS.get(" ".join(one))
    return synonyms is not None and other[0] not in synonyms
