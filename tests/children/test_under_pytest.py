"""Children in a user's test suite."""

import shlex

import pytest

from llmcassette import load
from tests.children.programs import CHAT, curl, question

# A child that lasts: for each line that it is given, it calls the model and prints the answer.
LASTING = """
import os, subprocess, pytest, llmcassette

@pytest.fixture(scope="session")
def app():
    loop = ["sh", "-c", 'while read _; do "$@" | tr -d "\\\\n"; echo; done', "-", *%r]
    env = os.environ | llmcassette.child_env()
    with subprocess.Popen(loop, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        yield lambda: print(file=child.stdin, flush=True) or child.stdout.readline()

@pytest.mark.parametrize("number", [1, 2])
@pytest.mark.llm_cassette
def test_with(app, number):
    assert f"Answer {number}." in app()

def test_without(app):
    assert "CassetteMiss" in app()
"""


def test_a_lasting_child_follows_the_open_block(project, server, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(temp := project.mkdir("temp")))
    project.makepyfile(test_app=LASTING % curl(server.url))
    result = project.run_tests("--llm-mode=record", "-s")
    result.assert_outcomes(passed=3)
    result.stderr.fnmatch_lines(["*called 127.0.0.1 while no cassette was open*"])
    assert len(list(project.path.glob("cassettes/test_app/*.yaml"))) == 2
    project.makepyfile(test_plain=f"import subprocess\ndef test_plain(): subprocess.run({curl(server.url)!r})")
    result = project.run_tests("--llm-offline")
    result.assert_outcomes(passed=2, failed=2)
    result.stdout.fnmatch_lines(
        ["FAILED *::test_without - *Code with no cassette*", "FAILED *::test_plain - *no cassette*"]
    )
    assert (len(server.requests), list(temp.glob("llmcassette*"))) == (2, [])


OWN_CASSETTE = """
import app, llmcassette

@llmcassette.llm_cassette("inner.yaml")
def test_with(): assert app.ask("Mine") == "Answer 1."

def test_without(): assert app.ask("My parent's") == "Answer 2."
"""
OUTER = """
import subprocess, sys, llmcassette

@llmcassette.llm_cassette("outer.yaml")
def test_outer(): subprocess.run([sys.executable, %r, "-m", "pytest", "inner.py"], check=True)
"""


@pytest.mark.parametrize("flag", ["-u", "-E"])
def test_pytest_as_a_child_uses_its_own_cassette_where_it_has_one(flag, project, server, monkeypatch):
    project.makepyfile(inner=OWN_CASSETTE, test_outer=OUTER % flag)
    for mode in ("record", "replay"):
        monkeypatch.setenv("LLMCASSETTE_MODE", mode)
        project.run_tests().assert_outcomes(passed=1)
    answers = [[call.text for call in load(f"cassettes/{name}.yaml").calls] for name in ("inner", "outer")]
    assert (answers, len(server.requests)) == ([["Answer 1."], ["Answer 2."]], 2)


def test_offline_forbids_a_childs_own_cassette_to_record(project, server):
    project.makepyfile(
        child=f"""
import httpx, llmcassette
with llmcassette.llm_cassette("child.yaml", mode="record"):
    httpx.post({server.url + CHAT!r}, json={question()})
""",
        test_it="import subprocess, sys\ndef test_it(): subprocess.run([sys.executable, 'child.py'], check=True)",
    )
    result = project.run_tests("--llm-offline")
    result.assert_outcomes(failed=1)
    assert "which --llm-offline forbids" in result.stdout.str()
    assert not server.requests
    project.run_tests().assert_outcomes(passed=1)
    assert len(server.requests) == 1


AHEAD_OF_THE_BLOCK = """
import concurrent.futures, multiprocessing, subprocess, pytest, app
from llmcassette import llm_cassette

@pytest.fixture
def pool():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        yield pool

@pytest.fixture(scope="session")
def executor():
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        yield executor

@pytest.fixture
def waiting():
    command = ["sh", "-c", 'read _; "$@"', "-", *%r]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        yield child

def test_live(executor):
    assert "Answer" in executor.submit(app.ask, "Live").result()

@llm_cassette
def test_recorded(pool, executor, waiting):
    assert pool.apply(app.ask, ["a"]) == "Answer 2."
    assert executor.submit(app.ask, "b").result() == "Answer 3."
    assert "Answer 4." in waiting.communicate("go")[0]
    assert "Answer 5." in pool.apply(subprocess.getoutput, [%r])
"""


def test_a_fixtures_children_follow_the_open_block_and_are_live_without_one(project, server):
    project.makepyfile(test_app=AHEAD_OF_THE_BLOCK % (curl(server.url), shlex.join(curl(server.url, "Bye"))))
    for mode in ("record", "replay"):
        project.run_tests(f"--llm-mode={mode}").assert_outcomes(passed=2)
    assert len(server.requests) == 6
