"""Which sentences of an answer are still there in another version of it, though edited."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain

from llmcassette.comparison.languages import UNSPACED, Lexicon, folded
from llmcassette.comparison.sequences import likeness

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
