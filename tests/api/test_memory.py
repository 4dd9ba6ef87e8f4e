"""What a block leaves behind."""

import gc
import weakref

import pytest

from llmcassette.recorder import open_blocks
from tests.support.apps import ask


@pytest.fixture
def _no_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.usefixtures("_no_collector")
def test_a_finished_block_is_freed_without_the_collector_and_its_cassette_still_has_the_calls(gpt, record, replay):
    for opener in (record, replay):
        with opener() as cassette:
            ask(gpt)
            block = weakref.ref(open_blocks.current_blocks()[0])
        assert block() is None
        assert [call.text for call in cassette.calls] == ["Answer 1."]
        assert not gc.isenabled()
