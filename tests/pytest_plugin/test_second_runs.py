"""Tests that run more than once: to confirm a difference, and to try the variants that a merge left."""

import json
import shutil

import pytest

from llmcassette import load
from tests.support import answers
from tests.support.answers import Tool
from tests.support.server import Reply

PROSE = [f"The customer has been waiting for {word} weeks now." for word in ("two", "three", "four", "five")]


def score(value):
    return json.dumps({"score": value})


def label(value):
    return json.dumps({"queue": value})


def noted(text):
    return Tool("escalate", {"note": text})


# The recorded answer, that of the first live run, those of the three further runs, and whether the test fails.
CASES = {
    "label holds": (label("a"), label("b"), [label("b"), label("c"), label("b")], True),
    "label returns": (label("a"), label("b"), [label("b"), label("a"), label("b")], False),
    "label hidden": (label("a"), label("b"), [label("b"), "No JSON.", 500], True),
    "tool holds": (noted("x"), "Hello", ["Hello"] * 3, True),
    "tool returns": (noted("x"), "Hello", ["Hello", "Hello", noted("x")], False),
    "status holds": ("Hi", 500, [500] * 3, True),
    "status returns": ("Hi", 500, [500, "Hello", 500], False),
    "shape holds": (score(1), label("a"), [label("a")] * 3, True),
    "number moves": (score(0.9), score(0.6), [score(0.6), score(0.65), score(0.7)], True),
    "number moves little": (score(0.9), score(0.85), [score(0.85)] * 3, False),
    "number moves both ways": (score(0.5), score(0.1), [score(0.1), score(0.9), score(0.1)], False),
    "number is spread out": (score(0.9), score(0.1), [score(0.1), score(0.7), score(0.4)], False),
    "prose agrees": (noted(PROSE[0]), noted(PROSE[1]), [noted(PROSE[1])] * 3, True),
    "prose differs": (noted(PROSE[0]), noted(PROSE[1]), list(map(noted, PROSE[1:])), False),
    "no difference": ("Hi", "Hello", [], False),
}


def serve(server, queues):
    def respond(seen):
        answer = queues[seen.json["messages"][0]["content"]].pop(0)
        if answer == 500:
            return Reply({"error": {"message": "Down"}}, 500)
        return Reply(answers.build(seen, answer)[0])

    server.respond = respond


@pytest.mark.parametrize("workers", [[], ["-p", "xdist.plugin", "-n2"]], ids=["serial", "xdist"])
def test_what_confirm_takes_for_a_change(workers, project, server):
    project.makepyfile(
        f"""
        import app, pytest

        @pytest.mark.llm_cassette
        @pytest.mark.parametrize("case", {list(CASES)})
        def test_it(case, tmp_path):
            assert not list(tmp_path.iterdir()), "each run gets new fixtures"
            (tmp_path / "used").touch()
            app.ask(case)
        """
    )
    queues = {name: [recorded, first, *further] for name, (recorded, first, further, _) in CASES.items()}
    serve(server, queues)
    project.run_tests("--llm-mode=record").assert_outcomes(passed=len(CASES))
    result = project.run_tests("--llm-mode=verify", "--llm-confirm=3", *workers)
    failed = {line.split("[")[1].split("]")[0] for line in result.outlines if line.startswith("FAILED")}
    assert failed == {name for name, case in CASES.items() if case[3]}
    result.assert_outcomes(failed=len(failed), passed=len(CASES) - len(failed))
    assert not any(queues.values())
    result.stdout.fnmatch_lines(["*7 tests differed by chance*", '*varies={"escalate.note": "any", *"score": 1.0}'])


def test_confirm_runs_classes_unittest_and_async_tests_again(project, server):
    project.makepyfile(
        """
        import unittest, app, pytest
        from llmcassette import llm_cassette

        set_ups = []

        @pytest.fixture(scope="module", autouse=True)
        def wide():
            set_ups.append(1)

        class TestClass:
            @llm_cassette
            def test_it(self):
                assert not vars(self) and set_ups == [1]
                self.is_used = True
                assert "a" in app.ask("class")

        @llm_cassette
        class Case(unittest.TestCase):
            def test_it(self):
                self.assertIn("a", app.ask("case"))

        @pytest.mark.asyncio
        async def test_async():
            with llm_cassette():
                assert "a" in app.ask("async")
        """
    )
    serve(server, {name: [label(one) for one in "abba"] for name in ("class", "case", "async")})
    project.run_tests("-p", "pytest_asyncio.plugin", "--llm-mode=record").assert_outcomes(passed=3)
    project.run_tests("-p", "pytest_asyncio.plugin", "--llm-mode=verify", "--llm-confirm=2").assert_outcomes(passed=3)


def test_keep_saves_what_verify_paid_for_and_a_budget_ends_confirming(project, server, cli):
    project.makepyfile(test_it="import app, pytest\n@pytest.mark.llm_cassette('a.yaml')\ndef test_it(): app.ask('q')")
    serve(server, {"q": [label("a"), label("b"), label("c")]})
    project.run_tests("--llm-mode=record")
    result = project.run_tests("--llm-mode=verify", "--llm-keep")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*the answers that verify got are in:", "*a.yaml.new"])
    assert "failed" not in cli("accept")
    assert load(project.path / "cassettes/a.yaml").calls[0].text == label("b")
    result = project.run_tests("--llm-mode=verify", "--llm-confirm=3", "--llm-budget=0.00001")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*The budget of * is spent*"])


def test_each_side_of_a_merge_replays_whole_with_its_own_remembered_values(project, server, cli, monkeypatch):
    project.makepyfile(
        test_it="""
        import os, uuid, app
        from llmcassette import current_cassette, llm_cassette

        @llm_cassette("a.yaml")
        def test_it():
            order = current_cassette().remember("order", uuid.uuid4)
            print("\\ngot", app.ask("Hello"), app.ask(f"{os.environ['SIDE']} {order}"))
        """
    )
    path = project.path / "cassettes/a.yaml"
    for side in ("ours", "theirs"):
        monkeypatch.setenv("SIDE", side)
        project.run_tests("--llm-mode=record")
        shutil.move(path, side)
    (project.path / "base").touch()
    cli("merge", "base", "ours", "theirs")
    shutil.copy("ours", path)
    for side, got in (("ours", "got Answer 1. Answer 2."), ("theirs", "got Answer 3. Answer 4.")):
        monkeypatch.setenv("SIDE", side)
        result = project.run_tests("-s")
        result.assert_outcomes(passed=1, warnings=0)
        result.stdout.fnmatch_lines([got, "llmcassette: 2 replayed, 30 tokens saved"])
    project.run_tests("--llm-mode=missing").assert_outcomes(passed=1)
    assert [call.text for call in load(path).calls] == ["Answer 3.", "Answer 4."]

    shutil.copy("ours", path)
    monkeypatch.setenv("SIDE", "both")
    project.run_tests().assert_outcomes(failed=1)
    project.run_tests("--llm-mode=missing").assert_outcomes(passed=1)
    assert [call.text for call in load(path).calls] == ["Answer 1.", "Answer 5."]
