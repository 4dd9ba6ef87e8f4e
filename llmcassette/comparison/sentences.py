"""Which sentences of an answer are still there in another version of it, and whether an edit has reversed one.

An edit reverses a sentence if it negates it or turns it into its opposite. "Not allowed" to "forbidden" does neither.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, product

from llmcassette.comparison.differences import likeness
from llmcassette.comparison.languages import UNSPACED, Lexicon, Term, folded

THINKING = re.compile(r"^\s*<think(?:ing)?>.*</think(?:ing)?>", re.DOTALL)  # what comes before the answer itself
# A list that is renumbered, or a source that is cited under another number, says nothing new.
_ITEM_NUMBER = re.compile(r"[ \t>#*_•-]*(?:(?i:step )?\d{1,2}(?:\.\d)*[.):、][*_]*(?![!-~])|\(\d{1,2}\))")
_NUMBER_IN_A_LINE = re.compile(
    r"([.!?;,:]) (?:\(?\d{1,2}\)(?<!: 1\))(?= )|(?<=[.!?] )\d{1,2}\.(?= )|(?<=: )1[.)](?= .{0,300}\b2[.)] ))"
)
_CITATION = re.compile(r"\[(?<![\w\]]\[)\^?\d{1,2}\](?:\[\d{1,2}\])*")
# A dot ends no sentence in "Mar. 3", "3. März" or "p.m. today".
_GERMAN_MONTH = "Jan|Feb|Mär|Apr|Mai|Ju[nl]|Aug|Sep|Okt|Nov|Dez"
_SENTENCE_END = re.compile(
    r"[.!?؟।。！？](?:(?<=[。！？])|(?<!\.)(?=\s)"
    rf"|(?<=\D\.)(?<!\b[a-zA-Z]\.)(?=\s\D)|(?<=\d\.)(?=\s(?!\d|{_GERMAN_MONTH})))"
)
_PIECE = re.compile(rf"\s*(?:[{UNSPACED}]|[^\s{UNSPACED}]{{1,60}})")
_LONGEST = 600  # characters
_LEAST_PIECES, _MOST_PIECES = 15, 45
_LEAST_LIKENESS = 0.5
_LEAST_LIKENESS_ALONE = 0.3  # where no other sentence could be meant
_SURELY_THE_SAME = 0.8  # in the same place
_MOST_CANDIDATES = 3
_EVERYWHERE = 20  # a word that is in more sentences does not help to find one

_SHORTEST_NEGATED = 4  # letters after a prefix: "into" is not the opposite of "to"
_MOSTLY = 0.6
_THREE_WORDS = re.compile(r"\b(?=(\w+ (\w+) \w+))")


def sentences_in(text: str) -> list[str]:
    lines = (line[found.end() :] if (found := _ITEM_NUMBER.match(line)) else line for line in text.split("\n"))
    text = _NUMBER_IN_A_LINE.sub(r"\1", _CITATION.sub("", "\n".join(lines)))
    parts = map(str.strip, _SENTENCE_END.sub("\\g<0>\n", text).split("\n"))
    return [sentence for part in parts if part for sentence in (_cut_up(part) if len(part) > _LONGEST else [part])]


def _cut_up(text: str) -> Iterator[str]:
    """Text with no sentence ends. The words choose where it is cut, so two versions are cut in the same places."""
    pieces, start = _PIECE.findall(text), 0
    while len(pieces) - start > _MOST_PIECES:
        earliest = start + _LEAST_PIECES
        end = pieces.index(max(pieces[earliest : start + _MOST_PIECES]), earliest)
        yield "".join(pieces[start:end]).strip()
        start = end
    yield "".join(pieces[start:]).strip()


def only_in(one: list[str], other: list[str]) -> list[str]:
    theirs = set(other)
    return [sentence for sentence in dict.fromkeys(one) if sentence not in theirs]


class Sentence:
    def __init__(self, text: str, lexicon: Lexicon) -> None:
        self.text = text
        self.terms = list(map(lexicon.term, lexicon.words(folded(text))))
        figures = {term.stem for term in self.terms if term.is_figure}
        topic = {term.stem for term in self.terms if not term.is_common} - figures
        # "You can do that" has only common words to be known by.
        self.topic = frozenset(topic or {term.stem for term in self.terms} - figures)
        self.stems = self.topic | figures if figures else self.topic


def still_there(old: list[Sentence], new: list[Sentence]) -> list[tuple[int, int]]:
    """The places of each old sentence and the new one most like it. The time grows with their number."""
    if len(old) == len(new) == 1 and len(old[0].topic) <= 1 and len(new[0].topic) <= 1:
        return [(0, 0)]  # "Likely" and "Unlikely" have no word in common
    places: dict[str, list[int]] = defaultdict(list)
    for place, sentence in enumerate(old):
        for stem in sentence.stems:
            places[stem].append(place)
    telling = {stem: found for stem, found in places.items() if len(found) <= _EVERYWHERE}
    least = _LEAST_LIKENESS_ALONE if len(old) == len(new) == 1 else _LEAST_LIKENESS
    old_topics = {sentence.topic for sentence in old}
    scored = []
    for at, fresh in enumerate(new if old else []):
        expected = at * len(old) // len(new)
        candidates = {expected}
        if fresh.topic in old_topics or likeness(old[expected].stems, fresh.stems) < _SURELY_THE_SAME:
            sharing = Counter(chain.from_iterable(telling[stem] for stem in sorted(fresh.stems & telling.keys())))
            candidates.update(place for place, _ in sharing.most_common(_MOST_CANDIDATES))
        for place in candidates:
            with_figures = likeness(old[place].stems, fresh.stems)
            score = max(with_figures, likeness(old[place].topic, fresh.topic))
            if score >= least or _is_part(old[place].topic, fresh.topic):
                scored.append((-score, -with_figures, abs(place - expected), at, place))
    place_of: dict[int, int] = {}
    taken = set()
    for *_, at, place in sorted(scored):
        if at not in place_of and place not in taken:
            place_of[at] = place
            taken.add(place)
    return [(place, at) for at, place in sorted(place_of.items())]


def _is_part(one: frozenset[str], other: frozenset[str]) -> bool:
    """Whether a sentence has only grown or shrunk."""
    return min(len(one), len(other)) >= 2 and (one <= other or other <= one)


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
        for word, opposite in _opposites_among(lost, gained, lexicon):
            if before.stems != after.stems and (word in all_words[1] or opposite in all_words[0]):
                continue  # the word has only moved to another clause
            shared = len(before.stems & after.stems | {lexicon.term(word).stem})
            if shared >= _MOSTLY * min(len(before.stems), len(after.stems)):
                yield before, after


def _opposites_among(lost: set[str], gained: set[str], lexicon: Lexicon) -> Iterator[tuple[str, str]]:
    yield from ((word, negated) for word in lost for negated in _with_an_affix(word, lexicon) & gained)
    yield from ((negated, word) for word in gained for negated in _with_an_affix(word, lexicon) & lost)
    is_only_edit = len(lost) + len(gained) <= 3  # "into" to "out of" is three words
    with_a_sign = ([word for word in side if lexicon.term(word).sign] for side in (lost, gained))
    for one, other in product(*with_a_sign):
        if _are_opposites(lexicon.term(one), lexicon.term(other), is_only_edit=is_only_edit):
            yield one, other


def _words_only_in(one: _Clause, other: _Clause, lexicon: Lexicon) -> set[str]:
    """A word that has given way to one of the same meaning, as "big" to "large", is still there."""
    own, theirs = Counter(one.words), Counter(other.words)
    stand_ins = {term for term in map(lexicon.term, theirs - own) if term.sign}
    return {word for word in own - theirs if lexicon.term(word) not in stand_ins}


def _with_an_affix(word: str, lexicon: Lexicon) -> set[str]:
    """The word as a prefix or a suffix would negate it."""
    if len(word) < _SHORTEST_NEGATED and word.isascii():
        return set()
    return {prefix + word for prefix in lexicon.prefixes} | {word + suffix for suffix in lexicon.suffixes}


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
