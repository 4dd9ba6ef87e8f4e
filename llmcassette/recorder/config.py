"""What a recorder is told when it starts, and what it reports when it ends."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Exchange, Request
from llmcassette.base.modes import Mode
from llmcassette.base.options import Options


@dataclass(frozen=True, slots=True)
class RecorderConfig:
    path: Path
    root: Path  # of the project
    test: str
    mode: Mode
    options: Options
    record_command: Callable[[], str]
    before_sending: list[Callable[[Request], CassetteError | None]]  # each may refuse a live request
    after_receiving: list[Callable[[Exchange], None]]  # each sees every live exchange, before the next is sent
    run_started: float
    renews: bool  # a re-record that gets the same answers still sets the date
    is_only_user: bool = False  # the file is named after this test

    @property
    def shown_path(self) -> str:
        return self.shown(self.path)

    def shown(self, path: Path) -> str:
        return str(path.relative_to(self.root) if path.is_relative_to(self.root) else path)


@dataclass(slots=True)
class Report:
    """What one test did with one cassette."""

    config: RecorderConfig
    replayed: list[Exchange]
    sent: list[Exchange]
    borrowed_from: set[str]  # other tests whose recordings it replayed
    ended_well: bool = False
    refused: int = 0
    unused: int = 0
    wrote: Path | None = None  # the cassette or its `.new` file, if one changed
    warnings: list[str] = field(default_factory=list)
