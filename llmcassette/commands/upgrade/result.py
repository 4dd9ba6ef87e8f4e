"""All that an upgrade found."""

import re
from dataclasses import dataclass, field, replace
from statistics import median

from llmcassette import providers
from llmcassette.base.exchange import Exchange
from llmcassette.commands.upgrade.order import Cause
from llmcassette.commands.upgrade.significance import Tally
from llmcassette.commands.upgrade.swapping import Swap
from llmcassette.reports.review import Review
from llmcassette.reports.totals import Totals


@dataclass(slots=True)
class Spent:
    """The calls to one model."""

    calls: list[Totals] = field(default_factory=list)

    def add(self, exchanges: list[Exchange]) -> None:
        self.calls += [Totals.of(call) for call in map(providers.read_call, exchanges) if call]

    @property
    def total(self) -> Totals:
        total = Totals()
        for call in self.calls:
            total.add(call)
        return total

    @property
    def median_seconds(self) -> float | None:
        known = [call.seconds for call in self.calls if call.seconds]
        return median(known) if known else None


@dataclass(slots=True)
class Upgrade:
    swap: Swap
    tests: list[str]  # whose cassettes use the old model
    samples: int
    review: Review  # of the behaviour that differs
    is_dry_run: bool = False
    untried: list[str] = field(default_factory=list)  # `@recorded` functions that call the old model, and only replay
    fail_on_replay: set[str] = field(default_factory=set)
    failures: dict[str, str] = field(default_factory=dict)
    differing: dict[str, str] = field(default_factory=dict)  # how each test fails, or else behaves differently
    reworded: int = 0
    unchanged: int = 0
    causes: dict[Cause, list[str]] = field(default_factory=dict)
    tallies: list[Tally] = field(default_factory=list)
    cut_short: list[Tally] = field(default_factory=list)  # the samples so far, of tests that did not get them all
    before: Spent = field(default_factory=Spent)
    after: Spent = field(default_factory=Spent)  # an estimate, in a dry run
    least: Totals = field(default_factory=Totals)  # that a dry run expects the whole command to pay for
    most: Totals = field(default_factory=Totals)
    reused: int = 0  # answers from an earlier upgrade
    waiting: int = 0  # recordings in `.new` files
    spending: str = ""  # of the budget
    was_interrupted: bool = False

    def blame(self, cause: Cause, tests: list[str]) -> None:
        """Messages that differ only in a number or an id have one cause."""
        alike = (known for known in self.causes if _gist(known) == _gist(cause))
        if tests:
            self.causes.setdefault(next(alike, cause), []).extend(tests)

    @property
    def regressions(self) -> list[Tally]:
        return [one for one in self.tallies if one.is_regression]

    @property
    def unstable(self) -> list[Tally]:
        return [one for one in self.tallies if not one.is_regression]

    @property
    def rejected(self) -> list[str]:
        return [test for cause, tests in self.causes.items() if cause.is_rejection for test in tests]

    @property
    def unjudged(self) -> list[str]:
        return [test for cause, tests in self.causes.items() if not cause.is_rejection for test in tests]

    @property
    def is_worse(self) -> bool:
        return bool(self.rejected or (self.regressions if self.samples else self.differing))


def _gist(cause: Cause) -> Cause:
    return replace(cause, message=re.sub(r"[\w.,]*\d\w*", "#", cause.message))
