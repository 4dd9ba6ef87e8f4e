"""Which files are cassettes. A project, and even a cassette folder, holds other YAML and JSON too."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from llmcassette.base.errors import CassetteError
from llmcassette.base.options import Options
from llmcassette.base.project import project_options, project_root
from llmcassette.files.foreign import is_foreign
from llmcassette.files.format.document import PENDING_SUFFIX, Document, has_cassette_name
from llmcassette.files.format.limits import MAX_FILE_BYTES
from llmcassette.files.storage import read_document

_OURS = re.compile(
    rb'^(?:\xef\xbb\xbf)?llmcassette: *\d|\A[\s{\xef\xbb\xbf]*(?:"end": ?true,\s*)?"llmcassette": ?\d', re.M
)
_OUR_ENDING = re.compile(rb"^  +meta: .*^end: true\s*\Z", re.MULTILINE | re.DOTALL)
_HEAD = 4096
_NOT_THE_USERS = frozenset({"node_modules", "site-packages", "__pycache__"})


def options_at(path: Path) -> Options:
    """The options of the project that `path` lies in."""
    path = absolute(path)
    return project_options(project_root(path if path.is_dir() else path.parent))


def absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))


def shown(path: Path) -> str:
    """As the user would type it."""
    here, path = Path.cwd(), absolute(path)
    is_near = path.is_relative_to(project_root(here))
    return Path(os.path.relpath(path, here) if is_near else path).as_posix()


def is_pending(path: Path) -> bool:
    return path.name.endswith(PENDING_SUFFIX)


def settled_path(path: Path) -> Path:
    """The cassette that a `.new` file waits beside."""
    return path.with_name(path.name.removesuffix(PENDING_SUFFIX))


def names_under(folder: Path, is_wanted: Callable[[str], bool] = has_cassette_name) -> Iterator[str]:
    """The relative path of each of the user's files with a wanted name: by default, a cassette's or a `.new` file's."""
    start = len(os.path.join(folder, ""))
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(
            name
            for name in folders
            if name not in _NOT_THE_USERS
            and (not name.startswith(".") or "cassette" in name)
            and not os.path.exists(f"{parent}/{name}/pyvenv.cfg")
        )
        yield from (os.path.join(parent, name)[start:] for name in sorted(files) if is_wanted(name))


def files_under(folder: Path) -> Iterator[Path]:
    """For a project, also those in its cassette folder, which may be hidden, a link, or outside it."""
    yield from (folder / name for name in names_under(folder))
    if (folder / "pyproject.toml").is_file():
        home = absolute(folder / project_options(folder).dir)
        yield from (home / name for name in names_under(home))


def is_kept_with_cassettes(path: Path) -> bool:
    path = absolute(path)
    root = project_root(path.parent)
    folder = absolute(root / project_options(root).dir)
    return "cassettes" in (root.name, *path.relative_to(root).parts) or (folder != root and folder in path.parents)


def is_cassette(content: bytes, *, is_expected: bool) -> bool:
    """Where cassettes are expected, so are those of other recorders, and a file that is beyond recognition counts."""
    if _OURS.search(content, 0, _HEAD):
        return True
    if not is_expected:
        return False
    if is_foreign(content) or _OUR_ENDING.search(content[-_HEAD:]):
        return True
    import yaml  # slow to import, and seldom needed here

    try:
        # Events only, so that another tool's tags and aliases are neither run nor expanded.
        events = yaml.parse(content.expandtabs(), getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        return not sum(isinstance(event, yaml.CollectionStartEvent) for event in events)
    except yaml.YAMLError:
        return True


def find_cassettes(paths: Iterable[Path]) -> list[Path]:
    """The cassettes and `.new` files at `paths`, or in the whole project. A file that is named is taken for one."""
    found: list[Path] = []
    for path in map(absolute, list(paths) or [project_root(Path.cwd())]):
        if path.is_dir():
            is_cassette_folder = not (path / "pyproject.toml").exists() and not Path.cwd().is_relative_to(path)
            files = dict.fromkeys(files_under(path))
            found += [
                file
                for file in files
                if holds_cassette(file, is_expected=is_cassette_folder or is_kept_with_cassettes(file))
            ]
        elif path.exists():
            found.append(path)
        else:
            raise CassetteError(f"{shown(path)} does not exist.")
    return list(dict.fromkeys(found))


def holds_cassette(path: Path, *, is_expected: bool) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(_HEAD)
        return is_cassette(head, is_expected=False) or (
            is_expected and is_cassette(head + file.read(MAX_FILE_BYTES), is_expected=True)
        )


def must_read(path: Path) -> Document:
    document = read_document(path)
    if document is None:
        raise CassetteError(f"{shown(path)} does not exist.")
    return document
