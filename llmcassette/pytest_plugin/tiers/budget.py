"""`--llm-budget`: stops live model calls once that much is spent, in all of a run's processes together."""

import tempfile
from pathlib import Path
from typing import Any

import pytest

from llmcassette.evals.spending import Budget
from llmcassette.recorder.session import current_session

_BUDGET = pytest.StashKey[Budget]()
_WORKER_INPUT = "llmcassette_budget"


def pytest_configure(config: pytest.Config) -> None:
    folder = getattr(config, "workerinput", {}).get(_WORKER_INPUT)
    if folder is None:
        temporary = tempfile.TemporaryDirectory(prefix="llmcassette-")
        config.add_cleanup(temporary.cleanup)
        folder = temporary.name
    elif not Path(folder).is_dir():
        raise pytest.UsageError("--llm-budget cannot be shared with a worker on another machine.")
    budget = config.stash[_BUDGET] = Budget(config.option.llm_budget, Path(folder))
    current_session().before_sending.append(budget.refusal)
    current_session().after_receiving.append(budget.charge)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput[_WORKER_INPUT] = str(node.config.stash[_BUDGET].folder)


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    terminalreporter.write_line(f"llmcassette: {config.stash[_BUDGET].summary()}")
