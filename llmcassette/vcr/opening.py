"""Opens the cassette of a test that is marked `vcr`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from llmcassette.api.block import Block
from llmcassette.api.spec import Spec
from llmcassette.base.modes import MODE_VARIABLE, Mode
from llmcassette.recorder.session import current_session
from llmcassette.vcr.cassette_view import CassetteView
from llmcassette.vcr.old_files import OldFile, our_path
from llmcassette.vcr.recorder import VcrSuite, VcrTest


def _mode(test: VcrTest) -> Mode | None:
    """Ours wins if one was asked for. None leaves it to the usual rules."""
    run, wanted = current_session(), test.settings.record_mode
    if run.forced_mode or run.mode or os.environ.get(MODE_VARIABLE, "").strip() or wanted == "none":
        return None
    if wanted not in ("once", "new_episodes"):
        return Mode.RECORD
    if run.offline:
        return None
    test.only_adds = wanted == "new_episodes"
    has_file = any(our_path(path).exists() or OldFile.at(path, test.settings) for path in test.paths)
    return Mode.MISSING if test.only_adds else None if has_file else Mode.RECORD


@contextmanager
def opened(test: VcrTest, own: Spec) -> Iterator[CassetteView]:
    """`own` is what the test's `llm_cassette` says, if it has that too."""
    __tracebackhide__ = True
    owner = current_session().owner
    assert owner is not None, "the plugin names the owner before any fixture of a test runs"
    spec = Spec(
        str(our_path(test.paths[0])),
        own.mode or _mode(test),
        test.settings.options().overridden_by(own.options),
        own.file,
    )
    block = Block(spec, owner, parts=[partial(VcrSuite, test)])
    suite = block.recorder().part(VcrSuite)
    assert suite
    # A block that the test or a fixture opens takes the calls from the test's own, and must hide as much.
    parts, inner = (
        current_session().parts,
        partial(VcrSuite, VcrTest(test.settings, [], has_own_name=False, is_inner=True)),
    )
    parts.append(inner)
    try:
        yield CassetteView(block.cassette, suite)
    finally:
        parts.remove(inner)
        block.leave()
        owner.after_teardown.append(partial(block.close, None))  # by then it is known how the test ended
