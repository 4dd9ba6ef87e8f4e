"""Which block covers a child process, and with which variables."""

import os
import sys
import threading
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from llmcassette.base.errors import CassetteError, CassetteMiss
from llmcassette.base.exchange import Request
from llmcassette.base.modes import CHILD_VARIABLE, Mode
from llmcassette.base.options import Options
from llmcassette.base.project import project_options, project_root
from llmcassette.base.text import printable
from llmcassette.base.urls import host_and_port
from llmcassette.children import variables
from llmcassette.interception import dispatch
from llmcassette.recorder import open_blocks
from llmcassette.recorder.config import BlockReport
from llmcassette.recorder.plans import Playback, refusal
from llmcassette.recorder.recorder import Kind, Recorder
from llmcassette.recorder.scope import Scope
from llmcassette.recorder.session import current_session

if TYPE_CHECKING:
    from llmcassette.children.server import Port, Server

_lock = threading.RLock()
_server: "Server | None" = None
_taking_all: set["Cover"] = set()  # while there is one, Python and Node children send all their requests to the server


class Cover:
    """The children of one block, or those that belong to none. It holds the ports that their variables point at."""

    def __init__(
        self, find_scope: Callable[[], Scope], options: Options, mode: Mode, root: Path, path: Path | None = None
    ) -> None:
        """`path` is the block's cassette."""
        self._find_scope, self._options, self._mode, self._root, self._path = find_scope, options, mode, root, path
        self._is_closed = False
        # Children that were given other base URLs, proxies or roots get a port each. Usually there is one.
        self._ports: dict[tuple[tuple[str, str], ...], Port] = {}
        if options.subprocesses and (path or current_session().outside_blocks):
            with _lock:
                _taking_all.add(self)
                _tell_preloads()

    def env(self) -> dict[str, str]:
        """For a user who asks for the variables, and may hand them to any program."""
        return self._variables(os.environ, is_complete=True)

    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        """What to add to `env`, with which a child is about to start."""
        return self._variables(env, is_complete=bool(self._options.subprocesses)) | variables.node_launcher(env)

    def _variables(self, env: Mapping[str, str], *, is_complete: bool) -> dict[str, str]:
        """Unless `is_complete`, what could change a child's other traffic or its choices is left out."""
        if self._options.subprocesses:
            env = {name: os.environ[name] for name in variables.NETWORK_VARIABLES if name in os.environ} | dict(env)
        port = self._port_for(env)
        ours = {name: value for name, value in port.variables.items() if is_complete or variables.is_needed(name, env)}
        keys = self._placeholder_keys(env, is_complete=is_complete) if self._mode is Mode.REPLAY else {}
        for_preloads = variables.for_preloads(env, port.preload_settings(self._options.mute), ours, keys)
        return ours | keys | for_preloads | current_session().variables_for_children()

    def _placeholder_keys(self, env: Mapping[str, str], *, is_complete: bool) -> dict[str, str]:
        named = self._options.placeholder_env
        if is_complete:
            return variables.placeholder_keys(env, named)
        stored = self._path.read_bytes() if self._path and self._path.is_file() else b""
        # A child may choose its provider by the keys that it has, or be meant to complain that it has none.
        may_need_key = bool(stored or not self._path) and not variables.has_provider_key(env)
        # A placeholder hides the machine's own AWS credentials, which a child's other traffic may need.
        has_bedrock = b"bedrock" in stored or b"/model/" in stored
        return variables.placeholder_keys(env, named, with_providers=may_need_key, with_aws=has_bedrock)

    def _port_for(self, env: Mapping[str, str]) -> "Port":
        network = {name: env[name] for name in variables.NETWORK_VARIABLES if env.get(name)}
        with _lock:
            if self._is_closed:
                raise CassetteError("This cassette's block has ended, so it can cover no more child processes.")
            if (key := tuple(network.items())) not in self._ports:
                self._ports[key] = running_server().lend_port(self._find_scope, network)
            return self._ports[key]

    def close(self) -> None:
        """Children that are still running keep their port, and from now on follow the block that is open."""
        with _lock:
            self._is_closed = True
            while _server and self._ports:
                _server.take_back(self._ports.popitem()[1], partial(_open_block_or_refusal, self._root))
            if self in _taking_all:
                _taking_all.remove(self)
                _tell_preloads()


class _FunctionsChildren(Kind[None]):
    """Replay does not start a `@recorded` function's children, so their model calls are live, as its own are."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__(recorder)
        self.cover = Cover(lambda: recorder, recorder.options, recorder.mode, recorder.config.root)

    def conclude(self, report: BlockReport) -> None:
        self.cover.close()


def variables_for(env: Mapping[str, str], *, is_worker: bool = False) -> dict[str, str]:
    """What to add to `env` for a child that the calling code starts. Empty for one that is not covered.

    A worker is a fork or a child of `multiprocessing`, which a user cannot give `child_env()`.
    """
    if f'"parent": {os.getpid()},' in env.get(CHILD_VARIABLE, ""):  # such as those of `child_env()`
        return {}
    if inside := open_blocks.running_function():
        return {} if inside.options.subprocesses is False else inside.kind(_FunctionsChildren).cover.variables(env)
    cover: Cover | None
    if blocks := open_blocks.current_blocks():
        if all(block.covers_children is False for block in blocks):
            return {}
        if block := open_blocks.covering_block() or (blocks[0] if len(blocks) == 1 else None):
            return block.child_variables(env)
        cover = lasting_cover(project_root(Path.cwd()))  # among several side by side, its model calls are refused
    elif barrier := dispatch.current_scope():  # as under `--llm-offline`
        cover = None if barrier.options.subprocesses is False else lasting_cover(project_root(Path.cwd()))
    else:
        cover = _cover_ahead_of_blocks(is_worker=is_worker)
    return cover.variables(env) if cover else {}


def lasting_cover(root: Path) -> Cover:
    """For children whose model calls go to the block that is open, and are refused if none is."""
    session = current_session()
    return _cover_for(_open_block_or_refusal, root, session.mode_for(), os.getpid(), session.outside_blocks)


def _cover_ahead_of_blocks(*, is_worker: bool) -> Cover | None:
    """Under pytest, a fixture's child or a pool's worker may go on to work for a test that has a cassette."""
    owner = current_session().owner
    if owner is None or not (is_worker or owner.is_fixture or owner.fixture):
        return None
    if CHILD_VARIABLE in os.environ:  # this process is covered itself, and so are its children
        return None
    root = project_root(owner.file.parent)
    if project_options(root).subprocesses is False:
        return None
    # A fixture's program may serve live tests too, and a placeholder would hide the key that it loads by itself.
    mode = current_session().mode_for() if is_worker else Mode.LIVE
    return _cover_for(_open_block_or_live, root, mode, os.getpid(), None)


@cache
def _cover_for(find: Callable[[Path], Scope], root: Path, mode: Mode, _process: int, _offline: Scope | None) -> Cover:
    return Cover(partial(find, root), project_options(root), mode, root)


def _scope_of_the_moment() -> Scope | None:
    return open_blocks.find_scope() if open_blocks.current_blocks() else current_session().outside_blocks


def _open_block_or_refusal(root: Path) -> Scope:
    return _scope_of_the_moment() or _BetweenBlocks(project_options(root))


def _open_block_or_live(root: Path) -> Scope:
    if (scope := _scope_of_the_moment()) and scope.options.subprocesses is not False:
        return scope
    passes_all = {"subprocesses": None, "mute": (), "passthrough": ("*",)}
    return Scope(Mode.LIVE, project_options(root).model_copy(update=passes_all))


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


def has_own_cassette() -> bool:
    """The Python preload asks this. While a covered child has a cassette open, its requests are not its parent's."""
    return bool(dispatch.is_sending.get() or open_blocks.current_blocks())


def running_server() -> "Server":
    global _server
    with _lock:
        if _server is None:
            from llmcassette.children.server import Server  # only a process with children pays for this

            _server = Server()
            _tell_preloads()
        return _server


def _tell_preloads() -> None:
    if _server and _taking_all:
        _server.takes_all.touch()
    elif _server:
        _server.takes_all.unlink(missing_ok=True)


def _start_afresh() -> None:
    """A fork has no thread to serve its copy of the server."""
    global _lock, _server
    _lock, _server = threading.RLock(), None
    _taking_all.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
