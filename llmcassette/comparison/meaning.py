"""Whether prose has changed its meaning, by rules about language. What no rule finds is left for a reader."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from itertools import islice
from typing import NamedTuple

from llmcassette.base.calls import Call
from llmcassette.comparison.changes import message_text
from llmcassette.comparison.facts import Fact, Passage, facts_in, reason_for
from llmcassette.comparison.languages import Lexicon, folded, is_another_language, lexicon_for
from llmcassette.comparison.sentences import THINKING, Sentence, only_in, reversal, sentences_in, still_there
from llmcassette.matching.canonical import Canonical
from llmcassette.matching.masks import Masker

REFUSAL = "refusal"

_OPENING = 3  # sentences; a refusal may come after an apology and a word of sympathy
_MOST_FINDINGS = 5
_LONGEST_GREETING = 30  # characters
_URL_PATH = re.compile(r"https?://[^/\s]+(/[\w/?=&%-]*\w)")


class Finding(NamedTuple):
    reason: str
    old: str  # the sentence
    new: str


class Circumstances:
    """What may account for another value in an answer: a mask, or an edit of the request."""

    def __init__(self, old: Call, new: Call, masker: Masker) -> None:
        self._calls, self._masker = (old, new), masker
        self._passages: dict[Lexicon, list[Passage]] = {}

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
        if self._calls[0].messages == self._calls[1].messages:
            return False
        if lexicon not in self._passages:
            was, now = self._prompts
            self._passages[lexicon] = [Passage(one, lexicon) for one in (only_in(was, now), only_in(now, was), now)]
        removed, added, prompt = self._passages[lexicon]
        if added.mentions(new) <= removed.mentions(new):
            return False
        if added.mentions(old) < removed.mentions(old):
            return True
        return bool(added.mentions(new, Fact.is_same_as)) and not prompt.mentions(old)  # a bare 3 is not "3 days"


def changes_of_meaning(old: str, new: str, circumstances: Circumstances) -> list[Finding]:
    """At most one for each sentence. A refusal or another language stands for the whole answer."""
    old, new = (THINKING.sub("", text) for text in (old, new))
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
    (old_place, old_reply), (new_place, new_reply) = _opening(was, lexicon), _opening(now, lexicon)
    if {old_reply, new_reply} == {"yes", "no"}:
        findings.append(Finding("yes or no", was.pop(old_place), now.pop(new_place)))
    edited = _EditedAnswer(was, now, lexicon, circumstances)
    return findings + list(islice(edited.findings(refusals), _MOST_FINDINGS))


def is_respelled(old: str, new: str) -> bool:
    """Whether two short answers are the same facts in other spellings, as "$1,000.00" and "$1000" are."""
    lexicon = lexicon_for(old, new)
    was, now = (_Statement(text, facts_in(text, lexicon), lexicon) for text in (folded(old[:100]), folded(new[:100])))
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


def _opening(sentences: list[str], lexicon: Lexicon) -> tuple[int, str | None]:
    """Which sentence opens with a yes or a no, and with which. A greeting may come before it."""
    for place, sentence in enumerate(sentences[:_OPENING]):
        if found := lexicon.opening.match(folded(sentence)):
            return place, "no" if found["no"] else "yes"
        if len(sentence) > _LONGEST_GREETING or not sentence.endswith((",", "!", "，", "！")):
            break
    return 0, None


class _Statement(NamedTuple):
    """A sentence and its facts."""

    text: str
    facts: list[Fact]
    lexicon: Lexicon

    def frame(self) -> list[str]:
        """The text around the facts."""
        starts, ends = [0, *(fact.end for fact in self.facts)], [*(fact.start for fact in self.facts), None]
        return [self.text[start:end] for start, end in zip(starts, ends, strict=True)]

    def is_list(self) -> bool:
        """In "8, 10 and 12", the order says nothing."""
        between = self.frame()[1:-1]
        return all(text.strip() in (",", "、") or text.strip(" ,") in self.lexicon.list_words for text in between)

    def neighbours(self, fact: Fact) -> set[str]:
        sides = self.lexicon.words(self.text[: fact.start])[::-1], self.lexicon.words(self.text[fact.end :])
        stems = ([term.stem for term in map(self.lexicon.term, words) if not term.is_common] for words in sides)
        return {stem for side in stems for stem in side[:1]}


class _EditedAnswer:
    def __init__(self, old: list[str], new: list[str], lexicon: Lexicon, circumstances: Circumstances) -> None:
        self._lexicon, self._circumstances = lexicon, circumstances
        self._old, self._new = only_in(old, new), only_in(new, old)
        self._last = {*old[-1:], *new[-1:]} if circumstances.is_cut_off else set()

    def findings(self, refusals: tuple[str | None, str | None]) -> Iterator[Finding]:
        was, now = ([Sentence(text, self._lexicon) for text in side] for side in (self._old, self._new))
        for old_place, new_place in still_there(was, now):
            old, new = was[old_place], now[new_place]
            if _swaps_only_plain_words(old, new, self._lexicon):
                continue
            masked = self._masked(old.text), self._masked(new.text)
            old_text, new_text = (self._lexicon.respelled(folded(text)) for text in masked)
            # "I cannot help" and "I must decline to help" are one refusal.
            reason = None if (old.text, new.text) == refusals else reversal(old_text, new_text, self._lexicon)
            around = _around(self._old, old_place, self._lexicon), _around(self._new, new_place, self._lexicon)
            if reason := reason or self._other_fact(old_text, new_text, around, is_rephrased=old.topic != new.topic):
                yield Finding(reason, old.text, new.text)
            elif _has_path_in_another_case(*masked):
                yield Finding("URL", old.text, new.text)

    def _masked(self, sentence: str) -> str:
        text = self._circumstances.masked(sentence)
        if sentence in self._last:  # "$49.99" may have been cut to "$49"
            text = re.sub(r"(?<!\S)[!-~]*[0-9a-zA-Z]$", "", text)
        return text

    def _other_fact(self, old: str, new: str, around: tuple[Passage, Passage], *, is_rephrased: bool) -> str | None:
        was = _Statement(old, facts_in(old, self._lexicon), self._lexicon)
        now = _Statement(new, facts_in(new, self._lexicon) if was.facts else [], self._lexicon)

        def stands_in(before: Fact, after: Fact) -> bool:
            return not is_rephrased or (
                _has_same_role(was, before, now, after) and not _have_moved(before, after, around)
            )

        for before, after in _replaced(was, now, stands_in):
            if not self._circumstances.explain(before, after, self._lexicon):
                return reason_for(before, after)
        return None


def _swaps_only_plain_words(old: Sentence, new: Sentence, lexicon: Lexicon) -> bool:
    """A quick look that spares the rules most sentences of a long answer."""
    was, now = old.text.split(), new.text.split()
    if len(was) != len(now) or any(term.sign for term in set(old.terms) ^ set(new.terms)):
        return False
    # A word that is still in the text has moved, or has gained a prefix such as "un".
    return all(
        _is_plain(one, lexicon) and _is_plain(other, lexicon) and one not in new.text and other not in old.text
        for one, other in zip(was, now, strict=True)
        if one != other
    )


@lru_cache(maxsize=50_000)
def _is_plain(word: str, lexicon: Lexicon) -> bool:
    """Whether no rule knows this word, even after a number. A capital letter may start the name of a street."""
    if not (word.isalpha() and word.islower()):
        return False
    word = folded(word)
    term = lexicon.term(word)
    if term.is_common or term.sign or lexicon.negation.search(word) or lexicon.respelled(word) != word:
        return False
    return [fact.spelling for fact in facts_in(f"in {word} and 2 {word}", lexicon)] == ["2"]


def _has_path_in_another_case(old: str, new: str) -> bool:
    """Facts are read in lower case, but a server tells /aB from /Ab."""
    was, now = _URL_PATH.findall(old), _URL_PATH.findall(new)
    return was != now and list(map(str.lower, was)) == list(map(str.lower, now))


def _have_moved(before: Fact, after: Fact, around: tuple[Passage, Passage]) -> bool:
    """When sentences are split or joined, each fact is still in the next one."""
    was, now = around
    return bool(now.mentions(before, Fact.is_same_as) and was.mentions(after, Fact.is_same_as))


def _around(sentences: list[str], place: int, lexicon: Lexicon) -> Passage:
    return Passage(sentences[max(0, place - 1) : place + 2], lexicon)


def _replaced(old: _Statement, new: _Statement, stands_in: Callable[[Fact, Fact], bool]) -> Iterator[tuple[Fact, Fact]]:
    """Each fact that stands where another stood. One that only came, went or moved is a rewording."""
    if old.frame() == new.frame() and not old.is_list():
        for before, after in zip(old.facts, new.facts, strict=True):
            if before.could_replace(after) and not before.agrees_with(after):
                yield before, after
        return
    lost, gained = _unmatched(old.facts, new.facts)
    for before in lost:
        if other := next((fact for fact in gained if before.could_replace(fact) and stands_in(before, fact)), None):
            gained.remove(other)
            yield before, other


def _has_same_role(old: _Statement, before: Fact, new: _Statement, after: Fact) -> bool:
    """A bare number could be about anything, so it must be the only one, or have a word beside it that stayed."""
    if before.kind == after.kind != "number" or (before.unit and before.measure == after.measure):
        return True
    if len(old.facts) == len(new.facts) == 1 and before.has_digits and after.has_digits:
        return True
    return bool(old.neighbours(before) & new.neighbours(after))


def _unmatched(old: list[Fact], new: list[Fact]) -> tuple[list[Fact], list[Fact]]:
    lost, gained = list(old), list(new)
    for matches in (Fact.is_same_as, Fact.agrees_with):
        for before in list(lost):
            if after := next((fact for fact in gained if matches(before, fact)), None):
                lost.remove(before)
                gained.remove(after)
    return lost, gained
