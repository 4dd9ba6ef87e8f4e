"""The text of the GitHub Actions workflows that `init` writes."""

import shlex
import sys
import tomllib
from pathlib import Path
from typing import Any

import jinja2

from llmcassette.base.api_keys import KEY_VARIABLES
from llmcassette.files.format.blobs import BLOB_FOLDER
from llmcassette.files.format.document import PENDING_SUFFIX, SUFFIXES
from llmcassette.reports.changes import COMMENT_SIGNATURE

WORKFLOWS = ("llmcassette.yml", "llmcassette-record.yml", "llmcassette-nightly.yml")

# Pinned to commits, since a tag can be moved and these actions run beside the API keys.
_ACTIONS = {
    "checkout": "actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0",
    "setup_python": "actions/setup-python@e797f83bcb11b83ae66e0230d6156d7c80228e7c # v6.0.0",
    "upload": "actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0",
    "download": "actions/download-artifact@37930b1c2abaa49bbe596cd826c3c89aef350131 # v7.0.0",
}
_TEMPLATES = jinja2.Environment(  # GitHub's own expressions use braces
    loader=jinja2.PackageLoader(__package__),
    variable_start_string="<<",
    variable_end_string=">>",
    trim_blocks=True,
    keep_trailing_newline=True,
    undefined=jinja2.StrictUndefined,
)
_TEST_GROUPS = ("test", "tests", "testing", "dev")
_REQUIREMENTS = ("requirements.txt", "requirements-dev.txt", "requirements-test.txt")


def render_workflow(name: str, root: Path, top: Path) -> str:
    """For the project at `root`, in the repository at `top`."""
    return _TEMPLATES.get_template(f"{name}.jinja").render(
        actions=_ACTIONS,
        folder=root.relative_to(top).as_posix(),
        python=f"{sys.version_info.major}.{sys.version_info.minor}",
        install=_install_commands(root),
        keys=[group[0] for group in KEY_VARIABLES.values()],
        signature=COMMENT_SIGNATURE,
        cassette_globs=" ".join(f"':(icase)*{suffix}'" for suffix in SUFFIXES),
        pending_globs=" ".join(f"':(icase)*{suffix}{PENDING_SUFFIX}'" for suffix in SUFFIXES),
        cassette_endings="|".join(suffix.removeprefix(".") for suffix in SUFFIXES),
        # For `grep -E`: the line that gives a cassette's format, in YAML or JSON, and a payload file's name.
        format_line='llmcassette"?: *[0-9]+([^.0-9]|$)',
        payload_name=r"[0-9a-f]{32}\.(png|jpg|gif|webp|gz)",
        payload_folder=BLOB_FOLDER,
    )


def _install_commands(root: Path) -> list[str]:
    """The way that this project installs itself. llmcassette comes as one of its dependencies, never by name."""
    activate = 'echo "$PWD/.venv/bin" >> "$GITHUB_PATH"'
    pyproject = root / "pyproject.toml"
    settings = tomllib.loads(pyproject.read_text(encoding="utf-8-sig")) if pyproject.exists() else {}
    if (root / "uv.lock").exists():
        sync = ["uv", "sync", "--locked", "--all-extras", "--all-groups", *_without_conflicts(settings)]
        return ["pipx install uv", shlex.join(sync), activate]
    if (root / "poetry.lock").exists():
        return ["pipx install poetry", "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --all-extras", activate]
    arguments = [f"-r {name}" for name in _REQUIREMENTS if (root / name).exists()]
    if "project" in settings or (root / "setup.py").exists():
        extras = [name for name in _TEST_GROUPS if name in settings.get("project", {}).get("optional-dependencies", ())]
        arguments.append(f'-e ".[{",".join(extras)}]"' if extras else "-e .")
    arguments += [f"--group {name}" for name in _TEST_GROUPS if name in settings.get("dependency-groups", ())]
    return [
        "python -m pip install --upgrade pip",
        f"python -m pip install {' '.join(arguments or ['-r requirements.txt'])}",
    ]


def _without_conflicts(settings: dict[str, Any]) -> list[str]:
    """uv installs only one of each set of conflicting extras and groups. The tests' own is kept, or else the first."""
    left_out: list[str] = []
    for conflict in settings.get("tool", {}).get("uv", {}).get("conflicts", ()):
        choices = [(kind, entry[kind]) for entry in conflict for kind in ("extra", "group") if kind in entry]
        choices.sort(key=lambda choice: choice[1] not in _TEST_GROUPS)
        flags = [f"--no-{kind}={name}" for kind, name in choices]
        left_out += [flag for flag in flags if flag not in left_out][1:]
    return left_out
