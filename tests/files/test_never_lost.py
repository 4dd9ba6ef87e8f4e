"""Kills and full disks in the middle of a write, and a folder that cannot be written."""

import os
import shutil
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and file-size limits")

# Forking keeps a hundred kills quick. Each child re-records one test without pause, so it is mostly killed mid-save.
PROGRAM = """
import itertools, os, random, resource, select, signal, subprocess, sys, time, warnings
from pathlib import Path
import httpx2
from llmcassette import CassetteError, llm_cassette, load
from llmcassette.recorder.session import current_session, Owner

warnings.simplefilter("ignore")
client = httpx2.Client(base_url=sys.argv[2], headers={"connection": "close"})

def ask(text):
    client.post("/v1/chat/completions", json={"model": "m", "messages": [{"role": "user", "content": text}]})

@llm_cassette("shared.yaml", mode="record")
def bystander():
    ask("bystander " * 100_000)

def victim(version):
    current_session().owner = Owner(Path("program.py").absolute(), "victim", str)  # as in a new run
    with llm_cassette("shared.yaml", mode="record"):
        ask(f"first {version}"), ask(f"second {version}")

def check():
    other, first, second = [call.messages[0]["content"].split()[1] for call in load("shared.yaml").calls]
    assert other == "bystander" and first == second
    command = ["git", "status", "--porcelain", "-uall", "cassettes", ":!*.new"]
    status = subprocess.run(command, capture_output=True, text=True)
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
        caught_writing += any(name.startswith(".") for name in os.listdir("cassettes"))
    victim("last")
    print(len(versions) > 1, caught_writing > 0, check(), os.listdir("cassettes"))
elif sys.argv[1] == "read-only":
    os.chmod("cassettes", 0o555)
    try:
        victim("new")
    except CassetteError as error:
        print(str(error).endswith("is not a writable folder. Nothing was sent."), check())
    os.chmod("cassettes", 0o755)
elif sys.argv[1] == "full disk, new file":
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))
    try:
        with llm_cassette("new.yaml", mode="record"):
            ask("too long " * 100_000)
    except CassetteError as error:
        print("Cannot write" in str(error), check(), os.listdir("cassettes"))
else:
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))
    try:
        victim("new")
    except CassetteError as error:
        spare = str(error).split(" saved to ")[1].removesuffix(" instead.")
        print("The old cassette is unchanged" in str(error), len(load(spare).calls), check(), os.listdir("cassettes"))
"""


def run(accident, server, folder, launcher=()):
    (folder / "program.py").write_text(PROGRAM)
    subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True, capture_output=True)
    command = [*launcher, sys.executable, "program.py", accident, server.url]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.stderr == ""
    return result.stdout.strip()


@pytest.mark.parametrize(
    ("accident", "outcome"),
    [
        ("kill", "True True last ['shared.yaml']"),
        ("full disk", "True 2 old ['shared.yaml']"),
        ("full disk, new file", "True old ['shared.yaml']"),
    ],
)
def test_the_old_cassette_stays_whole_and_git_sees_nothing_else(accident, outcome, server, tmp_path):
    assert run(accident, server, tmp_path) == outcome


def test_a_read_only_folder_fails_before_anything_is_sent(server, tmp_path):
    # Permissions bind root, which CI often is, only once it gives up its right to ignore them.
    launcher = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"] if os.geteuid() == 0 else []
    if launcher and (not shutil.which("setpriv") or subprocess.run([*launcher, "true"]).returncode):
        pytest.skip("as root, this needs setpriv")
    assert run("read-only", server, tmp_path, launcher) == "True old"
    assert len(server.requests) == 3
