"""A script's steps reach a child's calls too."""

import subprocess

from llmcassette import load
from llmcassette.script import fail, recorded, say
from tests.children.programs import curl, output


def test_a_child_gets_the_steps_and_their_delays(server, replay):
    with replay(script=[fail("overloaded"), say("Made up."), say("Too late.", delay=30)]):
        assert output(curl(server.url, "Hello", "-o", "/dev/null", "-w", "%{http_code}")).startswith("5")
        assert "Made up." in output(curl(server.url))
        assert subprocess.run(curl(server.url, "Hello", "-m", "0.5"), capture_output=True).returncode == 28  # timed out
    assert not server.requests


def test_a_recorded_stream_is_cut_for_a_child_but_stored_whole(server, record, replay, path):
    for block in (record, replay):
        with block(script=[recorded(cut_after=1)]):
            assert output(curl(server.url, stream=True)).count("data:") == 1
    assert [call.text for call in load(path).calls] == ["Answer 1."]
