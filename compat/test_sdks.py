"""Every cell of the table in docs/clients.md."""

import os
from pathlib import Path
from unittest.mock import patch

import pytest

from compat.cloud_answers import SECRET
from compat.running import run
from compat.sdks import APPS, WAYS
from llmcassette import CassetteMiss, llm_cassette
from tests.support.answers import Tool

ANSWER = "Cold, with sleet by the evening."
CELLS = [pytest.param(app, way, id=f"{app.__name__}-{way}") for app in APPS for way in WAYS if getattr(app, way, None)]


@pytest.mark.parametrize(("app", "way"), CELLS)
def test_record_replay_and_miss(app, way, server, path, credentials):
    tool_calls = [Tool("weather", {"city": "Oslo"})] if way == "use_tool" else []
    server.say(*tool_calls, ANSWER)
    with patch.dict(os.environ, credentials), llm_cassette(path, mode="record"):
        assert run(app, way, server.url) == ANSWER
    server.stop()
    assert SECRET not in path.read_text()
    assert not tool_calls or b"Sleet in Oslo" in server.requests[-1].content

    with llm_cassette(path, on_unused="fail") as cassette:
        assert run(app, way, server.url) == ANSWER
    assert len(cassette.calls) == len(tool_calls) + 1
    assert [Tool(made.name, made.arguments) for made in cassette.calls[0].tool_calls] == tool_calls
    assert cassette.calls[-1].text == ANSWER
    for call in cassette.calls:
        assert call.model and (call.usage.input_tokens, call.usage.output_tokens) == (10, 5)

    with pytest.raises(CassetteMiss, match="Bergen") as missed, llm_cassette(path):
        run(app, way, server.url, "What is it like in Bergen?")
    assert not hasattr(missed.value, "__notes__"), "the miss was retried"


def test_the_table_lists_just_these():
    lines = (Path(__file__).parents[1] / "docs" / "clients.md").read_text(encoding="utf-8").splitlines()
    rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in lines if "| yes |" in line]
    assert rows == [[app.label, *("yes" if getattr(app, way, None) else "" for way in WAYS)] for app in APPS]
