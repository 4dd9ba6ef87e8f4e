"""For a terminal or a pipe. The colours are plain ANSI codes, which the command line strips where they don't belong."""

import io
import sys
from collections.abc import Iterator, Sequence

from llmcassette.base.text import printable
from llmcassette.comparison.changes import Kind
from llmcassette.reports.model import Conversation, Edit, Line, Mention, Quoted, Report, Row, Section, Table, parts_of

_BOLD, _DIM, _RED, _GREEN, _YELLOW, _BLUE, _MAGENTA, _CYAN = "1", "2", "31", "32", "33", "34", "35", "36"
_TONE_COLOURS = {
    "bad": _RED,
    "doubtful": _YELLOW,
    "good": _GREEN,
    "neutral": _BLUE,
    Kind.BEHAVIOUR: _RED,
    Kind.REQUEST: _BLUE,
    Kind.DRIFT: _YELLOW,
    Kind.ADDED: _GREEN,
    Kind.REMOVED: _MAGENTA,
    Kind.WORDING: _CYAN,
}
_PIECE_COLOURS = {"same": "", "removed": _RED, "added": _GREEN, "omitted": _DIM}
_ROLE_COLOURS = {"system": _MAGENTA, "user": _BLUE, "answer": _GREEN, "assistant": _GREEN, "tool": _YELLOW}


def render(report: Report) -> str:
    paragraphs = [
        _opening(report),
        *map(_section, report.sections),
        *map(_conversation, report.conversations),
        _tables(report.tables),
        map(_paint, report.advice),
        *map(_section, report.details),
    ]
    texts = ("".join(f"{line}\n" for line in lines) for lines in paragraphs)
    return "\n".join(filter(None, texts))


def _paint(line: Line, *codes: str) -> str:
    text = printable("".join(part.text if isinstance(part, Quoted) else part for part in parts_of(line)))
    return f"\x1b[{';'.join(codes)}m{text}\x1b[0m" if any(codes) else text


def _opening(report: Report) -> Iterator[str]:
    if report.verdict:
        yield _paint(report.verdict, _BOLD)
    facts = ", ".join(filter(None, [report.facts, *(f"{one.number:,} {one.what}" for one in report.counts)]))
    if report.compared:
        old, new = report.compared
        yield _paint(": ".join(filter(None, [f"[-{old}-] {{+{new}+}}", facts])), _DIM)
    elif facts:
        yield _paint(facts)


def _section(section: Section) -> Iterator[str]:
    if not section.rows:
        return
    number = f" ({len(section.rows):,})" if section.is_counted else ""
    title = _paint([*parts_of(section.title), number], _BOLD, _TONE_COLOURS[section.tone])
    yield title + _paint([": ", *parts_of(section.note)], _DIM) if section.note else title
    shown = section.rows[: section.most_in_terminal]
    for row in shown:
        yield from _edit(row) if isinstance(row, Edit) else _row(row)
    if rest := len(section.rows) - len(shown):
        yield f"  and {rest:,} more{section.where_the_rest_is}"


def _row(row: Row) -> Iterator[str]:
    name = _mention(row.name) if isinstance(row.name, Mention) else row.name
    yield _paint(f"  {name}: {row.remark}" if row.remark else f"  {name}")
    if row.quote:
        yield _paint(f"      {row.quote}", _DIM)


def _edit(edit: Edit) -> Iterator[str]:
    change = "".join(_paint(piece.marked(), _PIECE_COLOURS[piece.op]) for piece in edit.pieces)
    yield f"  {_paint(edit.subject, _BOLD)}: {change}"
    for place in filter(None, [*map(_mention, edit.first_tests), edit.other_tests]):
        yield _paint(f"      {place}", _DIM)


def _mention(test: Mention) -> str:
    return f"{test.file}  {test.name}{test.calls}"


def _conversation(conversation: Conversation) -> Iterator[str]:
    yield _paint(conversation.test, _BOLD)
    yield from (_paint(f"  {note}", _YELLOW) for note in conversation.notes)
    for call in conversation.calls:
        yield ""
        yield _paint(f"  call {call.number}: {call.title}", _BOLD)
        for role, text in call.utterances:
            for number, line in enumerate(text.replace("\r\n", "\n").split("\n")):
                # The bar keeps a model's line from passing for one of ours.
                margin = _paint(f"{'' if number else role:>13} |", _ROLE_COLOURS.get(role, _DIM))
                yield f"{margin} {_paint(line.expandtabs(4))}" if line else margin
        if call.outcome:
            yield _paint(f"{'':>13}   {call.outcome}", _DIM)


def _tables(tables: Sequence[Table]) -> Iterator[str]:
    """In one grid, so that their columns line up."""
    if not tables:
        return
    # Imported here, since `diff` and `show` have no table, and git runs `show` for each file.
    import rich.console
    import rich.table

    grid = rich.table.Table.grid(padding=(0, 2))
    for table in tables:
        if grid.rows:
            grid.add_row()
        for row in (table.headings, *table.rows):
            grid.add_row(*map(printable, row))
    for column in grid.columns[1:]:
        column.justify = "right"
    for column, width in zip(grid.columns, tables[0].least_widths, strict=False):
        column.min_width = width
    printed = io.StringIO()
    as_it_is = rich.console.Console(
        file=printed, width=sys.maxsize, color_system=None, markup=False, emoji=False, highlight=False
    )
    as_it_is.print(grid)
    yield from map(str.rstrip, printed.getvalue().splitlines())
    yield from (table.note for table in tables if table.note)
