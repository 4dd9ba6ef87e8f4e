"""The `llmcassette` command.

A command reads its arguments, calls another package, and prints. An error is one line and exit code 2.
"""

import atexit
import gc
import io
import sys


def main() -> None:
    # A short command spends most of its time importing, which makes many objects and no garbage.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    from llmcassette.cli.app import build_app

    if isinstance(sys.stdout, io.TextIOWrapper):  # a model's text may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    build_app(*sys.argv[1:2])(prog_name="llmcassette")
