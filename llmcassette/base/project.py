"""The user's project: where its root is, and what its `pyproject.toml` says."""

import os
import re
import tomllib
from functools import lru_cache
from pathlib import Path
from typing import Any

from llmcassette.base.errors import CassetteConfigError
from llmcassette.base.options import DEFAULT_OPTIONS, Options, parse_options

_PRIVATE_FOLDER = "_cassettes"  # setuptools passes over a name that starts with an underscore
_NEVER_PACKAGED = frozenset({"test", "tests", "docs", "examples", "scripts", "tools", "benchmarks"})
_LISTS_ITS_CODE = r"\b(?:packages|py_modules|package_dir)\s*="


@lru_cache(maxsize=1024)
def project_root(folder: Path) -> Path:
    """The nearest folder at or above `folder` that has a `pyproject.toml`, or else `folder` itself."""
    roots = (above for above in (folder, *folder.parents) if (above / "pyproject.toml").is_file())
    return next(roots, folder)


def way_back(root: Path, cassette: Path) -> str:
    """The path from the cassette's folder to `root`, if that folder is another project's, or a `dir` outside this."""
    file = cassette.resolve() if os.path.islink(cassette) else cassette
    return _way_back(root, file.parent, project_options(root).dir)


@lru_cache(maxsize=1024)
def _way_back(root: Path, folder: Path, configured: Path) -> str:
    root, folder = root.resolve(), folder.resolve()
    host = project_root(folder)
    in_another_project = host != root and (host / "pyproject.toml").is_file()
    in_outer_dir = configured.parts[:1] == ("..",) and folder.is_relative_to(os.path.normpath(root / configured))
    is_guest = (in_another_project or in_outer_dir) and folder.drive == root.drive
    return Path(os.path.relpath(root, folder)).as_posix() if is_guest else ""


def project_options(root: Path) -> Options:
    path = f"{root}{os.sep}pyproject.toml"
    try:
        stat = os.stat(path)
    except FileNotFoundError:
        return DEFAULT_OPTIONS
    return _read_options(path, stat.st_mtime_ns, stat.st_size)


@lru_cache(maxsize=64)
def _read_options(path: str, _modified: int, _size: int) -> Options:
    try:
        pyproject = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise CassetteConfigError(f"{path} cannot be read as UTF-8 TOML: {error}") from None
    tools = pyproject.get("tool", {})
    table = tools.get("llmcassette", {}) if isinstance(tools, dict) else {}
    if not isinstance(table, dict):
        raise CassetteConfigError(f"[tool.llmcassette] in {path} must be a table of options.")
    if "dir" not in table and _needs_private_folder(Path(path).parent, pyproject):
        table = {**table, "dir": _PRIVATE_FOLDER}
    return parse_options(table, f"[tool.llmcassette] of {path}")


def _needs_private_folder(root: Path, pyproject: dict[str, Any]) -> bool:
    """Where setuptools looks for the code by itself, it takes `cassettes/` for a package.

    Beside a real package the install then fails, and beside a single module it installs nothing.
    """
    if (root / _PRIVATE_FOLDER).is_dir():
        return True
    if (root / DEFAULT_OPTIONS.dir).exists() or (root / "src").is_dir():
        return False
    return _lets_setuptools_search(root, pyproject) and _is_packaged(root, pyproject)


def _lets_setuptools_search(root: Path, pyproject: dict[str, Any]) -> bool:
    set_ups = [file for file in (root / "setup.py", root / "setup.cfg") if file.is_file()]
    if any(re.search(_LISTS_ITS_CODE, file.read_text(encoding="utf-8", errors="replace")) for file in set_ups):
        return False
    match pyproject:
        case {"tool": {"setuptools": {"packages": _} | {"py-modules": _} | {"package-dir": _}}}:
            return False
        case {"build-system": {"build-backend": str(backend)}}:
            return backend.startswith("setuptools")
    return "project" in pyproject or (root / "setup.py").is_file()


def _is_packaged(root: Path, pyproject: dict[str, Any]) -> bool:
    """`[project]` beside some modules is no sign, since an application lists its dependencies there too."""
    match pyproject:
        case {"build-system": _} | {"project": {"scripts": _} | {"gui-scripts": _} | {"entry-points": _}}:
            return True
    packages = {file.parent.name for file in root.glob("*/__init__.py")} - _NEVER_PACKAGED
    was_built = any(root.glob("*.egg-info"))
    return bool(packages) or was_built or (root / "setup.py").is_file()
