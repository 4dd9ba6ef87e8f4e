"""Sets a repository up for reviewing cassettes. It adds lines and files, and overwrites nothing."""

import os
import re
import shlex
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

import jinja2

from llmcassette.base.project import project_options
from llmcassette.fileformat.blobs import BLOB_FOLDER
from llmcassette.fileformat.document import PENDING_SUFFIX, SUFFIXES
from llmcassette.review import finding
from llmcassette.review.git import Repository
from llmcassette.review.render.markdown import COMMENT_SIGNATURE

_TEXTCONV = "diff.llmcassette.textconv"
_TEST_GROUPS = ("test", "tests", "testing", "dev")
_REQUIREMENTS = ("requirements.txt", "requirements-dev.txt", "requirements-test.txt")


def set_up(root: Path, repository: Repository) -> Iterator[str]:
    """Yields a line on each thing that it did, or left alone."""
    folder = finding.absolute(root / project_options(root).dir)
    # Git's patterns cannot look upwards.
    home = root if folder.is_relative_to(root) or not folder.is_relative_to(repository.top) else repository.top
    prefix = f"{_pattern(folder.relative_to(home))}/" if home in folder.parents else ""
    attributes = [f"{prefix}**/*{suffix} diff=llmcassette" for suffix in SUFFIXES]
    yield _add_lines(home / ".gitattributes", [*attributes, f"{prefix}**/{BLOB_FOLDER}/* binary"])
    yield _add_lines(home / ".gitignore", [f"*{suffix}{PENDING_SUFFIX}" for suffix in SUFFIXES])
    if repository.ask("config", "--get", _TEXTCONV):
        yield f"kept     git config {_TEXTCONV}"
    else:
        # With `cat` to fall back on, `git diff` still works on a damaged file, or once this environment is gone.
        show = f'{shlex.quote(Path(sys.executable).as_posix())} -m llmcassette.cli show "$1"'
        repository.run("config", "--local", _TEXTCONV, f'f() {{ {show} 2>/dev/null || cat "$1"; }}; f')
        yield f"set      git config {_TEXTCONV} (in this clone only)"
    workflow = repository.top / ".github" / "workflows" / "llmcassette.yml"
    if os.path.lexists(workflow):
        yield f"kept     {finding.shown(workflow)}"
    else:
        text = _workflow(root, repository.top)
        workflow.parent.mkdir(parents=True, exist_ok=True)
        with workflow.open("x", encoding="utf-8", newline="\n") as file:
            file.write(text)
        yield f"created  {finding.shown(workflow)}"


def _pattern(folder: Path) -> str:
    return re.sub(r"[*?\[\\#!]", r"\\\g<0>", folder.as_posix()).replace(" ", "[[:space:]]")


def _add_lines(path: Path, lines: list[str]) -> str:
    exists = path.exists()
    content = path.read_bytes() if exists else b""
    # A pattern that is there already, with whatever attributes, is the user's decision.
    present = {words[0] for line in content.decode("utf-8-sig", "replace").splitlines() if (words := line.split())}
    missing = [line for line in lines if line.split()[0] not in present]
    if not missing:
        return f"kept     {finding.shown(path)}"
    newline = "\r\n" if b"\r\n" in content else "\n"
    with path.open("a", encoding="utf-8", newline=newline) as file:
        file.write("\n" * bool(content and not content.endswith(b"\n")) + "\n".join(missing) + "\n")
    return f"{'extended' if exists else 'created '} {finding.shown(path)}"


def _workflow(root: Path, top: Path) -> str:
    environment = jinja2.Environment(  # GitHub's own expressions use braces
        loader=jinja2.PackageLoader(__package__),
        variable_start_string="<<",
        variable_end_string=">>",
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    return environment.get_template("workflow.yml.jinja").render(
        folder=root.relative_to(top).as_posix(),
        python=f"{sys.version_info.major}.{sys.version_info.minor}",
        install=_install_commands(root),
        signature=COMMENT_SIGNATURE,
    )


def _install_commands(root: Path) -> list[str]:
    """The way that this project installs itself. llmcassette comes as one of its dependencies, never by name."""
    activate = 'echo "$PWD/.venv/bin" >> "$GITHUB_PATH"'
    if (root / "uv.lock").exists():
        return ["pipx install uv", "uv sync --locked --all-extras --all-groups", activate]
    if (root / "poetry.lock").exists():
        return ["pipx install poetry", "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --all-extras", activate]
    pyproject = root / "pyproject.toml"
    settings = tomllib.loads(pyproject.read_text(encoding="utf-8-sig")) if pyproject.exists() else {}
    arguments = [f"-r {name}" for name in _REQUIREMENTS if (root / name).exists()]
    if "project" in settings or (root / "setup.py").exists():
        extras = [name for name in _TEST_GROUPS if name in settings.get("project", {}).get("optional-dependencies", ())]
        arguments.append(f'-e ".[{",".join(extras)}]"' if extras else "-e .")
    arguments += [f"--group {name}" for name in _TEST_GROUPS if name in settings.get("dependency-groups", ())]
    return [
        "python -m pip install --upgrade pip",
        f"python -m pip install {' '.join(arguments or ['-r requirements.txt'])}",
    ]
