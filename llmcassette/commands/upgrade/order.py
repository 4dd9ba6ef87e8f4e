"""What the command tells pytest's processes, and what they tell it.

A `Cause` tells a model that answers worse from one that was never asked, or would not take the request.
"""

from dataclasses import dataclass, field
from pathlib import Path

from llmcassette import providers
from llmcassette.base.api_keys import missing_key
from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import CONNECT_FAILURES, Exchange, Response
from llmcassette.base.ids import RecordingId
from llmcassette.base.urls import host_and_port
from llmcassette.commands.upgrade.swapping import Swap
from llmcassette.comparison.changes import Change, Kind, Pair, one_line
from llmcassette.comparison.differences import shorten
from llmcassette.providers.fields import error_message
from llmcassette.reports.totals import Totals

_LONGEST = 400
_NO_ACCESS = (401, 403)
REJECTIONS = (400, 404, 410, 413, 422)
_CLOSING_REJECTIONS = (1003, 1007, 1008)  # unsupported data, invalid data, against policy


@dataclass(frozen=True, slots=True)
class Cause:
    """One reason why tests did not get the new model's answers."""

    message: str
    is_rejection: bool = False  # the model's own answer to the request, and so a verdict on the upgrade
    is_final: bool = False  # no other test would fare better


@dataclass(slots=True)
class Used:
    """What one block has recorded."""

    test: str | None  # the one that was running
    owner: str  # as the cassette spells it, which differs for a fixture
    models: set[str]
    uses_old: bool
    recorded: Totals = field(default_factory=Totals)  # of the calls to the old model, in a dry run
    repriced: Totals = field(default_factory=Totals)  # the same tokens on the new one
    unpaid: Totals = field(default_factory=Totals)  # the part of that which no earlier upgrade has answers for
    others: Totals = field(default_factory=Totals)  # of the calls to other models, which a new answer can send live
    alias: str = ""  # why the alias guard would refuse the new model
    untried: set[str] = field(default_factory=set)  # the `@recorded` functions that called the old model


@dataclass(slots=True)
class Tried:
    """What one block got, beside its recording."""

    test: str | None
    owner: str
    path: Path
    pairs: list[Pair]
    before: list[Exchange]  # each recorded call to the old model
    after: list[Exchange]  # each call that went to the new one
    cause: Cause | None
    reused: int = 0  # how many of `after` an earlier upgrade paid for
    is_saved: bool = False

    def changes(self, kind: Kind) -> list[Change]:
        return [change for pair in self.pairs for change in pair.changes if change.kind is kind]


def fixture_of(block: Used | Tried) -> str:
    name = RecordingId.parse(block.owner).function
    return name.removeprefix("fixture ") if name.startswith("fixture ") else ""


def difference_in(failure: str, blocks: list[Tried]) -> str:
    """How a run fails, or else behaves differently. Empty if it is good."""
    changes = [change for block in blocks for change in block.changes(Kind.BEHAVIOUR)]
    return failure or (one_line(min(changes, key=lambda one: one.aspect)) if changes else "")


@dataclass(slots=True)
class Hindered:
    """A test's error shows that it did not get the new model's answers."""

    test: str
    cause: Cause


@dataclass(slots=True)
class Looked:
    """The further runs on the new model, of a test whose first run was good. They end at the first that is not."""

    test: str
    difference: str = ""
    blocks: list[Tried] = field(default_factory=list)  # of the run that differed
    cause: Cause | None = None


@dataclass(slots=True)
class Sampled:
    """One run of a test on each model, and whether it passed with the recorded behaviour."""

    test: str
    old_is_good: bool
    new_is_good: bool
    cause: Cause | None = None  # then neither counts


@dataclass(slots=True)
class Order:
    """What was asked for, and what the earlier stages have found."""

    folder: Path  # the command's temporary one
    swap: Swap
    budget: float | None
    samples: int
    is_dry_run: bool
    tests: set[str] = field(default_factory=set)
    share_calls: set[str] = field(default_factory=set)  # tests for which a wider fixture calls the old model
    in_doubt: set[str] = field(default_factory=set)  # their first run differed
    have_failed: set[str] = field(default_factory=set)  # a sample that passes replaces what these left in `.new` files

    def count_differing(self, more: int = 0) -> int:
        """The tests that have differed so far, in all of xdist's workers."""
        with (self.folder / "differing").open("ab", buffering=0) as file:
            file.write(b"." * more)
            return file.tell()

    def stop(self) -> None:
        """For all of xdist's workers."""
        (self.folder / "stop").touch()

    @property
    def is_stopped(self) -> bool:
        return (self.folder / "stop").exists()


NEVER_ASKED = Cause("The test passed without a call to the new model. Perhaps the application caches its answers.")
LEFT_EARLIER_ANSWERS = Cause(
    "The test began with an earlier upgrade's answers, and then asked what a live call cannot follow on from. "
    "Run `llmcassette reject`, and then the upgrade again."
)


def cause_of_refusal(problem: CassetteError) -> Cause:
    return Cause(" ".join(str(problem).split()))


def cause_of_failure(error: Exception) -> Cause | None:
    """An SDK says only in words that it has no key."""
    variable = error.unset_variable if isinstance(error, CassetteError) else missing_key(str(error))
    return Cause(f"{variable} is not set, and live calls need it.", is_final=True) if variable else None


def cause_in_answers(live: list[Exchange], recorded: list[Exchange], model: str) -> Cause | None:
    """An error that the recording has too is what the test is about. One that a retry got past is none."""
    expected = {_outcome(one.response) for one in recorded}
    for exchange in {one.key: one for one in live}.values():
        response = exchange.response
        if (error := _error_frame(exchange)) and not any(map(_error_frame, recorded)):
            return Cause(f"{model} sends an error: {shorten(error, _LONGEST)}", is_rejection=True)
        if _outcome(response) in expected:
            continue
        if response.ending in CONNECT_FAILURES:
            host, port = host_and_port(exchange.request.url)
            return Cause(f"{host}:{port} cannot be reached: {response.error}")
        if (code := _closing_code(response)) in _CLOSING_REJECTIONS:
            return Cause(f"{model} closes the WebSocket with {code}: {response.error}", is_rejection=True)
        if response.status in REJECTIONS:
            return Cause(f"{model} answers {response.status}: {_message(response)}", is_rejection=True)
        if response.status in (*_NO_ACCESS, 429):
            message = f"The provider answers {response.status} for {model}: {_message(response)}"
            return Cause(message, is_final=response.status in _NO_ACCESS)
    return None


def is_answer(response: Response) -> bool:
    return response.ok and _closing_code(response) not in _CLOSING_REJECTIONS


def _error_frame(exchange: Exchange) -> str:
    """A WebSocket has no status by which to reject a setting."""
    call = providers.read_call(exchange) if exchange.response.turn else None
    return str(providers.read_details(call).error or "") if call else ""


def _outcome(response: Response) -> object:
    return response.status, response.ending, _closing_code(response)


def _closing_code(response: Response) -> int | None:
    return response.turn.closing.code if response.turn and response.turn.closing else None


def _message(response: Response) -> str:
    body = response.body[0] if isinstance(response.body, list) and response.body else response.body
    return shorten(" ".join((error_message(body) or str(body or "no message")).split()), _LONGEST)
