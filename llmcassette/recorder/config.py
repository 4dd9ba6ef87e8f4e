"""What a recorder is told when it starts, and what it reports when it ends."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from llmcassette import providers
from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Exchange, Request
from llmcassette.base.ids import RecordingId
from llmcassette.base.modes import Mode
from llmcassette.base.options import Options
from llmcassette.recorder.in_turn import BlocksInTurn
from llmcassette.redaction.scrubber import Scrubber

if TYPE_CHECKING:
    from llmcassette.comparison.changes import Pair


class Attempt(Protocol):
    """One run of a test. pytest runs a test again to try its other variants, or to confirm a difference."""

    variant: int  # the one to try first, counted from 0
    is_last: bool
    records_sockets: bool  # mode `missing` replays no WebSocket, since one left its recording in the last run
    is_in_body: bool  # pytest has set the test up, and can run it again


@dataclass(frozen=True, slots=True)
class RecorderConfig:
    path: Path
    root: Path  # of the project
    test: str
    mode: Mode
    options: Options
    command_in: Callable[[Mode], str]  # what runs this test in a mode
    in_turn: BlocksInTurn
    before_sending: list[Callable[[Request], CassetteError | None]]  # each may refuse a live request
    after_receiving: list[Callable[[Exchange], None]]  # each sees every live exchange, before the next is sent
    run_started: float
    renews: bool  # a re-record that gets the same answers still sets the date
    keeps: bool  # `verify` saves its calls to the `.new` file
    confirms: bool  # `verify` reports differences and does not raise, since more samples will decide
    attempt: Attempt
    may_run_twice: bool  # in several processes at once, as all but a test that pytest runs may
    is_worker: bool  # this process was forked or spawned to do a part of the owner's work
    is_shared_fixture: bool  # each of xdist's workers runs the whole of it
    is_only_user: bool = False  # the file is named after this test
    own_options: Options = field(default_factory=Options.model_construct)  # those that are not the project's

    @property
    def id(self) -> RecordingId:
        return RecordingId.parse(self.test)

    def record_command(self, mode: Mode = Mode.RECORD) -> str:
        return self.command_in(mode)

    @property
    def shown_path(self) -> str:
        return self.shown(self.path)

    def shown(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix() if path.is_relative_to(self.root) else str(path)


@dataclass(slots=True)
class BlockReport:
    """What one test did with one cassette."""

    config: RecorderConfig
    replayed: list[Exchange]
    sent: list[Exchange]
    borrowed_from: set[str]  # other tests whose recordings it replayed
    ended_well: bool = False
    sent_by_functions: list[Exchange] = field(default_factory=list)  # the model calls inside `@recorded` functions
    refused: int = 0
    unused: int = 0
    scripted: int = 0
    reused: int = 0  # of the replayed calls, those that came from the `.new` file
    wrote: Path | None = None  # the cassette or its `.new` file, if one changed
    warnings: list[str] = field(default_factory=list)
    refused_requests: list[Request] = field(default_factory=list)
    not_remembered: list[str] = field(default_factory=list)  # the names whose function was called during replay
    previous: list[Exchange] = field(default_factory=list)  # what the test had recorded before, if this replaced it
    has_outdated_socket: bool = False  # in mode `missing`, a replayed WebSocket left its recording
    variants: int = 0  # how many recordings the test has, if a merge left it several
    fitting_variant: str = ""  # the id of the one whose calls it used, all of them and no others
    verified: "list[Pair] | None" = None  # each recorded call beside the live one
    scrubber: Scrubber | None = None

    def safe_to_show(self, text: str) -> str:
        """`text` without the secrets that this block knew."""
        return self.scrubber.redactor.text(text) if self.scrubber else text

    @property
    def turned_away_by(self) -> str:
        """The provider that answered a model call with "unauthorised", if one did."""
        calls = (providers.as_model_call(one.request) for one in self.sent if one.response.status in (401, 403))
        return next((call.provider for call in calls if call), "")
