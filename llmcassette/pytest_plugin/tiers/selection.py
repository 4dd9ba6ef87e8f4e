"""Which tier a test is in, and which tiers run."""

import pytest

from llmcassette.base.errors import CassetteConfigError
from llmcassette.pytest_plugin.notes import note

MARKER = "llm_eval"
LEFT_OUT = "eval tests left out"


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f'{MARKER}(dataset="default"): run live, and only with --llm-tier eval or all')
    if config.option.llm_tier != "pr" and config.option.llm_offline:
        raise pytest.UsageError(
            f"--llm-tier {config.option.llm_tier} sends requests, which --llm-offline forbids. Drop one of the two."
        )


def is_eval(item: pytest.Item) -> bool:
    return item.get_closest_marker(MARKER) is not None


def is_live(item: pytest.Item) -> bool:
    option = item.config.option
    return bool(option.llm_diagnose) or (option.llm_tier != "pr" and is_eval(item))


def dataset_of(item: pytest.Item) -> str | None:
    """None outside the eval tier. The nearest marker that names a dataset wins."""
    markers = list(item.iter_markers(MARKER))
    for marker in markers:
        names = [*marker.args, *marker.kwargs.values()]
        if not names:
            continue
        if len(names) > 1 or marker.kwargs.keys() - {"dataset"} or not isinstance(names[0], str) or not names[0]:
            given = ", ".join([*map(repr, marker.args), *(f"{key}={one!r}" for key, one in marker.kwargs.items())])
            raise CassetteConfigError(f'{MARKER} takes one name, as in {MARKER}(dataset="regression"), not {given}.')
        return names[0]
    return "default" if markers else None


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if config.option.llm_diagnose:
        return
    evals, others = [item for item in items if is_eval(item)], [item for item in items if not is_eval(item)]
    tier = config.option.llm_tier
    items[:], left_out = {"pr": (others, evals), "eval": (evals, others), "all": (others + evals, [])}[tier]
    if left_out:
        config.hook.pytest_deselected(items=left_out)
    if tier == "pr":
        note(LEFT_OUT, len(evals))
    elif config.pluginmanager.has_plugin("rerunfailures"):
        for item in evals:  # a rate that is retried until it passes measures nothing
            item.add_marker(pytest.mark.flaky(reruns=0), append=False)
