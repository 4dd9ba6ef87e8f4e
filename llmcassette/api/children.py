"""Which block covers a child process, and with which variables."""

import os
import sys
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path

from llmcassette.api import naming
from llmcassette.api.spec import Spec
from llmcassette.base.errors import CassetteError, CassetteMiss
from llmcassette.base.exchange import Request
from llmcassette.base.modes import Mode
from llmcassette.base.options import DEFAULT_OPTIONS, Options
from llmcassette.base.project import project_options
from llmcassette.base.text import printable
from llmcassette.base.urls import host_and_port
from llmcassette.children import launching
from llmcassette.children.cover import Cover, is_covered_from_here
from llmcassette.children.variables import FOR_OTHER_TRAFFIC, NETWORK_VARIABLES, placeholder_keys, preload_variables
from llmcassette.interception import dispatch, installing
from llmcassette.recorder import open_blocks
from llmcassette.recorder.plans import Playback, refusal
from llmcassette.recorder.scope import Scope
from llmcassette.recorder.session import current_session


def child_env() -> dict[str, str]:
    """The variables to add for a child process that outlives blocks, such as a server in a session fixture.

    Each of its requests goes to the block that is open at that moment. With none open, a model call is refused.
    """
    return _lasting_children(naming.root_of(naming.source_file(sys._getframe(1)))).variables(os.environ)


class Children:
    """Those of one block, or those that belong to none."""

    def __init__(
        self, find_scope: Callable[[], Scope], options: Options, mode: Mode, root: Path, path: Path | None = None
    ) -> None:
        self._options, self._mode, self._root, self._path = options, mode, root, path
        is_in_force = path is not None or current_session().outside_blocks is not None
        self._cover = Cover(find_scope, takes_all=bool(options.subprocesses) and is_in_force)
        # A lasting child may meet a block that takes all its traffic.
        self._is_for_all_traffic = bool(options.subprocesses) or not is_in_force

    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        """What to add to `env`."""
        inherited = {name: os.environ[name] for name in NETWORK_VARIABLES if name in os.environ}
        if self._options.subprocesses:
            env = inherited | dict(env)
        port = self._cover.port_for(env)
        left_out = () if self._is_for_all_traffic else FOR_OTHER_TRAFFIC
        ours = {name: value for name, value in port.variables.items() if name not in left_out}
        keys = {}
        if self._mode is Mode.REPLAY:
            keys = placeholder_keys(env, self._options.placeholder_env, with_aws=self._may_replay_aws())
        return ours | keys | preload_variables(env, port.preload_settings(self._options.mute), ours, keys)

    def _may_replay_aws(self) -> bool:
        """A placeholder hides the machine's own AWS credentials, which a child's other traffic may need."""
        if self._is_for_all_traffic:
            return True
        stored = self._path.read_bytes() if self._path and self._path.is_file() else b""
        return b"bedrock" in stored or b"/model/" in stored

    def close(self) -> None:
        self._cover.close(afterwards=partial(_scope_of_the_moment, self._root))


def _lasting_children(root: Path) -> Children:
    mode = Spec(None, None, DEFAULT_OPTIONS, root).resolve_mode()
    return _made_once(root, mode, os.getpid(), current_session().outside_blocks)


@cache
def _made_once(root: Path, mode: Mode, _process: int, _offline: Scope | None) -> Children:
    return Children(partial(_scope_of_the_moment, root), project_options(root), mode, root)


def _scope_of_the_moment(root: Path) -> Scope:
    scope = open_blocks.find_scope() if open_blocks.current_blocks() else None
    return scope or current_session().outside_blocks or _BetweenBlocks(project_options(root))


class _BetweenBlocks(Scope):
    """Keeps a lasting child from the providers while no block is open. Its other traffic is its own affair."""

    def __init__(self, options: Options) -> None:
        super().__init__(Mode.REPLAY, options.model_copy(update={"subprocesses": None}))

    def explain_miss(self, request: Request) -> CassetteError:
        return CassetteMiss(
            f"A child process called {printable(host_and_port(request.url)[0])} while no cassette was open, so nothing "
            "was sent. Give the test that causes this call @llm_cassette, and wait for the call inside it."
        )

    def refuse(self, problem: CassetteError) -> Playback:
        print(f"llmcassette: {problem}", file=sys.stderr)  # there is no block to fail
        return refusal(problem)


def watch() -> None:
    """From now on, each new child is covered. If this process is a covered child itself, its own cassettes win."""
    launching.install(_variables_for, _leave_blocks_to_parent)
    installing.install()
    launching.patch_imported_names()
    launching.put_first(_has_own_cassette)


def _has_own_cassette() -> bool:
    return bool(dispatch.is_sending.get() or open_blocks.current_blocks())


def _variables_for(env: Mapping[str, str]) -> dict[str, str]:
    blocks = open_blocks.current_blocks()
    choices = [block.covers_children for block in blocks]
    if not blocks and (barrier := dispatch.current_scope()):  # as under `--llm-offline`
        choices = [barrier.options.subprocesses]
    if all(choice is False for choice in choices) or is_covered_from_here(env):
        return {}
    if block := open_blocks.covering_block() or (blocks[0] if len(blocks) == 1 else None):
        return block.child_variables(env)
    # With no block, or several side by side, this child's model calls are refused, and it is otherwise free to run.
    return _lasting_children(naming.root_of(Path.cwd() / "conftest.py")).variables(env)


def _leave_blocks_to_parent() -> None:
    open_blocks.disown()
    current_session().outside_blocks = None
    launching.put_first(_has_own_cassette)
