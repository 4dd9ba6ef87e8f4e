"""What a `with llm_cassette(...)` block yields, and what `load` returns."""

import copy
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, cast

from llmcassette import providers
from llmcassette.api import naming
from llmcassette.base.calls import Call
from llmcassette.base.errors import CassetteConfigError, CassetteError
from llmcassette.base.exchange import Exchange
from llmcassette.base.modes import Mode
from llmcassette.base.project import project_options
from llmcassette.files.storage import read_document

_Value = TypeVar("_Value")


class Cassette:
    """A cassette file in use. Get one from `llm_cassette`, `current_cassette` or `load`."""

    def __init__(
        self,
        path: Path,
        mode: Mode,
        exchanges: Callable[[], list[Exchange]],
        remember: Callable[[str, Callable[[], object]], object],
        env: Callable[[], dict[str, str]] | None = None,
    ) -> None:
        self.path = path
        self.mode = mode
        self._exchanges = exchanges
        self._remember = remember
        self._env = env
        self._read: dict[Exchange, Call | None] = {}

    @property
    def calls(self) -> list[Call]:
        """The model calls that the block has made so far, in order; after `load`, the stored ones."""
        exchanges = self._exchanges()
        # Copies, so that nothing a caller does to a call can reach the recording.
        self._read = {
            one: self._read[one] if one in self._read else providers.read_call(copy.deepcopy(one)) for one in exchanges
        }
        return [call for exchange in exchanges if (call := self._read[exchange])]

    @property
    def env(self) -> dict[str, str]:
        """The variables to add to a child process's environment, so that its calls go to this block."""
        if self._env is None:
            raise CassetteError("A cassette from load() answers no calls. Use the one that llm_cassette(...) yields.")
        return self._env()

    def remember(self, name: str, make: Callable[[], _Value]) -> _Value:
        """Call `make` while recording and store its result; on replay, return the stored one.

        Use it for whatever goes into a prompt and differs between runs: `remember("today", date.today)`.
        A name has one value for the whole block. Values are JSON types, `date`, `datetime` and `UUID`.
        """
        if not isinstance(name, str) or not callable(make):
            raise CassetteConfigError('remember() takes a name and a function, as in remember("today", date.today).')
        return cast(_Value, self._remember(name, make))

    def __repr__(self) -> str:
        return f"<Cassette {str(self.path)!r}, mode {self.mode}>"


def load(path: str | os.PathLike[str]) -> Cassette:
    """Read and validate a whole cassette. A relative path that is not a file is taken as a cassette's name."""
    file = Path(path).absolute()
    if not file.exists():
        root = naming.root_of(naming.source_file(sys._getframe(1)))
        named = root / project_options(root).dir / path
        file = named if named.exists() else file
    document = read_document(file)
    if document is None:
        raise CassetteError(f"The cassette {file} does not exist.")
    recordings = [recording for test in document.tests if (recording := document.recording(test))]
    exchanges = [exchange for recording in recordings for exchange in recording.exchanges]
    stored = {name: value for recording in reversed(recordings) for name, value in recording.remembered.items()}
    return Cassette(file, Mode.REPLAY, lambda: exchanges, lambda name, make: stored[name] if name in stored else make())
