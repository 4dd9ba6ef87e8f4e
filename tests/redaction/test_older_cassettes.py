"""What the code of 0.2.0 stored without reading it, or read otherwise, still replays."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from llmcassette import load
from llmcassette.commands.check import check, mend
from tests.support.server import Reply

RELEASED = "782dd05"
KEY = "sk-" + "proj-" + "Ab1" * 12
APP = r"""
import json, sys, requests
from llmcassette import llm_cassette
from llmcassette.base.compression import encoded

def chat(text):
    return json.dumps({"model": "gpt-4o-2024-08-06", "messages": [{"role": "user", "content": text}]}).encode()

url, key = sys.argv[1] + "/v1/chat/completions", sys.argv[2]
with llm_cassette("./a.yaml", on_unused="fail", redact=[r"[\w.]+@example\.com"], match_headers=["x-shop"]):
    for content, headers in [
        (encoded(chat(f"It is {key} " * 9), "br"), {"content-encoding": "br"}),
        (encoded(chat(f"It was {key} " * 9), "zstd"), {"content-encoding": "zstd"}),
        (chat("Hi"), {"x-shop": "café"}),
        (chat("Ho"), {"x-shop": "café".encode()}),
        (chat(json.dumps({"to": "Dear\nann@example.com"})), {}),
        (chat("ann@example.com and bob%40example.com"), {}),
    ]:
        headers["content-type"] = "application/json"
        print(requests.post(url, content, headers=headers).json())
"""


def test_it_replays_and_check_finds_what_it_left_in(server, home, tmp_path):
    command = ["git", "archive", RELEASED, "llmcassette"]
    archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this copy has no commit {RELEASED}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(tmp_path / "released", filter="data")

    def run(**variables):
        command = [sys.executable, "-c", APP, server.url, KEY]
        result = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    server.respond = lambda seen: Reply({"n": len(server.requests)})
    live = run(PYTHONPATH=str(tmp_path / "released"), LLMCASSETTE_MODE="record")
    [path] = home.rglob("a.yaml")
    assert path.read_text(encoding="utf-8").startswith("llmcassette: 2")
    assert run() == live
    assert [finding.rule for finding in check(path, None).findings] == ["secret"]
    mend(path)
    assert all(call.messages[0]["content"].count("__REDACTED_") == 9 for call in load(path).calls[:2])
    assert run() == live
    assert len(server.requests) == 6
