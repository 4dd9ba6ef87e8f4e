"""A signal to a command that runs pytest stops the calls, and leaves no temporary folder."""

import os
import signal
import subprocess
import sys
import threading
import time

import pytest

from tests.support import answers
from tests.support.server import Reply

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals")

OLD, NEW = "gpt-4o-2024-08-06", "gpt-4.1-2025-04-14"
TESTS = f"""
import json, os, urllib.request
from concurrent.futures import ThreadPoolExecutor
import pytest
from llmcassette import llm_cassette

def ask(text):
    body = json.dumps({{"model": "{OLD}", "messages": [{{"role": "user", "content": text}}]}}).encode()
    urllib.request.urlopen(os.environ["APP_URL"] + "/v1/chat/completions", body).read()

@pytest.mark.parametrize("name", "abcd")
@llm_cassette
def test_each(name):
    with ThreadPoolExecutor(1) as pool:  # it works through its queue even after an interrupt
        asked = [pool.submit(ask, name * length) for length in (1, 2, 3)]
    for one in asked:
        one.result()
"""
UPGRADE = ["upgrade", f"{OLD}={NEW}"]


@pytest.fixture
def start(project, server, tmp_path):
    def start(arguments):
        command = [sys.executable, "-m", "llmcassette.cli", *arguments]
        return subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | {"TMPDIR": str(tmp_path)},
            preexec_fn=lambda: [signal.signal(one, signal.SIG_DFL) for one in (signal.SIGINT, signal.SIGHUP)],
        )

    project.makepyfile(test_it=TESTS)
    return start


@pytest.mark.parametrize(
    ("arguments", "name", "workers"),
    [
        (UPGRADE, "SIGTERM", 1),
        (["record"], "SIGINT", 1),
        (["diagnose", "test_it.py::test_each[a]"], "SIGHUP", 1),
        ([*UPGRADE, "--", "-p", "xdist.plugin", "-n2"], "SIGKILL", 2),
    ],
)
def test_no_call_starts_after_the_signal(start, project, server, tmp_path, arguments, name, workers):
    if arguments[0] == "upgrade":
        project.run_tests("--llm-mode=record")
        server.requests.clear()
    number, once = getattr(signal, name), threading.Lock()

    def respond(seen):
        if once.acquire(blocking=False):
            process.send_signal(number)
        while process.poll() is None and not list(tmp_path.rglob("stop")):
            time.sleep(0.01)
        return Reply(answers.build(seen, "Paid for.")[0])

    server.respond = respond
    process = start(arguments)
    process.communicate()  # the pipe closes when the last of pytest's processes has ended
    assert process.returncode == (-number if name == "SIGKILL" else 128 + number)
    assert 1 <= len(server.requests) <= workers
    assert list(tmp_path.glob("llmcassette-*")) == []
    if arguments[0] != "diagnose":
        assert any("Paid for." in path.read_text() for path in project.path.rglob("*.new"))


def test_a_test_that_hangs_is_interrupted(start, project):
    project.makepyfile(
        test_it="""
        import os, signal, time

        def test_hangs():
            os.kill(os.getppid(), signal.SIGTERM)
            time.sleep(600)
        """
    )
    process = start(["prune"])
    assert b"KeyboardInterrupt" in process.communicate()[0]
    assert process.returncode == 143
