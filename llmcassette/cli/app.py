"""Gathers the commands."""

import pkgutil
from importlib import import_module

import typer

from llmcassette.cli import commands


def build_app() -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback(help="Review and maintain recorded LLM calls.")(lambda: None)
    for module in pkgutil.iter_modules(commands.__path__):
        app.command(module.name)(import_module(f"{commands.__name__}.{module.name}").command)
    return app
