"""The `llmcassette` command.

A command reads its arguments, calls another package, and prints. An error is one line and exit code 2.
"""

import io
import sys


def main() -> None:
    from llmcassette.cli.app import build_app

    if isinstance(sys.stdout, io.TextIOWrapper):  # a model's text may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    build_app()(prog_name="llmcassette")
