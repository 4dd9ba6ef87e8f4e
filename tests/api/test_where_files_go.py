"""Which folder a cassette goes to, in a project that setuptools installs and in a notebook."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from llmcassette import load
from llmcassette.base.project import project_options

PROJECT = "[project]\nname = 'shop'\nversion = '1'\n"
BACKEND = "[build-system]\nbuild-backend = '{}'\n"


@pytest.mark.parametrize(
    ("pyproject", "files", "folder"),
    [
        (PROJECT, ["shop/__init__.py", "tests/__init__.py"], "_cassettes"),
        (PROJECT + BACKEND.format("setuptools.build_meta"), ["shop.py"], "_cassettes"),
        (PROJECT + "[tool.setuptools]\npackages = ['shop']\n", ["_cassettes/a.yaml", "cassettes/b"], "_cassettes"),
        (PROJECT, ["shop/__init__.py", "cassettes/a.yaml"], "cassettes"),
        (PROJECT, ["src/shop/__init__.py", "other/__init__.py"], "cassettes"),
        (PROJECT, ["tests/__init__.py", "app.py"], "cassettes"),
        (PROJECT + BACKEND.format("hatchling.build"), ["shop/__init__.py"], "cassettes"),
        (PROJECT + "[tool.setuptools.packages.find]\ninclude = ['shop*']\n", ["shop/__init__.py"], "cassettes"),
        (PROJECT + "[tool.llmcassette]\ndir = 'tapes'\n", ["shop/__init__.py"], "tapes"),
    ],
)
def test_the_default_folder_is_never_taken_for_a_package(pyproject, files, folder, tmp_path):
    (tmp_path / "pyproject.toml").write_text(pyproject)
    for file in files:
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).touch()
    assert project_options(tmp_path).dir == Path(folder)


KERNEL = """
import sys
from ipykernel.inprocess import InProcessKernelManager

manager = InProcessKernelManager()
manager.start_kernel()
for cell in sys.argv[1:]:
    if error := manager.kernel.shell.run_cell(cell, store_history=True).error_in_exec:
        print(error, file=sys.__stdout__)
"""


def cell(prompt, note):
    return f"import app, llmcassette\nwith llmcassette.llm_cassette():\n    app.ask({prompt!r})  # {note}"


def test_a_notebooks_cells_use_the_projects_folder_after_a_restart(project, server):
    pytest.importorskip("ipykernel")

    def kernel(mode, *prompts):
        environment = os.environ | {"LLMCASSETTE_MODE": mode}
        command = [sys.executable, "-c", KERNEL, *(cell(prompt, mode) for prompt in prompts)]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout

    assert kernel("record", *"aba") == ""
    assert sorted(call.text for call in load("cassettes/notebook.yaml").calls) == ["Answer 2.", "Answer 3."]
    assert kernel("replay", *"bac").strip().endswith("To record this test:\n  %env LLMCASSETTE_MODE=missing")
    assert (kernel("missing", *"bac"), len(server.requests)) == ("", 4)
    assert len(load("cassettes/notebook.yaml").calls) == 3
