"""Kills and full disks in the middle of a write."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and file-size limits")

# Forking keeps a hundred kills quick. Each child re-records one test without pause, so it is mostly killed mid-save.
PROGRAM = """
import itertools, os, random, resource, select, signal, subprocess, sys, time, warnings
import httpx2
from llmcassette import CassetteError, llm_cassette, load

warnings.simplefilter("ignore")
client = httpx2.Client(base_url=sys.argv[2], headers={"connection": "close"})

def ask(text):
    client.post("/v1/chat/completions", json={"model": "m", "messages": [{"role": "user", "content": text}]})

@llm_cassette("shared.yaml", mode="record")
def bystander():
    ask("bystander " * 100_000)

@llm_cassette("shared.yaml", mode="record")
def victim(version):
    ask(f"first {version}"), ask(f"second {version}")

def check():
    other, first, second = [call.messages[0]["content"].split()[1] for call in load("shared.yaml").calls]
    assert other == "bystander" and first == second
    status = subprocess.run(["git", "status", "--porcelain", "-uall", "cassettes"], capture_output=True, text=True)
    assert status.stdout + status.stderr == "?? cassettes/shared.yaml\\n", status
    return first

bystander(), victim("old")
if sys.argv[1] == "kill":
    moments, versions, caught_writing = random.Random(0), set(), 0
    for kill in range(100):
        progress, report = os.pipe()
        if not (child := os.fork()):
            for take in itertools.count():
                victim(f"{kill}.{take}")
                os.write(report, b".")
        # The moment is a share of one recording's time, so that a slow disk changes nothing.
        assert select.select([progress], [], [], 60)[0] and os.read(progress, 1)
        started = time.monotonic()
        assert select.select([progress], [], [], 60)[0] and os.read(progress, 1)
        time.sleep(moments.random() * (time.monotonic() - started))
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        os.close(progress), os.close(report)
        versions.add(check())
        caught_writing += len(os.listdir("cassettes")) > 1
    victim("last")
    print(len(versions) > 1, caught_writing > 0, check(), os.listdir("cassettes"))
else:
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))
    try:
        victim("new")
    except CassetteError as error:
        spare = error.__notes__[0].split(" to ")[1].removesuffix(" instead.")
        print("The old cassette is unchanged" in str(error), len(load(spare).calls), check(), os.listdir("cassettes"))
"""


@pytest.mark.parametrize(
    ("accident", "outcome"), [("kill", "True True last ['shared.yaml']"), ("full disk", "True 2 old ['shared.yaml']")]
)
def test_the_old_cassette_stays_whole_and_git_sees_nothing_else(accident, outcome, server, tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    subprocess.run(["git", "init", "--quiet"], cwd=tmp_path, check=True, capture_output=True)
    result = subprocess.run(
        [sys.executable, "program.py", accident, server.url], cwd=tmp_path, capture_output=True, text=True
    )
    assert (result.stdout.strip(), result.stderr) == (outcome, "")
