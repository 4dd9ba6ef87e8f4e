"""One HTML page that needs nothing else. It has no script: the filters are CSS, and its policy forbids any."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import jinja2

from llmcassette.base.exchange import Recording
from llmcassette.base.text import printable
from llmcassette.comparison.changes import Kind, Pair
from llmcassette.comparison.sequences import align
from llmcassette.comparison.words import Piece, word_diff
from llmcassette.reports import summary
from llmcassette.reports.review import ChangedTest, Review
from llmcassette.reports.transcript import Exchanged, Transcript, Turn, conversation, preamble

_LONGEST_UNFOLDED = 600  # characters of a turn that did not change


@dataclass(slots=True)
class _Row:
    role: str
    old: list[Piece] | None
    new: list[Piece] | None
    is_folded: bool


@dataclass(slots=True)
class _SideBySide:
    old: Exchanged | None
    new: Exchanged | None
    kinds: list[Kind]
    rows: list[_Row]


def render_review(review: Review, template: str = "review.html", **values: Any) -> str:
    numbers = {test: number for number, test in enumerate(review.tests, 1)}
    diff = lru_cache(maxsize=256)(word_diff)  # many tests share one prompt
    return render(
        template,
        review=review,
        kinds=list(Kind),
        numbers=numbers,
        side_by_side=lambda test: _side_by_side(test, diff),
        **values,
    )


def render_cassette(name: str, recordings: dict[str, Recording]) -> str:
    return render("cassette.html", name=name, recordings=recordings, conversation=conversation, preamble=preamble)


def render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(values, summary=summary)


def _visible(value: Any) -> Any:
    """Control and direction characters are spelled out; line breaks and tabs stay."""
    if type(value) is not str:
        return value
    return "\n".join("\t".join(map(printable, line.split("\t"))) for line in value.split("\n"))


def _side_by_side(test: ChangedTest, diff: Any) -> Iterator[_SideBySide]:
    before, after = Transcript(), Transcript()
    for pair in test.pairs:
        old = before.add(pair.old) if pair.old else None
        new = after.add(pair.new) if pair.new else None
        turns = align(old.turns if old else [], new.turns if new else [], lambda turn: turn, lambda turn: turn.role)
        yield _SideBySide(old, new, _kinds(pair), [_row(was, now, diff) for was, now in turns])


def _kinds(pair: Pair) -> list[Kind]:
    return [kind for kind in Kind if any(change.kind is kind for change in pair.changes)]


def _row(old: Turn | None, new: Turn | None, diff: Any) -> _Row:
    if old and new:
        pieces: list[Piece] = diff(old.text, new.text)
        was, now = ([piece for piece in pieces if piece.op != other] for other in ("added", "removed"))
        return _Row(new.role, was, now, is_folded=old == new and len(new.text) > _LONGEST_UNFOLDED)
    turn = old or new
    assert turn is not None
    return _Row(turn.role, old and [Piece("removed", turn.text)], new and [Piece("added", turn.text)], is_folded=False)
