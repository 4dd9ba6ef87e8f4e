"""`llmcassette run`."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from typing import Annotated

import typer

from llmcassette.api.command import command_block
from llmcassette.base.errors import CassetteError
from llmcassette.base.shell import quoted_for_cmd


def _no_folder(name: str) -> str:
    if name and os.path.basename(name) in ("", ".", ".."):
        raise CassetteError(f"{name} is a folder. Name a file, such as {os.path.join(name, 'checkout.yaml')}.")
    return name


CassetteName = Annotated[
    str,
    typer.Argument(
        metavar="CASSETTE", callback=_no_folder, help="A path, or a bare name for a file in the cassettes folder."
    ),
]
ModeName = Annotated[
    str | None,
    typer.Option("--mode", metavar="MODE", help="replay, record, missing, verify or live. Beats LLMCASSETTE_MODE."),
]

_FROM_KEYBOARD = ("SIGINT", "SIGQUIT", "SIGBREAK")
_PASSED_ON = (*_FROM_KEYBOARD, "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")


def command(
    cassette: CassetteName,
    arguments: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="Any program, in any language.")],
    mode: ModeName = None,
) -> None:
    """Run a command, and record or replay its calls.

    Exits with the command's code, or with 1 after a miss or a guard. What a failed command recorded goes to a .new
    file.
    """
    if sys.argv[-len(arguments) - 2 :] == ["--", cassette, *arguments]:  # or the rest would be run as the command
        raise CassetteError(f"Name the cassette first, as in `llmcassette run CASSETTE -- {cassette} ...`.")
    with command_block(cassette, mode) as block:
        if code := _run(arguments):
            block.owner.failure = f"exit code {code}"
    raise typer.Exit(1 if block.recorder().problems else code)


def _run(arguments: list[str]) -> int:
    numbers = [getattr(signal, name) for name in _PASSED_ON if hasattr(signal, name)]
    early: list[int] = []
    for number in numbers:
        # One may come while the command is starting. One that is ignored, as under nohup, must be so for it too.
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda number, _frame: early.append(number))
    if sys.platform == "win32":
        return _run_on_windows(arguments)
    process = subprocess.Popen(arguments, close_fds=False)

    def pass_on(number: int, _frame: object) -> None:
        # The terminal has sent Ctrl-C to the command too, and many programs take a second one for "quit at once".
        if not (signal.Signals(number).name in _FROM_KEYBOARD and _has_terminal()):
            process.send_signal(number)

    for number in numbers:
        signal.signal(number, pass_on)
    for number in early:
        process.send_signal(number)
    code = process.wait()
    return 128 - code if code < 0 else code  # as a shell reports a signal


def _run_on_windows(arguments: list[str]) -> int:
    """There the console sends each signal to the command too, so none is passed on."""
    if not (program := shutil.which(arguments[0])):  # the system by itself would find no `npm.cmd`
        raise CassetteError(f"{arguments[0]}: No such file or directory.")
    words = [os.path.normpath(program), *arguments[1:]]
    is_read_by_cmd = program.lower().endswith((".cmd", ".bat"))  # which would end the command at a bare `&`
    code = subprocess.call(" ".join(map(quoted_for_cmd, words)) if is_read_by_cmd else words, close_fds=False)
    return code - 2**32 if code >= 2**31 else code  # `sys.exit` takes the code of a crash only as a signed number


def _has_terminal() -> bool:
    if sys.platform != "win32":
        with suppress(OSError), open("/dev/tty", "rb") as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
