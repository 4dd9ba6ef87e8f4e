"""`llmcassette accept`."""

from llmcassette.base.text import count
from llmcassette.commands.output import Paths, TestFilter, say, say_nothing_pending
from llmcassette.files import finding, pending


def command(paths: Paths = None, test: TestFilter = "") -> None:
    """Move .new recordings into their cassettes."""
    files = pending.find_pending(paths or [])
    for file in files:  # a damaged one stops this before anything has moved
        finding.must_read(file).recordings  # noqa: B018
    accepted = []
    for file in files:
        for name, recording in pending.accept(file, test).items():
            accepted.append(recording)
            calls = count(len(recording.exchanges), "call")
            say(f"accepted {name} into {finding.shown(finding.settled_path(file))} ({calls})")
    if failed := sum(bool(recording.stopped_early) for recording in accepted):
        tests = count(failed, "test")
        say(f"{tests} stopped early while recording, so later calls may be missing. Mode missing adds them.")
    if not accepted:
        say_nothing_pending(test)
