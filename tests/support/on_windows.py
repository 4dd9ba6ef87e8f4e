"""What the tests need on Windows: which of them cannot run there, and a git for Wine."""

import ctypes
import os
import re
import shutil
import subprocess
import tempfile
import tomllib
from pathlib import Path

import pytest

IS_WINE = os.name == "nt" and hasattr(ctypes.CDLL("ntdll"), "wine_get_version")

_SCRIPT = 'streams=$1; cd "$2" || exit; shift 2; exec env "$@" <"$streams/in" >"$streams/out" 2>"$streams/err"'
_DRIVES = {"C:": f"{os.environ.get('WINEPREFIX')}/drive_c", "Z:": ""}
_OTHER_PROGRAMS = {"bash", "curl", "env", "git", "make", "node", "npm", "sh", "sleep", "true"}


def skip_what_cannot_run(items):
    lacks = tomllib.loads(Path(__file__).with_name("not_on_windows.toml").read_text("utf-8"))
    for reason, tests in (lacks["windows"] | (lacks["wine"] if IS_WINE else {})).items():
        pattern = re.compile("|".join(re.escape(f"tests/{test}").replace(r"\*", ".*") for test in tests))
        for item in items:
            if pattern.match(item.nodeid):
                item.add_marker(pytest.mark.skip(reason=reason))


def installed(program):
    """Elsewhere than on Windows, a missing program fails the test."""
    if os.name == "nt" and (program == "/bin/sh" or (program in _OTHER_PROGRAMS and not shutil.which(program))):
        pytest.skip(f"needs {program}")
    return program


def make_up_for_missing_programs():
    execute, run = subprocess.Popen._execute_child, subprocess.run

    def execute_or_skip(process, command, *arguments):
        if isinstance(command, list | tuple):
            installed(command[0])
        execute(process, command, *arguments)

    def run_with_git(command, *arguments, **options):
        is_git = isinstance(command, list) and command[0] == "git"
        return (_run_git if is_git else run)(command, *arguments, **options)

    subprocess.Popen._execute_child = execute_or_skip
    if IS_WINE:
        subprocess.run = run_with_git


def _run_git(command, *, cwd=".", input=b"", text=False, check=False, env=None, **_):
    """With the git of Linux, so that the commands that need one still run as Windows code."""
    variables = [f"{name}={_on_linux(value)}" for name, value in (env or os.environ).items() if name.startswith("GIT")]
    with tempfile.TemporaryDirectory() as streams:
        Path(streams, "in").write_bytes(input.encode() if isinstance(input, str) else input)
        words = ["/bin/sh", "-c", _SCRIPT, "sh", streams, os.path.abspath(cwd), *variables, *map(str, command)]
        argv = (ctypes.c_char_p * (len(words) + 1))(*(_on_linux(word).encode() for word in words))
        code = ctypes.CDLL("ntdll")["__wine_unix_spawnvp"](argv, True)
        out, err = (Path(streams, name).read_bytes() for name in ("out", "err"))
    if "--show-toplevel" in command and not code:  # as Git for Windows spells it
        out = _on_windows(out.decode()).encode()
    result = subprocess.CompletedProcess(command, code, *((out.decode(), err.decode()) if text else (out, err)))
    if check:
        result.check_returncode()
    return result


def _on_linux(word):
    if path := re.fullmatch(r"(file://)?/?([CZ]:)([\\/].*)", word):
        return (path[1] or "") + _DRIVES[path[2]] + path[3].replace("\\", "/")
    return word


def _on_windows(path):
    drive, folder = next(pair for pair in _DRIVES.items() if path.startswith(pair[1]))
    return drive + path.removeprefix(folder)
