"""The `llmcassette` command.

A command reads its arguments, calls another package, and prints. An error is one line and exit code 2.
"""

import atexit
import gc
import io
import signal
import sys


def main() -> None:
    gc.set_threshold(100_000)  # a short command mostly imports, which makes many objects and no garbage
    atexit.register(gc.freeze)  # so that Python does not search them all once more on its way out
    from llmcassette.cli.app import build_app

    if isinstance(sys.stdout, io.TextIOWrapper):  # a model's text may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    received = _unwind_on_signals()
    try:
        build_app(*sys.argv[1:2])(prog_name="llmcassette")
    finally:
        if received:
            sys.exit(128 + received[0])  # as a shell reports a signal


def _unwind_on_signals() -> list[int]:
    """SIGTERM and SIGHUP end a command as Ctrl-C does, so it stops its pytest and removes its temporary folders."""
    received: list[int] = []

    def interrupt(number: int, _frame: object) -> None:
        if not received:  # a closing terminal and `timeout` each send theirs twice
            received.append(number)
            raise KeyboardInterrupt

    for number in {signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)}:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, interrupt)
    return received
