"""init: git's attributes and drivers, and the workflow files."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from llmcassette.commands.init import WORKFLOWS
from llmcassette.files.storage import read_document

needs_sh = pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell")


def merge_attribute(git, path):
    return git("check-attr", "merge", path).rpartition(": ")[2].strip()


def test_init_overwrites_nothing(cli, git, home):
    (home / ".gitattributes").write_bytes(b"*.png binary\r\ncassettes/**/*.json -diff")
    git("config", "diff.llmcassette.textconv", "mine")
    git("config", "merge.llmcassette.driver", "mine too")
    cli("init")
    attributes = (home / ".gitattributes").read_bytes()
    assert attributes.startswith(
        b"*.png binary\r\ncassettes/**/*.json -diff\r\ncassettes/**/*.yaml diff=llmcassette\r\n"
    )
    assert git("config", "diff.llmcassette.textconv") == "mine\n"
    assert git("config", "merge.llmcassette.driver") == "mine too\n"
    workflows = [home / ".github/workflows" / name for name in WORKFLOWS]
    for workflow in workflows:
        assert not re.search(r"(pip|pipx) install.*llmcassette", workflow.read_text())
        workflow.write_text("mine")
    assert cli("init").count("kept") == 7
    assert {workflow.read_text() for workflow in workflows} == {"mine"}
    assert (home / ".gitattributes").read_bytes() == attributes


def test_init_follows_the_projects_folder(cli, git, home):
    (home / "pyproject.toml").write_text('[tool.llmcassette]\ndir = "tests/my tapes"\n')
    cli("init")
    assert git("check-attr", "diff", "merge", "--", "tests/my tapes/x/a.yaml").count(": llmcassette\n") == 2
    assert git("check-attr", "diff", "merge", "--", "a.yaml").count(": unspecified\n") == 2


def test_a_project_that_has_only_the_diff_driver_gains_the_merge_driver(cli, git, home):
    old = [
        b"\xef\xbb\xbf# caf\xe9",
        *(b"cassettes/**/*.%s diff=llmcassette" % end for end in (b"yaml", b"yml", b"json")),
    ]
    old = b"\r\n".join([*old, b"cassettes/**/blobs/* binary", b""])
    (home / ".gitattributes").write_bytes(old)
    assert "extended .gitattributes" in cli("init")
    new = (home / ".gitattributes").read_bytes()
    assert re.subn(rb"\S+ merge=llmcassette\r\n", b"", new) == (old, 3)
    assert merge_attribute(git, "cassettes/a.json") == "llmcassette"
    assert merge_attribute(git, "cassettes/blobs/a.gz") == "unset"
    assert "kept     .gitattributes" in cli("init")


@pytest.mark.parametrize(
    ("file", "rule", "kept"),
    [
        (".gitattributes", "*.yaml merge=union", "union"),
        ("app/.gitattributes", "*.yaml !merge", "unspecified"),
        ("app/.gitattributes", "cassettes/**/*.yaml -merge", "unset"),
        ("app/.gitattributes", "cassettes/big/*.yaml merge=ours", "ours"),
        ("app/.gitattributes", "cassettes/big/*.yaml binary", "unset"),
    ],
)
def test_the_users_merge_attribute_stands(cli, git, home, monkeypatch, file, rule, kept):
    (home / "app").mkdir()
    (home / "app/pyproject.toml").touch()
    (home / file).write_text(f"{rule}\n")
    monkeypatch.chdir(home / "app")
    cli("init")
    assert merge_attribute(git, "cassettes/big/a.yaml") == kept
    assert merge_attribute(git, "cassettes/big/a.json") == "llmcassette"
    assert "kept     .gitattributes" in cli("init")


def merge(git, path, base, ours, theirs):
    """Whether git merges two branches that have these versions of `path` without a conflict."""
    path.parent.mkdir(exist_ok=True)
    path.write_text(base)
    git.commit()
    git("branch", "other")
    for branch, text in (("other", theirs), ("main", ours)):
        git("checkout", "-q", branch)
        path.write_text(text)
        git.commit()
    return subprocess.run(["git", "merge", "--no-edit", "other"], capture_output=True).returncode == 0


@needs_sh
@pytest.mark.parametrize(
    ("python", "theirs", "is_clean", "expected"),
    [
        ('[ "$3 $7" = "merge cassettes/it\'s a.yaml" ] && cat "$4" "$6" >> "$5"', "ab3", True, "1bcabcab3"),
        ('echo "<<<<<<< its own" > "$5"; exit 1', "ab3", False, "<<<<<<<itsown"),
        (None, "ab3", True, "1b3"),
        (None, "2bc", False, "<<<<<<<ours1=======2>>>>>>>theirsbc"),
        ("exit 1", "ab3", True, "1b3"),
        ("exit 1", "2bc", False, "<<<<<<<ours1=======2>>>>>>>theirsbc"),
        ('[ "$4" = --help ]', "ab3", False, "1b3"),
    ],
    ids=["merged", "conflict", "gone", "gone-conflict", "uninstalled", "uninstalled-conflict", "crashed"],
)
def test_the_merge_driver_hides_no_conflict(cli, git, home, monkeypatch, python, theirs, is_clean, expected):
    stand_in = home.parent / "100%A python"
    if python:
        stand_in.write_text(f"#!/bin/sh\n{python}\n")
        stand_in.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(stand_in))
    cli("init")
    path = home / "cassettes/it's a.yaml"
    assert merge(git, path, *("\n".join(letters) + "\n" for letters in ("abc", "1bc", theirs))) == is_clean
    assert "".join(path.read_text().split()) == expected


@pytest.mark.parametrize("command", ["actionlint", "zizmor --offline --strict-collection ."])
def test_the_workflows_pass_the_linters(cli, git, home, monkeypatch, command):
    linter, *arguments = command.split()
    tool = shutil.which(linter) or shutil.which(linter, path=Path(sys.executable).parent)
    if not tool:
        pytest.skip(f"needs {linter}")
    workflows = home / ".github/workflows"
    for number, file in enumerate(["requirements.txt", "my app/uv.lock", "a/b/poetry.lock"]):
        root = (home / file).parent
        root.mkdir(parents=True, exist_ok=True)
        (home / file).touch()
        (root / "pyproject.toml").write_text('[tool.llmcassette]\ndir = "my tapes"\n' * bool(number))
        monkeypatch.chdir(root)
        cli("init")
        for name in WORKFLOWS:
            (workflows / name).rename(workflows / f"{number}-{name}")
    assert "uv sync" in (workflows / "1-llmcassette-nightly.yml").read_text()
    assert "poetry install" in (workflows / "2-llmcassette-record.yml").read_text()
    result = subprocess.run([tool, *arguments], cwd=home, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_uv_installs_one_of_each_set_of_conflicting_extras(cli, git, home):
    conflicts = '[[{extra = "cpu"}, {extra = "gpu"}], [{group = "old"}, {extra = "gpu"}, {group = "test"}]]'
    (home / "pyproject.toml").write_text(f"[tool.uv]\nconflicts = {conflicts}\n")
    (home / "uv.lock").touch()
    cli("init")
    sync = "uv sync --locked --all-extras --all-groups --no-extra=gpu --no-group=old\n"
    assert all(sync in (home / ".github/workflows" / name).read_text() for name in WORKFLOWS)


def test_keys_and_the_branchs_code_never_meet_a_token_that_writes(cli, git, home):
    cli("init")
    jobs = yaml.safe_load((home / ".github/workflows/llmcassette-record.yml").read_text())["jobs"]
    assert jobs["record"]["permissions"] == {"contents": "read"}
    assert [step["name"] for step in jobs["record"]["steps"] if "secrets." in str(step)] == ["Record"]
    assert not re.search(r"secrets\.|python", str(jobs["publish"]))


@needs_sh
def test_git_merges_two_branches_new_tests_with_the_real_driver(cli, git, home):
    cli("init")
    path = home / "cassettes/a.yaml"
    path.parent.mkdir()
    shutil.copy(Path(__file__).parents[2] / "cassettes/answer.yaml", path)
    document = read_document(path)
    (test,) = document.tests
    added = [document.replacing({f"test_app.py::test_{name}": document.recording(test)}) for name in "bc"]
    assert merge(git, path, *(version.content.decode() for version in (document, *added)))
    assert set(read_document(path).tests) == {test, "test_app.py::test_b", "test_app.py::test_c"}
