"""`llmcassette upgrade` on a user's project."""

import json
import os
import signal
import subprocess
import sys
from collections import Counter
from unittest.mock import ANY

import pytest
from typer.testing import CliRunner

from llmcassette import load
from llmcassette.base.project import project_root
from llmcassette.cli import build_app
from tests.support import answers
from tests.support.server import Reply

OLD, NEW, JUDGE = "gpt-4o-2024-08-06", "gpt-4.1-2025-04-14", "gpt-4o-mini-2024-07-18"
KEY = "made-up-key-0123456789"
# The standard library starts sooner than any SDK, and each test here starts pytest several times.
APP = f"""
import json, os, urllib.request

def ask(text, model="{OLD}"):
    body = json.dumps({{"model": model, "messages": [{{"role": "user", "content": text}}]}}).encode()
    request = urllib.request.Request(os.environ["APP_URL"] + "/v1/chat/completions", body, {{"x-api-key": "{KEY}"}})
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
"""
EACH = """
@pytest.mark.parametrize("name", {names})
@llm_cassette("each.yaml", varies={{"score": 0.2}})
def test_each(name):
    assert ask(name) != "broken", "{key}"
"""


def queue(name):
    return json.dumps({"queue": name, "score": 0.5})


@pytest.fixture
def shop(project, server):
    """`shop.answers` has an answer, or a list to take from, by model and question. The rest are all alike."""

    def respond(seen):
        answer = project.answers.get((seen.json["model"], seen.json["messages"][0]["content"]), queue("a"))
        answer = answer.pop(0) if isinstance(answer, list) else answer() if callable(answer) else answer
        return answer if isinstance(answer, Reply) else Reply(answers.build(seen, answer)[0])

    def record(*names, more=""):
        project.makepyfile(app=APP)
        each = EACH.format(names=names, key=KEY)
        project.makepyfile(
            test_app=f"import pytest\nfrom llmcassette import llm_cassette\nfrom app import ask{each}{more}"
        )
        project.run_tests("--llm-mode=record")
        server.requests.clear()

    def upgrade(*arguments, code, models=f"{OLD}={NEW}"):
        project_root.cache_clear()
        command = ["upgrade", models, "--format=json", *arguments]
        result = CliRunner().invoke(build_app(), command, catch_exceptions=False)
        assert result.exit_code == code, result.output
        assert KEY not in result.output
        return json.loads(result.stdout) if result.stdout else result.stderr

    project.answers, project.record, project.upgrade, server.respond = {}, record, upgrade, respond
    project.sent = lambda: Counter((one.json["model"], one.json["messages"][0]["content"]) for one in server.requests)
    return project


def named(entries):
    return [entry["test"].removeprefix("test_app.py::").removeprefix("test_each") for entry in entries]


def test_from_dry_run_to_accept_without_paying_twice(shop, server):
    more = f"""
from llmcassette.script import recorded, say

@llm_cassette
def test_judged():
    ask("judge the question", "{JUDGE}")
    ask("judge " + ask("reworded"), "{JUDGE}")

@llm_cassette(script=[say("Hi"), recorded()])
def test_scripted():
    assert ask("scripted") == "Hi" and ask("after the script")

@llm_cassette
def test_other_model():
    ask("other", "{JUDGE}")

def test_no_cassette():
    ask("never")
"""
    shop.answers[OLD, "reworded"] = "The parcel left our warehouse this morning."
    shop.record("same", "varies", "label", "fails", more=more)
    cassettes = {path: path.read_bytes() for path in shop.path.rglob("*.yaml")}
    shop.answers |= {
        (NEW, "varies"): json.dumps({"queue": "a", "score": 0.6}),
        (NEW, "label"): queue("b"),
        (NEW, "fails"): "broken",
        (NEW, "reworded"): "This morning the parcel left our warehouse.",
    }
    planned = shop.upgrade("--dry-run", code=0)
    assert (len(planned["tests"]), server.requests) == (6, [])
    assert 0 < planned["totals"]["new"]["cost"] < planned["totals"]["old"]["cost"]

    report = shop.upgrade(code=1)
    assert report["verdict"] == "Not yet: the new model fails 1 of 6 tests."
    assert named(report["failures"]) == ["[fails]"]
    assert {place["test"] for change in report["changes"] for place in change["places"]} == {
        "test_app.py::test_each[label]",
        "test_app.py::test_each[fails]",
    }
    assert (report["reworded"], report["unchanged"]) == (2, 2)
    assert report["totals"]["new"]["cost"] == pytest.approx(planned["totals"]["new"]["cost"])
    asked = ["same", "varies", "label", "fails", "reworded", "after the script"]
    assert shop.sent() == Counter([*((NEW, text) for text in asked), (JUDGE, f"judge {shop.answers[NEW, 'reworded']}")])
    assert cassettes == {path: path.read_bytes() for path in cassettes}

    server.requests.clear()
    waiting = {path: path.read_bytes() for path in shop.path.rglob("*.new")}
    planned = shop.upgrade("--dry-run", code=0)
    assert (planned["reused"], planned["estimate"]["most"]["calls"]) == (6, 0)
    assert shop.upgrade(code=1) == report | {"reused": 6, "totals": ANY}
    assert (server.requests, waiting) == ([], {path: path.read_bytes() for path in waiting})

    shop.makepyfile(app=APP.replace(OLD, NEW))
    CliRunner().invoke(build_app(), ["accept"])
    shop.run_tests("--llm-offline", "-k", "not no_cassette").assert_outcomes(passed=6, failed=1)


def test_samples_tell_a_regression_from_chance_under_xdist(shop):
    more = """
@pytest.fixture(scope="module")
def shared():
    with llm_cassette("shared.yaml"):
        return ask("shared")

def test_shared(shared):
    assert shared
"""
    shop.record("same", "worse", "wobbles", more=more)
    shop.answers |= {
        (NEW, "worse"): queue("b"),
        (NEW, "shared"): queue("b"),
        (NEW, "wobbles"): ["broken", "broken", *[queue("a")] * 4],
    }
    report = shop.upgrade("--samples=5", "--", "-p", "xdist.plugin", "-n2", code=1)
    assert named(report["regressions"]) == ["[worse]", "test_shared"]
    assert report["regressions"][0]["p_value"] == pytest.approx(3 / 252)
    assert [(one["old"], one["new"]) for one in report["unstable"]] == [(5, 4)]
    differing = ("worse", "wobbles", "shared")
    assert shop.sent() == {(NEW, "same"): 2} | {(m, text): n for m, n in ((OLD, 5), (NEW, 6)) for text in differing}
    assert "broken" not in (shop.path / "cassettes/each.yaml.new").read_text()


def test_a_test_whose_first_run_was_lucky_is_sampled_too(shop):
    shop.record("same", "halved", "slips once")
    shop.answers[NEW, "halved"] = [queue("a"), "broken"] * 25
    shop.answers[NEW, "slips once"] = ["broken", *[queue("a")] * 6]
    estimate = shop.upgrade("--samples=20", "--dry-run", code=0)["estimate"]
    assert (estimate["least"]["calls"], estimate["most"]["calls"]) == (3 * 3, 3 * (3 + 2 * 20))
    report = shop.upgrade("--samples=20", code=1)
    assert [(one["test"], one["old"], one["new"]) for one in report["regressions"]] == [
        ("test_app.py::test_each[halved]", 20, 10)
    ]
    assert (named(report["unstable"]), report["unchanged"]) == (["[slips once]"], 1)
    assert {place["test"] for change in report["changes"] for place in change["places"]} == {
        "test_app.py::test_each[halved]"
    }
    assert shop.sent() == {
        (NEW, "same"): 3,
        (NEW, "halved"): 2 + 20,
        (OLD, "halved"): 20,
        (NEW, "slips once"): 1 + 6,
        (OLD, "slips once"): 6,
    }


def test_samples_that_could_never_flag_or_have_no_old_model_give_no_verdict(shop, server):
    shop.record(*"abcde")
    assert "The least is 4, and 5 if all 5 tests differ" in shop.upgrade("--samples=3", code=2)
    assert server.requests == []
    shop.answers |= {(NEW, name): queue("b") for name in "abcde"}
    (cause,) = shop.upgrade("--samples=4", code=2)["causes"]
    assert ("The least is 5" in cause["message"], len(cause["tests"])) == (True, 5)
    assert len(server.requests) == 4  # it stops at the first test that is one too many
    retired = Reply({"error": {"message": "Retired."}}, 404)
    shop.answers |= {(OLD, name): retired for name in "bcde"} | {(OLD, "a"): [queue("a"), retired]}
    report = shop.upgrade("--samples=5", code=2)
    assert [cause["message"] for cause in report["causes"]] == [f"{OLD} answers 404: Retired."]
    assert [(one["n"], one["old"], one["new"]) for one in report["cut_short"]] == [(1, 1, 0)]


def test_a_migrated_vcrpy_suite_is_upgraded_through_its_own_filters(shop, server):
    shop.makepyprojecttoml("[tool.pytest.ini_options]\npythonpath = ['.']\n[tool.llmcassette]\nvcr = true\n")
    more = """
def hide(request):
    request.body = request.body.replace(b"Ann Lee", b"NAME")
    return request

@pytest.mark.vcr(before_record_request=hide, script=[llmcassette.script.say("Hi")])
def test_marked():
    assert ask("scripted") == "Hi" and ask("Ann Lee")
"""
    shop.record(more=f"import llmcassette.script{more}")
    assert shop.upgrade(code=0)["unchanged"] == 1
    assert shop.upgrade(code=0)["reused"] == 1
    assert shop.sent() == {(NEW, "Ann Lee"): 1}
    (call,) = load(shop.path / "cassettes/test_app/test_marked.yaml.new").calls
    assert (call.model, call.messages[0]["content"]) == (NEW, "NAME")


def test_a_rejected_parameter_is_one_cause_and_the_budget_holds(shop, server):
    shop.record(*"abc")
    assert "such as gpt-4.1-2025-04-14" in shop.upgrade(models=f"{OLD}=gpt-4.1", code=2)
    assert server.requests == []
    report = shop.upgrade("--budget=0.000001", code=2)
    assert (len(server.requests), report["failures"], report["unchanged"]) == (1, [], 1)
    assert "budget" in report["causes"][0]["message"]
    for number, name in enumerate("abc"):
        shop.answers[NEW, name] = Reply({"error": {"message": f"'max_tokens' is not supported. (req_{number})"}}, 400)
    (shop.path / "cassettes/each.yaml.new").unlink()
    report = shop.upgrade("--samples=9", code=1)
    assert [(cause["rejected"], len(cause["tests"])) for cause in report["causes"]] == [(True, 3)]
    assert (report["failures"], report["changes"], len(server.requests)) == ([], [], 4)


@pytest.mark.skipif(sys.platform == "win32", reason="sends Ctrl-C to a process group")
def test_ctrl_c_keeps_what_was_paid_for(shop):
    def interrupt():
        os.killpg(process.pid, signal.SIGINT)
        process.wait()
        return "late"

    shop.record(*"abc")
    shop.answers[NEW, "b"] = interrupt
    command = [sys.executable, "-m", "llmcassette.cli", "upgrade", f"{OLD}={NEW}"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True)
    assert process.communicate()[0].startswith("No verdict: 2 of 3 tests could not be judged.")
    assert process.returncode == 130
    assert [call.model for call in load(shop.path / "cassettes/each.yaml.new").calls] == [NEW]
