"""`llmcassette serve`."""

import os
import signal
from contextlib import closing, suppress
from queue import Empty, SimpleQueue
from typing import Annotated

import typer

from llmcassette.api.command import command_block
from llmcassette.base import shell
from llmcassette.base.errors import CassetteError
from llmcassette.base.urls import is_loopback, is_this_machine
from llmcassette.children import variables
from llmcassette.children.cover import running_server
from llmcassette.children.variables import http_url
from llmcassette.commands.output import say
from llmcassette.commands.run import CassetteName, ModeName


def command(
    cassette: CassetteName,
    port: Annotated[int, typer.Option("--port", metavar="N", min=0, max=65535, help="0 picks a free one.")] = 8787,
    host: Annotated[
        str, typer.Option("--host", metavar="ADDRESS", help="Beyond loopback, the server only replays.")
    ] = "127.0.0.1",
    upstream: Annotated[
        str, typer.Option("--upstream", metavar="URL", help="Where requests to /v1/... go while recording.")
    ] = "",
    mode: ModeName = None,
    repeat: Annotated[bool, typer.Option("--repeat", help="Give a recorded answer any number of times.")] = False,
) -> None:
    """Record or replay as a server, as for a container or a demo.

    It is a base URL and a proxy, and prints the variables to export. Ctrl-C or SIGTERM saves and stops it. Exits 1
    after a miss or a guard.
    """
    signals: SimpleQueue[int] = SimpleQueue()  # unlike an Event, it is safe in a signal handler
    for number in (signal.SIGINT, *shell.STOP_SIGNALS):
        signal.signal(number, lambda number, _frame: signals.put(number))
    with command_block(cassette, mode, **({"repeat": True} if repeat else {})) as block:
        if block.mode.sends and not is_loopback(host):
            raise CassetteError(f"With --host {host} the server only replays. Use mode {block.mode} on loopback.")
        # The shell may have this server's own address exported, and then each request would go round in a circle.
        if _is_own_url(upstream, port):
            raise CassetteError(f"--upstream takes the provider's URL, and {upstream} is this server's own.")
        env = {name: value for name, value in os.environ.items() if not _is_own_url(value, port)}
        server = running_server()
        served = server.listen(host, port)
        served.assign(block.recorder, env, upstream)
        server.open(served)
        exported = served.variables
        if not block.mode.sends:
            exported |= variables.placeholder_keys(os.environ, block.recorder().options.placeholder_env)
        if not served.is_public:  # every request is the server's, so the long pattern of paths is not needed
            exported |= variables.for_preloads(os.environ, served.preload_settings(()) | {"paths": "/"}, {}, {})
        for name, value in exported.items():
            say(shell.export(name, value))
        shown = block.recorder().config.shown_path
        say(shell.comment(f"Serving {shown} in mode {block.mode} at http://{served.address}/v1 until Ctrl-C."))
        with closing(server):
            _wait_for(signals)
    raise typer.Exit(1 if block.recorder().problems else 0)


def _wait_for(signals: SimpleQueue[int]) -> None:
    while True:
        with suppress(Empty):
            signals.get(timeout=0.2)  # on Windows, a signal's handler runs only once the wait is over
            return


def _is_own_url(text: str, port: int) -> bool:
    url = http_url(text)
    return url is not None and url.port == port and is_this_machine(url.hostname or "")
