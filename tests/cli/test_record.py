"""What `llmcassette record` says that it did."""

TESTS = """
import pytest
from app import ask
from llmcassette import llm_cassette

@pytest.mark.parametrize("text", {texts})
@llm_cassette
def test_each(text):
    ask(text)
"""


def test_mode_missing_counts_only_the_tests_that_recorded(cli, project, server):
    project.makepyfile(test_app=TESTS.format(texts=["a"]))
    project.run_tests("--llm-mode=record")
    assert cli("record", "--llm-mode=missing").endswith("no call was missing, and 1 test replayed.\n")
    project.makepyfile(test_app=TESTS.format(texts=["a", "bb"]))
    assert cli("record", "--llm-mode=missing").endswith("1 test recorded and replayed; 1 more only replayed.\n")
    assert len(server.requests) == 2
