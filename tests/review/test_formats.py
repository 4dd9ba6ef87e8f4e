import json
import re

import pytest
from markdown_it import MarkdownIt

from llmcassette.base.exchange import Recording
from llmcassette.reports import html, markdown, text
from llmcassette.reports.changes import report_of
from llmcassette.reports.json import render as as_json
from llmcassette.reports.model import Quoted, Report
from llmcassette.reports.transcript import conversation
from tests.support.answers import Tool
from tests.support.building import call, review_of
from tests.support.pages import HOSTILE, Page, in_light_and_dark, probed


def cassette(recording):
    return Report([Quoted(HOSTILE)], conversations=[conversation(HOSTILE, recording)])


@pytest.fixture
def hostile():
    new = [call(HOSTILE, Tool(HOSTILE, {HOSTILE: 1}), **{HOSTILE: 1}), call("b", HOSTILE, model=HOSTILE)]
    return review_of({HOSTILE: [call()], "x": [call("c")]}, {HOSTILE: new, f"y{HOSTILE}": [call("c")]})


def test_markdown_lets_nothing_take_effect(hostile):
    rendered = Page(MarkdownIt("commonmark").enable("table").render(markdown.render(report_of(hostile))))
    assert rendered.tags <= {
        "h2",
        "h3",
        "p",
        "strong",
        "code",
        "pre",
        "del",
        "ins",
        "details",
        "summary",
        "b",
        "ul",
        "li",
    }
    assert not re.search(r"@team|#1|http|\$x|script", rendered.prose)
    assert "<script>x()</script>" in rendered.text


def test_html_lets_nothing_take_effect(hostile):
    recording = Recording([pair.new.exchange for pair in hostile.tests[0].pairs], remembered={HOSTILE: HOSTILE})
    for shown in (html.render(report_of(hostile)), html.render(cassette(recording))):
        assert not {"script", "img", "link", "pre"} & Page(shown).tags
        assert "<script>x()</script>" in Page(shown).text
        assert not re.search("[\x1b\u202e\ud800]", shown)


def test_a_terminal_gets_only_our_colours(hostile):
    recording = Recording([pair.new.exchange for pair in hostile.tests[0].pairs])
    for shown in (text.render(report_of(hostile)), text.render(cassette(recording))):
        assert not re.search("[\x1b\u202e\ud800]|^# ", re.sub(r"\x1b\[[\d;]+m", "", shown), re.MULTILINE)


def test_markdown_fits_a_comment_and_says_what_it_left_out():
    old = {
        n: [
            call(f"Ask {n}", Tool("f", {"a": f"{n} 🚲<&" * 200})),
            call("b", f"Thanks for writing to shop {n} about it."),
        ]
        for n in range(300)
    }
    new = {
        n: [call(f"Ask {n}", Tool("f", {"a": n})), call("b", f"Thank you for writing to shop {n} about it.", seed=1)]
        for n in range(300)
    }
    shown = markdown.render(report_of(review_of(old, new)))
    assert 40_000 < len(shown.encode()) <= 65_536
    behaviour, wording = map(int, re.search(r"Left out.* (\d+) behaviour, (\d+) wording", shown).groups())
    assert behaviour + wording + shown.count("<pre>") == 601
    assert shown.index("### Behaviour") < shown.index("`seed`") < shown.index("Wording (300)")


def test_json_is_as_documented():
    result = review_of([call(answer='{"n": 1}')], [call(answer='{"n": NaN}', seed=7)])
    shown = json.loads(as_json(report_of(result)), parse_constant=pytest.fail)
    assert list(shown) == ["version", "verdict", "old", "new", "counts", "reworded", "totals", "changes", "renames"]
    assert shown["totals"]["new"] == {
        "calls": 1,
        "input_tokens": 10,
        "output_tokens": 5,
        "cost": 0.000075,
        "unpriced_calls": 0,
    }
    assert shown["changes"][1] == {
        "kind": "request",
        "subject": "seed",
        "new": 7,
        "excerpt": [{"op": "added", "text": "7"}],
        "places": [{"file": "cassettes/a.yaml", "test": "test_app.py::test_a", "calls": [1], "pending": False}],
    }


def test_a_conversation_shows_each_turn_once():
    first = [{"role": "user", "content": "First question"}]
    later = [*first, {"role": "assistant", "content": "First answer"}, {"role": "user", "content": "Second"}]
    shown = text.render(cassette(Recording([call(first, "First answer", seed=1), call(later, seed=1)])))
    assert [shown.count(said) for said in ("First question", "First answer", "seed=1", "2 messages, as above")] == [
        1
    ] * 4


PROBE = """<iframe src="review.html" width="1100" onload="
const page = this.contentDocument;
const shown = () => [...page.querySelectorAll('[data-kinds]')].filter(e => e.offsetHeight).map(e => e.dataset.kinds);
const [left, right] = [...page.querySelectorAll('.turn')].map(e => e.getBoundingClientRect());
const seen = {sideBySide: left.top == right.top && left.right <= right.left, all: shown()};
page.getElementById('show-wording').click();
seen.filtered = shown();
seen.overflows = page.documentElement.scrollWidth > 1100;
seen.background = getComputedStyle(page.body).backgroundColor;
document.body.textContent = JSON.stringify(seen);
"></iframe>"""


@in_light_and_dark
def test_the_page_in_a_browser(tmp_path, scheme, background):
    old = {"a": [call(answer=Tool("f", {"a": 1}))], "b": [call()]}
    new = {"a": [call(answer=Tool("f", {"a": 2}))], "b": [call(answer="word" * 500)]}
    assert probed(tmp_path, html.render(report_of(review_of(old, new))), PROBE, scheme) == {
        "sideBySide": True,
        "all": ["behaviour", "wording", "behaviour", "wording"],
        "filtered": ["behaviour", "behaviour"],
        "overflows": False,
        "background": background,
    }
