"""A test of the application's own server runs that server on replay. Any other service on loopback is recorded."""

import asyncio
import socket
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx2
import pytest
import uvicorn
from aiohttp import web
from aiohttp.test_utils import TestServer as LocalServer
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.responses import JSONResponse
from starlette.routing import Route

from llmcassette import CassetteMiss, load
from tests.children.programs import CHAT, curl, output, question
from tests.support.apps import GPT, ask, ask_async, user
from tests.support.server import Reply, Server


def serving(endpoint):
    return serving_app(Starlette(routes=[Route("/{path:path}", endpoint)]))


@contextmanager
def serving_app(application):
    app = uvicorn.Server(uvicorn.Config(application, log_level="error"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=app.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            app.should_exit = True
            thread.join()


@pytest.fixture
def service():
    other = Server()
    other.respond = lambda seen: Reply({"hits": len(other.requests)})
    yield other
    other.stop()


@pytest.mark.parametrize("starts_in_block", [False, True])
def test_it_runs_on_another_port_with_new_ids_and_all_its_state(starts_in_block, server, gpt, http, record, replay):
    def visit(block, version):
        visits = []

        def endpoint(request):
            visits.append(request.url.path)
            return JSONResponse([version, len(visits), ask(gpt) if "ask" in request.url.path else None])

        def requests(url):
            return http.get(f"{url}/new/{uuid.uuid4()}").json(), http.get(f"{url}/ask/{uuid.uuid4()}").json()

        if starts_in_block:
            with block(on_unused="fail"), serving(endpoint) as url:
                return requests(url)
        with serving(endpoint) as url, block(on_unused="fail"):
            return requests(url)

    assert visit(record, "good") == (["good", 1, None], ["good", 2, "Answer 1."])
    assert visit(replay, "broken") == (["broken", 1, None], ["broken", 2, "Answer 1."])
    assert len(server.requests) == 1


def test_a_service_that_it_uses_is_recorded(service, gpt, http, record, replay):
    def endpoint(request):
        return JSONResponse([http.get(f"{service.url}/ask").json(), ask(gpt)])

    with serving(endpoint) as url:
        for block in (record, replay):
            with block(on_unused="fail"):
                assert http.get(f"{url}/ask").json() == [{"hits": 1}, "Answer 1."]
        with pytest.raises(CassetteMiss), replay():
            http.get(f"{service.url}/other")


def test_it_may_call_the_model_after_it_has_answered(gpt, http, record, replay):
    for block in (record, replay):
        done = threading.Event()
        task = BackgroundTask(lambda done=done: ask(gpt) and done.set())
        with serving(lambda _, task=task: JSONResponse("accepted", background=task)) as url, block(on_unused="fail"):
            http.get(url)
            assert done.wait(30)


def test_it_may_be_a_gateway_that_speaks_the_providers_api(service, server, http, record, replay, path):
    body = {"model": GPT, "messages": user("Hi")}
    service.respond = lambda seen: Reply(http.post("/v1/chat/completions", json=seen.json).json())
    for block in (record, replay):
        with block(on_unused="fail"):
            assert "Answer 1." in http.post(f"{service.url}/v1/chat/completions", json=body).text
    assert (len(service.requests), len(server.requests), len(load(path).calls)) == (2, 1, 1)


def test_if_it_is_down_the_test_fails(service, gpt, http, record, replay):
    service.respond = lambda seen: Reply([ask(gpt)])
    with record():
        http.get(service.url)
    service.stop()
    with pytest.raises(CassetteMiss), replay():
        http.get(service.url)


@pytest.mark.parametrize("way", ["pool", "thread", "tasks"])
async def test_a_service_that_is_only_asked_meanwhile_is_recorded(way, service, gpt, async_gpt, http, record, replay):
    is_asked, has_answered = threading.Event(), threading.Event()

    def ask_meanwhile():
        is_asked.wait(30), ask(gpt), has_answered.set()

    async def ask_in_task():
        await asyncio.to_thread(is_asked.wait, 30), await ask_async(async_gpt), has_answered.set()

    service.respond = lambda seen: is_asked.set() or (has_answered.wait(30) and Reply(["found"]))
    for block in (record, replay):
        with block(on_unused="fail"), ThreadPoolExecutor() as pool:
            if way == "tasks":
                async with httpx2.AsyncClient(verify=False) as client:
                    await asyncio.gather(client.get(service.url), ask_in_task())
            else:
                thread = threading.Thread(target=ask_meanwhile)
                wait = pool.submit(ask_meanwhile).result if way == "pool" else thread.start() or thread.join
                http.get(service.url), wait()
    assert len(service.requests) == 1


@pytest.mark.parametrize("through_a_worker", [False, True])
async def test_it_may_run_on_the_tests_loop_and_hand_the_call_on(through_a_worker, async_gpt, record, replay):
    async def worker(jobs):
        (await jobs.get()).set_result([await ask_async(async_gpt)])

    async def visit(version):
        async def endpoint(request):
            job = asyncio.Future() if through_a_worker else asyncio.gather(ask_async(async_gpt))
            if through_a_worker:
                jobs.put_nowait(job)
            return web.json_response([version, *await job])

        jobs, app = asyncio.Queue(), web.Application()
        working = asyncio.create_task(worker(jobs))
        app.router.add_get("/", endpoint)
        async with LocalServer(app) as running, httpx2.AsyncClient(verify=False) as client:
            answer = (await client.get(str(running.make_url("/")))).json()
        working.cancel()
        return answer

    for block, version in ((record, "good"), (replay, "broken")):
        with block(on_unused="fail"):
            assert await visit(version) == [version, "Answer 1."]


@pytest.mark.parametrize("caller", ["a worker", "another server"])
def test_a_local_model_is_recorded_though_a_call_overlaps_it(caller, service, gpt, http, record, replay):
    is_asked, has_answered = threading.Event(), threading.Event()

    def ask_meanwhile():
        is_asked.wait(30), ask(gpt), has_answered.set()

    def visit(block):
        is_asked.clear(), has_answered.clear()
        task = BackgroundTask(ask_meanwhile)
        with serving(lambda _: JSONResponse("accepted", background=task)) as url:
            if caller == "a worker":
                threading.Thread(target=ask_meanwhile).start()
            with block(on_unused="fail"):
                if caller == "another server":
                    http.get(url)
                http.post(f"{service.url}/v1/chat/completions", json={"model": GPT, "messages": user("Local")})
                is_asked.set(), has_answered.wait(30)

    service.respond = lambda seen: is_asked.set() or (has_answered.wait(30) and Reply({"model": GPT}))
    visit(record), visit(replay)
    assert len(service.requests) == 1


def test_a_gateway_runs_when_a_child_posts_to_it(service, server, http, record, replay, path):
    service.respond = lambda seen: Reply(http.post("/v1/chat/completions", json=seen.json).json())
    for block in (record, replay):
        with block(on_unused="fail"):
            assert "Answer 1." in output(curl(service.url))
    assert (len(service.requests), len(server.requests), len(load(path).calls)) == (2, 1, 1)


IN_A_CHILD = """
import http.server, sys, urllib.request as u

def ask():
    return u.urlopen(u.Request(sys.argv[1], sys.argv[2].encode(), {"content-type": "application/json"})).read()

class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        is_gateway = self.path != "/job"
        answer = sys.argv[3].encode() + (ask() if is_gateway else b"")
        self.send_response(200), self.send_header("content-length", len(answer)), self.end_headers()
        self.wfile.write(answer)
        if not is_gateway:
            input(), ask(), print(flush=True)

server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.handle_request()
"""


@pytest.mark.parametrize("route", ["/job", CHAT], ids=["in the background", "as a gateway"])
def test_in_a_child_it_is_known_by_its_process(route, server, http, record, replay):
    for version, block in (("good", record), ("broken", replay)):
        command = [sys.executable, "-c", IN_A_CHILD, server.url + CHAT, question(), version]
        with block(on_unused="fail"), subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as app:
            url = f"http://127.0.0.1:{int(app.stdout.readline())}{route}"
            answer = http.post(url, json={"model": GPT, "messages": user("Outer")}).text
            app.communicate(b"\n")
        assert answer.startswith(version)
    assert len(server.requests) == 1


def test_a_gateway_is_known_from_a_thread_that_all_servers_share(server, gpt, http, record, replay):
    for version, block in (("good", record), ("broken", replay)):
        app = Starlette(routes=[Route(CHAT, lambda _, own=version: JSONResponse([own, ask(gpt)]), methods=["POST"])])
        with serving_app(app) as url, block(on_unused="fail"):
            assert http.post(url + CHAT, json={"model": GPT, "messages": user("Outer")}).json() == [
                version,
                "Answer 1.",
            ]
