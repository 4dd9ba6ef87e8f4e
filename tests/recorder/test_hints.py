"""What a miss says of other recordings that hold its very request, and which command it gives."""

import pytest

from llmcassette import CassetteMiss
from tests.support.apps import GPT, ask

SHARING = """
import app, pytest
pytestmark = pytest.mark.llm_cassette

def {}():
    app.ask("shared")

def {}():
    app.ask("shared")
"""


def test_a_moved_test_is_shown_its_own_old_file(project):
    project.makepyfile(test_a=SHARING.format("test_1", "test_2"), test_b=SHARING.format("test_3", "test_1"))
    project.run_tests("--llm-mode=record")
    (project.path / "test_b.py").rename(project.path / "test_c.py")
    result = project.run_tests("test_c.py")
    result.stdout.fnmatch_lines([f"cassettes/test_b/test_{n}.yaml holds this request*rename*" for n in (3, 1)])
    assert "cassettes/test_a" not in result.stdout.str()


CACHED = """
import functools, app, pytest, llmcassette
pytestmark = pytest.mark.llm_cassette

@functools.cache
{}
def index():
    return app.ask("Build the index")

@pytest.mark.parametrize("question", "ab")
def test(question):
    index(), app.ask(question)
"""


def test_a_new_test_in_a_shared_file_is_no_edit_of_its_neighbour(project):
    test = "@llmcassette.llm_cassette('shared.yaml')\ndef test_{0}(): app.ask('Describe {0}.')\n"
    project.makepyfile(test_a="import app, llmcassette\n" + test.format("tides"))
    project.run_tests("--llm-mode=record")
    project.makepyfile(test_a="import app, llmcassette\n" + test.format("tides") + test.format("winds"))
    said = project.run_tests().stdout.str()
    assert "a call of test_a.py::test_tides" in said and "edit broke" not in said
    project.makepyfile(test_a="import app, llmcassette\n" + test.format("winds"))
    assert "1 edit broke 1 test" in project.run_tests().stdout.str()


@pytest.mark.parametrize(("question", "is_advised"), [("Describe tides.", True), ("Describe winds.", False)])
def test_ignore_is_advised_only_where_it_would_mend_the_miss(question, is_advised, gpt, record, replay):
    with record():
        ask(gpt, "Describe tides.")
    with pytest.raises(CassetteMiss) as raised, replay():
        ask(gpt, question, top_p=0.5)
    assert ("add ignore=['top_p']" in str(raised.value)) == is_advised


def test_a_cached_call_is_no_edit_and_the_advice_mends_it(project):
    project.makepyfile(test_a=CACHED.format(""))
    project.run_tests("--llm-mode=record")
    said = project.run_tests("test_a.py::test[b]").stdout.str()
    assert "test_a.py::test[a] has this very request" in said and "edit broke" not in said
    assert '@llm_cassette("shared.yaml")' in said
    project.makepyfile(test_a=CACHED.format('@llmcassette.llm_cassette("shared.yaml")'))
    project.run_tests("--llm-mode=missing")
    project.run_tests("test_a.py::test[b]").assert_outcomes(passed=1)


@pytest.mark.parametrize(("first", "second", "mode"), [("edited", "two", "missing"), ("one", "edited", "record")])
def test_the_command_is_the_cheapest_that_works(first, second, mode, gpt, record, replay):
    def chain(first, second):
        started = gpt.responses.create(model=GPT, input=first)
        gpt.responses.create(model=GPT, input=second, previous_response_id=started.id)

    with record():
        chain("one", "two")
    with pytest.raises(CassetteMiss, match=f"LLMCASSETTE_MODE={mode} "), replay():
        chain(first, second)
    with record(mode=mode):
        chain(first, second)
