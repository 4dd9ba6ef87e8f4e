"""A job that the plugin has never heard of gets each test's outcome."""

import importlib

import pytest

from llmcassette.pytest_plugin.driver import Status, run_pytest

JOB = """
from llmcassette.pytest_plugin.driver import Job

class Counting(Job):
    def pytest_runtest_call(self, item):
        self.tell(item.name)
"""
TESTS = """
import os, pytest

def test_passes(): ...

def test_fails():
    raise ValueError("a key may be here")

@pytest.mark.skip
def test_skipped(): ...

@pytest.mark.xfail
def test_excused():
    assert False

def test_left_out(): ...

def test_dies():
    os._exit(1)
"""


@pytest.mark.parametrize("flags", [[], ["-p", "xdist.plugin", "-n1", "--max-worker-restart=0"]])
def test_outcomes_and_notes_outlive_a_process_that_dies_and_quote_no_error(project, flags):
    project.makepyfile(own_job=JOB, test_it=TESTS)
    project.syspathinsert()
    only = [f"test_it.py::test_{name}" for name in ("passes", "fails", "skipped", "excused", "dies")]

    run = run_pytest(importlib.import_module("own_job").Counting(only=only), flags, leaves_no_trace=True)

    assert run.notes(str) == ["test_passes", "test_fails", "test_excused", "test_dies"]
    assert {
        name.removeprefix("test_it.py::test_"): (test.status, test.failure, test.was_skipped, test.was_excused)
        for name, test in run.tests.items()
    } == {
        "passes": (Status.PASSED, "", False, False),
        "fails": (Status.FAILED, "failed", False, False),
        "skipped": (Status.SKIPPED, "", True, False),
        "excused": (Status.SKIPPED, "", False, True),
        "left_out": (Status.NOT_RUN, "", False, False),
        "dies": (Status.NOT_RUN, "", False, False),
    }
