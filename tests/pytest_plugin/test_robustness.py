"""The plugin never takes other tests down with it."""

import pytest


@pytest.mark.parametrize("broken", ["'damaged.yaml'", "mode='recrod'"])
def test_a_cassette_that_cannot_open_fails_its_own_case_alone(broken, project):
    (project.path / "cassettes").mkdir()
    (project.path / "cassettes/damaged.yaml").write_text("llmcassette: 2\ntests:\n")
    project.makepyfile(
        f"""
        import pytest

        @pytest.fixture(autouse=True)
        async def first(request):
            assert request.node.name != "test_it[0]", "a fixture ran with no cassette"

        MARKS = [pytest.mark.llm_cassette({broken}), pytest.mark.llm_cassette, pytest.mark.llm_cassette]

        @pytest.mark.parametrize("n", [pytest.param(n, marks=mark) for n, mark in enumerate(MARKS)])
        async def test_it(n): ...
        """
    )
    result = project.run_tests("-p", "pytest_asyncio.plugin", "-W", "ignore", "-o", "asyncio_mode=auto")
    result.assert_outcomes(passed=2, errors=1)
    result.stdout.re_match_lines([r"Cassette(Format|Config)Error: "])


def test_under_too_old_a_pytest_only_marked_tests_fail(project, monkeypatch):
    project.makepyfile(
        pretend="import pytest; pytest.version_tuple = (8, 2, 2)",
        test_it="""
        import pytest

        def test_plain(): ...

        @pytest.mark.llm_cassette
        def test_marked(): ...
        """,
    )
    result = project.run_tests("-p", "pretend")
    result.assert_outcomes(passed=1, errors=1)
    result.stdout.fnmatch_lines(["*need pytest 8.3*"])
