"""Children in a user's test suite."""

from tests.children.programs import curl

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
    project.makepyprojecttoml("[tool.llmcassette]\nsubprocesses = true")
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
    result.stdout.no_fnmatch_line("*not covered*")
    assert (len(server.requests), list(temp.glob("llmcassette*"))) == (2, [])


def test_the_summary_says_once_that_children_were_not_covered(project):
    project.makepyfile(
        test_cli="""
        import os, platform, subprocess, sys
        from llmcassette import llm_cassette

        @llm_cassette
        def test_a(): subprocess.run("true"), subprocess.run("true")

        @llm_cassette
        def test_b(): os.system("true")

        def test_c(): subprocess.run("true")

        @llm_cassette
        def test_only_asks_for_the_processor():
            platform.processor()
            assert not {"trustme", "llmcassette.children.server"} & sys.modules.keys()
        """
    )
    result = project.run_tests("-p", "xdist", "-n", "1")
    result.assert_outcomes(passed=4)
    (line,) = [line for line in result.outlines if "not covered" in line]
    assert "2 tests" in line and "test_cli.py::test_a" in line and "subprocesses=True" in line
