"""Says, in one line at the end of a run, that tests started child processes which no cassette covered."""

from typing import Any

import pytest

from llmcassette.api import running, uncovered
from llmcassette.base.text import count, printable
from llmcassette.pytest_plugin.notes import note, noted

_TOPIC = "uncovered children"


def pytest_configure(config: pytest.Config) -> None:
    uncovered.listeners.append(_note_owner)
    config.add_cleanup(lambda: uncovered.listeners.remove(_note_owner))
    if running.run.offline:  # then a test with no cassette must not go live either
        from llmcassette.api import children

        children.watch()


def _note_owner() -> None:
    if owner := running.run.owner:
        note(_TOPIC, f"{owner.file.name}::{owner.name}")


def pytest_terminal_summary(terminalreporter: Any) -> None:
    if tests := sorted(set(noted(_TOPIC))):
        terminalreporter.write_line(
            f"llmcassette: child processes of {count(len(tests), 'test')} were not covered, so their calls can go live "
            f"({printable(tests[0])}{', ...' if tests[1:] else ''}). To cover them, add subprocesses=True."
        )
