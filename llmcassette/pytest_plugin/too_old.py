"""All of the plugin under a pytest that is too old for it. Tests that use no cassette run as if it were not there."""

from typing import Any

import pytest

_MARKS = ("llm_cassette", "llm_eval", "llm_quarantine")


def pytest_runtest_setup(item: Any) -> None:
    # Ignoring the mark would let the test go live.
    if any(map(item.get_closest_marker, _MARKS)):
        needs = "llmcassette's marks need pytest 7 and pluggy 1.2, or later. Run `pip install --upgrade pytest pluggy`."
        pytest.fail(needs, pytrace=False)
