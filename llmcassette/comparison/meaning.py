"""Whether prose has changed its meaning, by rules about language. What no rule finds is left for a reader."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from llmcassette.base.calls import Call
from llmcassette.comparison.facts import Fact, facts_in, reason_for
from llmcassette.comparison.languages import Lexicon, folded, is_another_language, lexicon_for
from llmcassette.comparison.polarity import reversal
from llmcassette.comparison.sentences import Sentence, likeness, only_in, sentences_in, still_there
from llmcassette.comparison.showing import message_text
from llmcassette.matching.canonical import Canonical
from llmcassette.matching.masks import Masker

REFUSAL = "refusal"

_THINKING = re.compile(r"^\s*<think(?:ing)?>.*</think(?:ing)?>", re.DOTALL)
_OPENING = 3  # sentences; a refusal may come after an apology and a word of sympathy
_MOST_FINDINGS = 5


class Finding(NamedTuple):
    reason: str
    old: str  # the sentence
    new: str


class Circumstances:
    """What may account for another value in an answer: a mask, or an edit of the request."""

    def __init__(self, old: Call, new: Call, masker: Masker) -> None:
        self._calls, self._masker = (old, new), masker
        self._edited_facts: dict[Lexicon, list[list[Fact]]] = {}

    @property
    def is_cut_off(self) -> bool:
        return any(call.response.ending or call.finish_reason == "length" for call in self._calls)

    def masked(self, sentence: str) -> str:
        masked = self._masker.apply(Canonical({}, sentence)).body
        return masked if isinstance(masked, str) else sentence

    @cached_property
    def _prompts(self) -> list[list[str]]:
        return [sentences_in("\n".join(map(message_text, call.messages))) for call in self._calls]

    def explain(self, old: Fact, new: Fact, lexicon: Lexicon) -> bool:
        """Whether the request's edit put the new value in the place of the old one, or gave one where it gave none."""
        if lexicon not in self._edited_facts:
            was, now = self._prompts
            self._edited_facts[lexicon] = [_facts_of(only_in(*sides), lexicon) for sides in ((was, now), (now, was))]
        before, after = self._edited_facts[lexicon]
        if _count(new, after) <= _count(new, before):
            return False
        if _count(old, after) < _count(old, before):
            return True
        is_spelled_out = any(map(new.is_same_as, after))  # a bare 3 does not explain "3 days"
        return is_spelled_out and not _count(old, _facts_of(self._prompts[1], lexicon))


def _facts_of(sentences: list[str], lexicon: Lexicon) -> list[Fact]:
    return [fact for sentence in sentences for fact in facts_in(lexicon.respelled(folded(sentence)), lexicon)]


def _count(fact: Fact, facts: list[Fact]) -> int:
    return sum(map(fact.agrees_with, facts))


def changes_of_meaning(old: str, new: str, circumstances: Circumstances) -> list[Finding]:
    """At most one for each sentence. A refusal or another language stands for the whole answer."""
    old, new = (_THINKING.sub("", text) for text in (old, new))
    was, now = sentences_in(old), sentences_in(new)
    if not was or not now:
        return []
    refusals = _refusal(was, now), _refusal(now, was)
    if bool(refusals[0]) != bool(refusals[1]):
        return [Finding(REFUSAL, refusals[0] or was[0], refusals[1] or now[0])]
    if is_another_language(old, new):
        return [Finding("language", was[0], now[0])]
    findings = []
    lexicon = lexicon_for(old, new)
    if {_opening(was[0], lexicon), _opening(now[0], lexicon)} == {"yes", "no"}:
        findings.append(Finding("yes or no", was.pop(0), now.pop(0)))
    edited = _EditedAnswer(was, now, lexicon, circumstances)
    return findings + list(islice(edited.findings(refusals), _MOST_FINDINGS))


def is_respelled(old: str, new: str) -> bool:
    """Whether two short answers are the same facts in other spellings, as "$1,000.00" and "$1000" are."""
    lexicon = lexicon_for(old, new)
    was, now = (_Stated(text, facts_in(text, lexicon)) for text in (folded(old[:100]), folded(new[:100])))
    has_more = any(lexicon.words(text) for text in was.frame() + now.frame())
    return bool(was.facts) and not has_more and [one.values for one in was.facts] == [one.values for one in now.facts]


def _refusal(sentences: list[str], other_version: list[str]) -> str | None:
    """The sentence that refuses. "I can't give legal advice, but ..." before the same answer is only a disclaimer."""
    opening = " ".join(sentences[:_OPENING])
    lexicon = lexicon_for(opening, "")
    for sentence in sentences[:_OPENING]:
        text = folded(sentence)
        if found := lexicon.refusal.search(text):
            clause_end = lexicon.clause_end.search(text, found.end())
            rest = [text[clause_end.end() :] if clause_end else "", *sentences[sentences.index(sentence) + 1 :]]
            answer = Sentence(" ".join(other_version), lexicon).topic
            kept = answer & Sentence(" ".join(rest), lexicon).topic
            is_disclaimer = len(kept) >= max(3, 0.6 * len(answer))
            other_refuses = any(lexicon.refusal.search(folded(one)) for one in other_version[:_OPENING])
            return None if is_disclaimer and not other_refuses else sentence
    return None


def _opening(sentence: str, lexicon: Lexicon) -> str | None:
    found = lexicon.opening.match(folded(sentence))
    return found and ("no" if found["no"] else "yes")


class _EditedAnswer:
    def __init__(self, old: list[str], new: list[str], lexicon: Lexicon, circumstances: Circumstances) -> None:
        self._lexicon, self._circumstances = lexicon, circumstances
        self._old, self._new = only_in(old, new), only_in(new, old)
        self._last = {*old[-1:], *new[-1:]} if circumstances.is_cut_off else set()

    def findings(self, refusals: tuple[str | None, str | None]) -> Iterator[Finding]:
        was, now = ([Sentence(text, self._lexicon) for text in side] for side in (self._old, self._new))
        for old, new in still_there(was, now):
            texts = self._plain(old.text), self._plain(new.text)
            # "I cannot help" and "I must decline to help" are one refusal.
            reason = None if (old.text, new.text) == refusals else reversal(*texts, self._lexicon)
            if reason := reason or self._other_fact(*texts, is_same_frame=likeness(old.topic, new.topic) == 1):
                yield Finding(reason, old.text, new.text)

    def _plain(self, sentence: str) -> str:
        text = self._circumstances.masked(sentence)
        if sentence in self._last:  # "$49.99" may have been cut to "$49"
            text = re.sub(r"(?<!\S)[!-~]*[0-9a-zA-Z]$", "", text)
        return self._lexicon.respelled(folded(text))

    @cached_property
    def _all_facts(self) -> list[set[object]]:
        """The values in the edited sentences of each version."""
        facts = (
            [fact for text in side for fact in facts_in(self._plain(text), self._lexicon)]
            for side in (self._old, self._new)
        )
        return [{value for fact in side for value in fact.values} for side in facts]

    def _other_fact(self, old: str, new: str, *, is_same_frame: bool) -> str | None:
        was = facts_in(old, self._lexicon)
        now = facts_in(new, self._lexicon) if was else []
        for before, after in self._replaced(_Stated(old, was), _Stated(new, now), is_same_frame=is_same_frame):
            if not self._circumstances.explain(before, after, self._lexicon):
                return reason_for(before, after)
        return None

    def _replaced(self, old: "_Stated", new: "_Stated", *, is_same_frame: bool) -> Iterator[tuple[Fact, Fact]]:
        """Each fact that stands where another stood. One that only came, went or moved is a rewording."""
        if len(old.facts) == len(new.facts) and old.frame() == new.frame():
            pairs = zip(old.facts, new.facts, strict=True)
            is_list = all(
                text.strip() in (",", "、") or text.strip(" ,") in self._lexicon.list_words
                for text in old.frame()[1:-1]
            )
            if not is_list:
                yield from (
                    pair for pair in pairs if pair[0].could_replace(pair[1]) and not pair[0].agrees_with(pair[1])
                )
                return
        lost, gained = _unmatched(old.facts, new.facts)
        for before in lost:
            for after in filter(before.could_replace, gained):
                if is_same_frame or (
                    self._has_same_role(old, before, new, after) and not self._have_changed_sentences(before, after)
                ):
                    gained.remove(after)
                    yield before, after
                    break

    def _has_same_role(self, old: "_Stated", before: Fact, new: "_Stated", after: Fact) -> bool:
        """A bare number could be about anything, so it needs a word beside it that is still there."""
        if before.kind == after.kind != "number" or (before.unit and before.measure == after.measure):
            return True
        if len(old.facts) == len(new.facts) == 1 and before.has_digits and after.has_digits:
            return True
        return bool(old.neighbours(before, self._lexicon) & new.neighbours(after, self._lexicon))

    def _have_changed_sentences(self, before: Fact, after: Fact) -> bool:
        """Sentences that were split or joined leave each fact in the answer."""
        was, now = self._all_facts
        return bool(before.values & now and after.values & was)


class _Stated(NamedTuple):
    text: str
    facts: list[Fact]

    def frame(self) -> list[str]:
        """The text around the facts."""
        starts, ends = [0, *(fact.end for fact in self.facts)], [*(fact.start for fact in self.facts), None]
        return [self.text[start:end] for start, end in zip(starts, ends, strict=True)]

    def neighbours(self, fact: Fact, lexicon: Lexicon) -> set[str]:
        sides = lexicon.words(self.text[: fact.start])[::-1], lexicon.words(self.text[fact.end :])
        stems = ([term.stem for term in map(lexicon.term, words) if not term.is_common] for words in sides)
        return {stem for side in stems for stem in side[:1]}


def _unmatched(old: list[Fact], new: list[Fact]) -> tuple[list[Fact], list[Fact]]:
    lost, gained = list(old), list(new)
    for matches in (Fact.is_same_as, Fact.agrees_with):
        for before in list(lost):
            if after := next((fact for fact in gained if matches(before, fact)), None):
                lost.remove(before)
                gained.remove(after)
    return lost, gained
