"""What the command tells pytest's processes, and what they tell it."""

from dataclasses import dataclass, field
from pathlib import Path

from llmcassette.base.exchange import Exchange
from llmcassette.commands.upgrade.swapping import Swap
from llmcassette.comparison.changes import Change, Kind, Pair, one_line
from llmcassette.reports.totals import Totals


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


def difference_in(failure: str, blocks: list[Tried]) -> str:
    """How a run fails, or else behaves differently. Empty if it is good."""
    changes = [change for block in blocks for change in block.changes(Kind.BEHAVIOUR)]
    return failure or (one_line(min(changes, key=lambda one: one.aspect)) if changes else "")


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
