"""Whether an edit negates a sentence, or turns it into its opposite. "Not allowed" to "forbidden" does neither."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from llmcassette.comparison.languages import Lexicon, Term

_SHORTEST_NEGATED = 4  # letters after a prefix: "into" is not the opposite of "to"
_MOSTLY = 0.6


@dataclass(eq=False, slots=True)
class _Clause:
    words: list[str]  # without the negation
    stems: set[str]
    is_negated: bool
    negated_stem: str  # the word that the negation is about
    absent_stem: str | None  # in "no small box", that is "small" and this is "box"


def reversal(old: str, new: str, lexicon: Lexicon) -> str | None:
    """The reason, if one of two folded sentences says the reverse of the other."""
    was, now = list(_clauses(old, lexicon)), list(_clauses(new, lexicon))
    settled = set()
    for before, after in _with_opposites(was, now, lexicon):
        if before.is_negated == after.is_negated:
            return "opposite"
        settled |= {before, after}
    was, now = ([clause for clause in side if clause not in settled] for side in (was, now))
    return "negation" if _loses_negation(was, now) or _loses_negation(now, was) else None


def _clauses(sentence: str, lexicon: Lexicon) -> Iterator[_Clause]:
    for text in lexicon.clause_end.split(sentence):
        before, *after = (lexicon.words(part) for part in lexicon.negation.split(text))
        following = [word for part in after for word in part]
        nearest_first = [lexicon.term(word) for word in (*following, *reversed(before))]
        stems = [term.stem for term in nearest_first if not term.is_common] or [term.stem for term in nearest_first]
        if stems:
            absent = lexicon.absence.search(text) if after else None
            yield _Clause(
                before + following, set(stems), bool(after), stems[0], absent and lexicon.term(absent[1]).stem
            )


def _with_opposites(old: list[_Clause], new: list[_Clause], lexicon: Lexicon) -> Iterator[tuple[_Clause, _Clause]]:
    """The clauses in which a word has given way to its opposite, while most of the others stayed."""
    all_words = [{word for clause in side for word in clause.words} for side in (old, new)]
    for before in old:
        if (after := _most_like(before, new)) is None:
            return
        was, now = Counter(before.words), Counter(after.words)
        lost, gained = was - now, now - was
        is_only_edit = len(lost) + len(gained) <= 3  # "into" to "out of" is three words
        for words in product(lost, gained):
            if before.stems != after.stems and (words[0] in all_words[1] or words[1] in all_words[0]):
                continue  # the word has only moved to another clause
            one, other = map(lexicon.term, words)
            if _differ_by_prefix(words, lexicon) or _are_opposites(one, other, is_only_edit=is_only_edit):
                shared = len(before.stems & after.stems | {one.stem})
                if shared >= _MOSTLY * min(len(before.stems), len(after.stems)):
                    yield before, after


def _differ_by_prefix(words: tuple[str, str], lexicon: Lexicon) -> bool:
    shorter, longer = sorted(words, key=len)
    is_word = len(shorter) >= _SHORTEST_NEGATED or not shorter.isascii()
    return is_word and longer.endswith(shorter) and longer.removesuffix(shorter) in lexicon.prefixes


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
    return negated.absent_stem in plain.stems and others >= max(2, _MOSTLY * len(negated.stems))
