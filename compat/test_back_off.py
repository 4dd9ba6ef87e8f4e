"""An SDK that retries a replayed failure does not wait first."""

import asyncio
import os
import threading
import time
from unittest.mock import patch

import pytest
from mistralai.client.utils import BackoffStrategy, RetryConfig

from compat.running import run
from compat.sdks.boto3_apps import Converse
from compat.sdks.chat_apps import Cohere, MistralAI
from compat.sdks.google_apps import Gemini
from llmcassette import llm_cassette
from tests.support.server import Reply


class RetryingGemini(Gemini):
    def __init__(self, url):
        super().__init__(url, retry_options={"attempts": 3})


class RetryingMistral(MistralAI):
    def __init__(self, url):
        super().__init__(url)
        self.client.sdk_configuration.retry_config = RetryConfig("backoff", BackoffStrategy(500, 9000, 2, 60000), True)


@pytest.fixture
def waits(monkeypatch):
    """The back-offs that were asked for; none is slept."""
    asked, sleep, sleep_async = [], time.sleep, asyncio.sleep

    def note(seconds):
        # Jitter can make a real back-off as short as it likes, so only what replay itself asks for is left out.
        asked.extend([] if seconds in (0, 0.001) else [seconds])

    def only_here(patched, real):
        """Other packages have threads that sleep."""
        return lambda *args, **kwargs: (patched if threading.current_thread() is here else real)(*args, **kwargs)

    here = threading.current_thread()
    monkeypatch.setattr(time, "sleep", only_here(note, sleep))
    monkeypatch.setattr(asyncio, "sleep", only_here(lambda seconds: note(seconds) or sleep_async(0), sleep_async))
    return asked


def outcome(app, way, url):
    try:
        return run(app, way, url)
    except Exception as error:
        return type(error)


@pytest.mark.parametrize(
    ("app", "way", "fault"),
    [
        *((Converse, "ask", fault) for fault in ("refused", "busy", "busy once")),
        *((app, way, "busy once") for app in (Cohere, RetryingGemini, RetryingMistral) for way in ("ask", "ask_async")),
        *((app, way, "refused") for app in (Cohere, RetryingGemini) for way in ("ask", "ask_async")),
        (Gemini, "ask_async", "refused"),
    ],
)
def test_no_back_off_on_replay(app, way, fault, server, path, credentials, waits):
    busy = Reply({"message": "Busy"}, 503)
    server.script(*[busy] * {"refused": 0, "busy": 20, "busy once": 1}[fault])
    if fault == "refused":
        server.stop()
    with patch.dict(os.environ, credentials), llm_cassette(path, mode="record"):
        live = outcome(app, way, server.url)
    assert waits and isinstance(live, str) == (fault == "busy once")
    server.stop()
    waits.clear()
    with llm_cassette(path, on_unused="fail"):
        assert outcome(app, way, server.url) == live
    assert waits == []
