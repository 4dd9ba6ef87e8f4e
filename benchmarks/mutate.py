"""What `llmcassette mutate` costs: `python -m benchmarks.mutate`.

The target is at most 1.5 times the tests' own time for each damage tried. A suite that calls the real openai SDK is
recorded from a server on loopback. Times are processor seconds of whole commands, start-up included. The second ratio
leaves start-up out of both sides, by taking away what a run with four tests costs.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.answers import Tool
from tests.support.server import Server

TESTS = 200
ROUNDS = 3
PROSE = "Your refund of $49.99 is on its way. " + "Thank you for bearing with us while we looked into it. " * 5
SUITE = """
import json, os, openai, pytest
from llmcassette import llm_cassette

client = openai.OpenAI(base_url=os.environ["URL"], api_key="fake")
FIELDS = {{"topic": {{"enum": ["refund", "repair"]}}, "urgent": {{"type": "boolean"}}}}
SCHEMA = {{"type": "object", "properties": FIELDS}}
CITY = {{"type": "object", "properties": {{"city": {{"type": "string"}}}}}}
TOOLS = [{{"type": "function", "function": {{"name": name, "parameters": CITY}}}} for name in ("weather", "time")]
pytestmark = [pytest.mark.llm_cassette, pytest.mark.parametrize("case", range({cases}))]

def ask(*messages, **options):
    messages = [{{"role": "user", "content": "Where is my refund?"}}, *messages]
    return client.chat.completions.create(model="gpt-4o-2024-08-06", messages=messages, **options)

def test_prose(case):
    assert "$49.99" in ask().choices[0].message.content

def test_stream(case):
    assert "".join(chunk.choices[0].delta.content or "" for chunk in ask(stream=True)).endswith("it. ")

def test_json(case):
    wanted = {{"type": "json_schema", "json_schema": {{"name": "triage", "schema": SCHEMA}}}}
    assert json.loads(ask(response_format=wanted).choices[0].message.content)["topic"] == "refund"

def test_tool_loop(case):
    message = ask(tools=TOOLS).choices[0].message
    result = {{"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "Sunny"}}
    assert "refund" in ask(message.to_dict(), result, tools=TOOLS).choices[0].message.content
"""
ANSWERS = [[PROSE], [PROSE], ['{"topic": "refund", "urgent": true}'], [Tool("weather", {"city": "Paris"}), PROSE]]


def seconds(folder, url, *arguments):
    """Of the command and all its children, and what it printed."""
    variables = {"URL": url, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "llmcassette.pytest_plugin"}
    before = os.times()
    done = subprocess.run(
        [sys.executable, "-m", *arguments], cwd=folder, env=os.environ | variables, capture_output=True, check=True
    )
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system, done.stdout


def measure(cases):
    """The best time of pytest and of `mutate`, and how many damages a test gets on average."""
    server = Server()
    with tempfile.TemporaryDirectory() as name:
        folder, url = Path(name), f"{server.url}/v1"
        (folder / "pyproject.toml").touch()
        (folder / "test_app.py").write_text(SUITE.format(cases=cases))
        server.say(*(answer for answers in ANSWERS for answer in answers * cases))
        seconds(folder, url, "pytest", "--llm-mode=record")
        server.stop()
        plain, mutated = [], []
        for _ in range(ROUNDS):
            plain.append(seconds(folder, url, "pytest")[0])
            taken, report = seconds(folder, url, "llmcassette.cli", "mutate", "--min-score=0", "--format=json")
            mutated.append(taken)
    tests = json.loads(report)["tests"]
    return min(plain), min(mutated), sum(test["tried"] for test in tests) / len(tests)


def main():
    few_plain, few_mutated, _ = measure(1)
    plain, mutated, damages = measure(TESTS // len(ANSWERS))
    print(f"{TESTS} tests with {damages:.1f} damages each: pytest {plain:.2f} s, mutate {mutated:.2f} s")
    print(f"times the tests' own time for each damage: {mutated / plain / damages:.2f}")
    print(f"the same without start-up: {(mutated - few_mutated) / (plain - few_plain) / damages:.2f}")


if __name__ == "__main__":
    main()
