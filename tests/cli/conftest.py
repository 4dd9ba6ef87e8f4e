import contextlib
import subprocess
import warnings

import pytest
from typer.testing import CliRunner

from llmcassette import llm_cassette
from llmcassette.api import running
from llmcassette.base.project import project_root
from llmcassette.cli.app import build_app
from tests.support.apps import ask


@pytest.fixture
def cli(monkeypatch):
    for name in ("FORCE_COLOR", "NO_COLOR"):
        monkeypatch.delenv(name, raising=False)

    def run(*arguments, code=0, **options):
        project_root.cache_clear()
        result = CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False, **options)
        assert result.exit_code == code, result.output
        if code == 2:
            assert result.stderr.count("\n") == 1, result.stderr
        return result.stderr if code == 2 else result.stdout

    return run


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty project, as the working directory."""
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "pyproject.toml").write_text('[project]\nname = "app"\n')
    monkeypatch.chdir(folder)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))
    return folder


@pytest.fixture
def git(home, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(home.parent / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    (home.parent / "gitconfig").write_text("[user]\nname = test\nemail = test@example.com\n")

    def run(*arguments):
        return subprocess.run(["git", *map(str, arguments)], check=True, capture_output=True, text=True).stdout

    def commit():
        run("add", "-A")
        run("commit", "-qm", "change")

    run("init", "-qb", "main")
    run.commit = commit
    return run


@pytest.fixture
def tape(home, server, gpt):
    """Records one question and its answer in `cassettes/NAME`."""

    def run(name="a.yaml", question="Hello", answer="Hi there, how are you?", *, fails=False, **options):
        path = home / "cassettes" / name
        server.say(answer)
        model = {"model": options.pop("model")} if "model" in options else {}
        with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="ignore"):
            patch.setattr(running, "run", running.Run())  # as a run of that project's own tests
            running.run.owner = running.Owner(home / "test_app.py", "test_a", str)
            with contextlib.suppress(pytest.fail.Exception), llm_cassette(path, mode="record", **options):
                ask(gpt, question, **model)
                if fails:
                    pytest.fail("as asked")
        return path

    return run
