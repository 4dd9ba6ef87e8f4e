"""Adds variables to each child as it starts, in whichever of the standard library's ways that happens."""

import inspect
import os
import sys
import threading
from collections.abc import Callable, Mapping
from functools import cache
from types import FrameType
from typing import Any

from llmcassette.children.variables import PRELOAD
from llmcassette.interception import installing
from llmcassette.interception.patching import wrap

# Given the environment that a child is about to get, the variables to add. Empty for a child that is not covered.
VariablesFor = Callable[[Mapping[str, str]], dict[str, str]]

# SDKs ask these which system they run on, and they start `uname` and the like to find out.
_SYSTEM_PROBES = ("platform", "distro.distro", "ctypes.util", "uuid")
_ENV_POSITION = 10  # among the arguments of Popen
# For a Python child that inherits no variables from this process, or is already running when it gets them.
_ADOPT = """
import os, pathlib
os.environ.update(variables)
exec(compile(pathlib.Path(__file__).read_bytes(), __file__, "exec"))
"""

_real_system = os.system
_forking = threading.local()


@cache
def install(variables_for: VariablesFor, after_covered_fork: Callable[[], None]) -> None:
    launch = _Launch(variables_for)
    installing.add("subprocess", lambda module: wrap(module.Popen, "__init__", launch.popen))
    installing.add("os", launch.patch_os)
    installing.add("multiprocessing.spawn", lambda module: wrap(module, "get_preparation_data", launch.spawn))

    def before_fork() -> None:
        _forking.variables = {}
        # Popen comes here too if it has a `preexec_fn`, and its child has its variables already.
        if sys._getframe(1).f_globals.get("__name__") != "subprocess":
            _forking.variables = variables_for(os.environ)

    def in_fork() -> None:
        if _forking.variables:
            after_covered_fork()
            exec(*_Adoption(_forking.variables).arguments)

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=before_fork, after_in_child=in_fork)


@cache
def patch_imported_names() -> None:
    """`from os import system` may have run before the patch."""
    for module in list(sys.modules.values()):
        if type(module) is type(os) and module.__name__ != os.name and vars(module).get("system") is _real_system:
            vars(module)["system"] = os.system


class _Launch:
    def __init__(self, variables_for: VariablesFor) -> None:
        self._variables_for = variables_for

    def popen(self, original: Any) -> Any:
        """asyncio and anyio start their children with Popen too."""

        def start(process: Any, *args: Any, **kwargs: Any) -> None:
            __tracebackhide__ = True
            given = args[_ENV_POSITION] if len(args) > _ENV_POSITION else kwargs.get("env")
            env = os.environ if given is None else {os.fsdecode(name): os.fsdecode(given[name]) for name in given}
            if not _is_system_probe() and (added := self._variables_for(env)):
                bound = inspect.signature(original).bind(process, *args, **kwargs)
                bound.arguments["env"] = {**env, **added}
                args, kwargs = bound.args[1:], bound.kwargs
            original(process, *args, **kwargs)

        return start

    def patch_os(self, module: Any) -> None:
        wrap(module, "system", self._system)
        module.system.__module__ = "os"  # where pickle looks for it, as in `pool.map(os.system, commands)`

    def _system(self, original: Any) -> Any:
        def run(command: Any) -> Any:
            if not (added := self._variables_for(os.environ)):
                return original(command)
            import subprocess

            code = subprocess.call(os.fspath(command), shell=True, close_fds=False, env=os.environ | added)
            return code if os.name == "nt" else -code if code < 0 else code << 8  # as `wait` gives it

        return run

    def spawn(self, original: Any) -> Any:
        """The start methods `spawn` and `forkserver` send this data to each child, ahead of its job."""

        def get_preparation_data(name: str) -> Any:
            added = self._variables_for(os.environ)
            return original(name) | ({"llmcassette": _Adoption(added)} if added else {})

        return get_preparation_data


class _Adoption:
    """Covers the process that unpickles it."""

    def __init__(self, variables: dict[str, str]) -> None:
        file = str(PRELOAD / "sitecustomize.py")
        self.arguments = _ADOPT, {"variables": variables, "__file__": file, "__name__": "llmcassette_preload"}

    def __reduce__(self) -> tuple[Any, ...]:
        return exec, self.arguments


def _is_system_probe() -> bool:
    frame: FrameType | None = sys._getframe(2)
    while frame and frame.f_globals.get("__name__") == "subprocess":
        frame = frame.f_back
    return frame is not None and frame.f_globals.get("__name__") in _SYSTEM_PROBES
