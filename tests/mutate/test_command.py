"""What `mutate` prints, how it exits, and what it leaves alone."""

import json
import sys

import pytest

from llmcassette.commands.mutate.report import report_of, score_of
from llmcassette.commands.mutate.results import Accepted, LeftOut, Result
from llmcassette.reports import html, markdown, text
from tests.mutate.conftest import PATIENT

WEAK_AND_STRONG = """
@llm_cassette
def test_strong():
    assert ask("Your refund is $49.99.") == "Your refund is $49.99."

@llm_cassette
def test_weak():
    assert isinstance(ask("Your refund is $49.99."), str)

def test_no_model():
    pass
"""


def files_of(project):
    found = (path for path in project.path.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in found}


def test_it_finds_the_weak_test_and_touches_nothing(suite, server, monkeypatch):
    suite.makeconftest("import os\nwith open(os.environ['STARTS'], 'a') as file:\n    file.write('.')")
    starts = suite.path.parent / f"{suite.path.name}.starts"
    monkeypatch.setenv("STARTS", str(starts))
    suite.record(WEAK_AND_STRONG)
    before, sent = files_of(suite), len(server.requests)
    monkeypatch.setenv("LLMCASSETTE_MODE", "record")
    report = suite.mutate("--", "--llm-mode=record", "--junitxml=junit.xml")
    damages = ["empty", "refusal", "unrelated", "number", "truncated"]
    weak, strong = report.data["tests"]
    assert (weak["test"], weak["tried"], weak["noticed"]) == ("test_app.py::test_weak", 5, 0)
    assert weak["unnoticed"] == [{"call": 1, "damage": damage} for damage in damages]
    assert weak["accepted"][-1] == {"place": "", "answer": "Your refund"}
    assert (strong["tried"], strong["noticed"], strong["unnoticed"], report.data["score"]) == (5, 5, [], 50)
    assert (files_of(suite), len(server.requests), starts.read_text()) == (before, sent, "..")


def test_workers_give_the_same_report_and_a_score_decides_the_exit(suite, cli):
    suite.record(WEAK_AND_STRONG)
    cli("mutate", *PATIENT, "--min-score", "50.1", "--format", "json", "--output", "alone.json", code=1)
    workers = suite.mutate("--min-score", "50", "-p", "xdist", "-n", "2", code=0)
    assert workers.data == json.loads((suite.path / "alone.json").read_text())


def test_progress_goes_to_stderr(suite):
    suite.record(WEAK_AND_STRONG)
    result = suite.run(sys.executable, "-m", "llmcassette.cli", "mutate", *PATIENT, "--", "-k", "strong")
    assert (result.ret, result.errlines) == (0, ["[1/1] test_app.py::test_strong: noticed 5 of 5"])
    assert result.outlines == ["The tests noticed every damage.", "Score 100%: 1 test noticed 5 of 5 damages."]


@pytest.mark.parametrize(
    ("source", "arguments", "message"),
    [
        ("def test_red(): assert 0", [], "1 test failed with no damage: test_app.py::test_red"),
        ("def test_plain(): pass", [], "No test that passes replays a recorded model call"),
        ("import os\ndef test_crash(): os._exit(0)", [], "pytest ended during test_app.py::test_crash"),
        ("import absent", [], "cannot collect test_app.py: ModuleNotFoundError"),
        ("", [], "found no test"),
        ("", ["--", "--no-such-flag"], "unrecognized arguments: --no-such-flag"),
        ("", ["--output", "absent/report.txt"], "does not exist"),
    ],
)
def test_with_no_verdict_it_says_why(project, cli, source, arguments, message):
    project.makepyfile(test_app=source)
    assert message in cli("mutate", *PATIENT, *arguments, code=2)


def accepted(answer, damage="unrelated", place="", samples=1):
    return Accepted(1, damage, place, answer, samples)


RESULTS = [
    Result("a.py::test_fair", 1, [accepted('{"urgent": false}', "boolean", "urgent", 20)]),
    Result("a.py::test_judged", left_out=[LeftOut(1, "a judge reads it")]),
    Result("b.py::test_blind", 0, [accepted("", "empty"), accepted("<script>@all</script>\x1b[2J")]),
]


def test_the_report_starts_with_the_tests_that_noticed_nothing():
    lines = [line.strip() for line in text.render(report_of(RESULTS, 80)).replace("\x1b[0m", "").splitlines() if line]
    wanted = [
        "1 of 2 tests noticed no damage at all.",
        "Score 25%: 2 tests noticed 1 of 4 damages, and `--min-score` asks for 80%.",
        "Tests that noticed nothing (1)",
        "b.py::test_blind: passed with 2 damaged answers",
        "noticed 0 of 2, and passed with",
        "call 1, empty",
        "(no text)",
        "call 1, unrelated",
        r"<script>@all</script>\x1b[2J",
        "noticed 1 of 2, and passed with",
        "call 1, boolean at urgent: in all 20 samples",
        '{"urgent": false}',
        "a judge reads it",
        "a.py::test_judged: call 1",
    ]
    assert [line[-len(end) :] for line, end in zip(lines, wanted, strict=False)] == wanted


def test_an_answer_stays_text_in_a_page_and_a_comment():
    report = report_of(RESULTS, None)
    assert "&lt;script&gt;@all" in html.render(report)
    assert "`<script>@all</script>" in markdown.render(report)


def test_a_large_report_fits_a_comment():
    results = [Result(f"{'long/' * 10}a.py::test_{n}", 0, [accepted("word " * 48)] * 9) for n in range(2000)]
    assert len(markdown.render(report_of(results, None)).encode()) < 65_536


def test_only_a_perfect_score_is_100():
    assert score_of([Result("test", 9999, [accepted("")])]) == 99.9
