"""A test that hangs or crashes on a damaged answer has noticed it, and the run goes on."""

from contextlib import suppress

import psutil
import pytest

# A limit is short only for the run that is going to hang, so a slow machine cannot make another look like one.
IMPATIENT = """
import sys
if "llmcassette.commands.mutate.job" in sys.modules:
    from llmcassette.commands.mutate import job
    from llmcassette.pytest_plugin import after_the_suite

    fails = job.Mutating._fails

    def impatiently(self, test, number, run):
        job._PATIENCE, job._SLOWDOWN = (1, 1) if number == 0 else (60, 5)
        after_the_suite._GRACE = 1 if "beyond" in test.name else 60
        return fails(self, test, number, run)

    job.Mutating._fails = impatiently
"""


def test_it_is_interrupted_and_torn_down(suite):
    suite.makeconftest(IMPATIENT)
    suite.record("""
import asyncio, pathlib, subprocess, sys, time

@pytest.fixture(autouse=True)
def balanced(open_ones=[]):
    assert not open_ones
    open_ones.append(1)
    yield
    open_ones.pop()

@llm_cassette
def test_a_loop():
    answer = ask("Hello there.")
    while not answer:
        try:
            time.sleep(600)
        except Exception:
            pass

@llm_cassette
def test_a_task():
    if not ask("Hello there."):
        asyncio.run(asyncio.Event().wait())

@llm_cassette
def test_a_child():
    if not ask("Hello there."):
        with subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"]) as child:
            pathlib.Path("draft").write_text(str(child.pid))
            pathlib.Path("draft").rename("child")
""")
    assert suite.mutate(code=0).counts == dict.fromkeys(["test_a_loop", "test_a_task", "test_a_child"], (1, 4))
    with suppress(psutil.NoSuchProcess, FileNotFoundError):  # on a slow machine, it was stopped before it began
        assert psutil.Process(int((suite.path / "child").read_text())).status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("workers", [(), ("-p", "xdist", "-n", "1")], ids=["alone", "in a worker"])
def test_what_ends_the_process_costs_no_other_result(suite, workers):
    suite.makeconftest(IMPATIENT)
    suite.record("""
import os, threading

@llm_cassette
def test_beyond_an_interrupt():
    if not ask("Hello there."):
        (thread := threading.Thread(target=threading.Event().wait)).start()
        thread.join()

@llm_cassette
def test_a_crash():
    if "sorry" in ask("Hello there."):
        os._exit(3)
""")
    report = suite.mutate("--", *workers, code=0)
    assert report.unnoticed == {
        "test_beyond_an_interrupt": ["1 refusal", "1 unrelated", "1 truncated"],
        "test_a_crash": ["1 empty", "1 unrelated", "1 truncated"],
    }
