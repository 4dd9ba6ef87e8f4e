"""Wine has no git. Here the one of Linux stands in, so that the commands that need it still run as Windows code."""

import ctypes
import os
import re
import subprocess
import tempfile
from pathlib import Path

IS_WINE = os.name == "nt" and hasattr(ctypes.CDLL("ntdll"), "wine_get_version")

_SCRIPT = 'streams=$1; cd "$2" || exit; shift 2; exec env "$@" <"$streams/in" >"$streams/out" 2>"$streams/err"'
_run = subprocess.run


def run(command, *arguments, **options):
    """`subprocess.run`, which also finds git."""
    is_git = isinstance(command, list) and command[0] == "git"
    return (_run_git if is_git else _run)(command, *arguments, **options)


def _run_git(command, *, cwd=".", input=b"", text=False, check=False, env=None, **_):
    variables = [f"{name}={_on_linux(value)}" for name, value in (env or os.environ).items() if name.startswith("GIT")]
    with tempfile.TemporaryDirectory() as streams:
        Path(streams, "in").write_bytes(input.encode() if isinstance(input, str) else input)
        words = ["/bin/sh", "-c", _SCRIPT, "sh", streams, os.path.abspath(cwd), *variables, *map(str, command)]
        argv = (ctypes.c_char_p * (len(words) + 1))(*(_on_linux(word).encode() for word in words))
        code = ctypes.CDLL("ntdll")["__wine_unix_spawnvp"](argv, True)
        out, err = (Path(streams, name).read_bytes() for name in ("out", "err"))
    if "--show-toplevel" in command and not code:  # as Git for Windows spells it
        out = _convert("wine_get_dos_file_name", out.strip(), ctypes.c_wchar_p).replace("\\", "/").encode() + b"\n"
    result = subprocess.CompletedProcess(command, code, *((out.decode(), err.decode()) if text else (out, err)))
    if check:
        result.check_returncode()
    return result


def _on_linux(word):
    if not re.match(r"[A-Z]:[\\/]", word):
        return word
    drive = _convert("wine_get_unix_file_name", word[:3], ctypes.c_char_p).decode()
    return drive + "/" + word[3:].replace("\\", "/")


def _convert(function, path, result_type):
    convert = ctypes.CDLL("kernel32")[function]
    convert.restype = result_type
    return convert(path)
