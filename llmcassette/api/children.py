"""Which block covers a child process."""

import os
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from llmcassette import providers
from llmcassette.api import naming, open_blocks, uncovered
from llmcassette.api.spec import Spec
from llmcassette.base.errors import CassetteError, CassetteMiss
from llmcassette.base.exchange import Request, WireRequest
from llmcassette.base.modes import Mode
from llmcassette.base.options import DEFAULT_OPTIONS, Options
from llmcassette.base.project import project_options
from llmcassette.base.text import printable
from llmcassette.base.urls import host_and_port
from llmcassette.children import launching
from llmcassette.children.cover import Cover, is_covered_from_here
from llmcassette.children.variables import PRELOAD_SETTINGS
from llmcassette.interception import dispatch, installing
from llmcassette.providers.hosts import address_of
from llmcassette.recorder.plans import Playback, refusal
from llmcassette.recorder.scope import Scope


def child_env() -> dict[str, str]:
    """The variables to add for a child process that outlives blocks, such as a server in a session fixture.

    Each of its requests goes to the block that is open at that moment. With none open, a model call is refused.
    """
    return _lasting_variables(os.environ, naming.root_of(naming.source_file(sys._getframe(1))))


def _lasting_variables(env: Mapping[str, str], root: Path) -> dict[str, str]:
    mode = Spec(None, None, DEFAULT_OPTIONS, root).resolve_mode()
    keys = project_options(root).placeholder_env if mode is Mode.REPLAY else None
    return _lasting_cover(root, os.getpid()).variables(env, keys)


@cache
def _lasting_cover(root: Path, _process: int) -> Cover:
    def find_scope() -> Scope:
        scope = open_blocks.find_scope() if open_blocks.current_blocks() else None
        return scope or dispatch.outside_blocks or _BetweenBlocks(project_options(root))

    return Cover(find_scope)


class _BetweenBlocks(Scope):
    """Keeps a lasting child from the providers while no block is open. Its other traffic is its own affair."""

    def __init__(self, options: Options) -> None:
        super().__init__(Mode.REPLAY, options)

    def passes(self, url: str) -> bool:
        return super().passes(url) or not (providers.has_model_path(url) or address_of(url).owner)

    def spares_loopback(self, wire: WireRequest) -> bool:
        return True

    def explain_miss(self, request: Request) -> CassetteError:
        return CassetteMiss(
            f"A child process called {printable(host_and_port(request.url)[0])} while no cassette was open, so nothing "
            "was sent. Give the test that causes this call @llm_cassette(subprocesses=True)."
        )

    def refuse(self, problem: CassetteError) -> Playback:
        print(f"llmcassette: {problem}", file=sys.stderr)  # there is no block to fail
        return refusal(problem)


def watch() -> None:
    """From now on, each new child is covered or reported."""
    launching.install(_variables_for, _leave_blocks_to_parent)
    installing.install(open_blocks.find_scope)


def _variables_for(env: Mapping[str, str]) -> dict[str, str]:
    blocks, offline = open_blocks.current_blocks(), dispatch.outside_blocks
    if not (blocks or offline) or is_covered_from_here(env):
        return {}
    if block := open_blocks.covering_block():
        return block.child_variables(env)
    if offline and offline.options.subprocesses and not blocks:
        return _lasting_variables(env, naming.root_of(Path.cwd() / "conftest.py"))
    if PRELOAD_SETTINGS not in os.environ:  # or else this process is covered itself, and so are its children
        for listener in uncovered.listeners[-1:]:  # pytester nests one run in another
            listener()
    return {}


def _leave_blocks_to_parent() -> None:
    open_blocks.disown()
    dispatch.outside_blocks = None
