"""The signs that setuptools installs a project, whose cassettes must then not pass for a package."""

from pathlib import Path

import pytest

from llmcassette.base.project import project_options

PROJECT = "[project]\nname = 'shop'\nversion = '1'\n"
LINTER = "[tool.ruff]\n"


@pytest.mark.parametrize(
    ("pyproject", "files", "folder"),
    [
        (PROJECT, {"shop.py": ""}, "cassettes"),
        (PROJECT, {"shop.py": "", "shop.egg-info/PKG-INFO": ""}, "_cassettes"),
        (PROJECT + "[project.scripts]\nshop = 'shop:main'\n", {"shop.py": ""}, "_cassettes"),
        (LINTER, {"shop/__init__.py": ""}, "cassettes"),
        (LINTER, {"shop/__init__.py": "", "setup.py": "setup(name='shop')"}, "_cassettes"),
        (LINTER, {"shop.py": "", "setup.py": "setup(name='shop')"}, "_cassettes"),
        (LINTER, {"shop.py": "", "setup.py": "setup(py_modules=['shop'])"}, "cassettes"),
        (LINTER, {"shop/__init__.py": "", "setup.py": "", "setup.cfg": "[options]\npackages = find:"}, "cassettes"),
    ],
)
def test_only_a_packaged_project_gets_the_private_folder(pyproject, files, folder, tmp_path):
    for name, text in {"pyproject.toml": pyproject, **files}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert project_options(tmp_path).dir == Path(folder)
