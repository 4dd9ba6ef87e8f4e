"""Whether an edit negates a sentence, or turns it into its opposite. "Not allowed" to "forbidden" does neither."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from llmcassette.comparison.languages import Lexicon, Term

_SHORTEST_NEGATED = 4  # letters after a prefix: "into" is not the opposite of "to"
_MOSTLY = 0.6
_THREE_WORDS = re.compile(r"\b(?=(\w+ (\w+) \w+))")


@dataclass(eq=False, slots=True)
class _Clause:
    words: list[str]  # without the negation
    stems: set[str]
    is_negated: bool
    negated_stem: str  # the word that the negation is about
    absent_stem: str | None  # in "no small box", that is "small" and this is "box"
    action_stem: str | None  # in "no dog in the yard is barking", this is "bark"


def reversal(old: str, new: str, lexicon: Lexicon) -> str | None:
    """The reason, if one of two folded sentences says the reverse of the other."""
    was, now = list(_clauses(old, lexicon)), list(_clauses(new, lexicon))
    settled = set()
    for before, after in _with_opposites(was, now, lexicon):
        if before.is_negated == after.is_negated and not _have_changed_places(before, after, lexicon):
            return "opposite"
        settled |= {before, after}
    was, now = ([clause for clause in side if clause not in settled] for side in (was, now))
    return "negation" if _loses_negation(was, now) or _loses_negation(now, was) else None


def _clauses(sentence: str, lexicon: Lexicon) -> Iterator[_Clause]:
    for text in lexicon.clause_end.split(_without_both_sides(sentence, lexicon)):
        before, *after = (lexicon.words(part) for part in lexicon.negation.split(text))
        following = [word for part in after for word in part]
        nearest_first = [lexicon.term(word) for word in (*following, *reversed(before))]
        stems = [term.stem for term in nearest_first if not term.is_common] or [term.stem for term in nearest_first]
        if stems:
            absent = lexicon.absence.search(text) if after else None
            noun, action = (word and lexicon.term(word).stem for word in absent.groups()) if absent else (None, None)
            yield _Clause(before + following, set(stems), bool(after), stems[0], noun, action)


def _without_both_sides(sentence: str, lexicon: Lexicon) -> str:
    """Phrases such as "black and white" or "on or off" take no side."""
    for phrase, middle in _THREE_WORDS.findall(sentence):
        if middle in lexicon.list_words:
            first, _, last = map(lexicon.term, phrase.split())
            if _are_opposites(first, last, is_only_edit=True):
                sentence = sentence.replace(phrase, "")
    return sentence


def _have_changed_places(old: _Clause, new: _Clause, lexicon: Lexicon) -> bool:
    """Saying "Ann is older than Bo" is saying "Bo is younger than Ann"."""

    def sides(clause: _Clause) -> list[set[str]]:
        at = next((at for at, word in enumerate(clause.words) if word in lexicon.comparing_words), 0)
        parts = (map(lexicon.term, words) for words in (clause.words[:at], clause.words[at:]))
        return [{term.stem for term in terms if not (term.is_common or term.sign)} for terms in parts]

    (first, second), (new_first, new_second) = sides(old), sides(new)
    return bool(first & new_second and second & new_first)


def _with_opposites(old: list[_Clause], new: list[_Clause], lexicon: Lexicon) -> Iterator[tuple[_Clause, _Clause]]:
    """The clauses in which a word has given way to its opposite, while most of the others stayed."""
    all_words = [{word for clause in side for word in clause.words} for side in (old, new)]
    for before in old:
        if (after := _most_like(before, new)) is None:
            return
        lost, gained = _words_only_in(before, after, lexicon), _words_only_in(after, before, lexicon)
        is_only_edit = len(lost) + len(gained) <= 3  # "into" to "out of" is three words
        for words in product(lost, gained):
            if before.stems != after.stems and (words[0] in all_words[1] or words[1] in all_words[0]):
                continue  # the word has only moved to another clause
            one, other = map(lexicon.term, words)
            if _differ_by_affix(words, lexicon) or _are_opposites(one, other, is_only_edit=is_only_edit):
                shared = len(before.stems & after.stems | {one.stem})
                if shared >= _MOSTLY * min(len(before.stems), len(after.stems)):
                    yield before, after


def _words_only_in(one: _Clause, other: _Clause, lexicon: Lexicon) -> set[str]:
    """A word that has given way to one of the same meaning, as "big" to "large", is still there."""
    own, theirs = Counter(one.words), Counter(other.words)
    stand_ins = {term for term in map(lexicon.term, theirs - own) if term.sign}
    return {word for word in own - theirs if lexicon.term(word) not in stand_ins}


def _differ_by_affix(words: tuple[str, str], lexicon: Lexicon) -> bool:
    shorter, longer = sorted(words, key=len)
    is_word = len(shorter) >= _SHORTEST_NEGATED or not shorter.isascii()
    forms = [prefix + shorter for prefix in lexicon.prefixes] + [shorter + suffix for suffix in lexicon.suffixes]
    return is_word and longer in forms


def _are_opposites(one: Term, other: Term, *, is_only_edit: bool) -> bool:
    # A little word such as "on" or "out" comes and goes in any rewording.
    is_telling = is_only_edit or not (one.is_common or other.is_common)
    return one.stem == other.stem and one.sign * other.sign < 0 and is_telling


def _most_like(clause: _Clause, others: list[_Clause]) -> _Clause | None:
    def likeness(other: _Clause) -> tuple[int, bool, int, int]:
        same_words = len(set(clause.words) & set(other.words))
        return len(clause.stems & other.stems), clause.is_negated == other.is_negated, -len(other.stems), same_words

    return max(others, key=likeness, default=None)


def _loses_negation(one: list[_Clause], other: list[_Clause]) -> bool:
    has_as_many = sum(clause.is_negated for clause in one) == sum(clause.is_negated for clause in other)
    for clause in one:
        plain = _most_like(clause, other) if clause.is_negated else None
        if plain is None or plain.is_negated:
            continue
        counterpart = _most_like(plain, one)
        if counterpart and not counterpart.is_negated and clause.negated_stem in counterpart.stems:
            continue  # the plain clause is in both versions, and a negated one came beside it
        # A negation that has only moved within the sentence counts if it has left a clause that is otherwise the same.
        if clause.stems == plain.stems if has_as_many else _affirms(plain, clause):
            return True
    return False


def _affirms(plain: _Clause, negated: _Clause) -> bool:
    """Without the negated word itself, "has not arrived" to "is on its way" would count."""
    stem = negated.negated_stem
    forms = {one for one in plain.stems if one == stem or (len(stem) >= 3 and one.startswith(stem) and " " not in one)}
    others = len(plain.stems & negated.stems - {stem})
    if forms:
        return others >= 1 or negated.absent_stem is not None or min(len(plain.stems), len(negated.stems)) == 1
    if negated.action_stem in plain.stems and others >= max(2, len(negated.stems) / 2):
        return True
    return negated.absent_stem in plain.stems and others >= max(2, _MOSTLY * len(negated.stems))
