"""The rates and scores that the running test has sampled, kept for the test runner to report."""

from dataclasses import dataclass

from llmcassette.api import running
from llmcassette.base.modes import Mode
from llmcassette.evals.rates import Rate
from llmcassette.evals.scores import Scores


@dataclass(frozen=True, slots=True)
class Measurement:
    name: str | None
    result: Rate | Scores
    mode: Mode | None  # of the cassette around it, if there was one


_unreported: list[Measurement] = []


def note(measurement: Measurement) -> None:
    if running.run.owner:  # in a script, nothing would ever take them
        _unreported.append(measurement)


def take_all() -> list[Measurement]:
    taken, _unreported[:] = list(_unreported), []
    return taken
