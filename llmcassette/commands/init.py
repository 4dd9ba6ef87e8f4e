"""`llmcassette init`: sets a repository up for cassettes. It adds lines and files, and overwrites nothing."""

import codecs
import os
import re
import shlex
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2

from llmcassette.base.api_keys import KEY_VARIABLES
from llmcassette.base.errors import CassetteError
from llmcassette.base.project import project_options, project_root
from llmcassette.commands.output import say
from llmcassette.files import finding
from llmcassette.files.format.blobs import BLOB_FOLDER
from llmcassette.files.format.document import PENDING_SUFFIX, SUFFIXES
from llmcassette.files.git import Repository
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
    loader=jinja2.PackageLoader(__package__, "workflows"),
    variable_start_string="<<",
    variable_end_string=">>",
    trim_blocks=True,
    keep_trailing_newline=True,
    undefined=jinja2.StrictUndefined,
)
_TEST_GROUPS = ("test", "tests", "testing", "dev")
_REQUIREMENTS = ("requirements.txt", "requirements-dev.txt", "requirements-test.txt")


def set_up(root: Path, repository: Repository) -> Iterator[str]:
    """Yields a line on each thing that it did, or left alone."""
    folder = finding.absolute(root / project_options(root).dir)
    # Git's patterns cannot look upwards.
    home = root if folder.is_relative_to(root) or not folder.is_relative_to(repository.top) else repository.top
    yield _add_attributes(home, folder if home in folder.parents else home, repository)
    ignore = home / ".gitignore"
    yield _save(ignore, _with_patterns(_lines(ignore), [f"*{suffix}{PENDING_SUFFIX}" for suffix in SUFFIXES]))
    for key, command in _drivers().items():
        if repository.ask("config", "--get", key):
            yield f"kept     git config {key}"
        else:
            repository.run("config", "--local", key, command)
            yield f"set      git config {key} (in this clone only)"
    for name in WORKFLOWS:
        path = repository.top / ".github" / "workflows" / name
        if os.path.lexists(path):
            yield f"kept     {finding.shown(path)}"
        else:
            text = render_workflow(name, root, repository.top)
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8", newline="\n") as file:
                file.write(text)
            yield f"created  {finding.shown(path)}"


def _drivers() -> dict[str, str]:
    """The shell commands that git runs. Both still work once this Python environment is gone."""
    cli = f"{shlex.quote(Path(sys.executable).as_posix())} -m llmcassette.cli"
    merge = f"{cli.replace('%', '%%')} merge"  # git expands % in a merge driver
    # A merge that failed and left no markers gets git's line merge, so that the other side's changes show.
    # A clean line merge settles it only if the command is gone. If it is there, its failure stands.
    by_lines = '! grep -q "^<<<<<<<" "$2" && git merge-file -L ours -L base -L theirs "$2" "$1" "$3"'
    fallback = f"{by_lines} && ! {merge} --help >/dev/null 2>&1"
    show = f"PYTHONIOENCODING=utf-8 {cli} show"  # as git expects. On Windows, a pipe would get the code page.
    return {
        "diff.llmcassette.textconv": f'f() {{ {show} "$1" 2>/dev/null || cat "$1"; }}; f',
        "merge.llmcassette.driver": f'f() {{ {merge} "$@" || {{ {fallback}; }} || return 1; }}; f %O %A %B %P',
    }


def _add_attributes(home: Path, folder: Path, repository: Repository) -> str:
    path = home / ".gitattributes"
    prefix = f"{_pattern(folder.relative_to(home))}/" if folder != home else ""
    diffs = [f"{prefix}**/*{suffix} diff=llmcassette" for suffix in SUFFIXES]
    lines = _with_patterns(_lines(path), [*diffs, f"{prefix}**/{BLOB_FOLDER}/* binary"])
    merges = [
        f"{prefix}**/*{suffix} merge=llmcassette"
        for suffix in SUFFIXES
        if repository.ask("check-attr", "merge", "--", str(folder / f"any{suffix}")).endswith(": unspecified")
    ]
    # The last line that matches a file wins, so ours go above the user's rules for some of the cassettes.
    at = next((index for index, line in enumerate(lines) if _may_set_merge(line)), len(lines))
    lines[at:at] = [line for line in merges if line not in lines]
    return _save(path, lines)


def _may_set_merge(line: str) -> bool:
    pattern, *attributes = line.split() or ["#"]
    names = {attribute.lstrip("-!").partition("=")[0] for attribute in attributes}
    is_binary = "binary" in names and pattern.endswith((*SUFFIXES, "*"))  # `binary` includes `-merge`
    return not pattern.startswith("#") and ("merge" in names or is_binary)


def _pattern(folder: Path) -> str:
    return re.sub(r"[*?\[\\#!]", r"\\\g<0>", folder.as_posix()).replace(" ", "[[:space:]]")


def _with_patterns(lines: list[str], wanted: list[str]) -> list[str]:
    # A pattern that is there already, with whatever attributes, is the user's decision.
    present = {words[0] for line in lines if (words := line.split())}
    return lines + [line for line in wanted if line.split()[0] not in present]


def _lines(path: Path) -> list[str]:
    content = path.read_bytes().removeprefix(codecs.BOM_UTF8) if path.exists() else b""
    return [line.decode("utf-8", "surrogateescape") for line in content.splitlines()]


def _save(path: Path, lines: list[str]) -> str:
    """Writes the file with its own line ending and byte order mark, if `lines` adds anything to it."""
    if lines == _lines(path):
        return f"kept     {finding.shown(path)}"
    exists = path.exists()
    old = path.read_bytes() if exists else b""
    newline = "\r\n" if b"\r\n" in old else "\n"
    start = codecs.BOM_UTF8 if old.startswith(codecs.BOM_UTF8) else b""
    path.write_bytes(start + "".join(line + newline for line in lines).encode("utf-8", "surrogateescape"))
    return f"{'extended' if exists else 'created '} {finding.shown(path)}"


def command() -> None:
    """Set up git and GitHub Actions.

    It adds drivers for diff and merge, and three workflows, and overwrites nothing.
    Run it in each clone, since git does not share the settings that name the drivers.
    """
    repository = Repository.around(Path.cwd())
    if repository is None:
        raise CassetteError("This is not a git repository. Run `git init` first.")
    root = project_root(Path.cwd()).resolve()  # as git spells it
    for line in set_up(root if root.is_relative_to(repository.top) else repository.top, repository):
        say(line)
    say("The workflows expect pytest and llmcassette among the project's dependencies. Look over their install step.")
    say("To record in CI, add your API keys as repository secrets, and label a pull request `llm-record`.")
    say("To turn on the nightly run, set the repository variable LLMCASSETTE_NIGHTLY to `true`.")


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
