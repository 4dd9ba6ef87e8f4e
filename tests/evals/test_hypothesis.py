TEST = """
from hypothesis import given, strategies as st
from app import ask
from llmcassette import llm_cassette
from llmcassette.evals import hypothesis_settings

@llm_cassette("given.yaml")
@hypothesis_settings(max_examples=30)
@given(st.lists(st.integers(), min_size=20), st.integers())
def test_any(prices, number):
    assert ask(f"{prices} {number}").startswith("Answer")
"""


def test_it_replays_in_a_new_process_whatever_else_is_imported(project, server, monkeypatch):
    project.makepyfile(test_given=TEST)
    project.run_tests("--llm-mode=record").assert_outcomes(passed=1)
    assert len(server.requests) == 30
    project.makepyfile(shop=f"PRICES = {list(range(1000, 1050))}", test_other="import shop")
    monkeypatch.setenv("CI", "true")
    project.run_tests("-W", "error::llmcassette.CassetteWarning").assert_outcomes(passed=1)
    assert len(server.requests) == 30
