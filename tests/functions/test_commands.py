"""A function's call under pytest's options and the commands."""

import sys
from contextlib import nullcontext, suppress
from pathlib import Path

import pytest

from llmcassette import CassetteError, recorded
from llmcassette.recorder.session import current_session

ROWS = {}


@recorded
def stock(sku):
    return ROWS[sku]


@pytest.fixture
def path(home):
    return home / "cassettes" / "test.yaml"


def run(record, rows, *skus):
    ROWS.clear()
    ROWS.update(rows)
    with record():
        for sku in skus:
            with pytest.raises(KeyError) if sku not in rows else nullcontext():
                stock(sku)


def test_show_check_and_stats(record, cli, path):
    run(record, {"A": {"left": 3}}, "A", "B")
    shown = " ".join(cli("show", path).replace("|", "").split())
    assert 'call stock(sku="A") returned {"left": 3}' in shown
    assert """call stock(sku="B") raised KeyError: 'B'""" in shown
    assert "status" not in shown and "CALL" not in shown
    cli("check", "--strict")
    assert "0 model calls and 2 other" in cli("stats")


def test_diff(record, cli, git):
    run(record, {"A": {"left": 3}, "B": 1, "Blue shirt": 5}, "A", "B", "Blue shirt")
    git.commit()
    run(record, {"A": {"left": 4}, "Red shirt": 5, "Z": 9}, "A", "B", "Red shirt", "Z")
    shown = " ".join(cli("diff", code=1).split())
    for line in ("stock() result left", "raised KeyError", "stock(sku)", 'stock(sku="Z") -> returned 9'):
        assert line in shown
    assert "status" not in shown


TOOLS = """
import os
import app
from llmcassette import recorded

@recorded
def stock(sku: str) -> int:
    return int(os.environ["LEFT"])

@recorded
def greet(name):
    return [b"\\xff", f"Hello, {name}"] if os.environ["LEFT"] else []

@recorded
def summary():
    return app.ask()
"""


def test_in_a_project(project, monkeypatch, server):
    project.makepyprojecttoml("[tool.pytest.ini_options]\npythonpath = ['.']\n[tool.llmcassette]\nvcr = true\n")
    project.makepyfile(
        tools=TOOLS,
        test_shop="""
        import pytest, app, tools
        from llmcassette import llm_cassette

        @llm_cassette
        @pytest.mark.parametrize("sku", "AB")
        def test_stock(sku):
            assert app.ask(f"{tools.stock(sku)} of {sku} are left. {tools.summary()}")

        @pytest.mark.vcr(filter_sensitive_data=[("<NAME>", "Mallory")], before_record_response=lambda response: 1 / 0)
        def test_marked_for_vcrpy():
            assert tools.greet("Mallory") == [b"\\xff", "Hello, Mallory"]
        """,
        test_plain="""
        import tools

        def test_it_just_runs(monkeypatch):
            monkeypatch.setenv("LEFT", "7")
            assert tools.stock("A") == 7

        def test_its_model_call_is_refused():
            tools.summary()
        """,
    )
    monkeypatch.setenv("LEFT", "3")
    project.run_tests("test_shop.py", "--llm-mode=record", "-p", "xdist", "-n2").assert_outcomes(passed=3)
    monkeypatch.delenv("LEFT")
    result = project.run_tests("--llm-offline")
    result.assert_outcomes(passed=4, failed=1)
    result.stdout.fnmatch_lines(["*Code with no cassette tried to call gpt-4o*"])
    assert len(server.requests) == 4
    assert "Mallory" not in next(project.path.rglob("test_marked_for_vcrpy.yaml")).read_text()


@pytest.fixture
def shop(project, monkeypatch):
    """A project with a tool that reads its surroundings, and one that calls a model."""
    project.makepyfile(tools=TOOLS)
    monkeypatch.setenv("LEFT", "3")

    def with_test(*lines):
        start = "import app, tools\nfrom llmcassette import llm_cassette\n@llm_cassette\ndef test_it():"
        project.makepyfile(test_shop="\n    ".join([start, *lines]))
        return project

    return with_test


@pytest.mark.parametrize("mode", ["record", "verify"])
def test_a_model_call_inside_counts_against_the_budget(shop, server, mode):
    project = shop("tools.summary()", "try: tools.summary()", "except Exception: pass")
    result = project.run_tests(f"--llm-mode={mode}", "--llm-budget=0.0000001")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*budget*", "llmcassette: 3 sent live, 1 refused*"])
    assert len(server.requests) == 1


def test_a_model_call_of_its_child_counts_against_the_budget(shop, server):
    project = shop(
        "import subprocess, sys, llmcassette",
        "llmcassette.recorded(subprocess.run)([sys.executable, '-c', 'import app; app.ask(); app.ask()'])",
    )
    project.run_tests("--llm-mode=record", "--llm-budget=0.0000001").assert_outcomes(failed=1)
    assert len(server.requests) == 1


def test_a_model_call_inside_needs_no_pinned_model_and_obeys_the_session(record, gpt, server, monkeypatch):
    ask = recorded(lambda: gpt.chat.completions.create(model="gpt-4o", messages=[]).choices[0].message.content)
    with record():
        assert ask() == "Answer 1."
    stop = CassetteError("The command was stopped.")
    monkeypatch.setattr(
        current_session(), "before_sending", [lambda request: stop if request.method == "POST" else None]
    )
    with pytest.raises(CassetteError, match="was stopped"), record(), suppress(Exception):
        ask()
    assert len(server.requests) == 1


def test_in_a_child_it_runs_and_its_model_call_is_the_cassette_s(shop, server, monkeypatch):
    project = shop(
        "import subprocess, sys",
        "printed = subprocess.check_output([sys.executable, '-c', 'import tools; print(tools.summary())'], text=True)",
        "assert printed.strip() == 'Answer 1.'",
    )
    project.run_tests().stdout.fnmatch_lines(["*CassetteMiss*"])
    for mode in ("record", "replay"):
        project.run_tests(f"--llm-mode={mode}").assert_outcomes(passed=1)
    assert len(server.requests) == 1


def test_an_upgrade_replays_functions_and_names_those_that_call_the_old_model(shop, server, cli, monkeypatch):
    project = shop("app.ask(f'{tools.stock(\"A\")} are left. {tools.summary()}')")
    server.say("Inside.", "Fine.", "Fine.")
    project.run_tests("--llm-mode=record").assert_outcomes(passed=1)
    monkeypatch.delenv("LEFT")
    shown = " ".join(cli("upgrade", "gpt-4o-2024-08-06=gpt-4o-2024-11-20").split())
    assert "The calls inside 1 recorded function were not tried." in shown and "tools.summary" in shown
    assert "Ready" not in shown
    assert [one.json["model"] for one in server.requests[2:]] == ["gpt-4o-2024-11-20"]
    cli("accept")
    again = project.run(Path(sys.executable).with_name("llmcassette"), "upgrade", "gpt-4o-2024-08-06=gpt-4o-2024-11-20")
    again.stderr.fnmatch_lines(["*Only recorded functions call *: tools.summary."])


def test_prune_drops_only_the_call_that_is_no_longer_made(shop, cli, monkeypatch):
    shop("tools.stock('A'), tools.stock('B')").run_tests("--llm-mode=record").assert_outcomes(passed=1)
    monkeypatch.delenv("LEFT")
    project = shop("assert tools.stock('B') == 3")
    cli("prune", "--yes")
    assert next(project.path.rglob("*.yaml")).read_text().count("python:tools.stock") == 1
    project.run_tests().assert_outcomes(passed=1)


def test_a_merge_keeps_the_calls_of_both_sides(record, replay, cli, git, path, home):
    sides = [home.parent / name for name in ("base", "ours", "theirs")]
    for copy, sku in zip(sides, "ABC", strict=True):
        run(record, {sku: [b"\xff", sku]}, sku)
        copy.write_bytes(path.read_bytes())
    cli("merge", *sides)
    path.write_bytes(sides[1].read_bytes())
    ROWS.clear()
    for sku in "BC":
        with replay():
            assert stock(sku) == [b"\xff", sku]
