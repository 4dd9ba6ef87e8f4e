"""The reports of `upgrade` and `trend`, with hostile text wherever a user or a model can put some."""

import json
from decimal import Decimal

import pytest
from markdown_it import MarkdownIt

from llmcassette.commands.trend import command as of_trend
from llmcassette.commands.trend.falls import find_falls
from llmcassette.commands.trend.history import read_history
from llmcassette.commands.upgrade import report as of_upgrade
from llmcassette.commands.upgrade.order import Cause
from llmcassette.commands.upgrade.report import Upgrade
from llmcassette.commands.upgrade.significance import Tally, judged
from llmcassette.commands.upgrade.swapping import Swap
from llmcassette.reports import html, markdown, text
from llmcassette.reports.json import render as as_json
from llmcassette.reports.totals import Totals
from tests.support import junit
from tests.support.answers import Tool
from tests.support.building import call, review_of
from tests.support.pages import HOSTILE, Page, in_light_and_dark, probed

IN_XML = HOSTILE.replace("\x1b", "").replace("\ud800", "")
PROBE = """<iframe src="review.html" width="1100" height="700"></iframe>
<iframe src="trend.html" width="1100" height="700"></iframe>
<script>onload = () =>
document.body.textContent = JSON.stringify([...document.querySelectorAll('iframe')].map(frame => {
  const page = frame.contentDocument;
  const inView = e => (box => box.height > 0 && box.bottom <= 700)(e.getBoundingClientRect());
  return {
    firstScreen: ['h1', 'table', '.row', '.flagged .band'].filter(q => [...page.querySelectorAll(q)].some(inView)),
    showsText: page.body.innerText.includes('<script>x()</' + 'script>'),
    scripts: page.scripts.length,
    overflows: page.documentElement.scrollWidth > 1100,
    background: getComputedStyle(page.body).backgroundColor,
  };
}))</script>"""


@pytest.fixture
def upgrade():
    review = review_of({"a": [call(answer=Tool("f", {"a": "b"}))]}, {"a": [call(answer=Tool("f", {"a": HOSTILE}))]})
    result = Upgrade(Swap(HOSTILE, HOSTILE), [HOSTILE, "b", "c", "d"], 10, review)
    result.failures = {HOSTILE: HOSTILE}
    result.differing = dict.fromkeys([HOSTILE, "b", "c"], HOSTILE)
    result.tallies = judged([Tally("b", 10, 10, 1), Tally("c", 10, 9, 8)])
    result.blame(Cause(HOSTILE, is_rejection=True), ["d"])
    result.before, result.after = Totals(1, 10, 4, latencies=[2]), Totals(1, 10, 6, latencies=[1])
    return result


@pytest.fixture
def trend(tmp_path):
    for night, passed in enumerate((40, 39, 10)):
        cases = [junit.case(IN_XML, (passed, 40), dataset=IN_XML, served=f"{IN_XML}{night}"), junit.case("plain")]
        junit.write_run(tmp_path / f"{night}.xml", night, [*cases, junit.case("scores", [0.5, 0.7])])
    (tmp_path / "`<b>@team.xml").write_text("<")
    history = read_history([tmp_path])
    return of_trend.report_of(history, find_falls(history))


@pytest.mark.parametrize("name", ["upgrade", "trend"])
def test_text_stays_text(name, upgrade, trend):
    report = trend if name == "trend" else of_upgrade.report_of(upgrade)
    assert not any(sign in text.render(report) for sign in ("\x1b[2J", "\u202e", "\n# @team"))
    comment = Page(MarkdownIt().enable("table").render(markdown.render(report)).replace("<br>", ""))
    assert not comment.tags & {"script", "a", "img", "h1", "b"}
    assert "@team" not in comment.prose
    assert "<script>x()</script>" in comment.text
    assert "<script" not in html.render(report)
    assert json.loads(as_json(report))["verdict"] in comment.prose


def test_what_the_upgrades_report_says(upgrade):
    lines = text.render(of_upgrade.report_of(upgrade)).splitlines()
    assert "Not yet: the new model rejects the requests of 1 of 4 tests." in lines[0]
    assert "  b: good in 10 of 10 samples before, 1 of 10 after (p = 0.00012)" in lines
    assert "output tokens 4 6 +50%" in [" ".join(line.split()) for line in lines]


@in_light_and_dark
def test_both_pages_in_a_browser(upgrade, trend, tmp_path, scheme, background):
    (tmp_path / "trend.html").write_text(html.render(trend), encoding="utf-8")
    alike = {"showsText": True, "scripts": 0, "overflows": False, "background": background}
    assert probed(tmp_path, html.render(of_upgrade.report_of(upgrade)), PROBE, scheme) == [
        {"firstScreen": ["h1", "table", ".row"], **alike},
        {"firstScreen": ["h1", ".row", ".flagged .band"], **alike},
    ]


def test_reworded_prose_is_not_called_the_same_and_the_most_changed_comes_first():
    was = {"a": "The parcel left our warehouse this morning.", "b": "Thanks for writing to the shop."}
    now = {"a": "The parcel left the warehouse this morning.", "b": "We appreciate hearing from you."}
    review = review_of(*({name: [call(answer=said)] for name, said in texts.items()} for texts in (was, now)))
    result = Upgrade(Swap("old", "new"), ["a", "b"], 0, review, reworded=2)
    for render in (text.render, markdown.render, html.render, as_json):
        said = render(of_upgrade.report_of(result))
        assert "no change of behaviour was found in 2 tests. 2 answers were reworded and want a reader" in said
        assert "Ready" not in said and said.index("appreciate") < said.index("warehouse")


def test_a_cost_that_is_known_in_part_is_a_lower_bound(upgrade):
    upgrade.after = Totals(2, cost=Decimal("0.5"), unpriced_calls=1)
    assert "at least $0.50" in text.render(of_upgrade.report_of(upgrade))


@pytest.mark.parametrize(
    ("most", "said"),
    [
        (Totals(1, cost=Decimal(1)), "1 call, about $1.00."),
        (Totals(9, cost=Decimal(5)), "1 to 9 calls: at least $1.00, and at most $5.00 if"),
        (Totals(9, cost=Decimal(5), unpriced_calls=2), "and at least $5.00 if"),
    ],
)
def test_a_dry_run_gives_a_ceiling_only_if_it_knows_one(upgrade, most, said):
    upgrade.is_dry_run, upgrade.least, upgrade.most = True, Totals(1, cost=Decimal(1)), most
    assert said in text.render(of_upgrade.report_of(upgrade))
