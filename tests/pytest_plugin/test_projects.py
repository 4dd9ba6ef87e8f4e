"""Whole projects, run by pytest, unittest or plain Python in a new process."""

import subprocess
import sys

import pytest

from llmcassette.files.storage import read_document


def recorded(path):
    """What each test in a cassette asked, by the test's name."""
    return {
        test.partition("::")[2]: [exchange.request.body["messages"][0]["content"] for exchange in recording.exchanges]
        for test, recording in read_document(path).recordings.items()
    }


def cassettes(project):
    folder = project.path / "cassettes"
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def record_then_replay(project, server, passed, *flags):
    project.run_tests("--llm-mode=record", *flags).assert_outcomes(passed=passed, warnings=0)
    sent = len(server.requests)
    result = project.run_tests(*flags)
    result.assert_outcomes(passed=passed, warnings=0)
    assert len(server.requests) == sent
    return result


def test_the_whole_story(project, server, monkeypatch):
    source = """
        from app import ask
        from llmcassette import llm_cassette

        @llm_cassette("summary.yaml")
        def test_summary():
            assert ask("Be brief") == "Answer 1."
    """
    project.makepyfile(**{"tests/test_a": source})
    monkeypatch.setenv("LLMCASSETTE_MODE", " Record ")
    project.run_tests().stdout.fnmatch_lines(["llmcassette: 1 recorded"])
    server.stop()
    monkeypatch.setenv("LLMCASSETTE_MODE", "")
    monkeypatch.chdir("tests")
    project.run_tests().stdout.fnmatch_lines(["llmcassette: 1 replayed, 15 tokens saved"])
    project.makepyfile(**{"tests/test_a": source.replace("brief", "kind")})
    result = project.run_tests()
    result.stdout.fnmatch_lines(
        [
            "*Be [[]-brief-]{+kind+}",
            "  LLMCASSETTE_MODE=missing pytest test_a.py::test_summary",
            "FAILED *CassetteMiss: This request has no*",
        ]
    )
    result.stdout.no_fnmatch_line("*httpx2*")
    assert cassettes(project) == ["summary.yaml"]


def test_bare_names_are_distinct_and_legal_everywhere(project, server):
    project.makepyfile(
        test_a="""
        import pytest
        from app import ask
        from llmcassette import llm_cassette

        @pytest.mark.parametrize("text", ["a", "A", "a/b", "a:b", "con", "é?*", "x" * 400, "x" * 401])
        @llm_cassette
        def test_case(text):
            ask(text)

        def test_with():
            with llm_cassette():
                ask()
        """
    )
    record_then_replay(project, server, 9)
    names = cassettes(project)
    assert len({name.lower() for name in names}) == 9
    assert "test_a/test_with.yaml" in names
    assert all(len(name) < 90 and name.isascii() and not set(name) & set('<>:"|?*\\') for name in names)


def test_marker_class_and_decorator_merge_and_cover_function_fixtures(project, server):
    project.makepyprojecttoml("[tool.pytest.ini_options]\n[tool.llmcassette]\nallow_aliases = ['gpt-4o']\n")
    project.makepyfile(
        test_a="""
        import pytest
        from app import ask
        from llmcassette import current_cassette, llm_cassette

        pytestmark = pytest.mark.llm_cassette("module.yaml", allow_aliases=["gpt-5"])

        @pytest.fixture(scope="module")
        def wide():
            with pytest.raises(Exception, match="No cassette"):
                current_cassette()

        @pytest.fixture
        def greeting():
            yield ask("set up")
            ask("tear down")

        def test_marked(wide, greeting):
            ask("body")

        @llm_cassette("class.yaml", allow_aliases=["o3"])
        class TestMerged:
            def test_inherits(self, greeting):
                ask("inherits", "o3")

            @pytest.mark.llm_cassette("marker.yaml")
            @llm_cassette("method.yaml", allow_aliases=["gpt-4.1"])
            def test_nearest(self, greeting):
                for model in ("gpt-4o", "gpt-5", "o3", "gpt-4.1"):
                    ask(model, model)

            @pytest.mark.llm_cassette("marker.yaml")
            def test_marker_beats_class(self):
                ask("marker")
        """
    )
    record_then_replay(project, server, 4)
    assert {name: recorded(project.path / "cassettes" / name) for name in cassettes(project)} == {
        "class.yaml": {"TestMerged::test_inherits": ["set up", "inherits", "tear down"]},
        "marker.yaml": {"TestMerged::test_marker_beats_class": ["marker"]},
        "method.yaml": {"TestMerged::test_nearest": ["set up", "gpt-4o", "gpt-5", "o3", "gpt-4.1", "tear down"]},
        "module.yaml": {"test_marked": ["set up", "body", "tear down"]},
    }


SHARED = """
    import os, pytest
    from app import ask

    @pytest.mark.llm_cassette("shared.yaml")
    @pytest.mark.parametrize("n", range(int(os.environ.get("CASES", 3))))
    def test_case(n):
        ask("the same for all"), ask(f"case {n}")
"""


def test_re_recording_one_test_leaves_the_others_alone(project, server):
    project.makepyfile(test_a=SHARED)
    record_then_replay(project, server, 3)
    path = project.path / "cassettes/shared.yaml"
    before = path.read_text().split("  test_a.py")
    project.run_tests("--llm-mode=record", "-k", "1").assert_outcomes(passed=1, deselected=2)
    assert [old == new for old, new in zip(before, path.read_text().split("  test_a.py"), strict=True)] == [
        True,
        True,
        False,
        True,
    ]


def test_four_workers_record_into_one_file(project, server, monkeypatch):
    monkeypatch.setenv("CASES", "40")
    project.makepyfile(test_a=SHARED)
    result = record_then_replay(project, server, 40, "-p", "xdist", "-n", "4")
    result.stdout.fnmatch_lines(["llmcassette: 80 replayed, 1,200 tokens saved"])
    assert recorded(project.path / "cassettes/shared.yaml") == {
        f"test_case[{n}]": ["the same for all", f"case {n}"] for n in range(40)
    }
    assert [path.name for path in (project.path / "cassettes").iterdir()] == ["shared.yaml"]


def test_only_a_test_that_owns_nothing_borrows(project, server):
    project.makepyfile(test_a=SHARED)
    project.run_tests("--llm-mode=record")
    project.makepyfile(test_a=SHARED.replace("case {n}", "case {(n + 1) % 3}"))
    result = project.run_tests()
    result.assert_outcomes(failed=3)
    result.stdout.fnmatch_lines(["*each test replays only its own*"])
    project.makepyfile(test_a=SHARED.replace("test_case", "test_renamed"))
    project.run_tests().assert_outcomes(passed=3)
    project.run_tests("--llm-mode=missing").assert_outcomes(passed=3)
    assert len(server.requests) == 6
    assert recorded(project.path / "cassettes/shared.yaml")["test_renamed[2]"] == ["the same for all", "case 2"]


FIXTURES = """
    import os, pytest
    from app import ask
    from llmcassette import llm_cassette

    @pytest.fixture(scope="{scope}")
    @llm_cassette("fixture.yaml")
    def primed():
        yield ask("prime")

    def test_one(primed):
        ask("one")

    def test_two(primed):
        try:
            ask(os.environ.get("PROMPT", "two"))
        except Exception:
            pass
        assert "FAIL" not in os.environ
"""


@pytest.mark.parametrize(
    ("scope", "expected"),
    [
        ("function", {"test_one": ["prime", "one"], "test_two": ["prime", "two"]}),
        ("module", {"fixture primed": ["prime"], "test_one": ["one"], "test_two": ["two"]}),
    ],
)
def test_a_fixtures_cassette_keeps_tests_apart_and_knows_when_one_fails(scope, expected, project, server, monkeypatch):
    project.makepyfile(test_a=FIXTURES.format(scope=scope))
    path = project.path / "cassettes/fixture.yaml"
    record_then_replay(project, server, 2)
    record_then_replay(project, server, 1, "test_a.py::test_two")
    assert recorded(path) == expected
    monkeypatch.setenv("PROMPT", "changed")
    project.run_tests().assert_outcomes(passed=1, failed=1)
    monkeypatch.setenv("FAIL", "1")
    project.run_tests("--llm-mode=record").stdout.fnmatch_lines(["  cassettes/fixture.yaml.new"])
    assert recorded(path) == expected
    assert list(recorded(path.with_name("fixture.yaml.new"))) == ["test_two"]


def test_a_miss_in_a_fixture_is_shown_as_the_miss(project):
    project.makepyfile(
        test_a="""
        import pytest
        from app import ask

        @pytest.fixture
        def greeting():
            return ask()

        @pytest.mark.llm_cassette
        def test_a(greeting): ...
        """
    )
    result = project.run_tests()
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines(["CassetteMiss: The cassette * does not exist*"])


def test_async_tests_and_fixtures(project, server):
    project.makepyfile(
        test_a="""
        import asyncio, pytest
        from app import ask
        from llmcassette import llm_cassette

        @pytest.fixture
        @llm_cassette("a.yaml")
        async def primed():
            yield await asyncio.to_thread(ask, "prime")

        async def test_fixture(primed):
            ask("in fixture")

        @llm_cassette("a.yaml")
        async def test_decorated():
            ask("decorated")

        @pytest.mark.llm_cassette("a.yaml")
        async def test_marked():
            ask("marked")
        """
    )
    record_then_replay(
        project, server, 3, "-p", "asyncio", "--asyncio-mode=auto", "-o", "asyncio_default_fixture_loop_scope=function"
    )
    assert recorded(project.path / "cassettes/a.yaml") == {
        "test_decorated": ["decorated"],
        "test_fixture": ["prime", "in fixture"],
        "test_marked": ["marked"],
    }


def test_ctrl_c_keeps_the_old_cassette(project, server):
    source = """
        import os, signal, time, pytest
        from app import ask

        @pytest.mark.llm_cassette("a.yaml")
        def test_a():
            ask("first")
            #
    """
    project.makepyfile(test_a=source)
    project.run_tests("--llm-mode=record")
    path = project.path / "cassettes/a.yaml"
    before = path.read_bytes()
    project.makepyfile(
        test_a=source.replace(
            "#", "signal.signal(2, signal.default_int_handler); os.kill(os.getpid(), 2); time.sleep(5)"
        )
    )
    assert project.run_tests("--llm-mode=record").ret == pytest.ExitCode.INTERRUPTED
    assert path.read_bytes() == before
    assert "KeyboardInterrupt" in path.with_name("a.yaml.new").read_text()


def test_the_argument_beats_the_flag_which_beats_the_variable(project, monkeypatch):
    project.makepyfile(
        test_a="""
        from llmcassette import llm_cassette

        def test_modes():
            with llm_cassette() as plain, llm_cassette(mode="LIVE") as argued:
                print("modes:", plain.mode, argued.mode)
        """
    )
    monkeypatch.setenv("LLMCASSETTE_MODE", "record")
    project.run_tests("-s", "--llm-mode", "missing").stdout.fnmatch_lines(["*modes: missing live"])
    project.run_tests("--llm-offline", "--llm-mode=replay").stdout.fnmatch_lines(
        ["*Mode 'live' sends requests, which --llm-offline forbids*"]
    )
    result = project.run_tests("--llm-mode=once")
    result.stderr.fnmatch_lines(
        ["*Unknown mode 'once' in --llm-mode. The modes are replay, record, missing, verify, live."]
    )


def test_placeholder_env_serves_a_client_built_at_import(project):
    project.makepyprojecttoml("[tool.pytest.ini_options]\n[tool.llmcassette]\nplaceholder_env = ['MY_KEY']\n")
    project.makeconftest("import os\nKEY = os.environ['MY_KEY']")
    project.makepyfile(test_a="def test_a(): ...")
    project.run_tests().assert_outcomes(passed=1)
    project.run_tests("--llm-mode=record").stderr.fnmatch_lines(["*KeyError: 'MY_KEY'"])


def test_a_run_that_opens_no_cassette_is_unchanged(project):
    project.makepyfile(
        test_a="""
        import sys

        def test_a(request):
            assert "llmcassette.pytest_plugin" in sys.modules
            assert not {"httpx", "httpx2", "yaml", "pydantic", "pydantic_core", "rich", "typer"} & set(sys.modules)
            assert request.fixturenames == ["request"]
        """
    )
    result = project.run_tests()
    result.assert_outcomes(passed=1, warnings=0)
    result.stdout.no_fnmatch_line("llmcassette*")


UNITTEST = """
    import os, unittest
    from app import ask
    from llmcassette import llm_cassette

    @llm_cassette("unit.yaml")
    class TestClass(unittest.TestCase):
        def setUp(self):
            ask("set up")

        def test_plain(self):
            try:
                ask(os.environ.get("PROMPT", "plain"))
            except Exception:
                pass
            with self.subTest():
                assert "FAIL" not in os.environ

        @llm_cassette(allow_aliases=True)
        def test_merged(self):
            ask("merged", "gpt-4o")

    class TestMethods(unittest.IsolatedAsyncioTestCase):
        @llm_cassette("unit.yaml")
        async def test_async(self):
            ask("async")

        def test_with(self):
            self.enterContext(llm_cassette("unit.yaml"))
            ask("with" + os.environ.get("FAIL", ""))
            assert "FAIL" not in os.environ
"""


def test_unittest_and_pytest_share_their_recordings(project, server, monkeypatch):
    def unittest(**variables):
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value)
            return project.run(sys.executable, "-m", "unittest")

    project.makepyfile(test_a=UNITTEST)
    path = project.path / "cassettes/unit.yaml"
    assert unittest(LLMCASSETTE_MODE="record").ret == 0
    expected = {
        "TestClass::test_merged": ["set up", "merged"],
        "TestClass::test_plain": ["set up", "plain"],
        "TestMethods::test_async": ["async"],
        "TestMethods::test_with": ["with"],
    }
    assert recorded(path) == expected
    assert project.run_tests("--llm-mode=missing").ret == unittest().ret == 0
    assert (recorded(path), len(server.requests)) == (expected, 6)
    unittest(PROMPT="changed").stderr.fnmatch_lines(
        ["*LLMCASSETTE_MODE=missing python -m unittest test_a.TestClass.test_plain", "FAILED (errors=1)"]
    )
    assert unittest(PROMPT="changed", FAIL="1", LLMCASSETTE_MODE="record").ret == 1
    assert recorded(path) == expected
    monkeypatch.setenv("PROMPT", "changed")
    project.run_tests().stdout.fnmatch_lines(["CassetteMiss: *"])
    monkeypatch.setenv("FAIL", "1")
    assert project.run_tests("--llm-mode=record").ret == 1
    assert recorded(path) == expected


def test_a_script_with_no_project_that_imports_its_client_inside_the_block(server, tmp_path):
    script = tmp_path / "job.py"
    script.write_text(
        "from llmcassette import llm_cassette\n"
        "with llm_cassette('job'):\n"
        "    import httpx\n"
        f"    print(httpx.get('{server.url}/x').json()['answer'])\n"
    )
    for mode in ("record", "replay"):
        run = subprocess.run(
            [sys.executable, script], env={"LLMCASSETTE_MODE": mode}, cwd="/", capture_output=True, text=True
        )
        assert (run.stdout, run.stderr) == ("Answer 1.\n", "")
    assert (tmp_path / "cassettes/job.yaml").exists()


def test_httpx_may_be_httpx2(server, tmp_path):
    script = tmp_path / "job.py"
    script.write_text(
        "import httpx2; httpx2.alias_httpx(); import httpx\n"
        "from llmcassette import llm_cassette, load\n"
        "with llm_cassette('job.yaml', mode='record'):\n"
        f"    httpx.post('{server.url}/v1/chat/completions', json={{'model': 'm', 'messages': []}})\n"
        "print(len(load('job.yaml').calls))\n"
    )
    assert subprocess.run([sys.executable, script], capture_output=True, text=True).stdout == "1\n"


def test_fixtures_class_hooks_and_tests_on_one_file_keep_their_own(project, server):
    project.makepyfile(
        test_a="""
        import unittest, pytest
        from app import ask
        from llmcassette import llm_cassette

        @pytest.fixture
        @llm_cassette("a.yaml")
        def returned():
            return ask("returned")

        @pytest.fixture
        @llm_cassette("a.yaml")
        def yielded():
            yield ask("yielded")

        @llm_cassette("a.yaml")
        def test_a(returned, yielded):
            ask("body")

        @llm_cassette("a.yaml")
        class TestPlain:
            @classmethod
            def setup_class(cls):
                ask("plain")

            def test_b(self): ...

        @llm_cassette("a.yaml")
        class TestUnit(unittest.TestCase):
            @classmethod
            def setUpClass(cls):
                ask("unit")

            def test_c(self): ...
        """
    )
    record_then_replay(project, server, 3)
    assert recorded(project.path / "cassettes/a.yaml") == {
        "TestPlain::setup_class": ["plain"],
        "TestUnit::setUpClass": ["unit"],
        "test_a": ["yielded"],
        "test_a#2": ["body"],
        "test_a#returned": ["returned"],
    }


def test_an_error_in_teardown_keeps_the_old_cassette_and_a_key_in_an_id_stays_off_the_disk(project):
    project.makepyfile(
        test_a="""
        import pytest
        from app import ask

        @pytest.fixture
        def checked():
            yield
            assert False

        @pytest.mark.llm_cassette
        @pytest.mark.parametrize("key", ["sk-" + "Ab12" * 8])
        def test_a(checked, key):
            ask()
        """
    )
    project.run_tests("--llm-mode=record").assert_outcomes(passed=1, errors=1)
    (name,) = cassettes(project)
    assert name.endswith(".new")
    assert "Ab12" not in name + (project.path / "cassettes" / name).read_text()


def test_a_renamed_test_borrows_from_the_nearest_name(project):
    source = "import pytest, app\npytestmark = pytest.mark.llm_cassette('a')\n" + "".join(
        f"def test_{name}(): assert app.ask() == 'Answer {number}.'\n"
        for number, name in enumerate(("apple", "berry"), 1)
    )
    project.makepyfile(test_a=source)
    project.run_tests("--llm-mode=record")
    project.makepyfile(test_a=source.replace("berry", "berry_pie"))
    project.run_tests().assert_outcomes(passed=2)


def test_a_mistake_in_a_test_names_its_line(project):
    project.makepyfile(
        test_mistake="""
        from llmcassette import llm_cassette

        def test_mistake():
            with llm_cassette("a.yaml", masks=["uuid"]):
                pass
        """
    )
    project.run_tests().stdout.fnmatch_lines(["*Unknown option 'masks'*Did you mean 'mask'?", "*at test_mistake.py:4"])
