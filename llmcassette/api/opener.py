"""`llm_cassette`: a decorator and a context manager."""

import os
import sys
from collections.abc import Callable
from types import FrameType, TracebackType
from typing import Any, TypeVar, overload

from llmcassette.api import naming
from llmcassette.api.block import Block
from llmcassette.api.cassette import Cassette
from llmcassette.api.decorating import decorate
from llmcassette.api.spec import Spec
from llmcassette.recorder import open_blocks
from llmcassette.recorder.session import current_session

_Target = TypeVar("_Target", bound=Callable[..., Any])


class Opener:
    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._blocks: list[Block] = []

    def __call__(self, target: _Target) -> _Target:
        decorated: _Target = decorate(target, self._spec)
        return decorated

    def __enter__(self) -> Cassette:
        __tracebackhide__ = True
        return self._open(sys._getframe(1))

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        __tracebackhide__ = True
        # Concurrent tasks may have entered this same object.
        own = [block for block in self._blocks if block in open_blocks.current_blocks()]
        block = (own or self._blocks)[-1]
        self._blocks.remove(block)
        block.close(error)

    async def __aenter__(self) -> Cassette:
        __tracebackhide__ = True
        return self._open(sys._getframe(1))

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        __tracebackhide__ = True
        self.__exit__(kind, error, traceback)

    def _open(self, caller: FrameType) -> Cassette:
        __tracebackhide__ = True
        while caller.f_back and caller.f_globals.get("__name__") in ("contextlib", "unittest.case"):
            caller = caller.f_back
        block = Block(self._spec, current_session().owner or naming.owner_of_stack(caller))
        self._blocks.append(block)
        return block.cassette


@overload
def llm_cassette(name: _Target, /) -> _Target: ...
@overload
def llm_cassette(name: str | os.PathLike[str] | None = None, *, mode: str | None = None, **options: Any) -> Opener: ...
def llm_cassette(name: Any = None, *, mode: str | None = None, **options: Any) -> Any:
    """Replay the HTTP calls made inside from a cassette, or record them into it.

    Decorates a function, a generator fixture or a test class, and works with `with` and `async with`, which yield
    the `Cassette`. A relative `name` lies in `cassettes/` beside the nearest `pyproject.toml`; with none, the file is
    named after the test. `mode` is `replay`, `record`, `missing`, `verify` or `live`, and is usually left to the
    `LLMCASSETTE_MODE` environment variable.

    Options: `dir`, `ignore`, `mask`, `allow_aliases`, `allow_timestamps`, `redact`, `match_headers`,
    `keep_headers`, `passthrough`, `mute`, `repeat`, `keep_retries`, `on_unused`, `placeholder_env`, `varies`,
    `script`, `pace` and `subprocesses`.
    """
    __tracebackhide__ = True
    file = naming.source_file(sys._getframe(1))
    if callable(name) or isinstance(name, classmethod):
        return decorate(name, Spec.parse(file, None, mode, options))
    return Opener(Spec.parse(file, name, mode, options))
