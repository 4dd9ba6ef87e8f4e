"""Adds variables to each child as it starts, in whichever of the standard library's ways that happens."""

import os
import sys
import threading
import warnings
from collections.abc import Callable, Mapping
from functools import cache
from types import FrameType
from typing import Any

from llmcassette.children.variables import NODE_ROOTS, PRELOAD
from llmcassette.interception import installing
from llmcassette.interception.patching import wrap

# Given the environment that a child is about to get, the variables to add. Empty for a child that is not covered.
VariablesFor = Callable[[Mapping[str, str]], dict[str, str]]

# SDKs ask these which system they run on, and they start `uname` and the like to find out.
_SYSTEM_PROBES = ("platform", "distro.distro", "ctypes.util", "uuid")
_ENV_POSITION = 10  # among the arguments of Popen
# For a Python child that inherits no variables from this process, or is already running when it gets them.
_ADOPT = """
import os, sys
os.environ.update(variables)
sys.path.insert(0, folder)
import llmcassette_preload
sys.path.remove(folder)
llmcassette_preload.cover_this_process()
"""
_NODE_PROGRAMS = ("node", "nodejs", "npm", "npx")
THREAD_NAME = "llmcassette"  # of the server's threads

_PRELOAD_MODULE = "llmcassette_preload"

_real_system = os.system
_forking = threading.local()


@cache
def install(variables_for: VariablesFor, after_covered_fork: Callable[[], None]) -> None:
    launch = _Launch(variables_for)
    installing.add("subprocess", lambda module: wrap(module.Popen, "__init__", launch.popen))
    installing.add("os", launch.patch_os)
    installing.add("multiprocessing.spawn", lambda module: wrap(module, "get_preparation_data", launch.spawn))
    installing.add("uvloop", launch.patch_uvloop)

    def before_fork() -> None:
        _forking.variables = {}
        # Popen comes here too if it has a `preexec_fn`, and its child has its variables already.
        if sys._getframe(1).f_globals.get("__name__") != "subprocess":
            _forking.variables = variables_for(os.environ)

    def in_fork() -> None:
        if _forking.variables:
            exec(*_Adoption(_forking.variables).arguments)
            after_covered_fork()

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=before_fork, after_in_child=in_fork)


@cache
def patch_imported_names() -> None:
    """`from os import system` may have run before the patch."""
    for module in list(sys.modules.values()):
        if type(module) is type(os) and vars(module).get("system") is _real_system and module.__name__ != os.name:
            vars(module)["system"] = os.system


def run_preload() -> None:
    exec(*_Adoption({}).arguments)


def put_first(has_own_cassette: Callable[[], bool]) -> None:
    """In a covered child: while it has a cassette of its own, its requests are not its parent's."""
    if preload := sys.modules.get(_PRELOAD_MODULE):
        vars(preload)["has_own_cassette"] = has_own_cassette


class _Launch:
    def __init__(self, variables_for: VariablesFor) -> None:
        self._variables_for = variables_for

    def _covered(self, command: Any, given: Any) -> Any:
        """The environment to start `command` with, in place of `given`."""
        env = os.environ if given is None else {os.fsdecode(name): os.fsdecode(given[name]) for name in given}
        if _is_system_probe() or not (added := self._variables_for(env)):
            return given
        program = command[0] if isinstance(command, list | tuple) and command else command
        if os.path.basename(str(program)).removesuffix(".exe") in _NODE_PROGRAMS:
            del added[NODE_ROOTS]  # it doubles the time that Node takes to start, and the preload does without it
        return {**env, **added}

    def popen(self, original: Any) -> Any:
        """asyncio and anyio start their children with Popen too."""

        def start(process: Any, *args: Any, **kwargs: Any) -> None:
            __tracebackhide__ = True
            command = args[0] if args else kwargs.get("args")
            if len(args) > _ENV_POSITION:
                args = (*args[:_ENV_POSITION], self._covered(command, args[_ENV_POSITION]), *args[_ENV_POSITION + 1 :])
            else:
                kwargs["env"] = self._covered(command, kwargs.get("env"))
            original(process, *args, **kwargs)

        return start

    def patch_uvloop(self, uvloop: Any) -> None:
        for name in ("subprocess_exec", "subprocess_shell"):
            wrap(uvloop.Loop, name, self._in_uvloop)

    def _in_uvloop(self, original: Any) -> Any:
        async def start(loop: Any, protocol: Any, *args: Any, env: Any = None, **kwargs: Any) -> Any:
            return await original(loop, protocol, *args, env=self._covered(args, env), **kwargs)

        return start

    def patch_os(self, module: Any) -> None:
        wrappers = {"system": self._system, "fork": _quiet_fork}
        wrappers |= dict.fromkeys(("posix_spawn", "posix_spawnp"), self._posix_spawn)
        for name in wrappers.keys() & vars(module).keys():
            wrap(module, name, wrappers[name])
            getattr(module, name).__module__ = "os"  # where pickle looks for it, as in `pool.map(os.system, commands)`

    def _posix_spawn(self, original: Any) -> Any:
        def start(path: Any, argv: Any, env: Any, /, **kwargs: Any) -> Any:
            return original(path, argv, self._covered(path, env), **kwargs)

        return start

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
        self.arguments = _ADOPT, {"variables": variables, "folder": str(PRELOAD)}

    def __reduce__(self) -> tuple[Any, ...]:
        return exec, self.arguments


def _quiet_fork(original: Any) -> Any:
    """Python warns of a fork among threads. The server's is paused for it, so it is no cause for that."""

    def fork() -> Any:
        if sum(not thread.name.startswith(THREAD_NAME) for thread in threading.enumerate()) > 1:
            return original()
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return original()

    return fork


def _is_system_probe() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__") in (__name__, "subprocess", _PRELOAD_MODULE):
        frame = frame.f_back
    return frame is not None and frame.f_globals.get("__name__") in _SYSTEM_PROBES
