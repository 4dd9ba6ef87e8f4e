"""Adds variables to each child as it starts, in whichever of the standard library's ways that happens."""

import os
import subprocess
import sys
import threading
import warnings
from functools import cache
from types import FrameType
from typing import Any

from llmcassette.children import THREAD_NAME
from llmcassette.children.cover import variables_for
from llmcassette.children.variables import NODE_ROOTS, PRELOAD, by_system_name
from llmcassette.interception import installing
from llmcassette.interception.patching import Patches, wrap
from llmcassette.recorder import open_blocks
from llmcassette.recorder.session import current_session

# SDKs ask these which system they run on, and they start `uname` and the like to find out.
_SYSTEM_PROBES = ("platform", "distro.distro", "ctypes.util", "uuid")
_ENV_POSITION = 10  # among the arguments of Popen
_NODE_PROGRAMS = ("node", "nodejs", "npm", "npx")
# For a Python child that inherits no variables from this process, or is already running when it gets them.
_ADOPT = """
import os, sys
os.environ.update(variables)
sys.path.insert(0, folder)
import llmcassette_preload
sys.path.remove(folder)
llmcassette_preload.cover_this_process()
"""

_forking = threading.local()


def watch() -> None:
    """From now on, each new child is covered, and this process's own clients are intercepted."""
    patch()
    installing.install()


def patch() -> None:
    _patch_standard_library()
    _ON_IMPORT.apply()


@cache
def _patch_standard_library() -> None:
    wrap(subprocess.Popen, "__init__", _popen)
    _patch_os()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_before_fork, after_in_child=_in_fork)


def _patch_os() -> None:
    real_system = os.system
    wrappers = {
        "system": _system,
        "fork": _quiet_fork,
        "posix_spawn": _posix_spawn,
        "posix_spawnp": _posix_spawn,
        "spawnve": _spawnve,
    }
    if os.name == "nt":  # elsewhere it forks, and the fork is covered
        wrappers["spawnv"] = _spawnv
    for name in wrappers.keys() & vars(os).keys():
        wrap(os, name, wrappers[name])
        getattr(os, name).__module__ = "os"  # where pickle looks for it, as in `pool.map(os.system, commands)`
    for module in list(sys.modules.values()):  # `from os import system` may have run before the patch
        if type(module) is type(os) and vars(module).get("system") is real_system and module.__name__ != os.name:
            vars(module)["system"] = os.system


def _covered(command: Any, given: Any) -> Any:
    """The environment to start `command` with, in place of `given`."""
    env = os.environ if given is None else by_system_name({os.fsdecode(key): os.fsdecode(given[key]) for key in given})
    if _is_system_probe() or not (added := variables_for(env)):
        return given
    program = command[0] if isinstance(command, list | tuple) and command else command
    if os.path.basename(str(program)).removesuffix(".exe") in _NODE_PROGRAMS:
        del added[NODE_ROOTS]  # it doubles the time that Node takes to start, and the preload does without it
    return {**env, **added}


def _is_system_probe() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__") in (__name__, "subprocess", "llmcassette_preload"):
        frame = frame.f_back
    return frame is not None and frame.f_globals.get("__name__") in _SYSTEM_PROBES


def _popen(original: Any) -> Any:
    """asyncio and anyio start their children with Popen too."""

    def start(process: Any, *args: Any, **kwargs: Any) -> None:
        __tracebackhide__ = True
        command = args[0] if args else kwargs.get("args")
        if len(args) > _ENV_POSITION:
            args = (*args[:_ENV_POSITION], _covered(command, args[_ENV_POSITION]), *args[_ENV_POSITION + 1 :])
        else:
            kwargs["env"] = _covered(command, kwargs.get("env"))
        original(process, *args, **kwargs)

    return start


def _patch_uvloop(uvloop: Any) -> None:
    def covering(original: Any) -> Any:
        async def start(loop: Any, protocol: Any, *args: Any, env: Any = None, **kwargs: Any) -> Any:
            return await original(loop, protocol, *args, env=_covered(args, env), **kwargs)

        return start

    for name in ("subprocess_exec", "subprocess_shell"):
        wrap(uvloop.Loop, name, covering)


def _posix_spawn(original: Any) -> Any:
    return lambda path, argv, env, /, **kwargs: original(path, argv, _covered(path, env), **kwargs)


def _spawnve(original: Any) -> Any:
    """It forks, but holds on to the `execve` from before the fork's preload."""
    return lambda mode, file, args, env: original(mode, file, args, _covered(file, env))


def _spawnv(original: Any) -> Any:
    def start(mode: int, file: Any, args: Any) -> Any:
        return os.spawnve(mode, file, args, env) if (env := _covered(file, None)) else original(mode, file, args)

    return start


def _system(original: Any) -> Any:
    def run(command: Any) -> Any:
        if not (added := variables_for(os.environ)):
            return original(command)
        code = subprocess.call(os.fspath(command), shell=True, close_fds=False, env=os.environ | added)
        if os.name == "nt":
            return code
        return -code if code < 0 else code << 8  # as `wait` gives it

    return run


def _patch_spawn(spawn: Any) -> None:
    wrap(spawn, "get_preparation_data", _preparation_data)


def _preparation_data(original: Any) -> Any:
    """The start methods `spawn` and `forkserver` send this data to each child, ahead of its job."""

    def get_preparation_data(name: str) -> Any:
        added = variables_for(os.environ, is_worker=True)
        return original(name) | ({"llmcassette": _Adoption(added)} if added else {})

    return get_preparation_data


class _Adoption:
    """Covers the process that unpickles it."""

    def __init__(self, variables: dict[str, str]) -> None:
        self.arguments = _ADOPT, {"variables": variables, "folder": str(PRELOAD)}

    def __reduce__(self) -> tuple[Any, ...]:
        return exec, self.arguments


def _before_fork() -> None:
    _forking.variables = {}
    # Popen comes here too if it has a `preexec_fn`, and its child has its variables already.
    if sys._getframe(1).f_globals.get("__name__") != "subprocess":
        _forking.variables = variables_for(os.environ, is_worker=True)


def _in_fork() -> None:
    """A covered fork leaves its copies of the blocks to its parent, whose server it sends its requests to."""
    if _forking.variables:
        exec(*_Adoption(_forking.variables).arguments)
        open_blocks.disown()
        current_session().outside_blocks = None


def _quiet_fork(original: Any) -> Any:
    """Python warns of a fork among threads. The server's is paused for it, so it is no cause for that."""

    def fork() -> Any:
        if sum(not thread.name.startswith(THREAD_NAME) for thread in threading.enumerate()) > 1:
            return original()
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return original()

    return fork


_ON_IMPORT = Patches({"multiprocessing.spawn": _patch_spawn, "uvloop": _patch_uvloop})
