"""Plain data for the summary at a run's end. Under xdist, the workers' notes are gathered in the controller."""

from collections import defaultdict
from typing import Any

import pytest

_WORKER_OUTPUT = "llmcassette_notes"
_runs: list[defaultdict[str, list[Any]]] = []  # pytester nests one run in another


def note(topic: str, *items: Any) -> None:
    _runs[-1][topic].extend(items)


def noted(topic: str) -> list[Any]:
    return _runs[-1][topic]


def pytest_configure(config: pytest.Config) -> None:
    _runs.append(defaultdict(list))
    config.add_cleanup(lambda: _runs.__delitem__(-1))


@pytest.hookimpl(trylast=True)  # after the last fixtures are torn down
def pytest_sessionfinish(session: pytest.Session) -> None:
    if (output := getattr(session.config, "workeroutput", None)) is not None:
        output[_WORKER_OUTPUT] = dict(_runs[-1])


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    for topic, items in getattr(node, "workeroutput", {}).get(_WORKER_OUTPUT, {}).items():
        note(topic, *items)
