"""What `carry` costs against a replay of the same tests: `python -m benchmarks.carry`. All stays on loopback."""

import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.__main__ import ROUNDS, row, table, verdict
from tests.support.server import Server

TESTS = 500
SUITE = """
import os, openai, pytest

client = openai.OpenAI(base_url=os.environ["SERVER"], api_key="test")
TOOL = {{"name": "weather", "parameters": {{"type": "object"}}, **{more}}}

def ask(messages):
    tools = [{{"type": "function", "function": TOOL}}]
    return client.chat.completions.create(model="gpt-4o-2024-08-06", messages=messages, tools=tools).choices[0].message

@pytest.mark.llm_cassette
@pytest.mark.parametrize("number", range({tests}))
def {name}(number):
    question = {{"role": "user", "content": f"How is the weather in district {{number}}?"}}
    assert ask([question, ask([question]), {{"role": "user", "content": "Sure?"}}]).content.startswith("Answer")
"""
CHANGES = {
    "each request gained a field": {"name": "test_it", "more": {"strict": True}},
    "each test was renamed": {"name": "test_renamed", "more": {}},
}


def processor_time(folder, *arguments):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, "-m", *arguments], cwd=folder, capture_output=True, check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main(scratch):
    recorded, changed, server = scratch / "recorded", scratch / "changed", Server()
    os.environ["SERVER"] = f"{server.url}/v1"
    os.environ |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "llmcassette.pytest_plugin"}
    recorded.mkdir()
    (recorded / "pyproject.toml").write_text("[tool.llmcassette]\n")
    (recorded / "test_app.py").write_text(SUITE.format(tests=TESTS, name="test_it", more={}))
    processor_time(recorded, "pytest", "--llm-mode=record")
    server.stop()
    table(f"{TESTS} tests of two calls", "carry, s", "replay, s", "ratio")
    for label, change in CHANGES.items():
        samples = []
        for _ in range(ROUNDS):
            shutil.rmtree(changed, ignore_errors=True)
            shutil.copytree(recorded, changed)
            (changed / "test_app.py").write_text(SUITE.format(tests=TESTS, **change))
            samples.append([processor_time(changed, "llmcassette.cli", "carry"), processor_time(recorded, "pytest")])
        carry, replay = map(statistics.median, zip(*samples, strict=True))
        row(label, f"{carry:.1f}", f"{replay:.1f}", verdict(carry / replay, 4))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
