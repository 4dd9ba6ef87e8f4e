"""Names that one system takes otherwise than another."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from llmcassette import CassetteError, llm_cassette, load
from tests.support.apps import ask

ROOT = Path(__file__).parents[2]
IGNORES_CASE = os.path.exists(__file__.swapcase())
needs_a_disk_that_ignores_case = pytest.mark.skipif(not IGNORES_CASE, reason="this disk tells cases apart")


@needs_a_disk_that_ignores_case
def test_a_name_in_another_case_does_not_replace_a_recording(gpt, server, tmp_path):
    with llm_cassette(tmp_path / "Refund.yaml", mode="record"):
        ask(gpt)
    with pytest.raises(CassetteError, match=r"takes it for Refund\.yaml"):
        with llm_cassette(tmp_path / "refund.yaml", mode="record"):
            ask(gpt, "Another")
    assert (os.listdir(tmp_path), len(server.requests)) == (["Refund.yaml"], 1)


@needs_a_disk_that_ignores_case
def test_a_script_that_is_run_in_another_case_owns_the_same_recording(project):
    project.makepyfile(agent="import app, llmcassette\nwith llmcassette.llm_cassette(mode='record'): app.ask()")
    subprocess.run([sys.executable, "AGENT.py"], check=True)
    assert "\n  agent.py::main:" in Path("cassettes/agent/main.yaml").read_text()


@needs_a_disk_that_ignores_case
def test_prune_keeps_a_cassette_that_a_test_opens_in_another_case(project, cli):
    project.makepyfile(test_a="import app, llmcassette\n@llmcassette.llm_cassette('refund')\ndef test_a(): app.ask()")
    project.run_tests("--llm-mode=record").assert_outcomes(passed=1)
    os.rename("cassettes/refund.yaml", "other")
    os.rename("other", "cassettes/Refund.yaml")
    cli("prune", "--yes")
    assert os.listdir("cassettes") == ["Refund.yaml"]


@pytest.mark.skipif(IGNORES_CASE, reason="this disk cannot hold such names")
@pytest.mark.parametrize(
    ("name", "cause"),
    [("Test.yaml", "differs only in case"), ("aux.yaml", "called 'aux.yaml'"), ("v1: old/a.yaml", "called 'v1: old'")],
)
def test_check_warns_of_what_windows_or_macos_cannot_check_out(name, cause, gpt, home, cli):
    for one in ("test.yaml", name):
        with llm_cassette(home / "cassettes" / one, mode="record"):
            ask(gpt)
    assert cause in cli("check")
    cli("check", "--strict", code=1)


@pytest.mark.skipif(os.name == "nt", reason="needs symbolic links")
def test_a_project_behind_a_link_as_in_the_temp_folder_of_macos(project, cli, tmp_path, monkeypatch):
    """There `/var` leads to `/private/var`, so one path comes in two spellings."""
    (link := tmp_path / "var").symlink_to(project.path)
    project.makepyfile(test_a="import app, llmcassette\n@llmcassette.llm_cassette()\ndef test_a(): app.ask()")
    project.run_tests("--llm-mode=record", link / "test_a.py").assert_outcomes(passed=1)
    project.run_tests().assert_outcomes(passed=1)
    cli("prune", "--yes")
    assert len(load(link / "cassettes/test_a/test_a.yaml").calls) == 1
    assert "Answer 1." in cli("show", link / "cassettes/test_a/test_a.yaml")


@pytest.mark.parametrize("command", ["actionlint", "zizmor --offline --strict-collection"])
def test_this_projects_own_workflow_passes_the_linters(command):
    linter, *arguments = command.split()
    if not (tool := shutil.which(linter) or shutil.which(linter, path=Path(sys.executable).parent)):
        pytest.skip(f"needs {linter}")
    result = subprocess.run([tool, *arguments, ROOT / ".github/workflows/tests.yml"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
