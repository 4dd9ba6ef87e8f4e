"""For a GitHub comment. Users' and models' text goes only into code spans and <pre>, where nothing takes effect."""

import html
import re
from collections.abc import Iterator

from llmcassette.base.text import printable
from llmcassette.comparison.changes import Kind
from llmcassette.comparison.differences import Piece, shorten
from llmcassette.reports.model import Edit, Line, Mention, Quoted, Report, Row, Section, Table, parts_of

# GitHub allows 65,536 characters. Counting bytes holds however it counts them, and the rest is for the headings.
_COMMENT_BYTES = 58_000
_FIRST_FEW = 5
_MOST_IN_A_LIST = 20
_LONGEST_QUOTE = 500
_WIDTH = 90  # a <pre> scrolls sideways, and would hide the change
_TAGS = {"same": "{}", "omitted": "{}", "removed": "<del>{}</del>", "added": "<ins>{}</ins>"}


def render(report: Report) -> str:
    parts = [*_opening(report), *map(_table, report.tables), *map(_line, report.advice)]
    sections = [section for section in (*report.sections, *report.details) if section.rows]
    left_out = []
    for section, rows in zip(sections, _fitting(sections, _COMMENT_BYTES - _size("".join(parts))), strict=True):
        parts += _section(section, rows)
        if rest := len(section.rows) - len(rows):
            left_out.append(f"{rest:,} {_line(section.title)}")
    if left_out:
        parts.append(f"**Left out to fit a comment:** {', '.join(left_out)}. `--format html` shows all.")
    return "\n\n".join(filter(None, parts)) + "\n"


def _opening(report: Report) -> Iterator[str]:
    yield report.signature
    heading = _line(report.verdict or report.title)
    yield f"## {report.topic}: {heading}" if report.topic else f"## {heading}"
    counts = [(one.number, one.what) for one in report.counts]
    counts += [(len(one.rows), one.tone) for one in report.sections if isinstance(one.tone, Kind)]
    yield " · ".join(f"**{number:,}** {what}" for number, what in counts)
    compared = " to ".join(map(_code, report.compared or ()))
    yield ": ".join(filter(None, [compared, _line(report.facts)]))


def _table(table: Table) -> str:
    rows = [table.headings, ["---", *["--:"] * len(table.headings[1:])]]
    rows += [[_code(name).replace("|", r"\|"), *map(_plain, figures)] for name, *figures in table.rows]
    return "\n".join([*(f"| {' | '.join(row)} |" for row in rows), "", _line(table.note)]).rstrip()


def _fitting(sections: list[Section], room: int) -> list[list[str]]:
    """Each section's first rows, then the rest in order, so that a flood in one cannot hide another."""
    fitted: list[list[str]] = [[] for _ in sections]
    for most in (1, _FIRST_FEW, None):
        for section, rows in zip(sections, fitted, strict=True):
            for row in section.rows[len(rows) : most]:
                text = _edit(row) if isinstance(row, Edit) else _row(row)
                if _size(text) > room or (isinstance(row, Row) and len(rows) == _MOST_IN_A_LIST):
                    break
                room -= _size(text)
                rows.append(text)
    return fitted


def _size(paragraph: str) -> int:
    return len(paragraph.encode()) + 2


def _section(section: Section, rows: list[str]) -> list[str]:
    title = _line(section.title)
    title = title[0].upper() + title[1:]
    if section.is_counted:
        title += f" ({len(section.rows):,})"
    if section.note:
        title += f": {_line(section.note)}"
    body = ["\n".join(rows)] if isinstance(section.rows[0], Row) else [*rows]
    if rest := len(section.rows) - len(rows):
        body.append(f"and {rest:,} more")
    if section.is_folded:
        return [f"<details><summary><b>{title}</b></summary>", *body, "</details>"]
    return [f"### {title}", *body]


def _row(row: Row) -> str:
    text = f"- {_mention(row.name) if isinstance(row.name, Mention) else _code(row.name)}"
    if row.remark:
        text += f": {_line(row.remark)}"
    if row.quote:
        text += f"<br>{_code(row.quote)}"
    return text


def _edit(edit: Edit) -> str:
    tests = ", ".join(filter(None, [*map(_mention, edit.first_tests), edit.other_tests]))
    title = " · ".join(filter(None, [f"**{_code(edit.subject)}**", tests]))
    return f"{title}\n\n<pre>{''.join(_marked(edit.pieces))}</pre>"


def _mention(test: Mention) -> str:
    return f"{_code(test.name)} in {_code(test.file)}{test.calls}"


def _line(line: Line) -> str:
    return "".join(_code(part.text) if isinstance(part, Quoted) else _prose(part) for part in parts_of(line))


def _prose(ours: str) -> str:
    """Every second stretch lies between backticks."""
    return "".join(_code(text) if at % 2 else _plain(text) for at, text in enumerate(ours.split("`")))


def _marked(pieces: list[Piece]) -> Iterator[str]:
    column = 0
    for index, piece in enumerate(pieces):
        words = []
        for word in re.findall(r"[^ ]{1,60} *| +", printable(piece.text)):
            if column and column + len(word) > _WIDTH:
                words.append("\n")
                column = 0
            words.append(word)
            column += len(word)
        if piece.op == "added" and index and pieces[index - 1].op == "removed":
            yield " "
        yield _TAGS[piece.op].format(_plain("".join(words)))


def _plain(text: str) -> str:
    return re.sub(r"[@`$\[]", lambda sign: f"&#{ord(sign[0])};", html.escape(text, quote=False))


def _code(text: str) -> str:
    text = shorten(printable(text), _LONGEST_QUOTE)
    ticks = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{ticks} {text} {ticks}" if "`" in text or not text.strip() else f"`{text}`"
