"""The user's project: where its root is, and what its `pyproject.toml` says."""

import os
import tomllib
from functools import lru_cache
from pathlib import Path

from llmcassette.base.errors import CassetteConfigError
from llmcassette.base.options import DEFAULT_OPTIONS, Options, parse_options

# Folders that are about to get a `pyproject.toml`. Test ids start from the root, so `migrate` must know it early.
planned_roots: set[Path] = set()


@lru_cache(maxsize=1024)
def project_root(folder: Path) -> Path:
    """The nearest folder at or above `folder` that has a `pyproject.toml`, or else `folder` itself."""
    roots = (
        above for above in (folder, *folder.parents) if above in planned_roots or (above / "pyproject.toml").is_file()
    )
    return next(roots, folder)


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
        tools = tomllib.loads(Path(path).read_text(encoding="utf-8-sig")).get("tool", {})
    except (OSError, ValueError) as error:
        raise CassetteConfigError(f"{path} cannot be read as UTF-8 TOML: {error}") from None
    table = tools.get("llmcassette", {}) if isinstance(tools, dict) else {}
    if not isinstance(table, dict):
        raise CassetteConfigError(f"[tool.llmcassette] in {path} must be a table of options.")
    return parse_options(table, f"[tool.llmcassette] of {path}")
