"""For a terminal or a pipe. The colours are plain ANSI codes, which the command line strips where they don't belong."""

from collections.abc import Iterator

from llmcassette.base.exchange import Recording
from llmcassette.base.text import count, first_of, printable
from llmcassette.comparison.changes import Kind
from llmcassette.reports import summary
from llmcassette.reports.review import Entry, Review
from llmcassette.reports.transcript import conversation, preamble

BOLD, DIM, RED, GREEN, YELLOW, BLUE, MAGENTA, CYAN = "1", "2", "31", "32", "33", "34", "35", "36"
_COLOURS = {
    Kind.BEHAVIOUR: RED,
    Kind.REQUEST: BLUE,
    Kind.DRIFT: YELLOW,
    Kind.ADDED: GREEN,
    Kind.REMOVED: MAGENTA,
    Kind.WORDING: CYAN,
}
_PIECE_COLOURS = {"same": "", "removed": RED, "added": GREEN, "omitted": DIM}
_ROLE_COLOURS = {"system": MAGENTA, "user": BLUE, "answer": GREEN, "assistant": GREEN, "tool": YELLOW}
_MOST_PLACES = 3


def paint(text: str, *codes: str) -> str:
    text = printable(text)
    return f"\x1b[{';'.join(codes)}m{text}\x1b[0m" if any(codes) else text


def render_review(review: Review) -> str:
    lines = [paint(summary.verdict(review), BOLD)]
    if review.tests:
        lines.append(paint(f"[-{review.old_label}-] {{+{review.new_label}+}}: {summary.totals(review)}", DIM))
    if failed := summary.failed_tests(review):
        lines += ["", paint(f"failed while recording ({len(failed):,})", BOLD, RED)]
        places = [f"{summary.file_of(test)}  {summary.name_of(test.place)}" for test in failed]
        lines += [paint(f"  {place}") for place in first_of(places)]
    for kind, entries in review.for_people.items():
        heading = paint(f"{kind} ({len(entries):,})", BOLD, _COLOURS[kind])
        lines += ["", heading + paint(f": {summary.MEANINGS[kind]}", DIM)]
        lines += [line for entry in entries for line in entry_lines(entry)]
    if renames := summary.renames(review):
        lines += ["", paint(f"renamed ({len(renames):,})", BOLD)]
        lines += [paint(f"  {old} -> {new}") for old, new in renames]
    if note := summary.pending_note(review):
        lines += ["", paint(note, YELLOW)]
    return "\n".join(lines) + "\n"


def entry_lines(entry: Entry) -> Iterator[str]:
    change = "".join(paint(piece.marked(), _PIECE_COLOURS[piece.op]) for piece in entry.excerpt)
    yield f"  {paint(entry.change.subject, BOLD)}: {change}"
    for test, numbers in list(entry.calls.items())[:_MOST_PLACES]:
        place = f"{summary.file_of(test)}  {summary.name_of(test.place)}{summary.calls_in(test, numbers)}"
        yield paint(f"      {place}", DIM)
    if len(entry.calls) > _MOST_PLACES:
        more = count(len(entry.calls) - _MOST_PLACES, "more test")
        yield paint(f"      and {more} ({len(entry.calls):,} in all)", DIM)


def render_cassette(recordings: dict[str, Recording]) -> str:
    """Has no path, date or id in it, so that as git's textconv it shows no noise."""
    lines = []
    for test, recording in recordings.items():
        lines += [
            paint(summary.title_of(test), BOLD),
            *(paint(f"  {line}", YELLOW) for line in preamble(recording)),
        ]
        for call in conversation(recording):
            lines += ["", paint(f"  call {call.number}: {call.title}", BOLD)]
            for role, text in call.turns:
                colour = _ROLE_COLOURS.get(role, DIM)
                for number, line in enumerate(text.replace("\r\n", "\n").split("\n")):
                    # The bar keeps a model's line from passing for one of ours.
                    margin = paint(f"{'' if number else role:>13} |", colour)
                    lines.append(f"{margin} {paint(line.expandtabs(4))}" if line else margin)
            if call.outcome:
                lines.append(paint(f"{'':>13}   {call.outcome}", DIM))
        lines.append("")
    return "\n".join(lines)
