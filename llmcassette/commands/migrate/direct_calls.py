"""vcrpy itself, while `migrate` runs the suite: it must neither record nor delete, and its direct uses are noted."""

import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import FrameType
from typing import Any

from llmcassette.interception.patching import wrap

_NOT_THE_SUITE = ("vcr", "pytest_recording", "pytest_vcr", "llmcassette", "wrapt", "contextlib")


def watch_and_keep_read_only(found: dict[tuple[Path, int], set[Path]]) -> None:
    if find_spec("vcr") is None:
        return

    def noting(original: Any) -> Any:
        def use_cassette(vcr: Any, *args: Any, **kwargs: Any) -> Any:
            if place := _caller_in_suite():
                files = found.setdefault(place, set())
                if path := kwargs.get("path"):  # with none, vcrpy names the file after the function
                    files.add(Path((vcr.get_merged_config(**kwargs)["path_transformer"] or str)(path)).absolute())
            return original(vcr, *args, **kwargs)

        return use_cassette

    def replaying(original: Any) -> Any:
        def load(cassette: Any) -> None:
            cassette.record_mode, cassette.drop_unused_requests = import_module("vcr").mode.NONE, False
            original(cassette)

        return load

    wrap(import_module("vcr.config").VCR, "_use_cassette", noting)
    wrap(import_module("vcr.cassette").Cassette, "_load", replaying)
    wrap(import_module("vcr.cassette").Cassette, "_save", lambda original: lambda *args, **kwargs: None)
    if find_spec("pytest_recording"):  # its mode `rewrite` deletes the file first
        wrap(
            import_module("pytest_recording._vcr"),
            "merge_kwargs",
            lambda merge: lambda *args: merge(*args) | {"record_mode": "none"},
        )


def _caller_in_suite() -> tuple[Path, int] | None:
    frame: FrameType | None = sys._getframe()
    while frame and (package := frame.f_globals.get("__name__", "").partition(".")[0]) in _NOT_THE_SUITE:
        if package.startswith("pytest_"):  # a mark, which is no direct call
            return None
        frame = frame.f_back
    return (Path(frame.f_code.co_filename), frame.f_lineno) if frame else None
