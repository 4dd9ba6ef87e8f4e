"""Chance is not a change: `varies`, recorded rates, the order of a review, and stale calls."""

import contextlib
import json
import re
import shutil
from pathlib import Path

import pytest

from llmcassette import CassetteConfigError, CassetteDrift, llm_cassette, load
from llmcassette.evals import findings, pass_rate
from tests.support.answers import Tool
from tests.support.apps import ask
from tests.support.runs import in_a_new_run


@pytest.fixture
def review(home, server, gpt, cli):
    """Records the old answers and then the new, and gives `diff`'s output."""

    def review(old, new, *flags, code=1, **options):
        for name, said in (("old.yaml", old), ("new.yaml", new)):
            server.say(*(json.dumps(one) if isinstance(one, dict) else one for one in said))
            with in_a_new_run(home / name, mode="record", **options):
                for number in range(len(said)):
                    ask(gpt, f"Question {number}")
        return cli("diff", "old.yaml", "new.yaml", *flags, code=code)

    return review


@pytest.mark.parametrize(
    ("old", "new", "varies", "kind"),
    [
        ({"p": 0.7}, {"p": 0.8}, {"p": 0.1}, "wording"),
        ({"p": 0.7}, {"p": 0.81}, {"p": 0.1}, "behaviour"),
        ({"p": 1}, {"p": True}, {"p": 5}, "behaviour"),
        ({"p": 1}, {"p": 1e9}, {"p": "any"}, "wording"),
        ({"p": "a"}, {"p": None}, {"p": "any"}, "behaviour"),
        ({"p": "a"}, {}, {"p": "any"}, "behaviour"),
        ({"p": ["a"]}, {"p": ["b", "c"]}, {"p": "any"}, "wording"),
        ({"rows": [{"p": 1}]}, {"rows": [{"p": 2}]}, {"rows[*].p": 1}, "wording"),
        ({"rows": [{"p": 1}]}, {"rows": [{"p": 2}]}, {"p": 1}, "behaviour"),
        (Tool("f", {"n": "a"}), Tool("f", {"n": "b"}), {"f.n": "any"}, "wording"),
        (Tool("f", {"n": "a"}), Tool("f", {"n": "b"}), {"g.n": "any", "n": "any"}, "behaviour"),
        (Tool("f", {"n": "a"}), Tool("g", {"n": "a"}), {"f.n": "any", "f": "any"}, "behaviour"),
    ],
)
def test_diff_and_verify_know_the_stored_varies(old, new, varies, kind, review, home, server, gpt):
    changes = json.loads(review([old], [new], "--format", "json", varies=varies))["changes"]
    assert {change["kind"] for change in changes} == {kind}
    server.say(json.dumps(new) if isinstance(new, dict) else new)
    drift = pytest.raises(CassetteDrift) if kind == "behaviour" else contextlib.nullcontext()
    with drift, in_a_new_run(home / "old.yaml", mode="verify"):
        ask(gpt, "Question 0")


@pytest.mark.parametrize("varies", [["p"], {"p": -1}, {"p": True}, {"p": "some"}, {"p[": 1}, {"p": float("nan")}])
def test_a_bad_varies_is_named(varies):
    with pytest.raises(CassetteConfigError, match="Option 'varies'"):
        llm_cassette(varies=varies)


def test_people_get_the_worst_first_and_json_keeps_its_order(review):
    prose = [Tool("f", {"note": f"Somebody should call them {when}."}) for when in ("today", "soon")]
    old = [prose[0], {"p": 1}, {"p": 5}, {"a": 1}, {"ok": True}, Tool("f", {"n": 1}), "Fine, thanks."]
    new = [prose[1], {"p": 2}, {"p": 9}, {"a": [1]}, {"ok": False}, Tool("f", {"n": 2}), " "]
    subjects = ["tool call f(note)", "output p", "output p", "output a", "output ok", "tool call f(n)", "answer"]
    assert [one["subject"] for one in json.loads(review(old, new, "--format", "json"))["changes"]] == subjects
    text = review(old, new)
    worst_first = ["tool call f(n)", "output ok", "answer", "output a", "output p", "tool call f(note)"]
    assert re.findall(r"^  (\S[^:]*):", text, re.MULTILINE) == worst_first
    assert "[-1 to 5-]{+2 to 9+}, the most from 5 to 9" in text


@pytest.mark.parametrize("output_format", ["text", "markdown", "html"])
def test_a_test_that_failed_while_recording_leads_the_review(output_format, home, server, gpt, git, cli):
    def record(name, answer, fails=False):
        server.say(json.dumps(answer))
        with contextlib.suppress(KeyError), in_a_new_run(home / "cassettes" / name, mode="record"):
            ask(gpt)
            if fails:
                raise KeyError

    record("a.yaml", {"ok": True}), record("b.yaml", {"count": 1})
    git.commit()
    record("a.yaml", {"ok": False}), record("b.yaml", {"count": 2}, fails=True)
    text = cli("diff", "--format", output_format, code=1).lower()
    assert text.index("failed while recording") < text.index("output count") < text.index("output ok")


@pytest.mark.parametrize(("passes", "verdict", "code"), [(17, "not significant", 0), (8, "significant", 1)])
def test_a_recorded_rate_is_compared_as_a_rate(passes, verdict, code, home, server, gpt, cli):
    def sample(name, mode, passes):
        server.say(*sorted(["Yes"] * passes + ["No"] * (20 - passes), reverse=name == "old.yaml"))
        with in_a_new_run(home / name, mode=mode):
            pass_rate(lambda: ask(gpt) == "Yes")
        findings.take_all()

    sample("old.yaml", "record", 19), sample("new.yaml", "record", passes)
    text = cli("diff", "old.yaml", "new.yaml", "--fail-on", "behaviour", code=code)
    assert re.search(rf"pass rate, {verdict} \(p = .*\): \[-19/20 \(95%\)-\]\{{\+{passes}/20", text)
    assert "Yes" not in text
    with pytest.raises(CassetteDrift, match="pass rate") if code else contextlib.nullcontext():
        sample("old.yaml", "verify", passes)


def test_a_stale_call_stays_marked_until_it_is_recorded_anew(home, server, gpt, cli):
    path = home / "cassettes/a.yaml"
    server.say("Same.", "Other.", "Same.")
    with in_a_new_run(path, mode="record"):
        ask(gpt, "old"), ask(gpt, "kept")
    path.write_text(path.read_text().replace("content: old", "content: new"))
    cli("check", "--fix")
    assert "stale: this answer" in cli("show", path)
    shutil.copy(path, "before.yaml")
    path.write_text(path.read_text().replace("Other.", "Another."))
    assert cli("diff", "before.yaml", path, "--fail-on", "behaviour").startswith("No change of behaviour")
    with in_a_new_run(path, mode="missing"):
        ask(gpt, "new"), ask(gpt, "kept")
    assert (len(server.requests), "stale: true" in path.read_text()) == (3, False)


def test_taking_out_a_secret_and_writing_by_hand_make_nothing_stale(home, gpt, cli):
    path = home / "cassettes/a.yaml"
    with in_a_new_run(path, mode="record"):
        ask(gpt, "Customer 4711-ABC wants a refund")
    shutil.copy(path, home.parent / "before.yaml")
    Path("pyproject.toml").write_text("[tool.llmcassette]\nredact = ['4711-[A-Z]+']\n")
    cli("check", "--fix", "--strict")
    assert "Stale" not in cli("diff", home.parent / "before.yaml", path, code=1)
    path.write_text(re.sub(r" +meta: .*\n", "", path.read_text()).replace("$id", "a").replace("$created", "1"))
    cli("check", "--strict")
    assert load(path).calls[0].text == "Answer 1."
