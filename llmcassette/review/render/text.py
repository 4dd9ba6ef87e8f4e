"""For a terminal or a pipe. The colours are plain ANSI codes, which the command line strips where they don't belong."""

from collections.abc import Iterator

from llmcassette.base.exchange import Recording
from llmcassette.base.text import count, first_of, printable
from llmcassette.comparison.changes import Kind
from llmcassette.review.diff import Entry, Review
from llmcassette.review.render import summary
from llmcassette.review.transcript import conversation, preamble

_BOLD, _DIM, _RED, _GREEN, _YELLOW, _BLUE, _MAGENTA, _CYAN = "1", "2", "31", "32", "33", "34", "35", "36"
_COLOURS = {
    Kind.BEHAVIOUR: _RED,
    Kind.REQUEST: _BLUE,
    Kind.DRIFT: _YELLOW,
    Kind.ADDED: _GREEN,
    Kind.REMOVED: _MAGENTA,
    Kind.WORDING: _CYAN,
}
_PIECE_COLOURS = {"same": "", "removed": _RED, "added": _GREEN, "omitted": _DIM}
_ROLE_COLOURS = {"system": _MAGENTA, "user": _BLUE, "answer": _GREEN, "assistant": _GREEN, "tool": _YELLOW}
_MOST_PLACES = 3


def _paint(text: str, *codes: str) -> str:
    text = printable(text)
    return f"\x1b[{';'.join(codes)}m{text}\x1b[0m" if any(codes) else text


def render_review(review: Review) -> str:
    lines = [_paint(summary.verdict(review), _BOLD)]
    if review.tests:
        lines.append(_paint(f"[-{review.old_label}-] {{+{review.new_label}+}}: {summary.totals(review)}", _DIM))
    if failed := summary.failed_tests(review):
        lines += ["", _paint(f"failed while recording ({len(failed):,})", _BOLD, _RED)]
        places = [f"{summary.file_of(test)}  {summary.name_of(test.place)}" for test in failed]
        lines += [_paint(f"  {place}") for place in first_of(places)]
    for kind, entries in review.for_people.items():
        heading = _paint(f"{kind} ({len(entries):,})", _BOLD, _COLOURS[kind])
        lines += ["", heading + _paint(f": {summary.MEANINGS[kind]}", _DIM)]
        lines += [line for entry in entries for line in _entry(entry)]
    if renames := summary.renames(review):
        lines += ["", _paint(f"renamed ({len(renames):,})", _BOLD)]
        lines += [_paint(f"  {old} -> {new}") for old, new in renames]
    if note := summary.pending_note(review):
        lines += ["", _paint(note, _YELLOW)]
    return "\n".join(lines) + "\n"


def _entry(entry: Entry) -> Iterator[str]:
    change = "".join(_paint(piece.marked(), _PIECE_COLOURS[piece.op]) for piece in entry.excerpt)
    yield f"  {_paint(entry.change.subject, _BOLD)}: {change}"
    for test, numbers in list(entry.calls.items())[:_MOST_PLACES]:
        place = f"{summary.file_of(test)}  {summary.name_of(test.place)}{summary.calls_in(test, numbers)}"
        yield _paint(f"      {place}", _DIM)
    if len(entry.calls) > _MOST_PLACES:
        more = count(len(entry.calls) - _MOST_PLACES, "more test")
        yield _paint(f"      and {more} ({len(entry.calls):,} in all)", _DIM)


def render_cassette(recordings: dict[str, Recording]) -> str:
    """Has no path, date or id in it, so that as git's textconv it shows no noise."""
    lines = []
    for test, recording in recordings.items():
        lines += [
            _paint(summary.title_of(test), _BOLD),
            *(_paint(f"  {line}", _YELLOW) for line in preamble(recording)),
        ]
        for call in conversation(recording):
            lines += ["", _paint(f"  call {call.number}: {call.title}", _BOLD)]
            for role, text in call.turns:
                colour = _ROLE_COLOURS.get(role, _DIM)
                for number, line in enumerate(text.replace("\r\n", "\n").split("\n")):
                    # The bar keeps a model's line from passing for one of ours.
                    margin = _paint(f"{'' if number else role:>13} |", colour)
                    lines.append(f"{margin} {_paint(line.expandtabs(4))}" if line else margin)
            if call.outcome:
                lines.append(_paint(f"{'':>13}   {call.outcome}", _DIM))
        lines.append("")
    return "\n".join(lines)
