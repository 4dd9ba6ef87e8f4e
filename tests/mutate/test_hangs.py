"""A test that hangs or crashes on a damaged answer has noticed it, and the run goes on."""

from contextlib import suppress

import psutil
import pytest

from tests.mutate.conftest import PATIENT

# A run's time is up only when its test says so. A slow machine then cannot stop another run, or stop one too early.
CLOCK = """
import faulthandler, sys, threading

is_up, timers = threading.Event(), []

def time_is_up(and_the_grace=False):
    is_up.set()
    if and_the_grace:
        start_timer(1, **timers[-1])

if "llmcassette.commands.mutate.job" in sys.modules:
    from llmcassette.pytest_plugin import after_the_suite
    from llmcassette.pytest_plugin.after_the_suite import Watchdog

    after_the_suite._BETWEEN_INTERRUPTS = 60  # a second one would hit a slow teardown

    watch, start_timer = Watchdog._watch, faulthandler.dump_traceback_later

    def watch_once_it_is_up(self):
        while not (is_up.wait(0.01) or self._has_ended.is_set()):
            pass
        is_up.clear()
        self._seconds = 0.2
        watch(self)

    def start_a_long_timer(seconds, **options):
        timers.append(options)
        start_timer(600, **options)

    Watchdog._watch = watch_once_it_is_up
    faulthandler.dump_traceback_later = start_a_long_timer
"""


def test_it_is_interrupted_and_torn_down(suite):
    suite.makepyfile(clock=CLOCK)
    suite.record("""
import asyncio, pathlib, subprocess, sys, time
from clock import time_is_up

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
            time_is_up()
            time.sleep(600)
        except Exception:
            pass

@llm_cassette
def test_a_task():
    async def wait():
        time_is_up()
        await asyncio.Event().wait()

    if not ask("Hello there."):
        asyncio.run(wait())

@llm_cassette
def test_a_child():
    if not ask("Hello there."):
        with subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"]) as child:
            pathlib.Path("child").write_text(str(child.pid))
            time_is_up()
""")
    assert suite.mutate(code=0).counts == dict.fromkeys(["test_a_loop", "test_a_task", "test_a_child"], (1, 4))
    with suppress(psutil.NoSuchProcess):
        assert psutil.Process(int((suite.path / "child").read_text())).status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("workers", [(), ("-p", "xdist", "-n", "1")], ids=["alone", "in a worker"])
def test_what_ends_the_process_costs_no_other_result(suite, workers):
    suite.makepyfile(clock=CLOCK)
    suite.record("""
import os, threading
from clock import time_is_up

@llm_cassette
def test_beyond_an_interrupt():
    if not ask("Hello there."):
        (thread := threading.Thread(target=threading.Event().wait)).start()
        time_is_up(and_the_grace=True)
        thread.join()

@llm_cassette
def test_a_crash():
    if "sorry" in ask("Hello there."):
        os._exit(3)
""")
    report = suite.mutate("--", "-o", "faulthandler_timeout=600", *workers, code=0)
    assert report.unnoticed == {
        "test_beyond_an_interrupt": ["1 refusal", "1 unrelated", "1 truncated"],
        "test_a_crash": ["1 empty", "1 unrelated", "1 truncated"],
    }


@pytest.mark.parametrize("workers", [(), ("-p", "xdist", "-n", "1")], ids=["alone", "in a worker"])
def test_a_hang_with_no_damage_is_stopped_and_named(project, cli, workers):
    project.makepyfile(
        clock=CLOCK,
        test_app="""
import pathlib, threading, pytest
from clock import time_is_up

@pytest.fixture
def tidy():
    yield
    pathlib.Path("torn-down").touch()

def test_stuck(tidy):
    time_is_up()
    threading.Event().wait()
""",
    )
    assert "test_app.py::test_stuck was stopped after 600 s" in cli("mutate", *PATIENT, "--", *workers, code=2)
    assert (project.path / "torn-down").exists()
