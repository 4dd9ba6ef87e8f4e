"""What pytest's summary says besides the totals."""

import pytest

from tests.support.server import Reply


def test_two_edits_are_two_entries(project, monkeypatch):
    project.makepyfile(
        """
        import os, app, pytest
        from llmcassette import llm_cassette

        @pytest.mark.parametrize("n", range(5))
        @llm_cassette
        def test_it(n):
            tone, size = os.environ["WORDS"].split()
            app.ask(f"Case {n}: be {tone}, please." if n < 3 else f"Case {n}: write {size} answers.")
        """
    )
    monkeypatch.setenv("WORDS", "brief long")
    project.run_tests("--llm-mode=record")
    monkeypatch.setenv("WORDS", "kind short")
    result = project.run_tests("--junitxml=out.xml")
    result.stdout.fnmatch_lines(["*2 edits broke 5 tests*", "*1: 3 tests*", "*brief*", "*2: 2 tests*", "*long*"])
    assert result.stdout.str().count("Nearest recording") == 2
    assert (project.path / "out.xml").read_text().count("To record this test") >= 5


@pytest.mark.parametrize("workers", [[], ["-p", "xdist.plugin", "-n2"]], ids=["serial", "xdist"])
def test_idle_entries_and_new_remembers_are_named_without_a_warning(workers, project, server):
    project.makepyfile(
        test_it="""
        import os, app
        from llmcassette import current_cassette, llm_cassette

        @llm_cassette
        def test_a():
            app.ask("run-17")
            if os.path.exists("cassettes"):
                current_cassette().remember("late", int)

        def test_b(): ...
        """
    )
    server.say('{"score": 1, "tags": []}')
    project.run_tests("--llm-mode=record")
    options = 'ignore = ["messages[*].role", "sead"]\nmask = ["uuid", "re:run-1."]\nvaries = {tags = "any", a.b = 1}'
    project.makepyprojecttoml(f"[tool.pytest.ini_options]\npythonpath = ['.']\n[tool.llmcassette]\n{options}")
    result = project.run_tests(*workers)
    result.assert_outcomes(passed=2, warnings=0)
    expected = ["*matched nothing*", "  ignore: sead", "  mask: uuid", "  varies: a.b", "*function was called*"]
    result.stdout.fnmatch_lines([*expected, "  remember('late') in test_it.py::test_a"], consecutive=True)
    project.run_tests("-k", "test_a").stdout.no_fnmatch_line("*matched nothing*")


def test_recording_with_no_key_names_the_variable_and_ci(project, server):
    project.makepyfile(
        test_import="raise RuntimeError('Set the GROQ_API_KEY environment variable')",
        test_turned_away="import app, pytest\n@pytest.mark.llm_cassette\ndef test_it(): app.ask()",
    )
    server.script(Reply({"error": {"message": "No key"}}, 401))
    result = project.run_tests("--llm-mode=record", "--continue-on-collection-errors")
    result.stdout.fnmatch_lines([f"*: {name}_API_KEY is not set*CI can record*" for name in ("GROQ", "OPENAI")])


@pytest.mark.parametrize("sdk", ["openai", "anthropic"])
def test_an_sdks_own_complaint_gets_the_same_advice(sdk, server, record):
    import anthropic
    import openai

    with pytest.raises((openai.OpenAIError, TypeError)) as raised, record():
        if sdk == "openai":
            openai.OpenAI(base_url=server.url)
        anthropic.Anthropic(base_url=server.url).messages.create(model="m", max_tokens=1, messages=[])
    assert raised.value.__notes__[0].startswith(f"{sdk.upper()}_API_KEY is not set")
