"""What any command can count on, whatever it puts in a report."""

import json
import re

import pytest
from markdown_it import MarkdownIt

from llmcassette.commands.output import Format, emit
from llmcassette.comparison.differences import Piece
from llmcassette.reports.model import Edit, Mention, Quoted, Report, Row, Section, Table
from tests.support.pages import HOSTILE, Page


@pytest.fixture
def rendered(tmp_path):
    def render(report, output_format):
        emit(report, Format(output_format), tmp_path / "report")
        return (tmp_path / "report").read_text(encoding="utf-8")

    return render


def test_outside_text_stays_text_in_every_part(rendered):
    test, line = Mention(HOSTILE, HOSTILE), ["Run `this` on ", Quoted(HOSTILE)]
    report = Report(
        [Quoted(HOSTILE)],
        compared=(HOSTILE, HOSTILE),
        sections=[Section(line, [Row(HOSTILE, "ours", HOSTILE), Row(test)], note=line)],
        tables=[Table(["name", "n"], [[HOSTILE, "1"], [r"@team \| @team", "2"]])],
        advice=[line],
        details=[Section("edits", [Edit(HOSTILE, [Piece("added", HOSTILE)], [test])])],
        data=lambda: {"said": HOSTILE},
    )
    comment = Page(MarkdownIt().enable("table").render(rendered(report, "markdown")).replace("<br>", ""))
    assert "table" in comment.tags and not comment.tags & {"script", "a", "img", "h1"}
    assert not re.search(r"@team|#1|http|\$x|script", comment.prose)
    assert not Page(rendered(report, "html")).tags & {"script", "pre"}
    for output_format in ("text", "markdown", "html"):
        assert not re.search("[\x1b\u202e]", rendered(report, output_format))
    assert json.loads(rendered(report, "json")) == {"version": 1, "said": HOSTILE}


def test_a_terminals_table_lines_up_and_takes_names_as_they_are(rendered):
    name = "test[bold]:smile:" + " long" * 60
    tables = [Table(["model", "n"], [["模型", "1,000"]]), Table(["file", "n"], [[name, "2"]], "and 1 more")]
    assert rendered(Report("Title", tables=tables), "text").splitlines() == [
        f"{'model':<317}      n",
        f"{'模型':<315}  1,000",
        "",
        f"{'file':<317}      n",
        f"{name}      2",
        "and 1 more",
    ]


def test_a_comment_fits_whatever_its_rows_hold(rendered):
    rows = [Row("🚲" * 900, quote="🚲" * 900)] * 30
    comment = rendered(Report("Title", sections=[Section(f"part {n}", rows) for n in range(5)]), "markdown")
    left_out = [int(number) for number in re.findall(r"(\d+) part \d", comment.partition("Left out")[2])]
    assert len(comment.encode()) <= 65_536
    assert len(left_out) == 5 and max(left_out) < 30
    assert sum(left_out) + comment.count("\n- ") == 150
