"""Opens the cassette of a test that is marked `vcr`."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from llmcassette.api import open_blocks, running
from llmcassette.api.block import Block
from llmcassette.api.spec import Spec
from llmcassette.base.modes import MODE_VARIABLE, Mode
from llmcassette.base.options import Options
from llmcassette.base.urls import host_and_port, is_this_machine
from llmcassette.interception import dispatch, installing
from llmcassette.recorder.barriers import NoCassette
from llmcassette.recorder.config import RecorderConfig
from llmcassette.vcr_suites.cassette_view import CassetteView
from llmcassette.vcr_suites.old_files import OldFile, our_path
from llmcassette.vcr_suites.recorder import VcrRecorder, VcrTest

# `llmcassette migrate` puts its own recorder here for the runs that it makes.
recorder_kind: Callable[[VcrTest, RecorderConfig], VcrRecorder] = VcrRecorder


def _mode(test: VcrTest) -> Mode | None:
    """Ours wins if one was asked for. None leaves it to the usual rules."""
    run, wanted = running.run, test.settings.record_mode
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
def opened(test: VcrTest, source: Path) -> Iterator[CassetteView]:
    __tracebackhide__ = True
    owner = running.run.owner
    assert owner is not None, "the plugin names the owner before any fixture of a test runs"
    test.publish = running.run.publish
    spec = Spec(str(our_path(test.paths[0])), _mode(test), test.settings.options(), source)
    block = Block(spec, owner, kind=partial(recorder_kind, test))
    recorder = block.recorder()
    assert isinstance(recorder, VcrRecorder)
    try:
        yield CassetteView(block.cassette, recorder)
    finally:
        block.leave()
        owner.after_teardown.append(partial(block.close, None))  # by then it is known how the test ended


class _Blocked(NoCassette):
    def passes(self, url: str) -> bool:
        return super().passes(url) or is_this_machine(host_and_port(url)[0])


@contextmanager
def network_blocked(options: Options) -> Iterator[None]:
    """Code with no cassette reaches only this machine. Unlike under `--llm-offline`, a refusal alone fails no test."""
    installing.install(open_blocks.find_scope)
    outer = dispatch.outside_blocks
    dispatch.outside_blocks = outer or _Blocked(options)
    try:
        yield
    finally:
        dispatch.outside_blocks = outer
