"""record and prune, which run pytest."""

import os

import pytest

from llmcassette.files.storage import read_document

HEAD = "import pytest, uuid\nfrom app import ask\nfrom llmcassette import llm_cassette, load\n"


@pytest.fixture(autouse=True)
def _project_on_path(project, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")


def case(name, cassette="", body="ask()", above=""):
    return f"{above}\n@llm_cassette({cassette and repr(cassette)})\ndef test_{name}():\n    {body}\n"


def write(project, *cases, file="test_app.py"):
    (project.path / file).write_text(HEAD + "".join(cases))


def stored(project):
    files = sorted((project.path / "cassettes").rglob("*.yaml"))
    return {path.name: [test.partition("::")[2] for test in read_document(path).tests] for path in files}


def test_record_replays_without_paying_twice(cli, project, server):
    live = "@llm_cassette(mode='live')\ndef test_live():\n    ask()\n"
    committed = "@llm_cassette(mode='record')\ndef test_always():\n    ask()\n"
    write(project, case("one"), case("left_out"), live, committed)
    assert "2 tests recorded and replayed" in cli("record", "-q", "-k", "not left_out")
    assert len(server.requests) == 3


def test_record_names_what_would_miss_tomorrow(cli, project, capfd, monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "1")
    write(
        project,
        case("steady"),
        case("uuid", body="ask(str(uuid.uuid4()))"),
        case("set", body="ask(' '.join({f'word{n}' for n in range(20)}))"),
        "@llm_cassette\ndef test_tmp(tmp_path):\n    ask(str(tmp_path))\n",
        "@pytest.mark.parametrize('x', [uuid.uuid4().hex])\n@llm_cassette\ndef test_id(x):\n    ask()\n",
        case("fails", body="assert not ask()"),
    )
    said = cli("record", code=1)
    assert "4 tests passed while recording, but not on replay" in said
    assert "its id differs" in said
    assert "test_steady" not in said
    assert "1 test failed while recording" in said
    misses = capfd.readouterr().out
    assert all(cause in misses for cause in ("A UUID changed", "another order", f"{os.sep}test_tmp0"))


def test_record_stops_at_a_usage_error(cli, project):
    assert "nothing was replayed" in cli("record", "--no-such-flag", code=2)


@pytest.mark.parametrize("workers", [[], ["-p", "xdist.plugin", "-n", "2"]])
def test_prune_deletes_only_what_no_test_uses(cli, project, workers):
    fixture = "@pytest.fixture(scope='module')\n@llm_cassette('wide.yaml')\ndef wide():\n    yield ask()\n"
    params = "@pytest.mark.parametrize('x', %s)\n@llm_cassette('cases.yaml')\ndef test_case(x):\n    ask(x)\n"
    steady = [case("kept", "shared.yaml"), fixture]
    write(
        project,
        *steady,
        params % ["a", "b"],
        case("deleted", body="ask('data:image/png;base64,' + 'A' * 4000)"),
        case("deleted_too", "shared.yaml"),
        case("skipped"),
        case("evaluated"),
        case("renamed", "borrowed.yaml"),
        case("loaded", "loaded.yaml"),
        case("shorter", "shorter.yaml", "ask('a'), ask('b')"),
        "def test_wide(wide): pass\n",
    )
    write(project, case("optional"), file="test_optional.py")
    write(project, case("in_deleted_file"), file="test_deleted.py")
    write(project, "with llm_cassette('script.yaml', mode='record'):\n    ask()\n", file="script.py")
    project.run_tests("--llm-mode=record").assert_outcomes(passed=13)
    assert project.runpython(project.path / "script.py").ret == 0
    write(
        project,
        *steady,
        params % ["a"],
        case("skipped", above="@pytest.mark.skip"),
        case("evaluated", above="@pytest.mark.llm_eval"),
        case("has_a_new_name", "borrowed.yaml"),
        "def test_reads():\n    assert load('loaded.yaml').calls\n",
        case("shorter", "shorter.yaml", "ask('b')"),
        "@pytest.mark.skip\ndef test_wide(wide): pass\n",
    )
    write(project, "pytest.importorskip('absent')\n", case("optional"), file="test_optional.py")
    (project.path / "test_deleted.py").unlink()
    before = stored(project)
    if not workers:
        assert "Found 6 unused items" in cli("prune")
        assert stored(project) == before
    cli("prune", "--yes", *workers)
    del before["test_deleted.yaml"], before["test_in_deleted_file.yaml"]
    assert stored(project) == before | {"shared.yaml": ["test_kept"], "cases.yaml": ["test_case[a]"]}
    assert "content: a" not in (project.path / "cassettes/shorter.yaml").read_text()
    assert not list(project.path.glob("cassettes/**/blobs/*"))
    project.run_tests("-W", "error::llmcassette.CassetteWarning").assert_outcomes(passed=5, skipped=3)


def test_prune_refuses_a_partial_or_red_run(cli, project, tape):
    folder = project.path / "cassettes"
    folder.mkdir()
    stale = folder / "stale.yaml"
    stale.write_bytes(tape().read_bytes())
    project.chdir()
    write(project, "def test_a(): pass\ndef test_b(): pass\n")
    assert "filtered by -k" in cli("prune", "--yes", "-k", "test_a", code=2)
    assert "filtered by a path" in cli("prune", "--yes", "test_app.py", code=2)
    project.makeconftest("def pytest_collection_modifyitems(items):\n    del items[1:]\n")
    assert "1 test did not run" in cli("prune", "--yes", code=2)
    write(project, "def test_a(): assert False\n")
    assert "not green" in cli("prune", "--yes", code=2)
    assert stale.exists()


def test_prune_leaves_a_nested_project_alone(cli, project, tape):
    nested = project.path / "plugins/other"
    (nested / "cassettes").mkdir(parents=True)
    (nested / "pyproject.toml").touch()
    (nested / "cassettes/a.yaml").write_bytes(tape().read_bytes())
    project.chdir()
    write(project, "def test_a(): pass\n")
    assert "Nothing to prune" in cli("prune", "--yes")


@pytest.mark.parametrize(
    ("file", "source", "flags"),
    [
        ("test_old.py", "pytest.importorskip('absent')\n" + case("old"), []),
        ("test_old.py", case("old"), ["--ignore=test_old.py"]),
        ("script.py", "load('test_old.yaml')\n", []),
    ],
)
def test_prune_keeps_a_converted_file_that_code_which_did_not_run_may_need(cli, project, file, source, flags):
    converted = project.path / "cassettes/test_old/test_old.yaml"
    converted.parent.mkdir(parents=True)
    converted.write_text(
        "version: 1\ninteractions:\n- request: {method: GET, uri: 'http://127.0.0.1/'}\n  response: {status: 200}\n"
    )
    cli("convert", converted)
    write(project, "def test_a(): pass\n")
    write(project, source, file=file)
    assert "Nothing to prune" in cli("prune", "--yes", *flags)
    if not flags:
        (project.path / file).unlink()
        assert "Found 1 unused item" in cli("prune")
