"""Which cassette a thread or a task sees."""

import asyncio
import contextlib
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import openai
import pytest

from llmcassette import CassetteError, CassetteWarning, current_cassette, llm_cassette, load
from tests.support.apps import ask, ask_async


def test_each_thread_of_a_pool_gets_its_own_answer(server, gpt, record, replay):
    prompts = [f"Prompt {n}" for n in range(20)]
    with ThreadPoolExecutor(8) as pool:
        with record():
            live = dict(zip(prompts, pool.map(partial(ask, gpt), prompts), strict=True))
        server.stop()
        with replay(on_unused="fail"):
            assert dict(zip(prompts[::-1], pool.map(partial(ask, gpt), prompts[::-1]), strict=True)) == live
    assert len(set(live.values())) == 20


async def test_concurrent_tasks_each_see_their_own_cassette(async_gpt, path):
    async def task(name, mode, together):
        async with llm_cassette(path.with_name(name), mode=mode) as cassette:
            await together.wait()
            assert current_cassette() is cassette
            return await ask_async(async_gpt)

    results = []
    for mode in ("record", "replay"):
        together = asyncio.Barrier(3)
        results.append(await asyncio.gather(*(task(f"{name}.yaml", mode, together) for name in "abc")))
    assert results[0] == results[1] == [load(path.with_name(f"{name}.yaml")).calls[0].text for name in "abc"]


def test_a_plain_thread_sees_the_innermost(gpt, record, path):
    with ThreadPoolExecutor(1) as pool, record() as outer:
        with llm_cassette(path.with_name("inner.yaml"), mode="record") as inner:
            pool.submit(ask, gpt).result()
        pool.submit(ask, gpt).result()
    assert [[call.text for call in one.calls] for one in (inner, outer)] == [["Answer 1."], ["Answer 2."]]


async def test_a_plain_thread_between_two_cassettes_fails_both(server, gpt, path):
    together = asyncio.Barrier(2)

    async def task(name):
        async with llm_cassette(path.with_name(name), mode="record"):
            await together.wait()
            with contextlib.suppress(openai.APIError):
                await asyncio.get_running_loop().run_in_executor(None, ask, gpt)
            await together.wait()

    errors = await asyncio.gather(task("a.yaml"), task("b.yaml"), return_exceptions=True)
    assert all(isinstance(error, CassetteError) and "side by side" in str(error) for error in errors)
    assert not server.requests


async def test_a_task_that_outlives_its_replay_block_never_goes_live(server, async_gpt, replay):
    block_ended = asyncio.Event()

    async def straggler():
        await block_ended.wait()
        await ask_async(async_gpt)

    with replay():
        task = asyncio.create_task(straggler())
    block_ended.set()
    with pytest.warns(CassetteWarning, match="had ended"), pytest.raises(openai.BadRequestError, match="had ended"):
        await task
    assert not server.requests


@pytest.mark.parametrize("in_pool", [False, True])
def test_nor_does_a_thread_but_its_pool_is_free_afterwards(in_pool, server, http, replay):
    started, block_ended, statuses = threading.Event(), threading.Event(), []

    def straggler():
        started.set()
        block_ended.wait()
        statuses.append(http.get("/late").status_code)

    with ThreadPoolExecutor(1) as pool, pytest.warns(CassetteWarning, match="had ended"):
        with replay():
            thread = threading.Thread(target=straggler)
            wait = pool.submit(straggler).result if in_pool else thread.start() or thread.join
            started.wait()
        block_ended.set()
        wait()
        assert (statuses, server.requests) == ([400], [])
        assert pool.submit(http.get, "/later").result().is_success


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_forked_child_does_not_pay_for_what_nobody_would_record(server, http, record):
    with record(subprocesses=False):
        if not (child := os.fork()):
            os._exit("forked process" in http.get("/x").text)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1
    assert not server.requests


def test_a_thread_that_only_used_a_pool_is_not_taken_for_the_blocks(gpt, replay):
    opened, may_end = threading.Event(), threading.Event()

    def open_a_block():
        with replay():
            opened.set()
            may_end.wait(20)

    def job():
        time.sleep(0.05)  # by now the main thread waits in the pool's `shutdown`
        other.start()
        opened.wait(20)

    other = threading.Thread(target=open_a_block)
    with ThreadPoolExecutor() as pool:
        pool.submit(job)
    may_end.set()
    other.join()
    assert ask(gpt) == "Answer 1."
