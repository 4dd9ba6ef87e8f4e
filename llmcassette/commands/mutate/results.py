"""What the job tells the command."""

from dataclasses import dataclass, field
from typing import NamedTuple

# The numbers of a test's runs with no damage. The last one shows whether it can pass twice.
FIRST_RUN, LAST_RUN = -2, -1


class Accepted(NamedTuple):
    """A damaged answer with which the test passed."""

    call: int
    damage: str
    place: str  # the value or the tool call that was damaged; empty for the whole answer
    answer: str
    samples: int  # how many answers had this damage together


class LeftOut(NamedTuple):
    call: int  # 0 for calls that have no number in the test's recording
    reason: str


@dataclass(slots=True)
class Result:
    """Of one test that passes and gets a recorded model call."""

    test: str
    noticed: int = 0
    accepted: list[Accepted] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)

    @property
    def tried(self) -> int:
        return self.noticed + len(self.accepted)

    @property
    def noticed_nothing(self) -> bool:
        return bool(self.accepted) and not self.noticed


class Due(NamedTuple):
    """The test will have a `Result`."""

    test: str


class Started(NamedTuple):
    """One run of a test. If neither another run nor the result follows, it took pytest's process with it."""

    test: str
    run: int


class Hung(NamedTuple):
    """The test was stopped in its first run."""

    test: str
    seconds: float
