"""`llmcassette reject`."""

from llmcassette.commands.output import Paths, TestFilter, say, say_nothing_pending
from llmcassette.files import finding, pending


def command(paths: Paths = None, test: TestFilter = "") -> None:
    """Drop what failed tests recorded. The cassettes stay."""
    rejected = 0
    for file in pending.find_pending(paths or []):
        tests, name = pending.reject(file, test), finding.shown(file)
        for dropped in [name] if tests is None else [f"{one} in {name}" for one in tests]:
            rejected += 1
            say(f"rejected {dropped}")
    if not rejected:
        say_nothing_pending(test)
