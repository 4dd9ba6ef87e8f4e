"""`--llm-budget`: stops live model calls once that much is spent, in all of a run's processes together."""

import argparse
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from llmcassette.api import running

if TYPE_CHECKING:
    from llmcassette.evals.spending import Budget

BUDGET: pytest.StashKey["Budget"] = pytest.StashKey()
_WORKER_INPUT = "llmcassette_budget"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("llmcassette").addoption(
        "--llm-budget", metavar="USD", type=_dollars, help="refuse live model calls once this much is spent"
    )


def _dollars(text: str) -> float:
    try:
        amount = float(text)
    except ValueError:
        amount = math.nan
    if not 0 <= amount < math.inf:
        raise argparse.ArgumentTypeError(f"expected US dollars, such as 2.50, not {text!r}")
    return amount


def pytest_configure(config: pytest.Config) -> None:
    if config.option.llm_budget is None:
        return
    import tempfile

    from llmcassette.evals.spending import Budget

    folder = getattr(config, "workerinput", {}).get(_WORKER_INPUT)
    if folder is None:
        temporary = tempfile.TemporaryDirectory(prefix="llmcassette-")
        config.add_cleanup(temporary.cleanup)
        folder = temporary.name
    elif not Path(folder).is_dir():
        raise pytest.UsageError("--llm-budget cannot be shared with a worker on another machine.")
    budget = config.stash[BUDGET] = Budget(config.option.llm_budget, Path(folder))
    running.run.before_sending.append(budget.refusal)
    running.run.after_receiving.append(budget.charge)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    if budget := node.config.stash.get(BUDGET, None):
        node.workerinput[_WORKER_INPUT] = str(budget.folder)
