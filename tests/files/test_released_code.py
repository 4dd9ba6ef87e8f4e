"""The released code itself, taken from git, against this one: what it records replays, and it refuses a newer file."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import NamedTuple

import pytest

from llmcassette.files.format.schema import FORMAT_VERSION
from tests.recorder.test_real_traffic import TRAFFIC
from tests.support.server import Reply

RELEASES = {"0.1.0": ("f6160d5", 1), "0.2.0": ("782dd05", 2)}  # the commit, and the format that it writes
REPOSITORY = Path(__file__).parents[2]
SECRET = "Tq4Wm8Zk2Xv6Bn9Lc3Rd7Hs1"

APP = """
import json, os, sys, app
from llmcassette import llm_cassette

with llm_cassette("a.yaml", on_unused="fail", allow_aliases=["mistral-*"]):
    for method, path, headers, body in json.load(open("requests.json")):
        print(app.client.request(method, path, headers=headers, json=body).raise_for_status().json()["n"])
"""


def chat(text="Hi", **fields):
    return {"model": "gpt-4o-2024-08-06", "messages": [{"role": "user", "content": text}], **fields}


CHAT = "/v1/chat/completions"
SCHEMA = {"type": "object", "properties": {"why": {"type": "string"}, "mark": {"type": "integer"}}}
PLAIN = ("POST", CHAT, {}, chat())
# Each is a request that some release keys or redacts in another way.
REQUESTS = [
    ("POST", CHAT, {"x-portkey-config": "pc-small"}, chat()),
    ("POST", CHAT, {"x-portkey-config": "pc-large"}, chat()),
    ("POST", CHAT, {}, chat(tools=[{"type": "function", "function": {"name": "f", "parameters": SCHEMA}}])),
    ("POST", CHAT, {}, chat([{"type": "text", "text": "Hi", "prompt_cache_breakpoint": {"mode": "explicit"}}])),
    ("POST", CHAT, {}, chat(prompt_cache_options={"prewarm": True})),
    ("POST", CHAT, {"authorization": f"Bearer sk-{SECRET}"}, chat(f"sk-{SECRET} or AccountKey={SECRET[::-1]}==;")),
    ("POST", "/v1/conversations", {"accept": "application/json"}, {"model": "mistral-large-latest", "inputs": "Hi"}),
    ("POST", "/async-invoke", {}, {"modelId": "amazon.nova-reel-v1:1", "clientRequestToken": "1"}),
    ("POST", "/works", {}, {"key": "2019031208451726000_kite.12", "token": "Q2c4a1pXeHZiV1Z5TFRRd01EQXhNak0w"}),
    ("GET", "/v1/files", {"accept": "application/json", "openai-beta": "assistants=v2"}, None),
    ("GET", "/table", {"x-amz-target": "DynamoDB_20120810.GetItem"}, None),
    ("GET", "/tides", {"accept": "text/csv", "range": "bytes=0-3", "if-none-match": '"v1"'}, None),
]


class Release(NamedTuple):
    code: Path
    format: int


@pytest.fixture(scope="module", params=RELEASES)
def released(request, tmp_path_factory):
    commit, file_format = RELEASES[request.param]
    archive = subprocess.run(["git", "archive", commit, "llmcassette"], cwd=REPOSITORY, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this copy has no commit {commit}")
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return Release(folder, file_format)


@pytest.fixture
def run(project, server):
    project.makepyfile(script=APP)
    server.respond = lambda seen: Reply({"n": len(server.requests)})

    def run(code, *arguments, mode="replay", requests=REQUESTS):
        Path("requests.json").write_text(json.dumps(requests))
        environment = os.environ | {
            "PYTHONPATH": f"{code}{os.pathsep}{os.environ['PYTHONPATH']}",
            "LLMCASSETTE_MODE": mode,
        }
        command = [sys.executable, "-W", "error::UserWarning", *(arguments or ["script.py"])]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)

    return run


def test_what_it_recorded_replays_and_verifies(run, released, server):
    recorded = run(released.code, mode="record")
    path = Path("cassettes/a.yaml")
    content = path.read_bytes()
    assert content.startswith(b"llmcassette: %d\n" % released.format), recorded.stderr
    replayed = run(REPOSITORY)
    assert (replayed.stdout, replayed.stderr) == (recorded.stdout, "")
    assert len(server.requests) == len(REQUESTS)
    findings = run(REPOSITORY, "-m", "llmcassette.cli", "check").stdout
    assert ": key:" not in findings
    # 0.1.0 did not take Mistral's Conversations for a model call, so it stored no word of the alias being allowed.
    assert ('uses the alias "mistral-large-latest"' in findings) == (released.format == 1)
    server.requests.clear()
    assert run(REPOSITORY, mode="verify", requests=REQUESTS).stderr == ""
    assert path.read_bytes() == content


def test_its_file_is_rewritten_only_when_its_recording_changes(run, released, server):
    path = Path("cassettes/a.yaml")
    run(released.code, mode="record", requests=[PLAIN])
    content = path.read_bytes()
    for mode in ("record", "missing"):
        server.requests.clear()
        assert run(REPOSITORY, mode=mode, requests=[PLAIN]).returncode == 0
        assert path.read_bytes() == content

    routed = ("POST", CHAT, {"x-portkey-config": "pc-small"}, chat())
    assert run(REPOSITORY, mode="missing", requests=[routed, REQUESTS[-1]]).returncode == 0
    assert path.read_bytes().startswith(b"llmcassette: %d\n" % FORMAT_VERSION)
    assert run(REPOSITORY, requests=[routed, REQUESTS[-1]]).returncode == 0, "the old call is as it was"
    assert "CassetteMiss" in run(REPOSITORY, requests=[routed, ("GET", "/tides", {}, None)]).stderr

    newer = path.read_bytes()
    assert "Upgrade llmcassette" in run(released.code, mode="record").stderr
    assert path.read_bytes() == newer


EVERY_MODE = """
import json, pathlib, app, llmcassette

said = {}
for path in pathlib.Path("cassettes").glob("*.*"):
    for mode in ("replay", "record", "missing", "verify"):
        try:
            with llmcassette.llm_cassette(path.name, mode=mode):
                app.ask()
            said[f"{path.name} {mode}"] = "accepted"
        except llmcassette.CassetteFormatError as error:
            said[f"{path.name} {mode}"] = str(error)
with llmcassette.llm_cassette(path.name, mode="live"):  # it reads no file, so it has nothing to refuse
    app.ask()
print(json.dumps(said))
"""


@pytest.fixture
def newer(project, released):
    """The project has all the samples of newer formats, and they must end as they began."""

    def contents():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    folder = project.path / "cassettes"
    for number in range(released.format + 1, FORMAT_VERSION + 1):
        samples = REPOSITORY / f"tests/formats/{number}"
        shutil.copytree(samples, folder, ignore=shutil.ignore_patterns("*.jsonl"), dirs_exist_ok=True)
    before = contents()
    yield [path.name for path in folder.glob("*.*")]
    assert contents() == before


def test_it_refuses_a_newer_format_in_every_mode(run, released, newer, server):
    server.respond = None
    done = run(released.code, "-c", EVERY_MODE)
    assert done.returncode == 0, done.stderr
    said = json.loads(done.stdout)
    assert len(said) == 4 * len(newer)
    assert {case: text for case, text in said.items() if "Upgrade llmcassette" not in text} == {}
    assert len(server.requests) == 1, "only the live block sent anything"


def test_its_check_fix_refuses_a_newer_format(run, released, newer):
    checked = run(released.code, "-m", "llmcassette.cli", "check", "--fix")
    assert (checked.returncode, checked.stdout.count("it has format version")) == (1, len(newer)), checked.stdout


def test_its_prune_deletes_no_file_or_payload_of_a_newer_format(run, released, newer, project):
    project.makepyfile(test_other="def test_other(): pass")
    pruned = run(released.code, "-m", "llmcassette.cli", "prune", "--yes")
    assert "1 passed" in pruned.stdout and "Deleted" not in pruned.stdout, pruned.stderr


REAL = """
import gzip, json, sys, app
from llmcassette import llm_cassette
from tests.recorder.test_real_traffic import TRAFFIC, send

for number, line in enumerate(gzip.open(TRAFFIC, "rt", encoding="utf-8")):
    with llm_cassette(f"{number}.yaml", allow_aliases=True, on_unused="fail"):
        for exchange in json.loads(line)["exchanges"]:
            assert send(app.client, exchange).status_code == exchange["status"]
"""


@pytest.mark.skipif(not TRAFFIC.exists(), reason="set LLMCASSETTE_TRAFFIC to a file of real traffic")
def test_all_real_traffic_that_it_recorded_replays_and_checks(run, released, project, server):
    from tests.recorder.test_real_traffic import conversations_in, reply

    server.script(*(reply(one) for conversation in conversations_in(TRAFFIC) for one in conversation["exchanges"]))
    project.makepyfile(real=REAL)
    assert run(f"{released.code}{os.pathsep}{REPOSITORY}", "real.py", mode="record").stderr == ""
    server.stop()
    assert run(REPOSITORY, "real.py").stderr == ""
    project.makepyprojecttoml("[tool.llmcassette]\nallow_aliases = true")
    checked = run(REPOSITORY, "-m", "llmcassette.cli", "check")
    assert checked.returncode == 0, checked.stdout
