"""`prune` in a folder that several projects record into."""

import re
import shutil
import subprocess
import sys

import pytest

from llmcassette.files.storage import read_document

TEST = """
@llm_cassette({cassette})
def test_{name}():
    ask("data:image/png;base64," + "{letter}" * 4000)
"""


@pytest.fixture
def make(project, monkeypatch):
    """Writes a project whose `test_app.py` has a test for each letter, and records it."""
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    (project.path / "pyproject.toml").unlink()

    def make(folder, letters, *, dir, cassette="", record=True):
        root = project.path / folder
        root.mkdir(parents=True, exist_ok=True)
        shutil.copy(project.path / "app.py", root)
        (root / "pyproject.toml").write_text(f"[tool.llmcassette]\ndir = '{dir}'\n")
        tests = "".join(TEST.format(cassette=cassette, name=one.lower(), letter=one) for one in letters)
        (root / "test_app.py").write_text(f"from app import ask\nfrom llmcassette import llm_cassette\n{tests}")
        monkeypatch.chdir(root)
        if record:
            subprocess.run([sys.executable, "-m", "pytest", "-q", "--llm-mode=record"], check=True)

    return make


def left_in(folder):
    tests = [test for path in folder.rglob("*.yaml") for test in read_document(path).tests]
    return "".join(sorted(test[-1] for test in tests)), len(list(folder.glob("**/blobs/*")))


@pytest.mark.parametrize(("folder", "cassette"), [("one/billing/tapes", ""), ("shared", "'all.yaml'")])
def test_each_project_prunes_only_its_own(folder, cassette, cli, make, project):
    host = {"dir": "../../shared" if folder == "shared" else "tapes", "cassette": cassette}
    guest = {"dir": f"../../{folder}", "cassette": cassette}
    make("one/billing", "AB", **host)
    make("two/search", "CD", **guest)
    make("one/billing", "A", **host, record=False)
    cli("prune", "--yes")
    assert left_in(project.path / folder) == ("acd", 3)
    make("two/search", "C", **guest, record=False)
    cli("prune", "--yes")
    assert left_in(project.path / folder) == ("ac", 2)


def test_a_neighbours_recordings_stay_though_they_do_not_name_their_project(cli, make, project):
    make("search", "C", dir="../billing/tapes")
    for path in project.path.rglob("*.yaml"):
        path.write_text(re.sub(r" +project: .*\n", "", path.read_text()))
    make("billing", "AB", dir="tapes")
    make("billing", "A", dir="tapes", record=False)
    cli("prune", "--yes")
    assert left_in(project.path / "billing/tapes") == ("ac", 2)
