"""A function's call under pytest's options and the commands."""

from contextlib import nullcontext

import pytest

from llmcassette import recorded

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
