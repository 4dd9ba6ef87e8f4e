"""The `llmcassette` command.

A command reads its arguments, calls another package, and prints. An error is one line and exit code 2.
"""

import atexit
import gc
import io
import sys


def main() -> None:
    gc.set_threshold(100_000)  # a short command mostly imports, which makes many objects and no garbage
    atexit.register(gc.freeze)  # so that Python does not search them all once more on its way out
    from llmcassette.cli.app import build_app

    if isinstance(sys.stdout, io.TextIOWrapper):  # a model's text may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    build_app(*sys.argv[1:2])(prog_name="llmcassette")
