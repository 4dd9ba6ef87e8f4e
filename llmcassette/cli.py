"""The `llmcassette` command. It gathers the commands, and gives each the same way to fail: one line, and exit 2."""

import atexit
import gc
import io
import signal
import sys
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Annotated, Any

import typer

from llmcassette.base.errors import CassetteError
from llmcassette.base.shell import STOP_SIGNALS
from llmcassette.base.text import printable
from llmcassette.commands import COMMANDS


def main() -> None:
    # A short command mostly imports, which makes many objects and no garbage. Without these, `check` takes 40% longer.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # so that Python does not search them all once more on its way out
    if isinstance(sys.stdout, io.TextIOWrapper):  # a model's text may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    received = _unwind_on_signals()
    try:
        # On Windows, typer stands in for the shell and expands `*` and `$NAME`. Another program's arguments must stay.
        is_for_another = "--" in sys.argv or sys.argv[1:2] == ["run"]
        build_app(*sys.argv[1:2])(prog_name="llmcassette", windows_expand_args=not is_for_another)
    finally:
        if received:
            sys.exit(128 + received[0])  # as a shell reports a signal


def build_app(first_argument: str = "") -> typer.Typer:
    """If the first argument names a command, the others are not loaded."""
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,  # help texts have brackets in them
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_options)
    for name in [first_argument] if first_argument in COMMANDS else COMMANDS:
        module = import_module(f"llmcassette.commands.{COMMANDS[name]}")
        settings = getattr(module, "CONTEXT_SETTINGS", None)
        app.command(name, context_settings=settings)(_failing_plainly(module.command))
    return app


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version  # here, since every command would wait for it

        typer.echo(f"llmcassette {version('llmcassette')}")
        raise typer.Exit


def _options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Review and maintain recorded LLM calls."""


def _failing_plainly(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def run(*args: Any, **kwargs: Any) -> None:
        try:
            return command(*args, **kwargs)
        except BrokenPipeError:  # `| head`, which typer ends quietly
            raise
        except CassetteError as error:
            message = str(error)
        except OSError as error:
            message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
        typer.echo(f"llmcassette: {printable(' '.join(message.splitlines()))}", err=True)
        raise typer.Exit(2)

    return run


def _unwind_on_signals() -> list[int]:
    """Other signals end a command as Ctrl-C does, so it stops its pytest and removes its temporary folders."""
    received: list[int] = []

    def interrupt(number: int, _frame: object) -> None:
        if not received:  # a closing terminal and `timeout` each send theirs twice
            received.append(number)
            raise KeyboardInterrupt

    for number in STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, interrupt)
    return received


if __name__ == "__main__":  # git's drivers run `python -m llmcassette.cli`
    main()
