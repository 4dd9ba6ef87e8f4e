"""A thread, a task or a job that outlives its test stays that test's."""

import pytest

from llmcassette import load

TESTS = """
import asyncio, contextvars, functools, queue, threading, app, pytest
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

pytestmark = pytest.mark.llm_cassette("a.yaml")
go, done, jobs, answers = threading.Event(), threading.Semaphore(0), queue.SimpleQueue(), queue.Queue()
lazy_pool = functools.cache(ThreadPool)
pool, loop = ThreadPoolExecutor(1), asyncio.new_event_loop()

def late():
    go.wait()
    try:
        app.ask("late")
    except Exception:
        pass
    done.release()

async def late_task():
    late()

def worker():
    while True:
        answers.put(app.ask(jobs.get()))

def test_a():
    threading.Thread(target=late).start()
    threading.Thread(target=contextvars.copy_context().run, args=(late,)).start()
    threading.Thread(target=lambda: go.wait() and threading.Thread(target=late).start()).start()
    pool.submit(late), pool.submit(late)  # the second has not started when the test ends
    loop.create_task(late_task())
    lazy_pool()
    threading.Thread(target=worker, daemon=True).start()

def test_b():
    go.set()
    loop.run_until_complete(asyncio.sleep(0))
    assert all(done.acquire(timeout=60) for _ in range(6))
    jobs.put("by the worker")
    assert answers.get(timeout=60) and pool.submit(app.ask, "by the pool").result()
    assert lazy_pool().apply(app.ask, ["by a lazy pool"])
"""


def test_it_neither_fails_the_next_test_nor_lands_in_its_recording(project, server):
    project.makepyfile(TESTS)
    project.run_tests("--llm-mode=record").assert_outcomes(passed=2)
    asked = [call.messages[0]["content"] for call in load(project.path / "cassettes/a.yaml").calls]
    assert asked == ["by the worker", "by the pool", "by a lazy pool"]
    server.requests.clear()
    result = project.run_tests()
    result.assert_outcomes(passed=2)
    assert "had ended, so nothing was sent" in result.stdout.str() and not server.requests


@pytest.mark.parametrize("name", ["vcr", "vcr_plugin"])
def test_an_option_for_a_whole_suite_is_refused_on_a_block(name, replay):
    with pytest.raises(ValueError, match=r"does nothing in llm_cassette.*pyproject\.toml"):
        replay(**{name: True})
