"""Telling a label, whose change is behaviour, from free text, whose change is wording."""

import re
from collections.abc import Iterable

_SENTENCE_END = (".", "!", "?", "。", "！", "？")
_DECORATION = " \t\r\n\"'`*_“”" + "".join(_SENTENCE_END)
_MARKUP = re.compile(r"^\s*<think(?:ing)?>.*</think(?:ing)?>|</?\w+>", re.DOTALL)
_MOST_WORDS = 3
_LONGEST_CHOICE = 100
_UNSPACED = r"\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
# These scripts put no spaces between words, so two characters are counted as one.
_WORD = re.compile(rf"[{_UNSPACED}]{{1,2}}|[^\s{_UNSPACED}]+")
_VERDICT = re.compile(r"yes|no|true|false|[-+$€£]*\d[\d.,:/-]* ?[%$€£]?")


def are_labels(old: str, new: str) -> bool:
    """For two strings in JSON, where a short one is there for a program to read."""
    lengths = [len(_WORD.findall(text)) for text in (old, new)]
    ends_a_sentence = [text.rstrip().endswith(_SENTENCE_END) for text in (old, new)]
    if any(length == 1 and not ends for length, ends in zip(lengths, ends_a_sentence, strict=True)):
        return True
    return (max(lengths) <= _MOST_WORDS and not any(ends_a_sentence)) or are_other_choices(old, new, ())


def are_other_choices(old: str, new: str, prompts: Iterable[str]) -> bool:
    """For two whole answers. Being short is not enough, or "Hello" and "Hi" would be a change of behaviour."""
    choices = {_MARKUP.sub("", text).strip(_DECORATION).casefold() for text in (old, new)} - {""}
    if len(choices) < 2 or any(len(one) > _LONGEST_CHOICE or len(_WORD.findall(one)) > _MOST_WORDS for one in choices):
        return False
    if all(map(_VERDICT.fullmatch, choices)):
        return True
    # The longer first, so that "not spam" is no mention of "spam".
    either = "|".join(map(re.escape, sorted(choices, key=len, reverse=True)))
    mention = re.compile(rf"(?<![^\W{_UNSPACED}])(?:{either})(?![^\W{_UNSPACED}])")
    return any(set(mention.findall(prompt.casefold())) == choices for prompt in prompts)
